/* A spec's setters for network rules. */
#include "base/error.h"
#include "state/spec.h"

bool sbx_spec_set_preset(SbxSpec *spec, const char *preset, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    char *name =
        sbx_check_given(preset, "the preset", error) ? sbx_preset_resolve(preset, error) : NULL;
    if (!name)
        return false;
    g_free(spec->options->preset);
    spec->options->preset = name;
    return true;
}

bool sbx_spec_set_network_mode(SbxSpec *spec, SbxNetworkMode mode, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    if (mode != SBX_NETWORK_STRICT && mode != SBX_NETWORK_ASK)
        return sbx_fail(error, SBX_ERROR_INVALID, "unknown network mode %d", mode);
    spec->options->mode = mode;
    return true;
}

bool sbx_spec_add_network_rules(SbxSpec *spec, SbxRuleEffect effect, const char *patterns,
                                SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    SbxRuleSet set = sbx_options_get_rule_set(spec->options);
    return sbx_rule_set_add(&set, effect, patterns, error);
}
