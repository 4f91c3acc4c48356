/* A tree from a guest. Nothing lands beside the destination, and nothing in it is special. */
#include <fcntl.h>
#include <ftw.h>

#include "base/fd.h"
#include "base/file.h"
#include "fuzz.h"
#include "ipc/tree.h"

static int check_entry(const char *path, const struct stat *status, int type, struct FTW *place)
{
    mode_t mode = status->st_mode;
    g_assert_true(type == FTW_NS || S_ISREG(mode) || S_ISDIR(mode) || S_ISLNK(mode));
    g_assert_true(type == FTW_NS || !(mode & (S_ISUID | S_ISGID)));
    if (place->level == 1)
        g_assert_cmpstr(path + place->base, ==, "copy");
    return 0;
}

int LLVMFuzzerTestOneInput(const guint8 *data, size_t size)
{
    const char *folder = fuzz_get_path("destination");
    sbx_autofd int guest = -1;
    sbx_autofd int fd = fuzz_open_socket(data, size, &guest);
    g_assert_true(sbx_dir_make(folder, 0700, NULL));
    SbxTreeSink *sink = sbx_tree_extractor_new(open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC),
                                               "copy", (uid_t)-1, (gid_t)-1);
    sbx_tree_receive(fd, sink, NULL, 1000, NULL);
    sbx_tree_sink_free(sink);
    nftw(folder, check_entry, 16, FTW_PHYS);
    g_auto(GStrv) beside = sbx_dir_list(fuzz_get_path("."), NULL);
    g_assert_cmpuint(g_strv_length(beside), ==, 1);
    g_assert_true(sbx_tree_remove(folder, NULL));
    return 0;
}
