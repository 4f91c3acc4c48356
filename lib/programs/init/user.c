#include "programs/init/user.h"

#include <grp.h>
#include <pwd.h>
#include <stdio.h>

#include "base/error.h"

G_DEFINE_AUTOPTR_CLEANUP_FUNC(FILE, fclose)

static gboolean parse_id(const char *text, guint *id)
{
    guint64 number = 0;
    gboolean parsed = g_ascii_string_to_unsigned(text, 10, 0, G_MAXUINT32 - 1, &number, NULL);
    if (parsed)
        *id = (guint)number;
    return parsed;
}

static gboolean read_account(SbxUser *user, const char *wanted, GError **error)
{
    gboolean numeric = parse_id(wanted, &user->uid);
    g_autoptr(FILE) file = fopen("/etc/passwd", "re");
    struct passwd *entry = NULL;
    while (file && (entry = fgetpwent(file)))
        if (numeric ? entry->pw_uid == user->uid : g_str_equal(entry->pw_name, wanted))
            break;
    /* Root stays available for mending a broken /etc/passwd. */
    if (!entry && !numeric && !g_str_equal(wanted, "root"))
        return sbx_fail(error, SBX_ERROR_INVALID, "the sandbox has no user '%s'", wanted);
    user->uid = entry ? entry->pw_uid : user->uid;
    user->gid = entry ? entry->pw_gid : user->uid;
    user->name = g_strdup(entry ? entry->pw_name : wanted);
    user->home = g_strdup(entry ? entry->pw_dir : "/");
    user->shell = g_strdup(entry ? entry->pw_shell : "/bin/sh");
    return TRUE;
}

static gboolean read_groups(SbxUser *user, const char *primary, GError **error)
{
    gboolean found = !primary || parse_id(primary, &user->gid);
    g_autoptr(FILE) file = fopen("/etc/group", "re");
    for (struct group *entry; file && (entry = fgetgrent(file));) {
        if (!found && g_str_equal(entry->gr_name, primary)) {
            user->gid = entry->gr_gid;
            found = TRUE;
        }
        if (g_strv_contains((const char *const *)entry->gr_mem, user->name))
            g_array_append_val(user->groups, entry->gr_gid);
    }
    g_array_append_val(user->groups, user->gid);
    return found || sbx_fail(error, SBX_ERROR_INVALID, "the sandbox has no group '%s'", primary);
}

SbxUser *sbx_user_find(const char *text, GError **error)
{
    g_auto(GStrv) parts = g_strsplit(*text ? text : "0", ":", 2);
    g_autoptr(SbxUser) user = g_new0(SbxUser, 1);
    user->groups = g_array_new(FALSE, FALSE, sizeof(gid_t));
    if (!read_account(user, parts[0], error) || !read_groups(user, parts[1], error))
        return NULL;
    return g_steal_pointer(&user);
}

void sbx_user_free(SbxUser *user)
{
    g_array_unref(user->groups);
    g_free(user->name);
    g_free(user->home);
    g_free(user->shell);
    g_free(user);
}

gboolean sbx_user_become(const SbxUser *user)
{
    return setgroups(user->groups->len, (gid_t *)(void *)user->groups->data) == 0 &&
           setgid(user->gid) == 0 && setuid(user->uid) == 0;
}
