#include "vm/image-recipe.h"

#include "base/arch.h"
#include "base/error.h"
#include "base/file.h"
#include "base/text.h"
#include "config/data.h"
#include "config/upstream-proxy.h"
#include "jail/bwrap.h"
#include "net/roots.h"
#include "oci/rootfs.h"
#include "oci/transfer.h"
#include "vm/host-apt.h"

#define OUT "/tmp/out"
#define KEYRING "/usr/share/keyrings/debian-archive-keyring.gpg"

enum {
    CONTENTS_MAX = 1 << 20
};

typedef struct {
    const SbxReporter *reporter;
    const char *task;
    char *first_complaint;
} Progress;

static void report_step(const char *line, void *data)
{
    Progress *progress = data;
    if (g_str_has_prefix(line, "E: ") && !progress->first_complaint) {
        /* The complaint goes into the middle of a sentence. */
        g_autofree char *clause =
            g_strndup(line + 3, strlen(line + 3) - g_str_has_suffix(line, "."));
        progress->first_complaint = sbx_escape(clause);
    }
    if (g_str_has_prefix(line, "notice: "))
        sbx_report_notice(progress->reporter, line + 8);
    if (sbx_text_matches(line, "I: (running apt-get|downloading|extracting|installing|fetching|"
                               "adding|packing).*"))
        sbx_report_progress(progress->reporter, progress->task, line + 3);
}

static gboolean write_input(const SbxScratch *scratch, const char *name, const char *text,
                            GError **error)
{
    g_autofree char *path = sbx_scratch_path(scratch, name);
    return sbx_file_write(path, text, -1, 0600, error);
}

static gboolean write_inputs(const SbxRecipeRun *run, const SbxScratch *scratch,
                             const SbxStoreTask *job, GError **error)
{
    g_autofree char *hosts = sbx_host_apt_options(job->wait);
    /* The build has one uid, so apt cannot change to another. */
    g_autofree char *options = g_strconcat("APT::Sandbox::User \"root\";\n"
                                           "Acquire::Retries \"3\";\n"
                                           "Acquire::Languages \"none\";\n"
                                           "Acquire::https::CaInfo \"" OUT "/roots.crt\";\n",
                                           hosts, NULL);
    g_autofree char *roots = sbx_roots_read(job->settings);
    const char *script = sbx_data_get_text(sbx_json_get_string(run->recipe, "script"));
    return write_input(scratch, "apt.conf", options, error) &&
           write_input(scratch, "roots.crt", roots, error) &&
           write_input(scratch, "contents", run->contents ? run->contents : "", error) &&
           write_input(scratch, "runc", sbx_data_get_text("images/runc.sh"), error) &&
           write_input(scratch, "trust-ca", sbx_data_get_text("images/trust-ca.py"), error) &&
           write_input(scratch, "build.sh", script, error);
}

static void describe_recipe(GPtrArray *environment, JsonObject *recipe)
{
    g_autoptr(GPtrArray) packages = sbx_json_dup_strings(recipe, "packages");
    g_autoptr(GPtrArray) more = sbx_json_dup_strings(recipe, "more_packages");
    sbx_strings_add_all(packages, more ? sbx_strv(more) : NULL);
    g_autofree char *list = g_strjoinv(",", (char **)packages->pdata);
    sbx_strings_add(environment, "OUT=" OUT, "HOME=/tmp", "KEYRING=" KEYRING,
                    "FAKEROOTDONTTRYCHOWN=1", NULL);
    sbx_strings_add_printf(environment, "SUITE=%s", sbx_json_get_string(recipe, "suite"));
    sbx_strings_add_printf(environment, "ARCH=%s", sbx_arch.debian);
    sbx_strings_add_printf(environment, "PACKAGES=%s", list);
    sbx_strings_add_printf(environment, "KERNEL_PACKAGE=linux-image-cloud-%s", sbx_arch.debian);
}

static gboolean describe_mirrors(GPtrArray *environment, const SbxStoreTask *job, GError **error)
{
    const char *main = sbx_settings_get(job->settings, SBX_SETTING_IMAGE_MIRROR);
    const char *security = sbx_settings_get(job->settings, SBX_SETTING_IMAGE_SECURITY_MIRROR);
    gboolean is_hosts = g_str_equal(main, "auto");
    g_autofree char *mirror = is_hosts ? sbx_host_apt_mirror("Debian", job->wait) : g_strdup(main);
    g_autofree char *fixes = !g_str_equal(security, "auto") ? g_strdup(security)
                             : is_hosts && mirror
                                 ? sbx_host_apt_mirror("Debian-Security", job->wait)
                                 : NULL;
    sbx_strings_add_printf(environment, "MIRROR=%s", mirror ? mirror : "");
    sbx_strings_add_printf(environment, "SECURITY_MIRROR=%s", fixes ? fixes : "");
    return mirror || !fixes ||
           sbx_fail(error, SBX_ERROR_INVALID,
                    "the setting image.security_mirror needs image.mirror too, because this host "
                    "has no Debian mirror of its own");
}

static void describe_proxy(GPtrArray *environment, const SbxSettings *settings)
{
    static const char *const schemes[] = {"http", "https"};
    const char *bypass = sbx_settings_get(settings, SBX_SETTING_NO_PROXY);
    for (gsize i = 0; i < G_N_ELEMENTS(schemes); i++) {
        /* apt applies the exceptions itself, since only it knows the mirrors. */
        const char *url = sbx_upstream_proxy_choose(sbx_settings_get(settings, SBX_SETTING_PROXY),
                                                    ",", &(SbxEndpoint){.port = i ? 443 : 80});
        if (url)
            sbx_strings_add_printf(environment, "%s_proxy=%s", schemes[i], url);
    }
    g_autoptr(GPtrArray) variables = sbx_strings_new();
    sbx_upstream_proxy_export(variables);
    const char *usual = g_environ_getenv((char **)variables->pdata, "no_proxy");
    sbx_strings_add_printf(environment, "no_proxy=localhost,127.0.0.1,%s",
                           *bypass || !usual ? bypass : usual);
}

gboolean sbx_recipe_runs_on_host(void)
{
    static const char *const tools[] = {"apt-get", "mmdebstrap", "fakeroot"};
    for (gsize i = 0; i < G_N_ELEMENTS(tools); i++)
        if (!sbx_is_on_path(tools[i], SBX_SYSTEM_PATH))
            return FALSE;
    return access(KEYRING, R_OK) == 0;
}

/* Only the folder is writable, so that no entry of the image can lead tar to the host's files. */
static gboolean unpack(const char *tar, const char *folder, SbxWait wait, GError **error)
{
    g_autofree char *program = sbx_find_program("tar", "tar", error);
    g_autofree char *bwrap = program ? sbx_bwrap_find(error) : NULL;
    if (!bwrap || !sbx_dir_make(folder, 0700, error))
        return FALSE;
    g_autoptr(SbxLaunch) launch = sbx_launch_new(bwrap);
    sbx_strings_add(launch->argv, "--unshare-all", "--die-with-parent", "--cap-drop", "ALL",
                    "--ro-bind", "/", "/", "--bind", folder, folder, program, "-xpf", tar, "-C",
                    folder, "--no-same-owner", "--anchored", "--exclude=dev/*",
                    "--exclude=etc/resolv.conf", "--exclude=etc/hosts", NULL);
    return sbx_launch_run(launch, "cannot unpack it", NULL, NULL, wait, error);
}

/* The base image is the whole root, so that it sees none of the user's files. */
static gboolean add_base_root(SbxLaunch *launch, const SbxRecipeRun *run, const SbxScratch *scratch,
                              const SbxStoreTask *job, GError **error)
{
    const char *name = sbx_settings_get(job->settings, SBX_SETTING_IMAGE_BASE);
    g_autoptr(SbxReference) reference = sbx_reference_parse(name, error);
    g_autoptr(SbxImage) base =
        reference ? sbx_image_obtain(reference, SBX_PULL_MISSING, job, error) : NULL;
    if (base)
        sbx_report_progress(job->reporter, run->task, "unpacking Debian's base image");
    g_autoptr(SbxRootfs) files = base ? sbx_rootfs_read(base, job, error) : NULL;
    g_autofree char *tar = sbx_scratch_path(scratch, "base.tar");
    g_autofree char *root = sbx_scratch_path(scratch, "base");
    if (!files || !sbx_rootfs_write(files, tar, error) || !unpack(tar, root, job->wait, error))
        return sbx_fail_prefix(error,
                               "this host lacks mmdebstrap, so the built-in images are made in %s "
                               "(the setting image.base)",
                               name);
    sbx_bwrap_bind(launch, root, "/", FALSE);
    sbx_strings_add(launch->argv, "--ro-bind-try", "/etc/resolv.conf", "/etc/resolv.conf",
                    "--ro-bind-try", "/etc/hosts", "/etc/hosts", NULL);
    return TRUE;
}

static void explain_failure(const SbxLaunch *launch, const char *complaint, GError **error)
{
    const char *mirror = g_environ_getenv((char **)launch->environment->pdata, "MIRROR");
    g_autoptr(GUri) address = g_uri_parse(mirror, G_URI_FLAGS_NONE, NULL);
    g_autofree char *shown = address ? g_uri_to_string_partial(address, G_URI_HIDE_USERINFO) : NULL;
    if (sbx_error_is(*error, SBX_ERROR_TIMEOUT))
        complaint = "a build may last as long as the setting timeout.build";
    if (complaint)
        sbx_error_add_prefix(error, "%s", complaint);
    sbx_error_add_prefix(error, "with %s (the settings image.mirror and proxy)",
                         shown ? shown : "Debian's own mirror");
}

char *sbx_recipe_run(const SbxRecipeRun *run, const SbxScratch *scratch, const SbxStoreTask *job,
                     GError **error)
{
    sbx_report_progress(job->reporter, run->task, "choosing the mirrors");
    g_autofree char *bwrap = sbx_bwrap_find(error);
    g_autoptr(SbxLaunch) launch = bwrap ? sbx_launch_new(bwrap) : NULL;
    gboolean is_on_host = sbx_recipe_runs_on_host();
    if (!launch || !describe_mirrors(launch->environment, job, error) ||
        !write_inputs(run, scratch, job, error) ||
        (!is_on_host && !add_base_root(launch, run, scratch, job, error)))
        return NULL;
    describe_recipe(launch->environment, run->recipe);
    describe_proxy(launch->environment, job->settings);
    if (is_on_host)
        sbx_bwrap_bind(launch, "/", "/", TRUE);
    sbx_strings_add(launch->argv, "--unshare-user", "--unshare-pid", "--unshare-ipc",
                    "--die-with-parent", "--uid", "0", "--gid", "0", "--cap-add", "ALL", "--dev",
                    "/dev", "--proc", "/proc", "--tmpfs", "/tmp", "--bind", scratch->path, OUT,
                    "--chdir", "/tmp", "sh", OUT "/build.sh", is_on_host ? "on_host" : "in_base",
                    NULL);
    Progress progress = {job->reporter, run->task};
    gboolean is_done =
        sbx_launch_run(launch, "the build failed", report_step, &progress, job->wait, error);
    g_autofree char *complaint = progress.first_complaint;
    if (!is_done) {
        explain_failure(launch, complaint, error);
        return NULL;
    }
    g_autofree char *contents = sbx_scratch_path(scratch, "contents");
    return sbx_file_read_text(contents, CONTENTS_MAX, error);
}
