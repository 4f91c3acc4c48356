#include "state/boot-file.h"

#include "base/file.h"
#include "state/folder.h"

#define NAME SBX_FOLDER_RUN "/boot.json"

gboolean sbx_boot_file_write(const char *folder, SbxAccel accel, guint cpus, GError **error)
{
    g_autoptr(JsonObject) boot = json_object_new();
    json_object_set_string_member(boot, "accelerator", sbx_accel_name(accel));
    json_object_set_int_member(boot, "cpus", cpus);
    g_autofree char *path = g_build_filename(folder, NAME, NULL);
    g_autofree char *text = sbx_json_print_object(boot);
    return sbx_file_write(path, text, -1, 0600, error);
}

JsonObject *sbx_boot_file_read(const char *folder)
{
    g_autofree char *path = g_build_filename(folder, NAME, NULL);
    return sbx_folder_get_supervisor(folder) != 0 ? sbx_json_read(path, NULL) : NULL;
}
