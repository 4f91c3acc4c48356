#include "history/recorder.h"

#include "base/fd.h"
#include "history/journal.h"
#include "history/objects.h"
#include "history/rebuildable.h"

enum {
    ENTRIES_MAX = 4000000,
    /* A larger file that stays as it is, under whatever name, is copied only once it changes. */
    DEFERRED_MIN = 1 << 20,
    /* Past this much, what is in a rebuildable folder is no longer worth its time. */
    REBUILDABLE_BYTES = 32 << 20,
    REBUILDABLE_FILES = 2000,
    /* New contents only serve to show a change after the host has edited the file further. */
    NEW_CONTENT_MAX = 1 << 20,
    NEW_CONTENT_BYTES = 32 << 20,
    NEW_CONTENT_FILES = 1000,
    TRIMS_PER_BOUND = 16,
    BLOCK_SIZE = 512,
};

typedef struct {
    SbxSite site;
    guint64 before; /* where that record is */
    guint32 mode_before;
    SbxStamp last;
    guint turn;
    guint linked;        /* an object that may still be the very file, or 0 */
    guint is_fresh : 1;  /* It has been changed, and not looked at since. */
    guint is_open : 1;   /* It had a writer then. */
    guint is_sealed : 1; /* `last` is in the journal. */
    guint is_same : 1;
    guint is_rebuildable : 1;
    char path[];
} Entry;

typedef struct {
    guint64 inode;
    SbxStamp stamp;
    guint object;
} Deferred;

typedef struct {
    guint64 bytes;
    guint files;
} Spent;

struct SbxRecorder {
    const SbxHistory *history;
    SbxRunInfo info;
    const GPtrArray *roots;
    guint id;
    char *folder;
    int journal;
    guint64 end;
    guint objects;
    guint64 object_bytes;
    guint64 trimmed_at; /* the run's size at that time */
    GHashTable *entries;
    GPtrArray *fresh;
    GHashTable *open;
    guint turn;
    GHashTable *deferred; /* by inode */
    GHashTable *unkept;   /* the set of those folders' whole paths */
    GHashTable *folders;
    SbxAliases *aliases;
    Spent on_rebuildable;
    Spent on_new_contents;
    gboolean has_notes;
};

static GArray *copy_ids(GArray *ids)
{
    return ids ? g_array_copy(ids) : NULL;
}

SbxRecorder *sbx_recorder_new(const SbxHistory *history, const SbxRunInfo *info,
                              const GPtrArray *roots)
{
    SbxRecorder *self = g_new(SbxRecorder, 1);
    *self = (SbxRecorder){
        .history = history,
        .info = {info->kind, g_strdup(info->sandbox), g_strdup(info->program), g_get_real_time(),
                 copy_ids(info->targets), copy_ids(info->continues)},
        .roots = roots,
        .journal = -1,
        .entries = g_hash_table_new_full(sbx_site_hash, sbx_sites_equal, g_free, NULL),
        .fresh = g_ptr_array_new(),
        .open = g_hash_table_new(NULL, NULL),
        .deferred = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL),
        .unkept = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
        .folders = sbx_rebuildable_new_cache(),
        .aliases = sbx_aliases_new(roots),
    };
    return self;
}

static gboolean begin(SbxRecorder *self)
{
    if (self->journal < 0 &&
        (self->journal = sbx_run_create(self->history, &self->info, self->roots, &self->id)) >= 0)
        self->folder = sbx_history_dup_run_folder(self->history, self->id);
    return self->journal >= 0;
}

static gboolean append(SbxRecorder *self, const SbxSite *site, SbxJournalRecord record)
{
    g_ptr_array_find((GPtrArray *)self->roots, site->root, &record.root);
    record.flags |= site->is_private ? SBX_RECORD_IS_PRIVATE : 0;
    record.path = site->path;
    return begin(self) && sbx_journal_append(self->journal, &self->end, &record);
}

/* What the user does with undo and apply is kept whatever it takes. */
static gboolean make_room(SbxRecorder *self, guint64 size)
{
    guint64 used = self->end + self->object_bytes;
    errno = EDQUOT;
    if (self->info.kind != SBX_RUN_COMMAND)
        return begin(self);
    if (used + size > self->history->max_size || g_hash_table_size(self->entries) >= ENTRIES_MAX)
        return FALSE;
    if (used > self->trimmed_at + self->history->max_size / TRIMS_PER_BOUND) {
        self->trimmed_at = used;
        sbx_history_trim(self->history, FALSE);
    }
    return begin(self);
}

static guint64 measure(int fd)
{
    struct stat info = {0};
    fstat(fd, &info);
    return MIN((guint64)info.st_blocks * BLOCK_SIZE, (guint64)info.st_size);
}

static gboolean copy_object(SbxRecorder *self, guint object, int from)
{
    gint64 added = make_room(self, measure(from))
                       ? sbx_object_copy(self->history, self->folder, object, from)
                       : -1;
    self->object_bytes += (guint64)MAX(added, 0);
    return added >= 0;
}

/* The change that the link was made for may have failed. */
static void settle_link(SbxRecorder *self, Entry *entry, const SbxVersion *now)
{
    guint object = entry->linked;
    entry->linked = 0;
    if (object && now->stamp.inode == entry->last.inode && now->fd >= 0)
        sbx_object_copy(self->history, self->folder, object, now->fd);
    else if (object && sbx_object_share(self->history, self->folder, object))
        self->object_bytes -= MIN(entry->last.size, self->object_bytes);
}

static gboolean spend(Spent *spent, guint64 size, guint64 bytes_max, guint files_max)
{
    if (spent->bytes + size > bytes_max || spent->files >= files_max)
        return FALSE;
    *spent = (Spent){spent->bytes + size, spent->files + 1};
    return TRUE;
}

/* Puts the content into the record, or into an object that the record names. */
static gboolean store_content(SbxRecorder *self, const SbxVersion *version,
                              SbxJournalRecord *record)
{
    errno = EACCES;
    if (version->fd < 0)
        return FALSE;
    if (version->stamp.size < SBX_OBJECT_MIN)
        return make_room(self, version->stamp.size) &&
               (record->bytes = sbx_version_load(version, SBX_OBJECT_MIN));
    record->object = copy_object(self, ++self->objects, version->fd) ? self->objects : 0;
    return record->object != 0;
}

static gboolean is_same_as_before(const SbxRecorder *self, const Entry *entry,
                                  const SbxVersion *now)
{
    g_auto(SbxVersion) before = SBX_NO_VERSION;
    return entry->mode_before == now->stamp.mode &&
           (!now->stamp.mode ||
            (sbx_journal_read_version(self->journal, entry->before, self->folder, &before) &&
             sbx_versions_are_alike(&before, now)));
}

static void write_after(SbxRecorder *self, Entry *entry, const SbxVersion *now)
{
    entry->is_same = is_same_as_before(self, entry, now) != 0;
    SbxJournalRecord record = {SBX_RECORD_AFTER, entry->is_same ? SBX_RECORD_IS_SAME : 0,
                               .stamp = now->stamp, .attributes = now->attributes};
    if (now->fd >= 0 && !entry->is_same && !entry->is_rebuildable && !entry->is_open &&
        now->stamp.size <= NEW_CONTENT_MAX && !sbx_measure_git_folder(entry->path, FALSE) &&
        spend(&self->on_new_contents, now->stamp.size, NEW_CONTENT_BYTES, NEW_CONTENT_FILES))
        store_content(self, now, &record);
    g_autoptr(GBytes) loaded = record.bytes;
    record.bytes = loaded ? loaded : now->bytes;
    entry->is_sealed = append(self, &entry->site, record) != 0;
    entry->last = now->stamp;
}

static void seal_entry(SbxRecorder *self, Entry *entry, gboolean even_if_open)
{
    g_auto(SbxVersion) now = SBX_NO_VERSION;
    entry->is_fresh = FALSE;
    const SbxWorkRoot *root = entry->site.root;
    if (!(root->read_unstaged && !entry->site.is_private
              ? root->read_unstaged(root, entry->path, &now)
              : sbx_version_read(&now, sbx_site_get_fd(&entry->site), entry->path)))
        return;
    gboolean is_being_written = sbx_version_is_being_written(&now);
    settle_link(self, entry, &now);
    sbx_aliases_note(self->aliases, &entry->site, &now.stamp);
    /* If the name has gone to another file, the host has put that there. */
    gboolean is_replaced = entry->is_open && now.stamp.inode != entry->last.inode;
    entry->is_open = !is_replaced && is_being_written;
    if (entry->is_open)
        g_hash_table_add(self->open, entry);
    else
        g_hash_table_remove(self->open, entry);
    if (is_replaced && !entry->is_sealed)
        entry->is_sealed = append(self, &entry->site,
                                  (SbxJournalRecord){SBX_RECORD_AFTER, .stamp = entry->last}) != 0;
    if (is_replaced || (entry->is_sealed && sbx_stamps_match(&entry->last, &now.stamp)))
        return;
    if (!entry->is_open || even_if_open)
        write_after(self, entry, &now);
    else if (entry->is_sealed)
        entry->is_sealed = !append(self, &entry->site, (SbxJournalRecord){SBX_RECORD_AGAIN});
    entry->last = now.stamp;
}

void sbx_recorder_seal(SbxRecorder *self, SbxSeal what)
{
    guint kept = 0;
    for (guint i = 0; i < self->fresh->len; i++) {
        Entry *entry = self->fresh->pdata[i];
        if (what == SBX_SEAL_EARLIER && entry->is_fresh && entry->turn == self->turn)
            self->fresh->pdata[kept++] = entry;
        else if (entry->is_fresh)
            seal_entry(self, entry, FALSE);
    }
    g_ptr_array_set_size(self->fresh, (int)kept);
    self->turn++;
    g_autoptr(GList) open = what >= SBX_SEAL_POLL ? g_hash_table_get_keys(self->open) : NULL;
    for (const GList *entry = open; entry; entry = entry->next)
        seal_entry(self, entry->data, what == SBX_SEAL_ALL);
    /* After a kill, this time tells the run's last writes from the host's later ones. */
    for (const GList *entry = open; entry; entry = entry->next)
        if (!((Entry *)entry->data)->is_sealed && futimens(self->journal, NULL) == 0)
            break;
}

guint sbx_recorder_count_open(const SbxRecorder *self)
{
    return g_hash_table_size(self->open);
}

void sbx_recorder_hand_over(SbxRecorder *self, const SbxSite *site)
{
    Entry *entry = g_hash_table_lookup(self->entries, site);
    if (!entry || !(entry->is_fresh || entry->is_open))
        return;
    seal_entry(self, entry, TRUE);
    entry->is_open = FALSE;
    g_hash_table_remove(self->open, entry);
}

static void make_fresh(SbxRecorder *self, Entry *entry)
{
    if (!entry->is_fresh)
        g_ptr_array_add(self->fresh, entry);
    g_hash_table_remove(self->open, entry);
    entry->turn = self->turn;
    entry->is_fresh = TRUE;
    entry->is_open = entry->is_sealed = entry->is_same = FALSE;
}

static gboolean pay_deferred(SbxRecorder *self, const SbxVersion *now)
{
    const Deferred *owed = g_hash_table_lookup(self->deferred, &now->stamp.inode);
    if (owed && owed->stamp.size == now->stamp.size && owed->stamp.mtime == now->stamp.mtime &&
        !copy_object(self, owed->object, now->fd))
        return FALSE;
    g_hash_table_remove(self->deferred, &now->stamp.inode);
    return TRUE;
}

static gboolean keep_content(SbxRecorder *self, const SbxVersion *now, SbxKeep why,
                             SbxJournalRecord *record, guint *linked)
{
    const SbxStamp *stamp = &now->stamp;
    gboolean is_still = stamp->size >= SBX_OBJECT_MIN && stamp->links == 1 && now->fd >= 0 &&
                        why != SBX_KEEP_FOR_WRITE && !sbx_fd_has_writer(now->fd) && !errno;
    if (is_still && why != SBX_KEEP_FOR_REMOVAL && stamp->size >= DEFERRED_MIN &&
        !g_hash_table_contains(self->deferred, &stamp->inode)) {
        record->object = ++self->objects;
        g_hash_table_add(self->deferred, g_memdup2(&(Deferred){stamp->inode, *stamp, self->objects},
                                                   sizeof(Deferred)));
        return TRUE;
    }
    if (is_still && why == SBX_KEEP_FOR_REMOVAL && stamp->mode & S_IRUSR &&
        make_room(self, measure(now->fd)) &&
        sbx_object_link(self->folder, ++self->objects, now->fd)) {
        *linked = record->object = self->objects;
        self->object_bytes += measure(now->fd);
        return TRUE;
    }
    return store_content(self, now, record);
}

static gboolean begin_step(SbxRecorder *self, const SbxSite *site, const SbxVersion *now,
                           SbxKeep why, gboolean is_rebuildable)
{
    SbxJournalRecord record = {SBX_RECORD_BEFORE, .stamp = now->stamp,
                               .attributes = now->attributes};
    guint linked = 0;
    if (!make_room(self, 0) ||
        (S_ISREG(now->stamp.mode) && !keep_content(self, now, why, &record, &linked)))
        return FALSE;
    g_autoptr(GBytes) loaded = record.bytes;
    record.bytes = loaded ? loaded : now->bytes;
    guint64 offset = self->end;
    if (!append(self, site, record))
        return FALSE;
    Entry *entry = g_hash_table_lookup(self->entries, site);
    if (!entry) {
        gsize size = strlen(site->path) + 1;
        entry = g_malloc0(sizeof *entry + size);
        entry->site =
            (SbxSite){site->root, site->is_private, memcpy(entry->path, site->path, size)};
        g_hash_table_add(self->entries, entry);
    }
    self->has_notes |= entry->is_sealed && !entry->is_same;
    entry->before = offset;
    entry->mode_before = now->stamp.mode;
    entry->last = now->stamp;
    entry->linked = linked;
    entry->is_rebuildable = is_rebuildable != 0;
    make_fresh(self, entry);
    return TRUE;
}

/* Says whether a rebuildable folder goes unkept from now on. */
static gboolean gives_up(SbxRecorder *self, const SbxSite *folder, const SbxVersion *now)
{
    g_autofree char *whole = sbx_site_dup_path(folder);
    if (g_hash_table_contains(self->unkept, whole))
        return TRUE;
    if (!now->stamp.mode ||
        (make_room(self, now->stamp.size) &&
         spend(&self->on_rebuildable, now->stamp.size, REBUILDABLE_BYTES, REBUILDABLE_FILES)) ||
        !append(self, folder, (SbxJournalRecord){SBX_RECORD_UNKEPT}))
        return FALSE;
    self->has_notes = TRUE;
    return g_hash_table_add(self->unkept, g_steal_pointer(&whole));
}

static gboolean keep_one(SbxRecorder *self, const SbxSite *site, const SbxVersion *now, SbxKeep why)
{
    Entry *entry = g_hash_table_lookup(self->entries, site);
    if (entry)
        settle_link(self, entry, now);
    if ((why == SBX_KEEP_FOR_WRITE || why == SBX_KEEP_FOR_REMOVAL) && !pay_deferred(self, now))
        return FALSE;
    if (entry && (entry->is_fresh || sbx_stamps_match(&entry->last, &now->stamp) ||
                  (entry->is_open && entry->last.inode == now->stamp.inode))) {
        if (entry->is_sealed && !append(self, site, (SbxJournalRecord){SBX_RECORD_AGAIN}))
            return FALSE;
        make_fresh(self, entry);
        return TRUE;
    }
    gsize length = sbx_rebuildable_measure(self->folders, site);
    g_autofree char *folder = length ? g_strndup(site->path, length) : NULL;
    if (folder && self->info.kind == SBX_RUN_COMMAND &&
        gives_up(self, &(SbxSite){site->root, FALSE, folder}, now))
        return TRUE;
    return begin_step(self, site, now, why, folder != NULL);
}

/* Git only renews the time of a read-only object, whose other name is in another repository. */
static gboolean keep_aliases(SbxRecorder *self, const SbxSite *site, const SbxVersion *now,
                             SbxKeep why)
{
    if (site->is_private ||
        (why == SBX_KEEP_FOR_WRITE && !(now->stamp.mode & S_IWUSR) &&
         sbx_measure_git_folder(site->path, FALSE) && strstr(site->path, "/objects/")))
        return TRUE;
    g_autoptr(GPtrArray) sites = sbx_aliases_list(self->aliases, site);
    for (guint i = 0; sites && i < sites->len; i++)
        if (!keep_one(self, sites->pdata[i], now, why))
            return FALSE;
    return sites != NULL;
}

int sbx_recorder_keep(SbxRecorder *self, const SbxSite *site, SbxKeep why)
{
    if (!self)
        return 0;
    g_auto(SbxVersion) now = SBX_NO_VERSION;
    if (why != SBX_KEEP_AS_ABSENT && !sbx_version_read(&now, sbx_site_get_fd(site), site->path))
        return errno;
    gboolean has_aliases =
        S_ISREG(now.stamp.mode) && now.stamp.links > 1 && why < SBX_KEEP_FOR_MOVE;
    return (!has_aliases || keep_aliases(self, site, &now, why)) && keep_one(self, site, &now, why)
               ? 0
               : errno;
}

int sbx_recorder_keep_tree(SbxRecorder *self, const SbxSite *site, SbxKeep why)
{
    g_autoptr(GArray) all = self ? sbx_list_beneath(sbx_site_get_fd(site), site->path, TRUE) : NULL;
    int failure = self && !all ? errno : sbx_recorder_keep(self, site, why);
    for (guint i = 0; all && !failure && i < all->len; i++)
        failure = sbx_recorder_keep(
            self, &(SbxSite){site->root, site->is_private, g_array_index(all, SbxFound, i).path},
            why);
    return failure;
}

SbxAliases *sbx_recorder_get_aliases(const SbxRecorder *self)
{
    return self->aliases;
}

SbxRunSummary sbx_recorder_sum_up(const SbxRecorder *self)
{
    SbxRunSummary summary = {self->id, .has_changes = self->has_notes};
    GHashTableIter each;
    g_hash_table_iter_init(&each, self->entries);
    for (const Entry *entry = NULL; g_hash_table_iter_next(&each, (void **)&entry, NULL);) {
        guint32 types[] = {entry->mode_before, entry->last.mode};
        gboolean is_file = (types[0] && !S_ISDIR(types[0])) || (types[1] && !S_ISDIR(types[1]));
        gboolean in_git = sbx_measure_git_folder(entry->path, !is_file) > 0;
        summary.has_changes |= !entry->is_same && (is_file || !entry->site.is_private);
        if (entry->is_same || entry->site.is_private)
            continue;
        summary.files += is_file && !in_git;
        summary.has_git_changes |= in_git;
    }
    return summary;
}

gboolean sbx_recorder_note_undone(SbxRecorder *self, const SbxRunStep *step)
{
    self->has_notes = TRUE;
    return append(self, &step->site,
                  (SbxJournalRecord){SBX_RECORD_UNDONE, .object = step->run->id,
                                     .stamp.inode = step->number});
}

gboolean sbx_recorder_note_end(SbxRecorder *self)
{
    sbx_recorder_seal(self, SBX_SEAL_ALL);
    return self->journal < 0 || append(self, &(SbxSite){self->roots->pdata[0], FALSE, ""},
                                       (SbxJournalRecord){SBX_RECORD_END});
}

void sbx_recorder_free(SbxRecorder *self)
{
    sbx_recorder_seal(self, SBX_SEAL_ALL);
    if (self->folder && !sbx_recorder_sum_up(self).has_changes)
        sbx_history_remove_run(self->folder);
    else if (self->end + self->object_bytes > self->history->max_size / TRIMS_PER_BOUND / 16)
        sbx_history_trim(self->history, FALSE);
    else if (self->folder)
        sbx_history_trim_if_due(self->history);
    sbx_fd_close(&self->journal);
    g_free(self->info.sandbox);
    g_free(self->info.program);
    g_clear_pointer(&self->info.targets, g_array_unref);
    g_clear_pointer(&self->info.continues, g_array_unref);
    g_free(self->folder);
    GHashTable *tables[] = {self->entries, self->open, self->deferred, self->unkept, self->folders};
    for (gsize i = 0; i < G_N_ELEMENTS(tables); i++)
        g_hash_table_unref(tables[i]);
    g_ptr_array_unref(self->fresh);
    sbx_aliases_free(self->aliases);
    g_free(self);
}
