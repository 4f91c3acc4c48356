#include "programs/keeper/notices.h"

#include <errno.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"
#include "programs/keeper/runs.h"

enum {
    PATH_SHOWN_MAX = 400,
    TEXT_MAX = 2000,
};

void sbx_notify(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_autofree char *line = sbx_text_line(text, TEXT_MAX);
    if (sbx_runs_is_news(line))
        sbx_keeper_tell(sbx_message_new_notice(line));
}

static void tell(const char *path, const char *rule, const char *why, const char *advice)
{
    g_autofree char *shown = sbx_text_line(path, PATH_SHOWN_MAX);
    g_autofree char *text = g_strdup_printf("blocked a change to %s: %s. %s", shown, why, advice);
    g_autofree char *line = sbx_text_line(text, TEXT_MAX);
    SbxMessage *message = sbx_message_new(SBX_MSG_REFUSED);
    sbx_message_set_text(message, SBX_KEY_PATH, path);
    sbx_message_set_text(message, SBX_KEY_NAME, rule);
    sbx_message_set_text(message, SBX_KEY_TEXT, line);
    sbx_keeper_tell(message);
}

static char *advise_option(const char *option, const char *path)
{
    g_autofree char *quoted = g_shell_quote(path);
    return g_strdup_printf("To allow it, use: %s %s", option, quoted);
}

/* What the user could not write either is no news. */
static void tell_of_outside(const char *path)
{
    g_autofree char *place = g_strdup(path);
    while (access(place, F_OK) < 0 && strrchr(place, '/') > place)
        *strrchr(place, '/') = '\0';
    /* Git needs all of its folder. */
    if (strstr(place, ".git/"))
        strstr(place, ".git/")[strlen(".git")] = '\0';
    if (access(place, W_OK) < 0 || !sbx_runs_is_news(place))
        return;
    g_autofree char *advice = advise_option("--allow-write", place);
    tell(path, "(not writable)", "it is outside the writable folders", advice);
}

static void tell_of_rule(const char *path, const SbxMark *mark)
{
    SbxMarkKind kind = mark ? mark->kind : SBX_MARK_EXECUTED;
    g_autofree char *advice = NULL;
    g_autofree char *why = NULL;
    if (kind == SBX_MARK_EXECUTED) {
        why = g_strdup("it would lead the host's git to other hooks");
        advice = advise_option("--unprotect", path);
    } else if (kind == SBX_MARK_PIN || kind == SBX_MARK_OWN) {
        why = g_strdup("a shared path or a rule depends on that name");
        advice = g_strdup("Move or remove it on the host");
    } else if (kind == SBX_MARK_PRIVATE) {
        why = g_strdup("libsandbox keeps its own files there");
        advice = g_strdup("No rule allows that");
    } else if (kind == SBX_MARK_SHARE_READ_ONLY) {
        why = g_strdup("it is shared read-only");
        advice = g_strdup("To allow it, share it without :ro");
    } else {
        why = g_strdup_printf("it is %s by %s",
                              kind == SBX_MARK_DENY_WRITE ? "read-only" : "hidden", mark->label);
        advice = mark->flags & SBX_MARK_BUILT_IN ? advise_option("--allow-write", path)
                                                 : g_strdup("To allow it, leave that rule out");
    }
    tell(path, mark && *mark->label ? mark->label : "(built in)", why, advice);
}

int sbx_refuse(const SbxTarget *target)
{
    const SbxFileVerdict *verdict = &target->verdict;
    if (verdict->effect == SBX_FILE_READ_ONLY)
        tell_of_outside(target->path);
    else if (sbx_runs_is_news(target->path))
        tell_of_rule(target->path, verdict->mark);
    if (verdict->effect == SBX_FILE_HIDE)
        return EACCES;
    return verdict->mark && verdict->mark->kind >= SBX_MARK_PIN ? EBUSY : EROFS;
}

int sbx_refuse_alias(const SbxTarget *target, const SbxTarget *alias)
{
    const SbxMark *mark = alias->verdict.mark;
    const char *rule = mark && *mark->label ? mark->label : "(built in)";
    g_autofree char *shown = sbx_text_line(alias->path, PATH_SHOWN_MAX);
    g_autofree char *why =
        g_strdup_printf("it is a hard link of %s, which is %s%s", shown,
                        alias->is_held ? "held" : "protected by ", alias->is_held ? "" : rule);
    if (sbx_runs_is_news(target->path))
        tell(target->path, rule, why, "To allow it, replace it with a copy of itself");
    return EROFS;
}

int sbx_refuse_unkept(const SbxTarget *target, int error_number)
{
    g_autofree char *why =
        error_number == EDQUOT
            ? g_strdup_printf("this run has no room left for the old version in history.max_size, "
                              "which is %s",
                              keeper.size_setting)
            : g_strdup_printf("its old version cannot be kept in %s (%s)", keeper.history->folder,
                              g_strerror(error_number));
    if (error_number && error_number != ENAMETOOLONG && error_number != ENOENT &&
        sbx_runs_is_news(target->path))
        tell(target->path, "history.max_size", why,
             error_number == EDQUOT ? "To allow it, raise that setting or use: --no-history"
                                    : "To allow it, make room, turn history.enabled off or use: "
                                      "--no-history");
    return error_number;
}
