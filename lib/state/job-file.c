#include "state/job-file.h"

#include <string.h>

#include "base/file.h"
#include "state/folder.h"

char *sbx_job_path(const char *folder, guint id, const char *suffix)
{
    return g_strdup_printf("%s/" SBX_FOLDER_JOBS "/%u%s", folder, id, suffix);
}

guint sbx_job_parse_id(const char *text)
{
    guint64 id = 0;
    return g_ascii_string_to_unsigned(text, 10, 1, G_MAXINT, &id, NULL) ? (guint)id : 0;
}

static int compare_ids(const void *first, const void *second)
{
    return *(const int *)first - *(const int *)second;
}

GArray *sbx_job_list_ids(const char *folder)
{
    g_autofree char *jobs = g_build_filename(folder, SBX_FOLDER_JOBS, NULL);
    g_auto(GStrv) names = sbx_dir_list(jobs, NULL);
    GArray *ids = g_array_new(FALSE, FALSE, sizeof(guint));
    for (char **name = names; name && *name; name++) {
        if (!g_str_has_suffix(*name, SBX_JOB_RECORD))
            continue;
        *strrchr(*name, '.') = '\0';
        guint id = sbx_job_parse_id(*name);
        if (id)
            g_array_append_val(ids, id);
    }
    g_array_sort(ids, compare_ids);
    return ids;
}

gboolean sbx_job_check_formats(const char *folder, GError **error)
{
    g_autoptr(GArray) ids = sbx_job_list_ids(folder);
    for (guint i = 0; i < ids->len; i++) {
        g_autofree char *path = sbx_job_path(folder, g_array_index(ids, guint, i), SBX_JOB_RECORD);
        if (!sbx_json_check_not_newer(path, SBX_JOB_FORMAT_VERSION, error))
            return FALSE;
    }
    return TRUE;
}
