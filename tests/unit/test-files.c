#include <signal.h>
#include <string.h>
#include <sys/stat.h>

#include "base/error.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/log.h"
#include "base/scratch.h"
#include "base/text.h"
#include "ipc/child.h"
#include "state/variables.h"

static SbxScratch *new_folder(void)
{
    return sbx_scratch_new(g_get_user_cache_dir(), NULL);
}

static void test_sweeping(void)
{
    g_autoptr(SbxScratch) live = new_folder();
    g_autoptr(SbxScratch) dead = new_folder();
    g_autofree char *link = sbx_scratch_path(dead, "link");
    g_autofree char *kept = sbx_scratch_path(live, "kept");
    g_assert_true(sbx_file_replace(kept, "x", -1, 0600, NULL));
    g_assert_no_errno(symlink(live->path, link));
    sbx_fd_close(&dead->lock);
    sbx_scratch_sweep(g_get_user_cache_dir());
    g_assert_false(g_file_test(dead->path, G_FILE_TEST_EXISTS));
    g_assert_true(g_file_test(kept, G_FILE_TEST_EXISTS));
}

static char *read_variables(const char *contents, gssize size)
{
    g_autoptr(SbxScratch) folder = new_folder();
    g_autofree char *path = sbx_scratch_path(folder, "env");
    g_assert_true(sbx_file_replace(path, contents, size, 0600, NULL));
    g_autoptr(GPtrArray) variables = sbx_strings_new();
    g_autoptr(GError) error = NULL;
    if (sbx_variables_read_file(variables, path, &error))
        return g_strjoinv("|", (char **)variables->pdata);
    g_assert_cmpuint(variables->len, ==, 0);
    return g_strndup(strstr(error->message, "line "), strlen("line 1"));
}

static void test_env_files(void)
{
    static const struct {
        const char *contents;
        gssize size;
        const char *expected;
    } cases[] = {
        {"A=1\nAB= 2 \nA=\"3\"", -1, "A=3|AB=2"},
        {"export A = x y # note\nB=x#y\nC= # note\nD: e\nexported=1", -1,
         "A=x y|B=x#y|C=|D=e|exported=1"},
        {"A='$B \\t \\' # x' # note\nB=\"\\t\\\"\\\\\\$C\\d\"", -1, "A=$B \\t ' # x|B=\t\"\\$C\\d"},
        {"A=\"1\r\n2\"\r\nB='3\n4'\n!", -1, "line 5"},
        {"A=\"1\r\n2\"\r\nB=C:\\new", -1, "A=1\n2|B=C:\\new"},
        {"A=1\nE=\nB=$A-${A}$$A$ $1$SBX_TEST_UNSET", -1, "A=1|E=|B=1-1$A$ $1"},
        {"E=\nA=${E:-${SBX_TEST_UNSET-x}}${E-y}${E+z}${E:+w}${E-${E:?}}", -1, "E=|A=xz"},
        {"A=1\nB=${SBX_TEST_UNSET:?}", -1, "line 2"},
        {"A=${B", -1, "line 1"},
        {"A=${B:-", -1, "line 1"},
        {"A=1\nB=\"open\nC=2", -1, "line 2"},
        {"A='x' y", -1, "line 1"},
        {"A=0123456789abcdef\nA=$A$A$A$A$A$A$A$A$A$A$A$A\nA=$A$A$A$A$A$A$A$A$A$A$A$A\n"
         "A=$A$A$A$A$A$A$A$A$A$A$A$A\nA=$A$A$A$A$A$A$A$A$A$A$A$A",
         -1, "line 5"},
        {"\xef\xbb\xbf# c\r\n\r\nA=1\r\nSBX_TEST_UNSET\r\n", -1, "A=1"},
        {"A=1\rB=2\r", -1, "A=1|B=2"},
        {"\xfe\xff\0A\0=\0\xe9", 8, "A=é"},
        {"", -1, ""},
        {"A=1\r\nimport B=2\r\n", -1, "line 2"},
        {"A=1\n\nB=\xe9\n", -1, "line 3"},
        {"A=1\0B=2", 7, "line 1"},
    };
    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *result = read_variables(cases[i].contents, cases[i].size);
        g_assert_cmpstr(result, ==, cases[i].expected);
    }
}

static void test_log_is_bounded(void)
{
    g_autoptr(SbxScratch) folder = new_folder();
    g_autofree char *path = sbx_scratch_path(folder, "log");
    g_autoptr(SbxLog) log = sbx_log_new(path);
    g_autofree char *noise = g_strnfill(8192, 'x');
    for (int i = 0; i < 1000; i++)
        sbx_log_append(log, noise, 8192);
    sbx_log_append(log, "e\0nd", 4);
    struct stat info;
    g_assert_no_errno(stat(path, &info));
    g_assert_cmpint(info.st_size, <, 1 << 20);
    g_assert_cmpuint(strlen(sbx_log_get_tail(log)), <=, 16384);
    g_assert_true(g_str_has_suffix(sbx_log_get_tail(log), "xend"));
}

static GPtrArray *run_shell(const char *script, guint64 limit_ms, GError **error)
{
    g_autoptr(SbxLaunch) launch = sbx_launch_new("/bin/sh");
    sbx_strings_add(launch->argv, "-c", script, NULL);
    return sbx_launch_read_lines(launch, "it failed", sbx_wait_for(NULL, limit_ms), error);
}

static void test_tools(const void *ignore_children)
{
    (void)signal(SIGCHLD, ignore_children ? SIG_IGN : SIG_DFL);
    g_autoptr(GError) error = NULL;
    g_autoptr(GPtrArray) lines = run_shell("echo \"${G_TEST_SRCDIR-clean}\"", 60000, &error);
    g_assert_cmpstrv(lines->pdata, ((const char *[]){"clean", NULL}));
    g_assert_null(run_shell("echo why >&2; exit 1", 60000, &error));
    g_assert_cmpstr(error->message, ==, "it failed\nits last output:\n  why");
    g_clear_error(&error);
    g_assert_null(run_shell("sleep 900", 50, &error));
    g_assert_true(sbx_error_is(error, SBX_ERROR_TIMEOUT));
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, G_TEST_OPTION_ISOLATE_DIRS, NULL);
    g_test_add_func("/files/sweeping", test_sweeping);
    g_test_add_func("/files/env-files", test_env_files);
    g_test_add_func("/files/log", test_log_is_bounded);
    g_test_add_data_func("/files/tools", NULL, test_tools);
    g_test_add_data_func("/files/sigchld-ignored", "", test_tools);
    return g_test_run();
}
