#include "programs/keeper/release/tips.h"

#include <sys/file.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/text.h"
#include "programs/keeper/keeper.h"
#include "workspace/git.h"

#define FOLDER_TIPS "tips"

enum {
    NOTES_MAX = 64 << 20,
    /* Earlier tips are kept, since a sandbox may have moved the refs that led to them. */
    EARLIER_MAX = 2000,
    REPOSITORIES_MAX = 4096,
};

/* The file has a line for each id, after "+" if it is trusted and "-" if a sandbox left it. A line
 * "!" says that a sandbox may have written refs since. */
typedef struct {
    int lock;
    char *file;
    gboolean is_dirty;
    GPtrArray *trusted; /* the newest first */
    GHashTable *sandboxes;
} Notes;

static GHashTable *dirty; /* the Notes of each git folder that this sandbox is changing */

static GHashTable *new_set(void)
{
    return g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
}

static void free_notes(Notes *notes)
{
    sbx_fd_close(&notes->lock);
    g_free(notes->file);
    g_ptr_array_unref(notes->trusted);
    g_hash_table_unref(notes->sandboxes);
    g_free(notes);
}

G_DEFINE_AUTOPTR_CLEANUP_FUNC(Notes, free_notes)

static gboolean is_id(const char *text)
{
    gsize length = strspn(text, "0123456789abcdef");
    return !text[length] && (length == 40 || length == 64);
}

static char **list_tips(const char *git_folder)
{
    g_autofree char *head = sbx_path_join(git_folder, "HEAD");
    g_autoptr(GBytes) output =
        access(head, F_OK) == 0
            ? sbx_git_ask((const char *[]){"tips", NULL}, git_folder, NULL, sbx_keeper_wait(), NULL)
            : NULL;
    gsize size = 0;
    const char *bytes = output ? g_bytes_get_data(output, &size) : NULL;
    g_autofree char *text = g_strndup(size ? bytes : "", size);
    return g_strsplit(text, "\n", -1);
}

static Notes *read_notes(const char *git_folder)
{
    Notes *notes = g_new(Notes, 1);
    *notes = (Notes){-1, .trusted = sbx_strings_new(), .sandboxes = new_set()};
    g_autoptr(SbxWorkRoot) root = sbx_work_root_open(git_folder);
    g_autofree char *folder = root ? sbx_history_make(keeper.history, FOLDER_TIPS) : NULL;
    if (!folder)
        return notes;
    notes->file = g_build_filename(folder, root->key, NULL);
    g_autofree char *lock = g_strconcat(notes->file, ".lock", NULL);
    notes->lock = open(lock, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    notes->is_dirty = flock(notes->lock, LOCK_EX | LOCK_NB) < 0;
    g_autofree char *text = sbx_file_read(notes->file, NOTES_MAX, NULL, NULL);
    g_auto(GStrv) lines = g_strsplit(text ? text : "", "\n", -1);
    for (char **line = lines; *line; line++) {
        notes->is_dirty |= **line == '!';
        if (**line == '+' && is_id(*line + 1))
            sbx_strings_add(notes->trusted, *line + 1, NULL);
        if (**line == '-')
            g_hash_table_add(notes->sandboxes, g_strdup(*line + 1));
    }
    return notes;
}

static void write_notes(const Notes *notes, gboolean is_dirty)
{
    g_autoptr(GString) text = g_string_new(is_dirty ? "!\n" : "");
    for (guint i = 0; i < notes->trusted->len; i++)
        g_string_append_printf(text, "+%s\n", (char *)notes->trusted->pdata[i]);
    g_autoptr(GList) others = g_hash_table_get_keys(notes->sandboxes);
    for (const GList *id = others; id; id = id->next)
        g_string_append_printf(text, "-%s\n", (char *)id->data);
    if (notes->file)
        g_file_set_contents_full(notes->file, text->str, -1, G_FILE_SET_CONTENTS_CONSISTENT, 0600,
                                 NULL);
}

static Notes *take_notes(const char *git_folder)
{
    Notes *notes = read_notes(git_folder);
    if (!notes->file || notes->is_dirty)
        return notes;
    g_auto(GStrv) tips = list_tips(git_folder);
    g_autoptr(GPtrArray) earlier = notes->trusted;
    g_autoptr(GHashTable) listed = g_hash_table_new(g_str_hash, g_str_equal);
    notes->trusted = sbx_strings_new();
    for (char **tip = tips; *tip; tip++)
        if (is_id(*tip) && !g_hash_table_contains(notes->sandboxes, *tip) &&
            g_hash_table_add(listed, *tip))
            sbx_strings_add(notes->trusted, *tip, NULL);
    for (guint i = 0, kept = 0; i < earlier->len && kept < EARLIER_MAX; i++) {
        if (!g_hash_table_add(listed, earlier->pdata[i]))
            continue;
        sbx_strings_add(notes->trusted, earlier->pdata[i], NULL);
        kept++;
    }
    return notes;
}

/* Returns the git folder that the path may be a ref of, relative to the root. */
static char *find_git_folder(const SbxSite *site)
{
    for (const char *name = site->path, *end = NULL; name; name = *end ? end + 1 : NULL) {
        end = strchrnul(name, '/');
        g_autofree char *word = g_strndup(name, (gsize)(end - name));
        if (!sbx_text_is_one_of(word, "HEAD refs logs packed-refs reftable"))
            continue;
        g_autofree char *folder = g_strndup(site->path, (gsize)MAX(name - site->path - 1, 0));
        g_autofree char *head = sbx_relative_join(folder, "HEAD");
        struct stat info;
        if (*word != 'H' && !g_str_has_suffix(folder, ".git") &&
            !(sbx_stat_beneath(site->root->fd, head, &info) && info.st_mode))
            continue;
        char *worktrees = g_strrstr(folder, "/worktrees/");
        if (worktrees && !strchr(worktrees + strlen("/worktrees/"), '/'))
            *worktrees = '\0';
        return g_steal_pointer(&folder);
    }
    return NULL;
}

void sbx_tips_note_before(const SbxSite *site)
{
    g_autofree char *relative = find_git_folder(site);
    if (!relative)
        return;
    g_autofree char *root = sbx_keeper_dup_host_path(site->root);
    g_autofree char *folder = sbx_relative_join(root, relative);
    if (!dirty)
        dirty = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)free_notes);
    if (g_hash_table_contains(dirty, folder))
        return;
    if (g_hash_table_size(dirty) >= REPOSITORIES_MAX)
        sbx_tips_note_after();
    Notes *notes = take_notes(folder);
    write_notes(notes, TRUE);
    flock(notes->lock, LOCK_SH);
    g_hash_table_insert(dirty, g_steal_pointer(&folder), notes);
}

static gboolean note_left(void *folder, void *before, void *unused)
{
    g_autoptr(Notes) notes = read_notes(folder);
    g_auto(GStrv) tips = list_tips(folder);
    g_autoptr(GHashTable) trusted = g_hash_table_new(g_str_hash, g_str_equal);
    for (guint i = 0; i < notes->trusted->len; i++)
        g_hash_table_add(trusted, notes->trusted->pdata[i]);
    for (char **tip = tips; *tip; tip++)
        if (is_id(*tip) && !g_hash_table_contains(trusted, *tip))
            g_hash_table_add(notes->sandboxes, g_strdup(*tip));
    /* Refs that git cannot list now, it may list later. */
    write_notes(notes, !g_strv_contains((const char *const *)tips, "listed"));
    return TRUE;
}

void sbx_tips_note_after(void)
{
    if (dirty)
        g_hash_table_foreach_remove(dirty, note_left, NULL);
}

GPtrArray *sbx_tips_list_trusted(const char *git_folder)
{
    const Notes *noted = dirty ? g_hash_table_lookup(dirty, git_folder) : NULL;
    g_autoptr(Notes) fresh = noted ? NULL : take_notes(git_folder);
    return g_ptr_array_ref((noted ? noted : fresh)->trusted);
}
