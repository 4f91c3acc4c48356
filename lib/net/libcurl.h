/* libcurl's functions, for use once sbx_lazy_load(&sbx_libcurl) has succeeded. */
#pragma once

#define CURL_DISABLE_TYPECHECK
#include <curl/curl.h>

#include "base/lazy.h"

#undef curl_easy_getinfo
#undef curl_easy_setopt
#define curl_easy_cleanup SBX_LAZY(sbx_libcurl, curl_easy_cleanup)
#define curl_easy_getinfo SBX_LAZY(sbx_libcurl, curl_easy_getinfo)
#define curl_easy_header SBX_LAZY(sbx_libcurl, curl_easy_header)
#define curl_easy_init SBX_LAZY(sbx_libcurl, curl_easy_init)
#define curl_easy_setopt SBX_LAZY(sbx_libcurl, curl_easy_setopt)
#define curl_easy_strerror SBX_LAZY(sbx_libcurl, curl_easy_strerror)
#define curl_multi_add_handle SBX_LAZY(sbx_libcurl, curl_multi_add_handle)
#define curl_multi_cleanup SBX_LAZY(sbx_libcurl, curl_multi_cleanup)
#define curl_multi_info_read SBX_LAZY(sbx_libcurl, curl_multi_info_read)
#define curl_multi_init SBX_LAZY(sbx_libcurl, curl_multi_init)
#define curl_multi_perform SBX_LAZY(sbx_libcurl, curl_multi_perform)
#define curl_multi_poll SBX_LAZY(sbx_libcurl, curl_multi_poll)
#define curl_multi_remove_handle SBX_LAZY(sbx_libcurl, curl_multi_remove_handle)
#define curl_slist_append SBX_LAZY(sbx_libcurl, curl_slist_append)
#define curl_slist_free_all SBX_LAZY(sbx_libcurl, curl_slist_free_all)
