#include <string.h>

#include "base/text.h"
#include "kit/capabilities/all.h"

static char *refuse(const SbxCapabilityRequest *request, const SbxKitHost *host)
{
    return host->git_name && host->git_email
               ? NULL
               : g_strdup("your global git configuration lacks user.name or user.email");
}

static void append_value(GString *text, const char *key, const char *value)
{
    g_string_append_printf(text, "\t%s = \"", key);
    for (; *value; value++)
        g_string_append_c(g_string_append(text, strchr("\"\\", *value) ? "\\" : ""),
                          g_ascii_iscntrl(*value) ? ' ' : *value);
    g_string_append(text, "\"\n");
}

/* The identity goes at the file's top, so that what the user sets there wins. */
SbxStep *sbx_plan_add_git_identity(SbxPlan *plan, const char *source, const char *name,
                                   const char *email)
{
    g_autoptr(GString) text = g_string_new("[user]\n");
    if (!name || !email || plan->steps[SBX_STAGE_IDENTITY]->len > 0)
        return NULL;
    sbx_strings_add(plan->git_user, name, email, NULL);
    append_value(text, "name", name);
    append_value(text, "email", email);
    return sbx_plan_add_action(plan, SBX_STAGE_IDENTITY, source, "section", "~/.gitconfig",
                               "# libsandbox: begin\n", "# libsandbox: end\n", text->str, NULL);
}

static void apply(const SbxCapabilityRequest *request, const SbxKitHost *host, SbxPlan *plan)
{
    g_autofree char *source = sbx_request_dup_source(request);
    sbx_plan_add_git_identity(plan, source, host->git_name, host->git_email);
}

const SbxCapability sbx_git_identity_1 = {"git-identity@1", .describe = sbx_describe_service,
                                          .refuse = refuse, .apply = apply};
