#include "programs/supervisor/files/summary.h"

#include "base/beneath.h"
#include "base/text.h"
#include "ipc/keeper.h"
#include "programs/supervisor/supervisor.h"

enum {
    PATH_SHOWN_MAX = 200,
    HELD_SHOWN_MAX = 3,
};

static char *shorten(const char *path)
{
    const char *workspace = sbx_options_get_workspace(supervisor.record->options);
    const char *rest = workspace ? sbx_relative_strip(path, workspace) : NULL;
    return sbx_text_line(rest ? rest : path, PATH_SHOWN_MAX);
}

static void describe_held(GString *text, gint64 held, char **paths)
{
    g_string_append_printf(text, "%s%" G_GINT64_FORMAT " %s held back from the host (",
                           text->len ? ", and " : "", held, held == 1 ? "file is" : "files are");
    for (guint i = 0; paths[i] && i < HELD_SHOWN_MAX; i++) {
        g_autofree char *shown = shorten(paths[i]);
        g_string_append_printf(text, "%s%s", i > 0 ? ", " : "", shown);
    }
    g_string_append(text, held > HELD_SHOWN_MAX ? ", ...)" : ")");
}

static char *describe(SbxMessage *summary, char **paths)
{
    gint64 files = sbx_message_get_number(summary, SBX_KEY_FILES);
    gint64 held = sbx_message_get_number(summary, SBX_KEY_HELD);
    gboolean in_git = (sbx_message_get_number(summary, SBX_KEY_FLAGS) & SBX_RUN_CHANGED_GIT) != 0;
    GString *text = g_string_new(NULL);
    if (files > 0)
        g_string_printf(text, "%" G_GINT64_FORMAT " file%s%s changed", files, files == 1 ? "" : "s",
                        in_git ? " and a git folder" : "");
    else if (in_git || held == 0)
        g_string_assign(text, in_git ? "a git folder changed" : "folders changed");
    if (held > 0)
        describe_held(text, held, paths);
    g_string_append(text, ". To review: sbx diff");
    if (held > 0)
        g_string_append(text, "  To release: sbx apply PATH");
    if (sbx_message_get_number(summary, SBX_KEY_RUN))
        g_string_append(text, "  To take back: sbx undo");
    return g_string_free(text, FALSE);
}

void sbx_summary_send(SbxLink *client, SbxMessage *summary)
{
    static const char *const counts[] = {SBX_KEY_RUN, SBX_KEY_FILES, SBX_KEY_HELD};
    if (!sbx_message_get_number(summary, SBX_KEY_RUN) &&
        !sbx_message_get_number(summary, SBX_KEY_HELD))
        return;
    g_auto(GStrv) paths = sbx_message_dup_texts(summary, SBX_KEY_PATHS);
    for (char **path = paths; *path; path++) {
        g_autofree char *shown = shorten(*path);
        g_autofree char *text = g_strdup_printf("%s is held back from the host", shown);
        SbxMessage *message = sbx_message_new(SBX_MSG_HELD);
        sbx_message_set_text(message, SBX_KEY_PATH, *path);
        sbx_message_set_text(message, SBX_KEY_TEXT, text);
        sbx_link_send(client, message);
    }
    g_autofree char *text = describe(summary, paths);
    SbxMessage *message = sbx_message_new(SBX_MSG_CHANGED);
    sbx_message_set_text(message, SBX_KEY_TEXT, text);
    for (gsize i = 0; i < G_N_ELEMENTS(counts); i++) {
        g_autofree char *number =
            g_strdup_printf("%" G_GINT64_FORMAT, sbx_message_get_number(summary, counts[i]));
        sbx_message_set_text(message, counts[i], number);
    }
    sbx_link_send(client, message);
}
