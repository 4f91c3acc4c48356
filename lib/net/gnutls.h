/* GnuTLS's functions, for use once sbx_lazy_load(&sbx_gnutls) has succeeded. One that is missing
 * from this list fails to link. */
#pragma once

#include <gnutls/abstract.h>
#include <gnutls/crypto.h>
#include <gnutls/x509.h>

#include "base/lazy.h"

#define gnutls_free (*SBX_LAZY(sbx_gnutls, gnutls_free))
#define gnutls_alert_send_appropriate SBX_LAZY(sbx_gnutls, gnutls_alert_send_appropriate)
#define gnutls_alpn_get_selected_protocol SBX_LAZY(sbx_gnutls, gnutls_alpn_get_selected_protocol)
#define gnutls_alpn_set_protocols SBX_LAZY(sbx_gnutls, gnutls_alpn_set_protocols)
#define gnutls_bye SBX_LAZY(sbx_gnutls, gnutls_bye)
#define gnutls_certificate_allocate_credentials                                                    \
    SBX_LAZY(sbx_gnutls, gnutls_certificate_allocate_credentials)
#define gnutls_certificate_free_credentials                                                        \
    SBX_LAZY(sbx_gnutls, gnutls_certificate_free_credentials)
#define gnutls_certificate_set_x509_key SBX_LAZY(sbx_gnutls, gnutls_certificate_set_x509_key)
#define gnutls_certificate_set_x509_system_trust                                                   \
    SBX_LAZY(sbx_gnutls, gnutls_certificate_set_x509_system_trust)
#define gnutls_certificate_set_x509_trust_mem                                                      \
    SBX_LAZY(sbx_gnutls, gnutls_certificate_set_x509_trust_mem)
#define gnutls_certificate_verification_status_print                                               \
    SBX_LAZY(sbx_gnutls, gnutls_certificate_verification_status_print)
#define gnutls_credentials_set SBX_LAZY(sbx_gnutls, gnutls_credentials_set)
#define gnutls_deinit SBX_LAZY(sbx_gnutls, gnutls_deinit)
#define gnutls_encode_rs_value SBX_LAZY(sbx_gnutls, gnutls_encode_rs_value)
#define gnutls_error_is_fatal SBX_LAZY(sbx_gnutls, gnutls_error_is_fatal)
#define gnutls_handshake SBX_LAZY(sbx_gnutls, gnutls_handshake)
#define gnutls_handshake_set_timeout SBX_LAZY(sbx_gnutls, gnutls_handshake_set_timeout)
#define gnutls_hash SBX_LAZY(sbx_gnutls, gnutls_hash)
#define gnutls_hash_deinit SBX_LAZY(sbx_gnutls, gnutls_hash_deinit)
#define gnutls_hash_init SBX_LAZY(sbx_gnutls, gnutls_hash_init)
#define gnutls_hash_output SBX_LAZY(sbx_gnutls, gnutls_hash_output)
#define gnutls_init SBX_LAZY(sbx_gnutls, gnutls_init)
#define gnutls_priority_init SBX_LAZY(sbx_gnutls, gnutls_priority_init)
#define gnutls_priority_set SBX_LAZY(sbx_gnutls, gnutls_priority_set)
#define gnutls_pubkey_deinit SBX_LAZY(sbx_gnutls, gnutls_pubkey_deinit)
#define gnutls_pubkey_import_ecc_raw SBX_LAZY(sbx_gnutls, gnutls_pubkey_import_ecc_raw)
#define gnutls_pubkey_import_rsa_raw SBX_LAZY(sbx_gnutls, gnutls_pubkey_import_rsa_raw)
#define gnutls_pubkey_init SBX_LAZY(sbx_gnutls, gnutls_pubkey_init)
#define gnutls_pubkey_verify_data2 SBX_LAZY(sbx_gnutls, gnutls_pubkey_verify_data2)
#define gnutls_record_check_pending SBX_LAZY(sbx_gnutls, gnutls_record_check_pending)
#define gnutls_record_recv SBX_LAZY(sbx_gnutls, gnutls_record_recv)
#define gnutls_record_send SBX_LAZY(sbx_gnutls, gnutls_record_send)
#define gnutls_rnd SBX_LAZY(sbx_gnutls, gnutls_rnd)
#define gnutls_server_name_set SBX_LAZY(sbx_gnutls, gnutls_server_name_set)
#define gnutls_session_get_verify_cert_status                                                      \
    SBX_LAZY(sbx_gnutls, gnutls_session_get_verify_cert_status)
#define gnutls_session_set_verify_cert SBX_LAZY(sbx_gnutls, gnutls_session_set_verify_cert)
#define gnutls_strerror SBX_LAZY(sbx_gnutls, gnutls_strerror)
#define gnutls_transport_set_errno SBX_LAZY(sbx_gnutls, gnutls_transport_set_errno)
#define gnutls_transport_set_int2 SBX_LAZY(sbx_gnutls, gnutls_transport_set_int2)
#define gnutls_transport_set_ptr SBX_LAZY(sbx_gnutls, gnutls_transport_set_ptr)
#define gnutls_transport_set_pull_function SBX_LAZY(sbx_gnutls, gnutls_transport_set_pull_function)
#define gnutls_transport_set_push_function SBX_LAZY(sbx_gnutls, gnutls_transport_set_push_function)
#define gnutls_x509_crt_deinit SBX_LAZY(sbx_gnutls, gnutls_x509_crt_deinit)
#define gnutls_x509_crt_export2 SBX_LAZY(sbx_gnutls, gnutls_x509_crt_export2)
#define gnutls_x509_crt_get_key_id SBX_LAZY(sbx_gnutls, gnutls_x509_crt_get_key_id)
#define gnutls_x509_crt_get_subject_key_id SBX_LAZY(sbx_gnutls, gnutls_x509_crt_get_subject_key_id)
#define gnutls_x509_crt_import SBX_LAZY(sbx_gnutls, gnutls_x509_crt_import)
#define gnutls_x509_crt_init SBX_LAZY(sbx_gnutls, gnutls_x509_crt_init)
#define gnutls_x509_crt_set_activation_time                                                        \
    SBX_LAZY(sbx_gnutls, gnutls_x509_crt_set_activation_time)
#define gnutls_x509_crt_set_authority_key_id                                                       \
    SBX_LAZY(sbx_gnutls, gnutls_x509_crt_set_authority_key_id)
#define gnutls_x509_crt_set_basic_constraints                                                      \
    SBX_LAZY(sbx_gnutls, gnutls_x509_crt_set_basic_constraints)
#define gnutls_x509_crt_set_dn_by_oid SBX_LAZY(sbx_gnutls, gnutls_x509_crt_set_dn_by_oid)
#define gnutls_x509_crt_set_expiration_time                                                        \
    SBX_LAZY(sbx_gnutls, gnutls_x509_crt_set_expiration_time)
#define gnutls_x509_crt_set_key SBX_LAZY(sbx_gnutls, gnutls_x509_crt_set_key)
#define gnutls_x509_crt_set_key_purpose_oid                                                        \
    SBX_LAZY(sbx_gnutls, gnutls_x509_crt_set_key_purpose_oid)
#define gnutls_x509_crt_set_key_usage SBX_LAZY(sbx_gnutls, gnutls_x509_crt_set_key_usage)
#define gnutls_x509_crt_set_serial SBX_LAZY(sbx_gnutls, gnutls_x509_crt_set_serial)
#define gnutls_x509_crt_set_subject_alt_name                                                       \
    SBX_LAZY(sbx_gnutls, gnutls_x509_crt_set_subject_alt_name)
#define gnutls_x509_crt_set_subject_key_id SBX_LAZY(sbx_gnutls, gnutls_x509_crt_set_subject_key_id)
#define gnutls_x509_crt_set_version SBX_LAZY(sbx_gnutls, gnutls_x509_crt_set_version)
#define gnutls_x509_crt_sign2 SBX_LAZY(sbx_gnutls, gnutls_x509_crt_sign2)
#define gnutls_x509_privkey_deinit SBX_LAZY(sbx_gnutls, gnutls_x509_privkey_deinit)
#define gnutls_x509_privkey_export2 SBX_LAZY(sbx_gnutls, gnutls_x509_privkey_export2)
#define gnutls_x509_privkey_generate SBX_LAZY(sbx_gnutls, gnutls_x509_privkey_generate)
#define gnutls_x509_privkey_import SBX_LAZY(sbx_gnutls, gnutls_x509_privkey_import)
#define gnutls_x509_privkey_init SBX_LAZY(sbx_gnutls, gnutls_x509_privkey_init)
