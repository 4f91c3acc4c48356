#include "programs/init/identity.h"

#include <fcntl.h>
#include <string.h>

#include "base/fd.h"
#include "base/file.h"
#include "ipc/guest.h"
#include "programs/init/disks.h"

#define NOTE "identity"
#define CA_FILE "/usr/local/share/ca-certificates/proxy-ca.crt"
#define ROOTS_FILE "/usr/local/share/ca-certificates/host-ca.crt"
#define TEXT_MAX ((gsize)16 << 20)

/* Adds `text` to a file that lacks it. What the user put there stays, and a disk too full for this
 * must still boot. */
static void ensure_text(const char *path, const char *text)
{
    g_autofree char *old = sbx_file_read(path, TEXT_MAX, NULL, NULL);
    if (old && strstr(old, text))
        return;
    g_autofree char *folder = g_path_get_dirname(path);
    g_mkdir_with_parents(folder, 0755);
    /* An image may link it to a service that does not run here. */
    if (access(path, F_OK) < 0 && g_file_test(path, G_FILE_TEST_IS_SYMLINK))
        unlink(path);
    gboolean mid_line = old && *old && !g_str_has_suffix(old, "\n");
    g_autofree char *addition = g_strconcat(mid_line ? "\n" : "", text, NULL);
    sbx_autofd int fd = open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC | O_NONBLOCK, 0644);
    if (fd < 0 || !sbx_fd_write_all(fd, addition, strlen(addition)))
        g_printerr("sbx-init: cannot write %s: %s\n", path, strerrordesc_np(errno));
}

/* Commands are pointed at one bundle, so it must hold the image's roots wherever that keeps them.
 */
static void adopt_roots(void)
{
    static const char *const elsewhere[] = {"/etc/pki/tls/certs/ca-bundle.crt",
                                            "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"};
    for (gsize i = 0; i < G_N_ELEMENTS(elsewhere) && access(SBX_GUEST_CA_BUNDLE, F_OK) < 0; i++) {
        g_autofree char *roots = sbx_file_read(elsewhere[i], TEXT_MAX, NULL, NULL);
        if (roots)
            ensure_text(SBX_GUEST_CA_BUNDLE, roots);
    }
}

static void remove_text(const char *path, const char *text)
{
    g_autofree char *old = sbx_file_read_regular(path, TEXT_MAX, NULL);
    g_autoptr(GString) rest = g_string_new(old);
    if (*text && g_string_replace(rest, text, "", 0) > 0)
        sbx_file_write(path, rest->str, -1, 0644, NULL);
}

/* An image that has none gets none. */
static void renew_machine_id(const char *path, const char *id)
{
    g_autofree char *old = sbx_file_read_regular(path, TEXT_MAX, NULL);
    g_autoptr(GString) line = g_string_new(id);
    g_string_replace(line, "-", "", 0);
    if (old && *old)
        sbx_file_write(path, g_string_append_c(line, '\n')->str, -1, 0444, NULL);
}

static gboolean is_fork;

/* The note has the sandbox's ID, its name and its CA, from a new line each. */
static void disown(const char *note, const char *id)
{
    static const char *const seeds[] = {"/var/lib/systemd/random-seed",
                                        "/var/lib/urandom/random-seed", "/var/lib/random-seed"};
    g_auto(GStrv) parts = g_strsplit(note, "\n", 3);
    if (g_strv_length(parts) < 3)
        return;
    g_autofree char *name_line = g_strconcat(parts[1], "\n", NULL);
    g_autofree char *hosts_line = g_strconcat("127.0.1.1\t", name_line, NULL);
    remove_text("/etc/hostname", name_line);
    remove_text("/etc/hosts", hosts_line);
    remove_text(CA_FILE, parts[2]);
    remove_text(SBX_GUEST_CA_BUNDLE, parts[2]);
    is_fork = !g_str_equal(parts[0], id);
    if (!is_fork)
        return;
    renew_machine_id("/etc/machine-id", id);
    renew_machine_id("/var/lib/dbus/machine-id", id);
    for (gsize i = 0; i < G_N_ELEMENTS(seeds); i++)
        unlink(seeds[i]);
}

static char *new_note;

void sbx_identity_finish(void)
{
    g_autofree char *path = sbx_own_disks_dup_path(NOTE);
    if (is_fork)
        unlink(SBX_DOCKER_FOLDER "/engine-id");
    if (new_note)
        sbx_file_write(path, new_note, -1, 0600, NULL);
}

static void take_over(SbxMessage *settings)
{
    const char *id = sbx_message_get_text(settings, SBX_KEY_ID);
    g_autofree char *path = sbx_own_disks_dup_path(NOTE);
    g_autofree char *old = sbx_file_read(path, TEXT_MAX, NULL, NULL);
    new_note = g_strjoin("\n", id, sbx_message_get_text(settings, SBX_KEY_HOSTNAME),
                         sbx_message_get_text(settings, SBX_KEY_CA), NULL);
    if (g_strcmp0(old, new_note) == 0)
        g_clear_pointer(&new_note, g_free);
    else if (old)
        disown(old, id);
}

void sbx_identity_apply(SbxMessage *settings)
{
    take_over(settings);
    const char *name = sbx_message_get_text(settings, SBX_KEY_HOSTNAME);
    const char *authority = sbx_message_get_text(settings, SBX_KEY_CA);
    g_autofree char *name_line = g_strconcat(name, "\n", NULL);
    g_autofree char *hosts_line = g_strconcat("127.0.1.1\t", name_line, NULL);
    if (sethostname(name, strlen(name)) < 0)
        g_printerr("sbx-init: cannot set the host name\n");
    ensure_text("/etc/hostname", name_line);
    ensure_text("/etc/hosts", "127.0.0.1\tlocalhost\n");
    ensure_text("/etc/hosts", hosts_line);
    ensure_text("/etc/resolv.conf", "nameserver " SBX_GATEWAY_ADDRESS "\n");
    adopt_roots();
    ensure_text(CA_FILE, authority);
    ensure_text(SBX_GUEST_CA_BUNDLE, authority);
    const char *roots = sbx_message_get_text(settings, SBX_KEY_ROOTS);
    if (*roots) {
        ensure_text(ROOTS_FILE, roots);
        ensure_text(SBX_GUEST_CA_BUNDLE, roots);
    }
}
