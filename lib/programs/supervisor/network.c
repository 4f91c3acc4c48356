#include "programs/supervisor/network.h"
#include "base/trace.h"
#include "base/watch.h"
#include "programs/supervisor/audience.h"
#include "programs/supervisor/supervisor.h"
#include "secret/wipe.h"

enum {
    /* The timer is for files that are edited by hand. `sbx policy` tells us of a change at once. */
    REFRESH_SECONDS = 3
};

static SbxAuthority *authority;
static SbxProxyServer *proxy;
static SbxRecord *rules; /* the record as it was last edited */
static guint refresh_timer;
static SbxCredentialCache *cache;
static gboolean forwards_ssh_agent;
static SbxPhase phase = SBX_PHASE_RUNTIME;
static const SbxNetworkPolicy *in_force; /* the proxy's */

static gboolean shared_files_changed(void)
{
    static guint64 seen[3];
    g_autofree char *settings = sbx_settings_path(supervisor.paths);
    g_autofree char *global = sbx_global_policy_path(supervisor.paths);
    const char *paths[] = {settings, global, SBX_ADMIN_POLICY};
    gboolean changed = FALSE;
    for (gsize i = 0; i < G_N_ELEMENTS(paths); i++) {
        guint64 mark = sbx_file_mark(paths[i]);
        changed |= mark != seen[i];
        seen[i] = mark;
    }
    return changed;
}

void sbx_network_open_credentials(void)
{
    const GPtrArray *all = supervisor.record->options->rules;
    cache = sbx_credential_cache_new(supervisor.paths, supervisor.folder, sbx_tell_notice);
    /* Freed memory is wiped from now on, since a later request will bring a masked value. */
    for (guint i = 0; i < all->len; i++)
        if (((SbxRule *)all->pdata[i])->mask)
            sbx_heap_begin_wiping();
}

SbxCredentialCache *sbx_network_get_credentials(void)
{
    return cache;
}

SbxEgress sbx_network_get_egress(void)
{
    return sbx_egress_of_record(rules ? rules : supervisor.record, phase);
}

gboolean sbx_network_forwards_ssh_agent(void)
{
    return forwards_ssh_agent;
}

void sbx_network_review(void)
{
    if (proxy)
        sbx_proxy_server_review(proxy);
}

static void refresh_secrets(void)
{
    sbx_credential_cache_reload(cache, supervisor.settings, rules->options->allow, rules->plan,
                                phase);
}

static void reload_settings(void)
{
    g_autoptr(GError) error = NULL;
    SbxSettings *settings = sbx_settings_load(supervisor.paths, &error);
    if (!settings) {
        sbx_supervisor_log("keeping the earlier settings: %s", error->message);
        return;
    }
    sbx_settings_free(supervisor.settings);
    supervisor.settings = settings;
}

/* While the shared rules cannot be read, nothing is allowed. */
static gboolean configure(GError **error)
{
    g_autoptr(GError) cause = NULL;
    SbxNetworkPolicy *policy =
        sbx_egress_build_policy(sbx_network_get_egress(), supervisor.paths, &cause);
    gboolean is_read = policy != NULL;
    if (!policy) {
        policy = sbx_network_policy_new();
        policy->failure = g_strdup(cause->message);
        g_propagate_error(error, g_steal_pointer(&cause));
    }
    reload_settings();
    refresh_secrets();
    forwards_ssh_agent =
        policy->shields_agent &&
        sbx_egress_forwards_ssh_agent(sbx_network_get_egress(), supervisor.settings, policy);
    sbx_trace("%u network rules are in force in the %s phase, and use of an SSH agent is %s",
              policy->rules->len, sbx_phase_get_name(phase),
              forwards_ssh_agent ? "allowed" : "withheld");
    in_force = policy;
    sbx_proxy_server_configure(proxy, policy, sbx_settings_ref(supervisor.settings),
                               sbx_egress_asks(sbx_network_get_egress(), supervisor.settings));
    return is_read;
}

void sbx_network_refresh(void)
{
    if (proxy && (shared_files_changed() || sbx_credential_cache_is_stale(cache)))
        configure(NULL);
}

static gboolean on_refresh_due(void *unused)
{
    sbx_network_refresh();
    return G_SOURCE_CONTINUE;
}

gboolean sbx_network_load(GError **error)
{
    /* Wraps and proxies share one CA, since making one would take a tenth of their start. */
    const SbxOptions *options = supervisor.record->options;
    g_autofree char *folder = g_build_filename(supervisor.folder, "ca", NULL);
    authority = sbx_options_is_throwaway(options)
                    ? sbx_authority_open_shared(supervisor.paths, error)
                    : sbx_authority_open(folder, options->name, error);
    return authority != NULL;
}

/* The rules are read from the file, since they may have been edited after the supervisor started.
 */
static gboolean read_rules(GError **error)
{
    SbxRecord *record = sbx_record_load(supervisor.folder, error);
    if (!record)
        return FALSE;
    g_clear_pointer(&rules, sbx_record_free);
    rules = record;

    shared_files_changed();
    return TRUE;
}

static gboolean open_proxy(GError **error)
{
    const SbxOptions *options = supervisor.record->options;
    if (!read_rules(error))
        return FALSE;
    const char *made_by = NULL;
    if (options->kind == SBX_SANDBOX_WRAP)
        made_by = "wrap";
    else if (options->kind != SBX_SANDBOX_PROXY && supervisor.record->ephemeral)
        made_by = "run --rm";
    proxy = sbx_proxy_server_new(&(SbxProxyOwner){
        .name = options->name,
        .advice_scope = made_by ? NULL : options->name,
        .made_by = made_by,
        .authority = authority,
        .audit = supervisor.audit,
        .refresh = sbx_network_refresh,
        .denied = sbx_tell_denial,
        .asked = sbx_tell_approval_needed,
        .cache = cache,
        .refresh_secrets = refresh_secrets,
        .notify = sbx_tell_notice,
    });
    refresh_timer = g_timeout_add_seconds(REFRESH_SECONDS, on_refresh_due, NULL);
    return configure(error);
}

gboolean sbx_network_start(SbxNetnsSockets *netns, GError **error)
{
    if (!open_proxy(error))
        return FALSE;
    sbx_proxy_server_serve_netns(proxy, netns);
    return TRUE;
}

gboolean sbx_network_start_alone(GError **error)
{
    return sbx_network_load(error) && open_proxy(error);
}

SbxProxyServer *sbx_network_get_proxy(void)
{
    return proxy;
}

void sbx_network_count_dry_run(int change)
{
    static int dry_runs;
    dry_runs += change;
    sbx_proxy_server_set_dry_run(proxy, dry_runs > 0);
}

void sbx_network_stop(void)
{
    sbx_timer_clear(&refresh_timer);
    g_clear_pointer(&proxy, sbx_proxy_server_free);
}

gboolean sbx_network_reload(GError **error)
{
    if (!proxy)
        return TRUE;
    if (read_rules(error))
        return configure(error);
    sbx_supervisor_fail("its network rules can no longer be read");
    return FALSE;
}

const SbxAuthority *sbx_network_get_authority(void)
{
    return authority;
}

gboolean sbx_network_enter_phase(SbxPhase next, GError **error)
{
    phase = next;
    return sbx_network_reload(error);
}

gboolean sbx_network_closes_host_port(guint16 port)
{
    sbx_network_refresh();
    return !proxy || sbx_network_policy_closes_host_port(in_force, port);
}
