/* What the rules and the settings say of a connection's target. */
#include <arpa/inet.h>
#include <string.h>

#include "proxy/proxy-private.h"

SbxQuestion sbx_pass_get_question(const SbxPass *pass)
{
    return (SbxQuestion){&pass->destination, pass->has_address ? &pass->address : NULL, pass->role,
                         pass->approved};
}

SbxDecision sbx_gate_decide(const SbxGate *gate, const SbxPass *pass)
{
    SbxQuestion question = sbx_pass_get_question(pass);
    return sbx_network_policy_decide(gate->policy, &question);
}

gint64 sbx_gate_get_timeout_us(const SbxGate *gate, SbxSetting timeout)
{
    return (gint64)sbx_settings_get_number(gate->settings, timeout) * 1000;
}

void sbx_gate_restore_name(const SbxGate *gate, SbxEndpoint *destination)
{
    guint32 ipv4 = 0;
    memcpy(&ipv4, destination->address.bytes + sizeof(SbxAddress) - sizeof ipv4, sizeof ipv4);
    const char *name =
        gate->names && destination->is_address && sbx_address_is_ipv4(&destination->address)
            ? sbx_names_find(gate->names, ntohl(ipv4))
            : NULL;
    if (name)
        sbx_endpoint_init(destination, name, destination->port, NULL);
}
