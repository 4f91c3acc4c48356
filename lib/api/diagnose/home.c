/* The user's own settings, store and sandboxes. */
#include <sys/statvfs.h>

#include "api/diagnose/report.h"
#include "base/error.h"
#include "client/control.h"
#include "state/folder.h"
#include "vm/image-recipe.h"
#include "vm/kernel.h"

enum {
    PING_TIMEOUT_MS = 5000,
    LOW_SPACE_MIB = 1024,
    /* Debian mends its kernel about once a month. */
    OLD_DAYS = 30,
};

static void check_folder(SbxDiagnosis *report, const char *name, const char *path,
                         gboolean must_write)
{
    g_autofree char *existing = g_strdup(path);
    while (access(existing, F_OK) < 0) {
        g_autofree char *child = existing;
        existing = g_path_get_dirname(child);
    }
    struct statvfs disk = {0};
    statvfs(existing, &disk);
    guint64 free_mib = (guint64)disk.f_bavail * disk.f_frsize >> 20;
    gboolean writable = access(existing, W_OK | X_OK) == 0;
    g_autofree char *escaped = sbx_escape(path);
    g_autofree char *message =
        g_strdup_printf("%s (%lu MiB free%s)", escaped, free_mib, writable ? "" : ", not writable");
    g_autofree char *quoted = g_shell_quote(path);
    g_autofree char *fix = g_strdup_printf("sudo install -d -o \"$(id -u)\" %s", quoted);
    if (!writable && must_write)
        sbx_diagnosis_add(report, name, "fail", message, fix);
    else if (writable && free_mib < LOW_SPACE_MIB)
        sbx_diagnosis_add(report, name, "warn", message, "sbx prune");
    else
        sbx_diagnosis_add(report, name, "pass", message, NULL);
}

static void check_sandbox(SbxDiagnosis *report, const char *name)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(SbxSandbox) sandbox = sbx_sandbox_open_internal(report->client, name, NULL);
    g_autoptr(SbxRecord) record = sandbox ? sbx_sandbox_load_record(sandbox, &error) : NULL;
    if (!sandbox || (record && sbx_folder_get_supervisor(sandbox->folder) == 0))
        return;
    if (record)
        sbx_control_ping(sandbox, sbx_wait_for(report->cancel, PING_TIMEOUT_MS), &error);
    if (sbx_error_is(error, SBX_ERROR_STOPPED) || sbx_error_is(error, SBX_ERROR_NOT_FOUND))
        return;
    g_autofree char *title = g_strconcat("sandbox ", name, NULL);
    g_autofree char *fix = g_strdup_printf(record ? "sbx stop -f %s" : "sbx rm -f %s", name);
    sbx_diagnosis_judge(report, title, &error, "it answers", fix);
}

void sbx_diagnose_sandboxes(SbxDiagnosis *report)
{
    g_auto(GStrv) names = sbx_folder_list(report->client->paths, NULL);
    for (char **name = names; name && *name; name++)
        check_sandbox(report, *name);
}

static char *advise_on_settings(const SbxPaths *paths, const GError *error)
{
    g_auto(GStrv) parts =
        g_regex_split_simple("^setting \\S+, from (SBX_\\w+):", error->message, 0, 0);
    if (g_strv_length(parts) > 1)
        return g_strconcat("unset ", parts[1], NULL);
    g_autofree char *path = sbx_settings_path(paths);
    g_autofree char *quoted = g_shell_quote(path);
    return g_strconcat("\"${EDITOR:-vi}\" ", quoted, NULL);
}

SbxSettings *sbx_diagnose_home(SbxDiagnosis *report)
{
    const SbxPaths *paths = report->client->paths;
    g_autoptr(GError) error = NULL;
    SbxSettings *settings = sbx_settings_load(paths, &error);
    g_autofree char *fix = error ? advise_on_settings(paths, error) : NULL;
    sbx_diagnosis_judge(report, "settings", &error, "all are valid", fix);
    check_folder(report, "home", paths->state, TRUE);
    return settings;
}

/* `what` was the newest that Debian had when `image` was last refreshed. */
static void check_age(SbxDiagnosis *report, const char *title, const char *what,
                      const SbxBootImage *image)
{
    gint64 days = MAX(g_get_real_time() - image->refreshed_at, 0) / G_TIME_SPAN_DAY;
    gboolean is_old = days > OLD_DAYS;
    g_autofree char *message =
        !image->refreshed_at ? g_strconcat(what, " has no record of a refresh", NULL)
        : days < 2
            ? g_strconcat(what, " was current within the last two days", NULL)
            : g_strdup_printf(is_old ? "%s is old: it has had no security updates for %ld days"
                                     : "%s was current %ld days ago",
                              what, days);
    g_autofree char *fix =
        g_strconcat("sbx template pull ", sbx_boot_image_get_name(image->reference), NULL);
    sbx_diagnosis_add(report, title, is_old ? "warn" : "pass", message, is_old ? fix : NULL);
}

static void check_kernel(SbxDiagnosis *report, const SbxBootImage *image)
{
    const char *store = report->client->paths->store;
    g_autofree char *newest = sbx_kernel_find_newest(store, image->kernel);
    g_autofree char *release = sbx_kernel_read_release(store, newest);
    check_age(report, "guest kernel", release ? release : "it", image);
}

SbxBootImage *sbx_diagnose_store(SbxDiagnosis *report)
{
    g_autoptr(GError) error = NULL;
    const SbxPaths *paths = report->client->paths;
    SbxBootImage *image = sbx_boot_image_find(paths, SBX_DEFAULT_IMAGE, &error);
    g_autoptr(SbxBootImage) docker = sbx_boot_image_find(paths, SBX_DOCKER_IMAGE, NULL);
    check_folder(report, "store", paths->store, !image);
    g_autofree char *quoted = g_shell_quote(paths->store);
    g_autofree char *fix = g_strdup_printf("mv %s %s.old && sbx prepare", quoted, quoted);
    if (image)
        check_age(report, "default image", image->reference, image);
    else if (sbx_error_is(error, SBX_ERROR_NOT_FOUND))
        sbx_diagnosis_add(report, "default image", "warn",
                          sbx_recipe_runs_on_host()
                              ? "it will be built on first use"
                              : "it will be built on first use, inside Debian's base image",
                          "sbx prepare");
    else
        sbx_diagnosis_judge(report, "default image", &error, NULL, fix);
    if (docker)
        check_age(report, "Docker image", docker->reference, docker);
    const SbxBootImage *latest =
        !image || (docker && docker->refreshed_at > image->refreshed_at) ? docker : image;
    if (latest)
        check_kernel(report, latest);
    return image;
}
