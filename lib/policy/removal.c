#include "policy/removal.h"

#include <string.h>

#include "base/text.h"

enum {
    PLACES_MAX = 32
};

typedef struct {
    const char *folder;
    const char *home;
    /* Where the shell may be. A `cd` adds to these, since it can fail or be in a subshell. */
    GPtrArray *places;
    gboolean may_be_anywhere;
} Context;

static char *resolve(const Context *context, const char *shape, const char *place)
{
    g_autoptr(GString) path = g_string_new(shape);
    g_string_replace(path, (char[]){SBX_SHAPE_HOME, '\0'}, context->home, 0);
    g_strdelimit(path->str, (char[]){SBX_SHAPE_GLOB, '\0'}, '*');
    /* POSIX leaves a leading "//" alone. */
    return g_canonicalize_filename(path->str + MAX(strspn(path->str, "/"), 1) - 1, place);
}

static gboolean may_be_at_or_above(const char *pattern, const char *folder)
{
    g_auto(GStrv) parts = g_strsplit(pattern, "/", -1);
    g_auto(GStrv) names = g_strsplit(folder, "/", -1);
    guint i = 0;
    while (parts[i] && names[i] && g_pattern_match_simple(parts[i], names[i]))
        i++;
    return !parts[i];
}

static gboolean is_critical(const Context *context, const char *path)
{
    g_autofree char *parent = g_path_get_dirname(path);
    const char *name = strrchr(path, '/') + 1;
    gboolean means_all = strchr(name, '*') && !name[strspn(name, "*.")];
    if (means_all && is_critical(context, parent))
        return TRUE;
    return g_str_equal(parent, "/") || may_be_at_or_above(path, context->home) ||
           may_be_at_or_above(path, context->folder) ||
           (g_str_equal(parent, context->home) && !g_str_equal(parent, context->folder)) ||
           (*name == '.' && g_pattern_match_simple(name, ".git"));
}

static gboolean names_critical(const Context *context, const SbxWord *word, gboolean recursive)
{
    gboolean relative = *word->shape != '/' && *word->shape != SBX_SHAPE_HOME;
    if (strchr(word->shape, SBX_SHAPE_UNKNOWN) || (relative && context->may_be_anywhere))
        return recursive;
    for (guint i = 0; *word->shape && i < context->places->len; i++) {
        g_autofree char *path = resolve(context, word->shape, context->places->pdata[i]);
        if (is_critical(context, path) || (recursive && strstr(path, "/.git/")))
            return TRUE;
    }
    return FALSE;
}

static const SbxWord *check_rm(const Context *context, const GPtrArray *words)
{
    gboolean recursive = FALSE;
    for (guint i = 1; i < words->len; i++) {
        const char *text = ((SbxWord *)words->pdata[i])->text;
        recursive |=
            *text == '-' && (text[1] == '-' ? text[2] == 'r' : strpbrk(text, "rR") != NULL);
    }
    gboolean past_options = FALSE;
    for (guint i = 1; i < words->len; i++) {
        const SbxWord *word = words->pdata[i];
        if ((past_options || *word->text != '-') && names_critical(context, word, recursive))
            return word;
        past_options |= g_str_equal(word->text, "--");
    }
    return NULL;
}

/* Deleting by name below the working folder is everyday cleaning. */
static const SbxWord *check_find(const Context *context, const GPtrArray *words)
{
    static const SbxWord here = {(char *)".", (char *)"."};
    gboolean deletes = FALSE;
    gboolean by_name = FALSE;
    for (guint i = 1; i < words->len; i++) {
        const char *text = ((SbxWord *)words->pdata[i])->text;
        deletes |= sbx_text_is_one_of(text, "-delete rm /bin/rm /usr/bin/rm");
        by_name |= sbx_text_is_one_of(((SbxWord *)words->pdata[i - 1])->text,
                                      "-name -iname -path -regex") &&
                   !sbx_text_is_one_of(text, "* .* .git");
    }
    guint starts = 0;
    for (guint i = 1; deletes && i < words->len; i++) {
        const SbxWord *word = words->pdata[i];
        if (sbx_text_is_one_of(word->text, "-H -L -P"))
            continue;
        if (strspn(word->text, "-(!") > 0)
            break;
        starts++;
        gboolean is_here = sbx_text_is_one_of(word->text, ". ./") && context->places->len == 1 &&
                           !context->may_be_anywhere;
        if (!(by_name && is_here) && names_critical(context, word, TRUE))
            return word;
    }
    return deletes && starts == 0 && !by_name ? &here : NULL;
}

static void follow_cd(Context *context, const GPtrArray *words)
{
    const SbxWord *target = words->len > 1 ? words->pdata[words->len - 1] : NULL;
    guint known = context->places->len;
    if (known > PLACES_MAX || (target && (!sbx_word_is_plain(target) || *target->text == '-'))) {
        context->may_be_anywhere = TRUE;
        return;
    }
    for (guint i = 0; i < known; i++) {
        g_autofree char *place =
            resolve(context, target ? target->shape : context->home, context->places->pdata[i]);
        sbx_strings_add_once(context->places, place);
    }
}

const SbxWord *sbx_script_find_critical_removal(const SbxScript *script, const char *folder,
                                                const char *home)
{
    g_autoptr(GPtrArray) places = sbx_strings_new();
    sbx_strings_add(places, folder, NULL);
    Context context = {folder, home, places};
    const SbxWord *found = NULL;
    for (guint i = 0; !found && i < script->commands->len; i++) {
        const GPtrArray *words = script->commands->pdata[i];
        const char *program = sbx_command_get_program(words);
        if (sbx_text_is_one_of(program, "cd pushd"))
            follow_cd(&context, words);
        else if (sbx_text_is_one_of(program, "rm rmdir"))
            found = check_rm(&context, words);
        else if (g_str_equal(program, "find"))
            found = check_find(&context, words);
    }
    return found;
}
