#include "base/text.h"
#include "kit/capabilities/all.h"

#define BEGIN "<!-- libsandbox: begin -->\n"
#define END "<!-- libsandbox: end -->\n"
#define GUIDANCE                                                                                   \
    "# Your sandbox\n\n"                                                                           \
    "You are in a sandbox. Its network reaches only the hosts that your user allows. A blocked\n"  \
    "request gets a 403 that names the command to allow it, which only your user can run.\n"       \
    "Credentials are stand-ins that work as they are.\n"

static gboolean is_first_version(const SbxCapabilityRequest *request)
{
    return request->capability == &sbx_agent_context_1;
}

static const char *get(const SbxCapabilityRequest *request, const char *key)
{
    return sbx_json_get_string_or(request->config, key, NULL);
}

static gboolean check(const SbxCapabilityRequest *request, GError **error)
{
    gboolean has_body = get(request, "content") || get(request, "contentFile");
    const char *fault = get(request, "content") && get(request, "contentFile")
                            ? "it cannot have both content and contentFile"
                        : get(request, "directory") && !get(request, "filename")
                            ? "directory needs filename"
                        : !has_body && !get(request, "filename") ? "it needs filename or content"
                        : get(request, "filename") && !get(request, "directory") &&
                                sbx_kit_is(request->kit, "mixin")
                            ? "a mixin's filename needs directory"
                            : NULL;
    return !fault || sbx_request_fail(request, NULL, error, "%s", fault);
}

static void claim(const SbxCapabilityRequest *request, SbxClaims *claims)
{
    const char *name = request->capability->name;
    sbx_claim(claims, SBX_CLAIM_SELECTED, name, "the version of agent-context");
    if (get(request, "directory"))
        sbx_claim(claims, SBX_CLAIM_KEY, "", "the %s profile %s/%s", name,
                  get(request, "directory"), get(request, "filename"));
    else
        sbx_claim(claims, SBX_CLAIM_KEY, "", "%s without a directory", name);
    if (!get(request, "directory") && get(request, "filename"))
        sbx_claim(claims, SBX_CLAIM_SELECTED, get(request, "filename"), "the profile's filename");
    if (is_first_version(request) && (get(request, "content") || get(request, "contentFile")))
        sbx_claim(claims, SBX_CLAIM_KEY, "", "a body of %s", name);
}

static gboolean offers_second_version(const GPtrArray *requests, const SbxKit *kit)
{
    for (guint i = 0; i < requests->len; i++) {
        const SbxCapabilityRequest *request = requests->pdata[i];
        if (request->kit == kit && request->capability == &sbx_agent_context_2 && !request->refusal)
            return TRUE;
    }
    return FALSE;
}

void sbx_agent_context_choose_version(const GPtrArray *requests)
{
    gboolean is_required[] = {FALSE, FALSE};
    gboolean all_offer_second = TRUE;
    for (guint i = 0; i < requests->len; i++) {
        const SbxCapabilityRequest *request = requests->pdata[i];
        if (!sbx_request_is(request, "agent-context@") || request->refusal)
            continue;
        is_required[!is_first_version(request)] |= !request->is_optional;
        all_offer_second &= offers_second_version(requests, request->kit);
    }
    gboolean takes_first = is_required[0] || (!is_required[1] && !all_offer_second);
    for (guint i = 0; i < requests->len; i++) {
        SbxCapabilityRequest *request = requests->pdata[i];
        if (sbx_request_is(request, "agent-context@") && request->is_optional &&
            !request->refusal && is_first_version(request) != takes_first)
            request->refusal = g_strdup(SBX_OTHER_VERSION_CHOSEN);
    }
}

/* A profile is written from all the kits' requests together, so finish() does the work. */
static void apply(const SbxCapabilityRequest *request, const SbxKitHost *host, SbxPlan *plan)
{
}

static gboolean is_inline(const SbxCapabilityRequest *request)
{
    return !is_first_version(request) && (sbx_kit_is(request->kit, "workload") ||
                                          g_strcmp0(get(request, "delivery"), "inline") == 0);
}

static void write_profile(SbxPlan *plan, const GPtrArray *bodies, const char *profile)
{
    g_autofree char *folder = g_path_get_dirname(profile);
    g_autoptr(GString) text = g_string_new(GUIDANCE);
    g_autoptr(GString) index = g_string_new(NULL);
    for (guint i = 0; i < bodies->len; i++) {
        const SbxCapabilityRequest *body = bodies->pdata[i];
        const char *kit = body->kit->stem;
        const char *content = get(body, "content");
        if (is_inline(body)) {
            g_string_append_printf(text, "\n\n%s", content);
            continue;
        }
        g_autofree char *name = g_strdup_printf("%u-%s.md", i + 1, kit);
        g_autofree char *file = g_build_filename(folder, "kits-context", name, NULL);
        if (content)
            sbx_plan_add_action(plan, SBX_STAGE_FILES, kit, "write", file, "644", "replace",
                                content, NULL);
        g_string_append_printf(index, "- %s: %s\n", kit, content ? file : get(body, "contentFile"));
    }
    if (index->len > 0)
        g_string_append_printf(text, "\n\n## Kits\n\nRead a kit's notes before you use it.\n\n%s",
                               index->str);
    g_string_replace(text, "<!-- libsandbox:", "<!-- (libsandbox)", 0);
    g_string_append(text, g_str_has_suffix(text->str, "\n") ? "" : "\n");
    sbx_plan_add_action(plan, SBX_STAGE_FILES, "agent-context", "section", profile, BEGIN, END,
                        text->str, NULL);
}

static void finish(const GPtrArray *selected, const SbxKitHost *host, SbxPlan *plan)
{
    g_autoptr(GPtrArray) profiles = sbx_strings_new();
    g_autoptr(GPtrArray) bodies = g_ptr_array_new();
    const char *name = NULL;
    for (guint i = 0; i < selected->len; i++) {
        const SbxCapabilityRequest *request = selected->pdata[i];
        if (!sbx_request_is(request, "agent-context@"))
            continue;
        name = name ? name : host->profile_name;
        if (get(request, "directory")) {
            g_autofree char *profile =
                g_strjoin("/", get(request, "directory"), get(request, "filename"), NULL);
            sbx_strings_add_sorted(profiles, profile);
        } else if (get(request, "filename")) {
            name = get(request, "filename");
        }
        if (get(request, "content") || get(request, "contentFile"))
            g_ptr_array_add(bodies, selected->pdata[i]);
    }

    g_autofree char *beside = g_path_get_dirname(host->workspace);
    if (name && profiles->len == 0)
        g_ptr_array_add(profiles, g_build_filename(beside, name, NULL));
    for (guint i = 0; i < profiles->len; i++)
        write_profile(plan, bodies, profiles->pdata[i]);
}

const SbxCapability sbx_agent_context_1 = {"agent-context@1", check, claim, .apply = apply,
                                           .finish = finish};
const SbxCapability sbx_agent_context_2 = {"agent-context@2", check, claim, .apply = apply};
