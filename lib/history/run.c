#include "history/run.h"

#include <sys/file.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/text.h"
#include "history/journal.h"

/* These are stored, and so are fixed. */
static const char *const kind_names[] = {"", "command", "apply", "discard", "undo", "redo"};

const char *sbx_run_kind_get_name(SbxRunKind kind)
{
    return kind_names[kind];
}

gboolean sbx_ids_contain(const GArray *ids, guint id)
{
    for (guint i = 0; ids && i < ids->len; i++)
        if (g_array_index(ids, guint, i) == id)
            return TRUE;
    return FALSE;
}

static void store_ids(JsonObject *file, const char *name, const GArray *ids)
{
    JsonArray *array = sbx_json_add_array(file, name);
    for (guint i = 0; ids && i < ids->len; i++)
        json_object_set_int_member(sbx_json_append_object(array), "id",
                                   g_array_index(ids, guint, i));
}

static GArray *load_ids(JsonObject *file, const char *name)
{
    GArray *ids = g_array_new(FALSE, FALSE, sizeof(guint));
    for (guint i = 0; i < sbx_json_count(file, name); i++) {
        guint id = (guint)sbx_json_get_int(sbx_json_object_at(file, name, i), "id", 0);
        g_array_append_val(ids, id);
    }
    return ids;
}

static char *describe(const SbxRunInfo *info, const GPtrArray *roots)
{
    g_autoptr(JsonObject) file = json_object_new();
    g_autofree char *program = info->program ? g_utf8_make_valid(info->program, -1) : NULL;
    json_object_set_string_member(file, "kind", kind_names[info->kind]);
    json_object_set_string_member(file, "sandbox", info->sandbox);
    json_object_set_string_member(file, "program", program);
    json_object_set_int_member(file, "time", info->time);
    store_ids(file, "targets", info->targets);
    store_ids(file, "continues", info->continues);
    JsonArray *array = sbx_json_add_array(file, "roots");
    for (guint i = 0; i < roots->len; i++) {
        const SbxWorkRoot *root = roots->pdata[i];
        JsonObject *entry = sbx_json_append_object(array);
        /* A path need not be UTF-8. */
        g_autofree char *path = g_uri_escape_string(root->path, "/ ", TRUE);
        json_object_set_string_member(entry, "path", path);
        json_object_set_string_member(entry, "key", root->key);
    }
    return sbx_json_print_object(file);
}

static char *make_folder(const SbxHistory *history, guint *id)
{
    g_autofree char *parent = sbx_history_make(history, SBX_HISTORY_RUNS);
    if (!parent)
        return NULL;
    g_autoptr(GArray) ids = sbx_history_list_ids(history);
    *id = 0;
    for (guint i = 0; i < ids->len; i++)
        *id = MAX(*id, g_array_index(ids, guint, i));
    for (;;) {
        g_autofree char *folder = sbx_history_dup_run_folder(history, ++*id);
        if (mkdir(folder, 0700) == 0)
            return g_steal_pointer(&folder);
        if (errno != EEXIST)
            return NULL;
    }
}

int sbx_run_create(const SbxHistory *history, const SbxRunInfo *info, const GPtrArray *roots,
                   guint *id)
{
    g_autofree char *folder = make_folder(history, id);
    if (!folder)
        return -1;
    g_autofree char *text = describe(info, roots);
    g_autofree char *first = g_build_filename(folder, SBX_HISTORY_FILE_RUN, NULL);
    g_autofree char *path = g_build_filename(folder, SBX_HISTORY_FILE_JOURNAL, NULL);
    sbx_autofd int journal = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (journal >= 0 && flock(journal, LOCK_EX) == 0 && sbx_file_write(first, text, -1, 0600, NULL))
        return g_steal_fd(&journal);
    sbx_history_remove_run(folder);
    errno = ENOSPC;
    return -1;
}

SbxRun *sbx_run_load(const SbxHistory *history, guint id)
{
    g_autoptr(SbxRun) run = g_new(SbxRun, 1);
    *run = (SbxRun){id, sbx_history_dup_run_folder(history, id), .keys = sbx_strings_new(),
                    .paths = sbx_strings_new()};
    g_autofree char *first = g_build_filename(run->folder, SBX_HISTORY_FILE_RUN, NULL);
    g_autofree char *journal = g_build_filename(run->folder, SBX_HISTORY_FILE_JOURNAL, NULL);
    g_autoptr(JsonObject) file = sbx_json_read(first, NULL);
    struct stat info;
    if (!file || stat(journal, &info) < 0)
        return NULL;
    run->written_at = sbx_stamp_from(&info).mtime;
    run->info = (SbxRunInfo){.sandbox = g_strdup(sbx_json_get_string(file, "sandbox")),
                             .program = g_strdup(sbx_json_get_string(file, "program")),
                             .time = sbx_json_get_int(file, "time", 0),
                             .targets = load_ids(file, "targets"),
                             .continues = load_ids(file, "continues")};
    for (guint kind = SBX_RUN_COMMAND; kind < G_N_ELEMENTS(kind_names); kind++)
        if (g_strcmp0(sbx_json_get_string(file, "kind"), kind_names[kind]) == 0)
            run->info.kind = kind;
    for (guint i = 0; i < sbx_json_count(file, "roots"); i++) {
        JsonObject *root = sbx_json_object_at(file, "roots", i);
        char *path = g_uri_unescape_string(sbx_json_get_string(root, "path"), NULL);
        g_ptr_array_add(run->paths, path ? path : g_strdup(""));
        sbx_strings_add(run->keys, sbx_json_get_string_or(root, "key", ""), NULL);
    }
    return run->info.kind && run->keys->len > 0 ? g_steal_pointer(&run) : NULL;
}

static void find_roots(SbxRun *run, GPtrArray *known)
{
    run->roots = g_ptr_array_new();
    for (guint i = 0; i < run->keys->len; i++) {
        const char *key = run->keys->pdata[i];
        g_autoptr(SbxWorkRoot) root =
            sbx_work_roots_find(known, key) ? NULL : sbx_work_root_open(run->paths->pdata[i]);
        if (root && g_str_equal(root->key, key))
            g_ptr_array_add(known, g_steal_pointer(&root));
        g_ptr_array_add(run->roots, sbx_work_roots_find(known, key));
    }
}

static void free_step(void *data)
{
    SbxRunStep *step = data;
    sbx_version_clear(&step->before);
    sbx_version_clear(&step->after);
    g_free(step);
}

/* Takes the version. `latest` has each site's last step. */
static void take_record(SbxRun *run, GHashTable *latest, const SbxJournalRecord *record,
                        SbxVersion *version)
{
    SbxSite site = {record->root < run->roots->len ? run->roots->pdata[record->root] : NULL,
                    (record->flags & SBX_RECORD_IS_PRIVATE) != 0, record->path};
    SbxRunStep *step = g_hash_table_lookup(latest, &site);
    if (record->kind == SBX_RECORD_BEFORE || record->kind == SBX_RECORD_UNKEPT) {
        step = g_new(SbxRunStep, 1);
        *step = (SbxRunStep){run,          run->steps->len, site,          record->time,
                             record->time, *version,        SBX_NO_VERSION};
        step->names_unkept = step->is_unkept = record->kind == SBX_RECORD_UNKEPT;
        g_ptr_array_add(run->steps, step);
        if (!step->names_unkept)
            g_hash_table_replace(latest, &step->site, step);
        return;
    }
    if (step && record->kind == SBX_RECORD_AFTER) {
        sbx_version_clear(&step->after);
        step->after = *version;
        step->is_sealed = TRUE;
        step->is_same = (record->flags & SBX_RECORD_IS_SAME) != 0;
        return;
    }
    if (step && record->kind == SBX_RECORD_AGAIN) {
        step->touched_at = record->time;
        step->is_sealed = step->is_same = FALSE;
    }
    if (record->kind == SBX_RECORD_UNDONE)
        g_array_append_vals(run->undone,
                            &(SbxUndoneStep){record->object, (guint)record->stamp.inode, site}, 1);
    run->has_ended |= record->kind == SBX_RECORD_END;
    sbx_version_clear(version);
}

static void mark_unkept(SbxRun *run)
{
    for (guint i = 0; i < run->steps->len; i++) {
        const SbxRunStep *folder = run->steps->pdata[i];
        for (guint j = 0; folder->names_unkept && j < run->steps->len; j++) {
            SbxRunStep *step = run->steps->pdata[j];
            step->is_unkept |= step->site.root == folder->site.root && !step->site.is_private &&
                               sbx_relative_strip(step->site.path, folder->site.path);
        }
    }
}

void sbx_run_read_journal(SbxRun *run, GPtrArray *known)
{
    if (run->steps)
        return;
    find_roots(run, known);
    run->steps = g_ptr_array_new_with_free_func(free_step);
    run->undone = g_array_new(FALSE, FALSE, sizeof(SbxUndoneStep));
    run->is_recording = sbx_history_is_recording(run->folder);
    g_autofree char *path = g_build_filename(run->folder, SBX_HISTORY_FILE_JOURNAL, NULL);
    g_autoptr(GMappedFile) file = g_mapped_file_new(path, FALSE, NULL);
    run->journal = file ? g_mapped_file_get_bytes(file) : g_bytes_new(NULL, 0);
    g_autoptr(GHashTable) latest = g_hash_table_new(sbx_site_hash, sbx_sites_equal);
    SbxJournalRecord record;
    SbxVersion version;
    for (gsize at = 0; sbx_journal_parse(run->journal, &at, run->folder, &record, &version);)
        take_record(run, latest, &record, &version);
    mark_unkept(run);
}

void sbx_run_free(SbxRun *run)
{
    g_free(run->folder);
    g_free(run->info.sandbox);
    g_free(run->info.program);
    g_clear_pointer(&run->info.targets, g_array_unref);
    g_clear_pointer(&run->info.continues, g_array_unref);
    g_ptr_array_unref(run->keys);
    g_ptr_array_unref(run->paths);
    g_clear_pointer(&run->roots, g_ptr_array_unref);
    g_clear_pointer(&run->steps, g_ptr_array_unref);
    g_clear_pointer(&run->undone, g_array_unref);
    g_clear_pointer(&run->journal, g_bytes_unref);
    g_free(run);
}

gboolean sbx_run_step_is_in_effect(const SbxRunStep *step)
{
    return step->site.root && !step->is_undone && !step->is_same &&
           (!step->is_unkept || step->names_unkept);
}
