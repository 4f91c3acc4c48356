/* Programs whose job is to start another. */
#include <string.h>

#include "base/text.h"
#include "policy/shell.h"

enum {
    COMMANDS_MAX = 1000
};

typedef struct {
    const char *name;
    const char *switches;
    const char *with_value; /* letters of options that take one */
    guint operands;         /* before the command */
    gboolean harmless;      /* it changes nothing about what the command may do */
} Launcher;

static const Launcher launchers[] = {
    {"timeout", "v", "ks", 1, TRUE},
    {"nice", "0123456789", "n", 0, TRUE},
    {"nohup", "", "", 0, TRUE},
    {"time", "pv", "f", 0, TRUE},
    {"stdbuf", "", "ioe", 0, TRUE},
    {"sudo", "AbEHknPS", "CghpuU"},
    {"doas", "n", "u"},
    {"env", "0iv", "u"},
    {"command", "p", ""},
    {"builtin", "", ""},
    {"exec", "cl", "a"},
    {"setsid", "cfw", ""},
    {"ionice", "t", "cn"},
    {"taskset", "ac", "", 1},
    {"flock", "nosux", "wE", 1},
    {"busybox", "", ""},
    {"xargs", "0oprtx", "adEILnPs"},
};

static SbxWord *word_at(const GPtrArray *words, guint index)
{
    return words->pdata[index];
}

const char *sbx_command_get_program(const GPtrArray *words)
{
    const char *slash = strrchr(word_at(words, 0)->text, '/');
    return slash ? slash + 1 : word_at(words, 0)->text;
}

static const Launcher *find_launcher(const char *name)
{
    for (gsize i = 0; i < G_N_ELEMENTS(launchers); i++)
        if (g_str_equal(launchers[i].name, name))
            return &launchers[i];
    return NULL;
}

/* The index of the command's first word, which may be past the end; 0 if that is not certain. */
static guint find_command(const Launcher *launcher, const GPtrArray *words, guint at)
{
    guint first = at;
    for (at++; at < words->len && word_at(words, at)->text[0] == '-';) {
        const char *letters = word_at(words, at++)->text + 1;
        if (g_str_equal(letters, "-"))
            break;
        letters += strspn(letters, launcher->switches);
        if (*letters && !strchr(launcher->with_value, *letters))
            return 0;
        at += *letters && !letters[1];
    }
    at += launcher->operands;
    for (guint i = first; i < MIN(at, words->len); i++)
        if (!sbx_word_is_plain(word_at(words, i)))
            return 0;
    while (!launcher->harmless && at < words->len && strchr(word_at(words, at)->shape, '='))
        at++;
    return at < words->len && word_at(words, at)->text[0] == '-' ? 0 : at;
}

guint sbx_command_skip_harmless_launchers(const GPtrArray *words)
{
    for (guint at = 0;;) {
        const Launcher *launcher = find_launcher(word_at(words, at)->text);
        guint next = launcher && launcher->harmless ? find_command(launcher, words, at) : 0;
        if (next == 0 || next >= words->len)
            return at;
        at = next;
    }
}

static GPtrArray *add_command(SbxScript *script, const GPtrArray *words, guint from, guint to)
{
    if (from >= to)
        return NULL;
    GPtrArray *copy = g_ptr_array_new_with_free_func((GDestroyNotify)sbx_word_free);
    for (guint i = from; i < to; i++)
        g_ptr_array_add(copy, sbx_word_new(word_at(words, i)->text, word_at(words, i)->shape));
    g_ptr_array_add(script->commands, copy);
    return copy;
}

static void follow_launcher(SbxScript *script, const Launcher *launcher, const GPtrArray *words)
{
    guint at = find_command(launcher, words, 0);
    gboolean looks_up = g_str_equal(launcher->name, "command") && words->len > 1 &&
                        g_ascii_strcasecmp(word_at(words, 1)->text, "-v") == 0;
    if (at == 0 && !looks_up)
        sbx_script_doubt(script, "it starts a command through an unusual option");
    GPtrArray *started = at ? add_command(script, words, at, words->len) : NULL;
    if (started && g_str_equal(launcher->name, "xargs"))
        g_ptr_array_add(started, sbx_word_new("...", (char[]){SBX_SHAPE_UNKNOWN, '\0'}));
}

static void follow_text(SbxScript *script, const GPtrArray *words, guint from, guint to)
{
    g_autoptr(GString) text = g_string_new(NULL);
    for (guint i = from; i < MIN(to, words->len); i++) {
        if (!sbx_word_is_plain(word_at(words, i)))
            sbx_script_doubt(script, "it runs text that is not known yet");
        g_string_append_printf(text, "%s ", word_at(words, i)->text);
    }
    sbx_script_parse(script, text->str);
}

static void follow_shell(SbxScript *script, const GPtrArray *words)
{
    gboolean runs_text = FALSE;
    gboolean reads_input = FALSE;
    guint at = 1;
    for (; at < words->len && strspn(word_at(words, at)->text, "-+") > 0; at++) {
        const char *option = word_at(words, at)->text;
        if (sbx_text_is_one_of(option, "--version --help"))
            return;
        if (option[1] == '-')
            continue;
        runs_text |= strchr(option, 'c') != NULL;
        reads_input |= strchr(option, 's') != NULL;
        at += strpbrk(option, "oO") != NULL;
    }
    if (runs_text)
        follow_text(script, words, at, at + 1);
    else if (reads_input || at >= words->len || !sbx_word_is_plain(word_at(words, at)) ||
             g_str_has_prefix(word_at(words, at)->text, "/dev/"))
        sbx_script_doubt(script, "a shell reads commands that are not known yet");
}

static void follow_find(SbxScript *script, const GPtrArray *words)
{
    for (guint at = 1; at < words->len; at++) {
        if (!sbx_text_is_one_of(word_at(words, at)->text, "-exec -execdir -ok -okdir"))
            continue;
        guint from = ++at;
        while (at < words->len && !sbx_text_is_one_of(word_at(words, at)->text, "; +"))
            at++;
        add_command(script, words, from, at);
    }
}

static gboolean defines_git_alias(const GPtrArray *words)
{
    for (guint i = 2; i < words->len; i++)
        if (g_str_equal(word_at(words, i - 1)->text, "-c") &&
            g_ascii_strncasecmp(word_at(words, i)->text, "alias.", strlen("alias.")) == 0)
            return TRUE;
    return FALSE;
}

static void follow(SbxScript *script, const GPtrArray *words)
{
    const char *program = sbx_command_get_program(words);
    const Launcher *launcher = find_launcher(program);
    if (!sbx_word_is_plain(word_at(words, 0)))
        sbx_script_doubt(script, "the name of a command is not known yet");
    else if (launcher)
        follow_launcher(script, launcher, words);
    else if (sbx_text_is_one_of(program, "sh bash dash zsh ksh ash"))
        follow_shell(script, words);
    else if (g_str_equal(program, "eval"))
        follow_text(script, words, 1, words->len);
    else if (g_str_equal(program, "find"))
        follow_find(script, words);
    else if (sbx_text_is_one_of(program, "alias trap hash enable watch su runuser parallel") ||
             (sbx_text_is_one_of(program, ". source") && words->len > 1 &&
              !sbx_word_is_plain(word_at(words, 1))) ||
             (g_str_equal(program, "git") && defines_git_alias(words)))
        sbx_script_doubt(script, "it runs commands in a way that cannot be followed");
}

void sbx_script_follow_launchers(SbxScript *script)
{
    /* The list grows meanwhile. */
    for (guint i = 0; i < script->commands->len; i++) {
        if (script->commands->len > COMMANDS_MAX) {
            sbx_script_doubt(script, "it has too many commands");
            return;
        }
        follow(script, script->commands->pdata[i]);
    }
}
