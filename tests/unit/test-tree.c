#include <fcntl.h>
#include <string.h>

#include "base/error.h"
#include "base/fd.h"
#include "base/file.h"
#include "ipc/tree.h"

typedef struct {
    char *folder;
    char *destination;
    int stream;
    SbxTreeSink *sender;
} Fixture;

static void set_up(Fixture *fixture, const void *unused)
{
    fixture->folder = g_dir_make_tmp(NULL, NULL);
    fixture->destination = g_build_filename(fixture->folder, "destination", NULL);
    g_assert_cmpint(mkdir(fixture->destination, 0700), ==, 0);
    fixture->stream = sbx_fd_from_data("", 0, NULL);
    fixture->sender = sbx_tree_sender_new(fixture->stream, NULL, 1000);
}

static void tear_down(Fixture *fixture, const void *unused)
{
    g_auto(GStrv) beside = sbx_dir_list(fixture->folder, NULL);
    g_assert_cmpuint(g_strv_length(beside), ==, 1);
    g_assert_true(sbx_tree_remove(fixture->folder, NULL));
    sbx_tree_sink_free(fixture->sender);
    close(fixture->stream);
    g_free(fixture->destination);
    g_free(fixture->folder);
}

static void begin(Fixture *fixture, const char *name, guint32 mode, const char *target)
{
    g_assert_true(fixture->sender->begin(fixture->sender,
                                         &(SbxTreeEntry){name, mode, .target = target}, NULL));
}

static void end(Fixture *fixture, guint count)
{
    while (count-- > 0)
        g_assert_true(fixture->sender->end(fixture->sender, NULL));
}

static gboolean extract(Fixture *fixture)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(SbxTreeSink) sink =
        sbx_tree_extractor_new(sbx_path_open(fixture->destination), "top", (uid_t)-1, (gid_t)-1);
    lseek(fixture->stream, 0, SEEK_SET);
    gboolean is_extracted = sbx_tree_receive(fixture->stream, sink, NULL, 1000, &error);
    g_assert_true(is_extracted == (error == NULL));
    return is_extracted;
}

static void test_name(Fixture *fixture, const void *name)
{
    begin(fixture, "any", S_IFDIR | 0755, "");
    begin(fixture, name, S_IFDIR | 0755, "");
    begin(fixture, "file", S_IFREG | 0644, "");
    end(fixture, 3);
    g_assert_true(extract(fixture) == g_str_equal(name, "plain"));
}

static void test_link_then_folder(Fixture *fixture, const void *unused)
{
    begin(fixture, "any", S_IFDIR | 0755, "");
    begin(fixture, "way", S_IFLNK | 0777, fixture->folder);
    end(fixture, 1);
    begin(fixture, "way", S_IFDIR | 0755, "");
    begin(fixture, "escaped", S_IFREG | 0644, "");
    end(fixture, 3);
    g_assert_false(extract(fixture));
}

static void test_entry_in_link(Fixture *fixture, const void *unused)
{
    begin(fixture, "any", S_IFLNK | 0777, fixture->folder);
    begin(fixture, "escaped", S_IFREG | 0644, "");
    end(fixture, 2);
    g_assert_false(extract(fixture));
}

static void test_link_then_file(Fixture *fixture, const void *unused)
{
    g_autofree char *outside = g_build_filename(fixture->folder, "escaped", NULL);
    g_autofree char *inside = g_build_filename(fixture->destination, "top/way", NULL);
    begin(fixture, "any", S_IFDIR | 0755, "");
    begin(fixture, "way", S_IFLNK | 0777, outside);
    end(fixture, 1);
    begin(fixture, "way", S_IFREG | 06700, "");
    end(fixture, 2);
    g_assert_true(extract(fixture));
    struct stat info;
    g_assert_cmpint(lstat(inside, &info), ==, 0);
    g_assert_cmpuint(info.st_mode, ==, S_IFREG | 0700);
}

static void test_device(Fixture *fixture, const void *unused)
{
    begin(fixture, "any", S_IFBLK | 0666, "");
    end(fixture, 1);
    g_assert_false(extract(fixture));
}

static void test_depth(Fixture *fixture, const void *unused)
{
    for (guint i = 0; i <= SBX_TREE_DEPTH_MAX; i++)
        begin(fixture, "d", S_IFDIR | 0755, "");
    end(fixture, SBX_TREE_DEPTH_MAX + 1);
    g_assert_false(extract(fixture));
}

static void test_damage(Fixture *fixture, const void *unused)
{
    begin(fixture, "any", S_IFDIR | 0755, "");
    begin(fixture, "xx", S_IFLNK | 0777, "../..");
    end(fixture, 1);
    begin(fixture, "xy", S_IFDIR | 0755, "");
    begin(fixture, "file", S_IFREG | 0644, "");
    g_assert_true(fixture->sender->write(fixture->sender, "data", 4, NULL));
    end(fixture, 3);
    char whole[1024];
    ssize_t size = pread(fixture->stream, whole, sizeof whole, 0);
    g_autoptr(GRand) random = g_rand_new_with_seed(7);
    guint refused = 0;
    for (guint round = 0; round < 2000; round++) {
        g_assert_cmpint(pwrite(fixture->stream, whole, (gsize)size, 0), ==, size);
        for (guint i = 0; i <= round % 3; i++)
            g_assert_cmpint(pwrite(fixture->stream, &"./xBDE\0\377"[g_rand_int_range(random, 0, 8)],
                                   1, g_rand_int_range(random, 0, (int)size)),
                            ==, 1);
        refused += !extract(fixture);
        g_autofree char *top = g_build_filename(fixture->destination, "top", NULL);
        g_assert_true(sbx_tree_remove(top, NULL));
    }
    g_assert_cmpuint(refused, >, 0);
    g_assert_cmpuint(refused, <, 2000);
}

int main(int argc, char **argv)
{
    static const char *const names[] = {"plain", "..", ".", "", "../..", "/tmp", "a/b"};
    g_test_init(&argc, &argv, NULL);
    for (gsize i = 0; i < G_N_ELEMENTS(names); i++) {
        g_autofree char *path = g_strdup_printf("/tree/name-%zu", i);
        g_test_add(path, Fixture, names[i], set_up, test_name, tear_down);
    }
    g_test_add("/tree/link-then-folder", Fixture, NULL, set_up, test_link_then_folder, tear_down);
    g_test_add("/tree/entry-in-link", Fixture, NULL, set_up, test_entry_in_link, tear_down);
    g_test_add("/tree/link-then-file", Fixture, NULL, set_up, test_link_then_file, tear_down);
    g_test_add("/tree/device", Fixture, NULL, set_up, test_device, tear_down);
    g_test_add("/tree/depth", Fixture, NULL, set_up, test_depth, tear_down);
    g_test_add("/tree/damage", Fixture, NULL, set_up, test_damage, tear_down);
    return g_test_run();
}
