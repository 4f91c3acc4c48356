#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "base/file.h"
#include "base/paths.h"
#include "base/text.h"
#include "base/trace.h"
#include "workspace/git.h"

#define CONFIG_MAX ((gsize)16 << 20)

SbxLaunch *sbx_git_launch_new(const char *command, GError **error)
{
    g_autofree char *git = sbx_find_program("git", "git", error);
    g_autofree char *helper = git ? sbx_find_helper("sbx-git", error) : NULL;
    if (!helper)
        return NULL;
    sbx_trace("git step: %s", command);
    SbxLaunch *launch = sbx_launch_new(helper);
    sbx_strings_add(launch->argv, command, NULL);
    return launch;
}

GBytes *sbx_git_ask(const char *const *arguments, const char *git_folder, GBytes *input,
                    SbxWait wait, GError **error)
{
    static const char end[] = "\nend\n";
    g_autoptr(SbxLaunch) launch = sbx_git_launch_new("ask", error);
    if (!launch)
        return NULL;
    sbx_strings_add(launch->argv, git_folder ? git_folder : "", NULL);
    sbx_strings_add_all(launch->argv, arguments);
    g_autoptr(GBytes) output = sbx_launch_read_output(launch, input, wait, error);
    gsize size = 0;
    const char *bytes = output ? g_bytes_get_data(output, &size) : NULL;
    if (size >= strlen(end) && memcmp(bytes + size - strlen(end), end, strlen(end)) == 0)
        return g_bytes_new_from_bytes(output, 0, size - strlen(end));
    if (output)
        sbx_error_set(error, SBX_ERROR_FAILED, "git has failed in its jail; run: sbx diagnose");
    return NULL;
}

GPtrArray *sbx_git_split_records(GBytes *output)
{
    gsize size = 0;
    const char *bytes = output ? g_bytes_get_data(output, &size) : NULL;
    GPtrArray *records = output ? sbx_strings_new() : NULL;
    for (gsize at = 0; at < size; at += strnlen(bytes + at, size - at) + 1)
        g_ptr_array_add(records, g_strndup(bytes + at, strnlen(bytes + at, size - at)));
    return records;
}

/* The name of a key or a section cannot be escaped or split, so most files need not go to git. */
static gboolean may_name_paths(const char *text, gsize size)
{
    g_autoptr(GRegex) words =
        g_regex_new("hookspath|fsmonitor|include", G_REGEX_RAW | G_REGEX_CASELESS, 0, NULL);
    return g_regex_match_full(words, text, (gssize)size, 0, 0, NULL, NULL);
}

GPtrArray *sbx_git_read_path_settings(const char *file, SbxWait wait, GError **error)
{
    struct stat info;
    if (stat(file, &info) == 0 && (gsize)info.st_size > CONFIG_MAX) {
        sbx_error_set(error, SBX_ERROR_LIMIT, "%s is over the limit of %zu MiB", file,
                      CONFIG_MAX >> 20);
        return NULL;
    }
    gsize size = 0;
    g_autofree char *text = sbx_file_read_regular(file, CONFIG_MAX, &size);
    if (!text || !may_name_paths(text, size))
        return sbx_strings_new();

    g_autoptr(GBytes) input = g_bytes_new_static(text, size);
    g_autoptr(GBytes) output =
        sbx_git_ask((const char *[]){"path_settings", NULL}, NULL, input, wait, error);
    g_autoptr(GPtrArray) records = sbx_git_split_records(output);
    if (!records) {
        sbx_error_add_prefix(error, "cannot read %s", file);
        return NULL;
    }
    GPtrArray *pairs = sbx_strings_new();
    for (guint i = 0; i < records->len; i++) {
        g_auto(GStrv) sides = g_strsplit(records->pdata[i], "\n", 2);
        if (sides[0] && sides[1])
            sbx_strings_add(pairs, sides[0], sides[1], NULL);
    }
    return pairs;
}

GPtrArray *sbx_git_list_tracked(const char *git_folder, SbxWait wait, GError **error)
{
    g_autoptr(GBytes) output =
        sbx_git_ask((const char *[]){"tracked", NULL}, git_folder, NULL, wait, error);
    return sbx_git_split_records(output);
}
