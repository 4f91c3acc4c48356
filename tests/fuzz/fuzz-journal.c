/* A run's journal, which is read and then undone by force. Nothing outside its root may change. */
#include <unistd.h>

#include "base/fd.h"
#include "base/file.h"
#include "fuzz.h"
#include "history/undo.h"

static void lay_out(void)
{
    static const char *const folders[] = {"state", "work", "work/folder", "outside"};
    for (gsize i = 0; i < G_N_ELEMENTS(folders); i++) {
        sbx_tree_remove(fuzz_get_path(folders[i]), NULL);
        g_assert_cmpint(mkdir(fuzz_get_path(folders[i]), 0700), ==, 0);
    }
    fuzz_write_file("work/file", "new", 3);
    fuzz_write_file("outside/file", "mine", 4);
    g_assert_cmpint(symlink("../outside", fuzz_get_path("work/link")), ==, 0);
}

static void store_run(const SbxHistory *history, const guint8 *data, size_t size)
{
    guint id = 0;
    g_autoptr(GPtrArray) roots = sbx_work_roots_new();
    g_ptr_array_add(roots, sbx_work_root_open(fuzz_get_path("work")));
    sbx_autofd int journal = sbx_run_create(history, &(SbxRunInfo){SBX_RUN_COMMAND}, roots, &id);
    g_assert_cmpint(write(journal, data, size), ==, size);
}

static guint64 sum_up_outside(void)
{
    struct stat folder;
    struct stat file;
    g_assert_cmpint(stat(fuzz_get_path("outside"), &folder), ==, 0);
    g_assert_cmpint(stat(fuzz_get_path("outside/file"), &file), ==, 0);
    sbx_autofd int fd = sbx_path_open(fuzz_get_path("outside"));
    g_autoptr(GArray) all = sbx_list_beneath(fd, "", TRUE);
    return all->len + folder.st_mode + file.st_mode + file.st_ino + (guint64)file.st_size;
}

int LLVMFuzzerTestOneInput(const guint8 *data, size_t size)
{
    lay_out();
    guint64 before = sum_up_outside();
    g_autoptr(SbxHistory) history = sbx_history_open(fuzz_get_path("state"), 1, G_MAXINT32, NULL);
    store_run(history, data, size);
    g_autoptr(SbxWorkspace) workspace = sbx_workspace_find(history, fuzz_get_path("work"), NULL);
    g_autoptr(GPtrArray) runs =
        sbx_workspace_choose(workspace, SBX_CHOOSE_TO_UNDO, (SbxSince){0}, NULL);
    if (runs && runs->len > 0) {
        g_autoptr(GPtrArray) chains = sbx_chains_new(runs);
        sbx_undo_plan(chains, TRUE);
        sbx_undo_perform(workspace, SBX_RUN_UNDO, runs, chains, sbx_wait_unlimited(NULL), NULL);
    }
    g_assert_cmpuint(sum_up_outside(), ==, before);
    return 0;
}
