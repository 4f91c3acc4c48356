/* What commands are told of the secrets in force. */
#include <string.h>

#include "base/text.h"
#include "secret/secret.h"

#define GIT_PARAMETERS "GIT_CONFIG_PARAMETERS="

static int get_rank(const SbxSecret *secret)
{
    return 2 * secret->is_own + (secret->kind == SBX_SECRET_SIGN_IN);
}

/* Agents prefer a key to a sign-in, so they must be offered only one of the two. */
static gboolean is_outranked(const GPtrArray *secrets, const SbxSecret *secret)
{
    const SbxSignIn *sign_in = secret->service->sign_in;
    if (secret->is_auxiliary)
        return TRUE;
    if (sign_in && sign_in->keeps_key)
        return FALSE;
    for (guint i = 0; i < secrets->len; i++) {
        const SbxSecret *other = secrets->pdata[i];
        if (other->service && !other->is_auxiliary &&
            g_str_equal(other->service->name, secret->service->name) &&
            get_rank(other) > get_rank(secret))
            return TRUE;
    }
    return FALSE;
}

static void add_service(GPtrArray *variables, const SbxSecret *secret)
{
    gboolean is_sign_in = secret->kind == SBX_SECRET_SIGN_IN;
    const GPtrArray *names =
        is_sign_in ? secret->service->sign_in->variables : secret->service->variables;
    g_autofree char *upper = g_strdelimit(g_ascii_strup(secret->service->name, -1), "-", '_');
    const char *granted =
        is_sign_in || !secret->grant ? NULL : sbx_strings_get(secret->grant->variables, 0);
    gboolean has_usual = is_sign_in || !secret->has_grant_alone;
    for (guint i = 0; has_usual && i < names->len; i++)
        sbx_strings_add_printf(variables, "%s=%s", (char *)names->pdata[i], secret->stand_in);
    for (guint i = 0; is_sign_in && i < secret->service->sign_in->gives->len; i++) {
        const char *entry = secret->service->sign_in->gives->pdata[i];
        sbx_strings_add_printf(variables, "%s%s", entry,
                               g_str_has_suffix(entry, "=") ? secret->stand_in : "");
    }
    if (granted)
        sbx_strings_add_printf(variables, "%s=%s", granted, secret->stand_in);
    if (!granted && (!has_usual || (secret->service->definition && !(is_sign_in && secret->grant))))
        return;
    sbx_strings_add_printf(variables, "SBX_CRED_%s_MODE=%s", upper,
                           is_sign_in ? "oauth" : "apikey");
}

GPtrArray *sbx_secrets_list_variables(const GPtrArray *secrets)
{
    GPtrArray *variables = sbx_strings_new();
    for (guint i = 0; i < secrets->len; i++) {
        const SbxSecret *secret = secrets->pdata[i];
        if (secret->service && !is_outranked(secrets, secret))
            add_service(variables, secret);
    }
    /* Last, so that one named for a service's variable wins. */
    for (guint i = 0; i < secrets->len; i++) {
        const SbxSecret *secret = secrets->pdata[i];
        if (!secret->service && secret->stand_in)
            sbx_strings_add_printf(variables, "%s=%s", secret->name, secret->stand_in);
    }
    return variables;
}

static void add_helpers(GString *parameters, const SbxSecret *secret)
{
    const GPtrArray *hosts = sbx_secret_get_hosts(secret);
    for (guint i = 0; i < hosts->len; i++) {
        /* The empty one drops the host's helpers, which would store the stand-in or find nothing.
         */
        const char *host = hosts->pdata[i];
        if (!strstr(host, "**") && !strchr(host, '/'))
            g_string_append_printf(
                parameters,
                " 'credential.https://%s.helper=' 'credential.https://%s.helper=!printf "
                "\"username=%s\\npassword=%s\\n\" #'",
                host, host, secret->service->git_user, secret->stand_in);
    }
}

void sbx_secrets_configure_git(const GPtrArray *secrets, GPtrArray *environment)
{
    g_autoptr(GString) parameters = g_string_new(NULL);
    for (guint i = 0; i < secrets->len; i++) {
        const SbxSecret *secret = secrets->pdata[i];
        if (secret->service && secret->service->git_user && !is_outranked(secrets, secret) &&
            (!secret->has_grant_alone || secret->grant->variables->len > 0))
            add_helpers(parameters, secret);
    }
    for (guint i = 0; parameters->len > 0 && i < environment->len; i++) {
        if (!g_str_has_prefix(environment->pdata[i], GIT_PARAMETERS))
            continue;
        g_string_prepend(parameters, (char *)environment->pdata[i] + strlen(GIT_PARAMETERS));
        g_ptr_array_remove_index(environment, i);
        break;
    }
    if (parameters->len > 0)
        sbx_strings_add_printf(environment, GIT_PARAMETERS "%s", g_strchug(parameters->str));
}
