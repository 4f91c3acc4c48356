/* Gathers what the host can give to kits, such as secrets and a git identity. */
#include <string.h>

#include "base/text.h"
#include "base/units.h"
#include "provision/loader.h"
#include "secret/helper.h"
#include "secret/store.h"
#include "state/egress.h"
#include "state/folder.h"
#include "workspace/git-user.h"

struct SbxOffer {
    SbxKitHost host;
    SbxNetworkPolicy *network;
    char *git_name;
    char *git_email;
};

/* The host is asked only for what some kit may want. */
static gboolean is_mentioned(const GPtrArray *kits, const char *word)
{
    for (guint i = 0; i < kits->len; i++) {
        if (sbx_json_mentions(((SbxKit *)kits->pdata[i])->descriptor, word))
            return TRUE;
    }
    return FALSE;
}

static JsonObject *describe_secret(const SbxLoader *loader, const SbxSecret *secret,
                                   gboolean in_detail)
{
    g_autofree char *store = g_path_get_dirname(secret->path);
    g_autoptr(SbxMessage) done =
        in_detail && secret->kind == SBX_SECRET_SIGN_IN
            ? sbx_secret_helper_ask(
                  loader->client->paths,
                  sbx_secret_helper_new_request(SBX_MSG_DESCRIBE, store, secret->name), NULL,
                  loader->job.wait.cancel, NULL)
            : NULL;
    JsonObject *answer =
        done ? sbx_json_parse(sbx_message_get_text(done, SBX_KEY_ANSWER), NULL) : NULL;
    return answer ? answer : json_object_new();
}

static gboolean list_secrets(SbxKitHost *host, const SbxLoader *loader, const SbxOptions *options,
                             const GPtrArray *kits, GError **error)
{
    g_autofree char *folder = sbx_folder_path(loader->client->paths, options->name);
    g_autoptr(GPtrArray) secrets = sbx_secret_stores_list(loader->client->paths, folder, error);
    gboolean in_detail = is_mentioned(kits, "credentialFile");
    for (guint i = 0; secrets && i < secrets->len; i++) {
        const SbxSecret *secret = secrets->pdata[i];
        if (secret->service && !secret->is_auxiliary)
            json_object_set_object_member(host->secrets, secret->name,
                                          describe_secret(loader, secret, in_detail));
    }
    for (const SbxService *service = sbx_services_list(); service->name; service++) {
        if (service->sign_in)
            json_object_set_object_member(host->sign_ins, service->name,
                                          sbx_sign_in_describe(service->sign_in));
        else
            json_object_set_boolean_member(host->sign_ins, service->name, FALSE);
    }
    return secrets != NULL;
}

static const char *refuse_ssh_agent(const SbxOptions *options, const SbxSettings *settings)
{
    g_autofree char *socket = sbx_find_ssh_agent(settings);
    if (options->ssh_agent == SBX_SSH_AGENT_OFF ||
        !(sbx_options_wants_ssh_agent(options) ||
          sbx_settings_get_number(settings, SBX_SETTING_SSH_AGENT)))
        return "you have turned the SSH agent off";
    return socket ? NULL : "there is no SSH agent: SSH_AUTH_SOCK names no socket";
}

SbxOffer *sbx_offer_new(const SbxLoader *loader, const SbxRecord *record, const GPtrArray *kits,
                        GError **error)
{
    g_autoptr(SbxOffer) offer = g_new0(SbxOffer, 1);
    /* A sandbox keeps the identity that it was first given. */
    if (loader->earlier_plan) {
        offer->git_name = g_strdup(sbx_strings_get(loader->earlier_plan->git_user, 0));
        offer->git_email = g_strdup(sbx_strings_get(loader->earlier_plan->git_user, 1));
    }
    if (!offer->git_name && !offer->git_email && is_mentioned(kits, "/git-identity@")) {
        g_autoptr(SbxGitUser) user =
            sbx_git_user_read(sbx_record_get_origin(record), loader->job.wait);
        offer->git_name = g_strdup(user->name);
        offer->git_email = g_strdup(user->email);
    }
    offer->network = sbx_egress_build_policy(sbx_egress_of_record(record, SBX_PHASE_RUNTIME),
                                             loader->client->paths, error);
    offer->host = (SbxKitHost){
        .network = offer->network,
        .secrets = json_object_new(),
        .sign_ins = json_object_new(),
        .ssh_refusal = refuse_ssh_agent(record->options, loader->settings),
        .git_name = offer->git_name,
        .git_email = offer->git_email,
        .skills_access = sbx_options_get_skills_access(record->options, loader->settings),
        .cpus = record->options->cpus ? record->options->cpus : sbx_host_count_cpus(),
        .memory_mib =
            record->options->memory_mib ? record->options->memory_mib : sbx_host_memory_mib(),
    };
    return offer->network && list_secrets(&offer->host, loader, record->options, kits, error)
               ? g_steal_pointer(&offer)
               : NULL;
}

SbxKitHost *sbx_offer_get_host(SbxOffer *offer)
{
    return &offer->host;
}

void sbx_offer_free(SbxOffer *offer)
{
    g_clear_pointer(&offer->network, sbx_network_policy_free);
    json_object_unref(offer->host.secrets);
    json_object_unref(offer->host.sign_ins);
    g_free(offer->git_name);
    g_free(offer->git_email);
    g_free(offer);
}
