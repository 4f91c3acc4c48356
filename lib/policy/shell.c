#include "policy/shell.h"

#include <string.h>

#include "base/text.h"

#define NAME_CHARACTERS "_0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
#define WORD_ENDS " \t\n;&|<>()"

enum {
    DEPTH_MAX = 16
};

typedef struct {
    SbxScript *script;
    const char *next;
    gboolean lost;
    /* A here-document whose body begins on the next line. */
    char *delimiter;
    gboolean body_expands;
    gboolean body_has_tabs;
} Parser;

typedef struct {
    GString *text;
    GString *shape;
} Draft;

static void parse_list(Parser *parser, char closer);

SbxWord *sbx_word_new(const char *text, const char *shape)
{
    SbxWord *word = g_new(SbxWord, 1);
    *word = (SbxWord){g_strdup(text), g_strdup(shape)};
    return word;
}

void sbx_word_free(SbxWord *word)
{
    g_free(word->text);
    g_free(word->shape);
    g_free(word);
}

gboolean sbx_word_is_plain(const SbxWord *word)
{
    return !strchr(word->shape, SBX_SHAPE_UNKNOWN) && !strchr(word->shape, SBX_SHAPE_GLOB);
}

G_DEFINE_AUTOPTR_CLEANUP_FUNC(SbxWord, sbx_word_free)

void sbx_script_doubt(SbxScript *script, const char *why)
{
    script->doubt = script->doubt ? script->doubt : why;
}

static void give_up(Parser *parser, const char *why)
{
    sbx_script_doubt(parser->script, why);
    parser->lost = TRUE;
}

static gboolean is_going(const Parser *parser)
{
    return !parser->lost && *parser->next;
}

static gboolean take(Parser *parser, const char *text)
{
    gboolean found = strncmp(parser->next, text, strlen(text)) == 0;
    parser->next += found ? strlen(text) : 0;
    return found;
}

static void add_plain(Draft *draft, char character)
{
    g_string_append_c(draft->text, character);
    g_string_append_c(draft->shape, character);
}

/* Adds what was read since `start`. */
static void add_marked(Parser *parser, Draft *draft, const char *start, char mark)
{
    g_string_append_len(draft->text, start, parser->next - start);
    g_string_append_c(draft->shape, mark);
}

/* Reads up to `closer`, which must come after nothing but `allowed` and names. */
static void skip_simple(Parser *parser, const char *allowed, const char *closer)
{
    while (*parser->next &&
           (strchr(NAME_CHARACTERS, *parser->next) || strchr(allowed, *parser->next)))
        parser->next++;
    if (!take(parser, closer))
        give_up(parser, "it has an unusual expansion");
}

static void parse_backquotes(Parser *parser)
{
    gsize length = strcspn(parser->next, "`\\");
    if (parser->next[length] != '`') {
        give_up(parser, "it has unusual backquotes");
        return;
    }
    g_autofree char *inner = g_strndup(parser->next, length);
    parser->script->substitutes = TRUE;
    sbx_script_parse(parser->script, inner);
    parser->next += length + 1;
}

static void parse_substitution(Parser *parser)
{
    parser->script->substitutes = TRUE;
    parse_list(parser, ')');
}

/* The parser is at a '$' or a '`'. */
static void parse_expansion(Parser *parser, Draft *draft, gboolean quoted)
{
    const char *start = parser->next;
    gsize name = strspn(start + 1, NAME_CHARACTERS);
    char mark = SBX_SHAPE_UNKNOWN;
    if (take(parser, "`")) {
        parse_backquotes(parser);
    } else if ((name == strlen("HOME") && take(parser, "$HOME")) || take(parser, "${HOME}")) {
        mark = SBX_SHAPE_HOME;
    } else if (take(parser, "$((")) {
        skip_simple(parser, " +-*/%$<>=", "))");
    } else if (take(parser, "$(")) {
        parse_substitution(parser);
    } else if (take(parser, "${")) {
        parser->next += strspn(parser->next, NAME_CHARACTERS "#");
        /* Any other subscript is arithmetic, which can run commands. */
        gsize subscript = *parser->next == '[' ? 1 + strspn(parser->next + 1, "0123456789@*") : 0;
        parser->next += subscript > 1 && parser->next[subscript] == ']' ? subscript + 1 : 0;
        skip_simple(parser, ":#%/.,*?+-^ ", "}");
    } else if (name > 0 || (start[1] && strchr("?#$!@*-", start[1]))) {
        parser->next += 1 + MAX(name, 1);
    } else if (start[1] == '[' || (!quoted && (start[1] == '\'' || start[1] == '"'))) {
        give_up(parser, "it has unusual quoting");
    } else {
        add_plain(draft, *parser->next++);
        return;
    }
    add_marked(parser, draft, start, mark);
}

/* Up to a closing '"', or to the end if `closer` is 0. */
static void parse_quoted(Parser *parser, Draft *draft, char closer)
{
    while (is_going(parser) && *parser->next != closer) {
        if (take(parser, "\\\n"))
            continue;
        if (*parser->next == '$' || *parser->next == '`') {
            parse_expansion(parser, draft, TRUE);
            continue;
        }
        parser->next +=
            *parser->next == '\\' && parser->next[1] && strchr("$`\"\\", parser->next[1]);
        add_plain(draft, *parser->next++);
    }
    if (closer && !take(parser, "\""))
        give_up(parser, "a quote is not closed");
}

static void parse_single_quoted(Parser *parser, Draft *draft)
{
    while (*parser->next && *parser->next != '\'')
        add_plain(draft, *parser->next++);
    if (!take(parser, "'"))
        give_up(parser, "a quote is not closed");
}

/* Braces that may expand, or a bracket expression. What is in them is read as usual afterwards. */
static gboolean opens_pattern(const char *text)
{
    g_autofree char *rest = g_strndup(text, strcspn(text, WORD_ENDS));
    if (*text == '[')
        return strchr(rest, ']') != NULL;
    return strchr(rest, ',') || strstr(rest, "..") || strpbrk(rest, "\"'\\$`");
}

static void parse_part(Parser *parser, Draft *draft, gssize *pattern_at, char *pattern_mark)
{
    const char *start = parser->next;
    if (take(parser, "\\\n"))
        return;
    if (take(parser, "'")) {
        parse_single_quoted(parser, draft);
    } else if (take(parser, "\"")) {
        parse_quoted(parser, draft, '"');
    } else if (*start == '$' || *start == '`') {
        parse_expansion(parser, draft, FALSE);
    } else if (take(parser, "*") || take(parser, "?")) {
        add_marked(parser, draft, start, SBX_SHAPE_GLOB);
    } else {
        if (*pattern_at < 0 && (*start == '{' || *start == '[') && opens_pattern(start)) {
            *pattern_at = (gssize)draft->shape->len;
            *pattern_mark = *start == '[' ? SBX_SHAPE_GLOB : SBX_SHAPE_UNKNOWN;
        }
        parser->next += *start == '\\' && start[1];
        add_plain(draft, *parser->next++);
    }
}

static SbxWord *parse_word(Parser *parser)
{
    g_autoptr(GString) text = g_string_new(NULL);
    g_autoptr(GString) shape = g_string_new(NULL);
    Draft draft = {text, shape};
    const char *start = parser->next;
    gssize pattern_at = -1;
    char pattern_mark = 0;
    if (take(parser, "<(") || take(parser, ">(")) {
        parse_substitution(parser);
        add_marked(parser, &draft, start, SBX_SHAPE_UNKNOWN);
    } else if (take(parser, "~")) {
        gboolean own = strchr(WORD_ENDS "/", *parser->next) != NULL;
        add_marked(parser, &draft, start, own ? SBX_SHAPE_HOME : SBX_SHAPE_UNKNOWN);
    }
    while (is_going(parser) && !strchr(WORD_ENDS, *parser->next))
        parse_part(parser, &draft, &pattern_at, &pattern_mark);
    if (pattern_at >= 0) {
        gboolean hides_more = strpbrk(shape->str + pattern_at, "\x01{/") != NULL;
        g_string_append_c(g_string_truncate(shape, (gsize)pattern_at),
                          hides_more ? SBX_SHAPE_UNKNOWN : pattern_mark);
    }
    return sbx_word_new(text->str, shape->str);
}

static void skip_blanks(Parser *parser)
{
    while (take(parser, " ") || take(parser, "\t") || take(parser, "\\\n")) {
    }
}

static void parse_here_document(Parser *parser)
{
    g_autofree char *delimiter = g_steal_pointer(&parser->delimiter);
    const char *start = parser->next;
    for (const char *line = start; *line;) {
        const char *end = line + strcspn(line, "\n");
        const char *content = line + (parser->body_has_tabs ? strspn(line, "\t") : 0);
        gsize length = (gsize)(end - content);
        if (length == strlen(delimiter) && strncmp(content, delimiter, length) == 0) {
            g_autofree char *body =
                g_strndup(start, parser->body_expands ? (gsize)(line - start) : 0);
            g_autoptr(GString) unused = g_string_new(NULL);
            Parser inner = {parser->script, body};
            parse_quoted(&inner, &(Draft){unused, unused}, 0);
            g_free(inner.delimiter);
            parser->next = end;
            return;
        }
        /* A joined line could spell the delimiter. */
        if (parser->body_expands && end > line && end[-1] == '\\')
            break;
        line = end + (*end != '\0');
    }
    give_up(parser, "it has an unusual here-document");
}

static gboolean parse_redirection(Parser *parser)
{
    static const char *const operators[] = {"<<<", "<<-", "<<", "&>>", "&>", ">>", ">&",
                                            "<&",  ">|",  "<>", ">",   "<",  NULL};
    const char *start = parser->next;
    parser->next += strspn(start, "0123456789");
    const char *const *found = operators;
    gboolean substitutes = *parser->next && parser->next[1] == '(';
    while (*found && (substitutes || !take(parser, *found)))
        found++;
    if (!*found || (**found == '&' && *start != '&')) {
        parser->next = start;
        return FALSE;
    }
    skip_blanks(parser);
    const char *target_start = parser->next;
    g_autoptr(SbxWord) target = parse_word(parser);
    gboolean here = g_str_has_prefix(*found, "<<") && (*found)[2] != '<';
    if (parser->next == target_start ||
        (here && (parser->delimiter || !sbx_word_is_plain(target)))) {
        give_up(parser, "it has an unusual redirection");
    } else if (here) {
        parser->delimiter = g_strdup(target->text);
        parser->body_expands = (gsize)(parser->next - target_start) == strlen(target->text);
        parser->body_has_tabs = (*found)[2] == '-';
        if (g_strstr_len(target_start, parser->next - target_start, "\\\n"))
            give_up(parser, "it has an unusual here-document");
    }
    gboolean copies = (*found)[1] == '&' && !target->text[strspn(target->text, "0123456789-")];
    parser->script->redirects |= !copies && !g_str_equal(target->shape, "/dev/null");
    return TRUE;
}

static gboolean is_assignment(const char *text)
{
    const char *end = text + strspn(text, NAME_CHARACTERS);
    return end > text && !g_ascii_isdigit(*text) && end[*end == '+'] == '=';
}

static void parse_command(Parser *parser)
{
    g_autoptr(GPtrArray) words = g_ptr_array_new_with_free_func((GDestroyNotify)sbx_word_free);
    gboolean lists_values = FALSE;
    for (skip_blanks(parser); is_going(parser); skip_blanks(parser)) {
        const char *start = parser->next;
        if (parse_redirection(parser))
            continue;
        if (strchr("\n;&|()#", *start))
            break;
        g_autoptr(SbxWord) word = parse_word(parser);
        gboolean first = words->len == 0;
        if (parser->next == start ||
            (first && sbx_text_is_one_of(word->text, "case function select coproc")))
            give_up(parser, "it has unusual syntax");
        else if (lists_values)
            lists_values = !g_str_equal(word->text, "do");
        else if (first && is_assignment(start))
            parser->script->assigns = TRUE;
        else if (first && g_str_equal(word->text, "for"))
            lists_values = parser->script->assigns = TRUE;
        else if (!first ||
                 !sbx_text_is_one_of(word->text, "if then elif else fi while until do done { } !"))
            g_ptr_array_add(words, g_steal_pointer(&word));
    }
    if (*parser->next == '(' && (words->len > 0 || lists_values || parser->next[-1] == '='))
        give_up(parser, "it has unusual syntax");
    if (words->len > 0)
        g_ptr_array_add(parser->script->commands, g_steal_pointer(&words));
}

static void parse_list(Parser *parser, char closer)
{
    if (++parser->script->depth > DEPTH_MAX)
        give_up(parser, "it nests too deeply");
    while (is_going(parser) && *parser->next != ')') {
        if (take(parser, "\n") && parser->delimiter)
            parse_here_document(parser);
        else if (*parser->next == '#')
            parser->next += strcspn(parser->next, "\n");
        else if (take(parser, "(("))
            give_up(parser, "it has unusual syntax");
        else if (take(parser, "("))
            parse_list(parser, ')');
        else if (*parser->next && strchr(";&|", *parser->next))
            parser->next++;
        else if (*parser->next)
            parse_command(parser);
    }
    if (!parser->lost && *parser->next != closer)
        give_up(parser, "its parentheses do not match");
    parser->next += !parser->lost && closer;
    parser->script->depth--;
}

void sbx_script_parse(SbxScript *script, const char *text)
{
    /* The blank lets the parser look one character back. */
    g_autofree char *padded = g_strconcat(" ", text, NULL);
    Parser parser = {script, padded + 1};
    parse_list(&parser, '\0');
    if (parser.delimiter)
        give_up(&parser, "it has an unusual here-document");
    g_free(parser.delimiter);
}

SbxScript *sbx_script_new(void)
{
    SbxScript *script = g_new0(SbxScript, 1);
    script->commands = g_ptr_array_new_with_free_func((GDestroyNotify)g_ptr_array_unref);
    return script;
}

void sbx_script_free(SbxScript *script)
{
    g_ptr_array_unref(script->commands);
    g_free(script);
}
