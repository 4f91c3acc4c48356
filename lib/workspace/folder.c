/* Lists a folder, with the type of each entry. */
#include "workspace/scan-private.h"
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

enum {
    /* Leaves room for a name, and for the root of the view. */
    FOLDER_LENGTH_MAX = PATH_MAX - 2 * NAME_MAX - 64,
};

static void clear_listed(void *listed)
{
    g_free(((SbxListed *)listed)->name);
}

GArray *sbx_folder_read(const char *folder)
{
    errno = EACCES;
    DIR *stream = strlen(folder) > FOLDER_LENGTH_MAX ? NULL : opendir(folder);
    if (!stream)
        return NULL;
    GArray *listing = g_array_new(FALSE, FALSE, sizeof(SbxListed));
    g_array_set_clear_func(listing, clear_listed);
    for (struct dirent *entry; (entry = readdir(stream));) {
        if (g_str_equal(entry->d_name, ".") || g_str_equal(entry->d_name, ".."))
            continue;
        SbxListed listed = {g_strdup(entry->d_name), entry->d_type};
        struct stat info;
        if (listed.type == DT_UNKNOWN &&
            fstatat(dirfd(stream), listed.name, &info, AT_SYMLINK_NOFOLLOW) == 0)
            listed.type = IFTODT(info.st_mode);
        g_array_append_val(listing, listed);
    }
    closedir(stream);
    return listing;
}
