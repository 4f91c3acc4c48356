#include "kit/recipe.h"

#include <string.h>

#include "base/arch.h"
#include "base/error.h"
#include "base/text.h"

char *sbx_recipe_dup_descriptor(const char *recipe, guint *line)
{
    g_auto(GStrv) lines = g_strsplit(recipe, "\n", -1);
    char **at = lines;
    while (*at && !sbx_text_matches(*at, "#\\s*kit:\\s*") && sbx_text_matches(*at, "\\s*(#.*)?"))
        at++;
    if (!*at || **at != '#')
        return NULL;
    *line = (guint)(at - lines) + 2;
    gsize indent = strspn(*at + 1, " \t");
    GString *block = g_string_new(NULL);
    /* YAML does not mind that all its lines are indented. */
    for (at++;
         *at && **at == '#' && (strspn(*at + 1, " \t") > indent || sbx_text_matches(*at, "#\\s*"));
         at++)
        g_string_append_printf(block, "%s\n", *at + 1);
    return g_string_free(block, FALSE);
}

typedef struct {
    SbxRecipe *recipe;
    JsonObject *given;
    JsonObject *variables; /* the ARGs before the first FROM */
    JsonObject *stages;    /* from each name and number to its base */
    guint stage_count;
} Parser;

static gboolean append_variable(const GMatchInfo *match, GString *out, void *variables)
{
    g_autofree char *name = g_match_info_fetch(match, 1);
    g_autofree char *fallback = g_match_info_fetch(match, 2);
    g_string_append(out, sbx_json_get_string_or(variables, name, fallback ? fallback : ""));
    return FALSE;
}

static char *expand(const Parser *parser, const char *word)
{
    g_autoptr(GRegex) regex = g_regex_new("\\$(?|(\\w+)|\\{(\\w+)(?::?-([^}]*))?\\})", 0, 0, NULL);
    g_autofree char *bare = g_shell_unquote(word, NULL);
    return g_regex_replace_eval(regex, bare ? bare : word, -1, 0, 0, append_variable,
                                parser->variables, NULL);
}

/* Returns the name to put in its place. */
static char *take_image(Parser *parser, const char *word, int *base)
{
    g_autofree char *image = expand(parser, word);
    g_autofree char *lower = g_ascii_strdown(image, -1);
    *base = (int)sbx_json_get_int(parser->stages, lower, -1);
    if (sbx_json_get(parser->stages, lower) || g_str_equal(lower, "scratch"))
        return g_strdup(word);
    guint index = 0;
    sbx_strings_add_once(parser->recipe->bases, image);
    g_ptr_array_find_with_equal_func(parser->recipe->bases, image, g_str_equal, &index);
    *base = (int)index;
    return g_strdup_printf(SBX_BASE_PREFIX "%u", index);
}

static void take_arguments(Parser *parser, char **words)
{
    for (; *words; words++) {
        g_auto(GStrv) sides = g_strsplit(*words, "=", 2);
        g_autofree char *fallback = expand(parser, sides[1] ? sides[1] : "");
        const char *given = sbx_json_get_string(parser->given, sides[0]);
        if (given || sides[1])
            json_object_set_string_member(parser->variables, sides[0], given ? given : fallback);
    }
}

static void take_stage(Parser *parser, char **words)
{
    while (*words && g_str_has_prefix(*words, "--"))
        words++;
    if (!*words)
        return;
    g_autofree char *image = *words;
    *words = take_image(parser, image, &parser->recipe->last_base);
    g_autofree char *number = g_strdup_printf("%u", parser->stage_count++);
    g_autofree char *name = words[1] && words[2] ? g_ascii_strdown(words[2], -1) : g_strdup(number);
    json_object_set_int_member(parser->stages, number, parser->recipe->last_base);
    json_object_set_int_member(parser->stages, name, parser->recipe->last_base);
}

/* A source that could be a later stage is left for BuildKit to find. */
static gboolean rename_source(const GMatchInfo *match, GString *out, void *parser)
{
    g_autofree char *word = g_match_info_fetch(match, 0);
    g_autofree char *name = strpbrk(word, ":/@") ? take_image(parser, word, &(int){0}) : NULL;
    g_string_append(out, name ? name : word);
    return FALSE;
}

/* `text` is one instruction, with its continuation lines. */
static void take_instruction(Parser *parser, const char *text, GString *out)
{
    g_autoptr(GRegex) blanks =
        g_regex_new("(?:\\s|\\\\[ \\t]*\\n|^[ \\t]*#.*)+", G_REGEX_MULTILINE, 0, NULL);
    g_autofree char *flat = g_regex_replace_literal(blanks, text, -1, 0, " ", 0, NULL);
    g_auto(GStrv) words = g_strsplit(g_strstrip(flat), " ", -1);
    if (*words && g_ascii_strcasecmp(*words, "FROM") == 0) {
        take_stage(parser, words + 1);
        g_autofree char *line = g_strjoinv(" ", words);
        g_string_append(out, line);
        for (const char *end = text; (end = strchr(end, '\n')); end++)
            g_string_append_c(out, '\n');
        return;
    }
    if (*words && g_ascii_strcasecmp(*words, "ARG") == 0 && parser->stage_count == 0)
        take_arguments(parser, words + 1);
    g_autoptr(GRegex) source = g_regex_new(
        "^\\s*(?i:COPY|RUN)(?:[\\s\\\\]+--\\S+)*?[\\s\\\\]+--(?:mount=(?:\\S*,)?)?from=\\K[^\\s,]+",
        0, 0, NULL);
    g_autofree char *renamed =
        g_regex_replace_eval(source, text, -1, 0, 0, rename_source, parser, NULL);
    g_string_append(out, renamed ? renamed : text);
}

/* Copies the bodies of an instruction's here-documents, and returns the line after them. */
static char **pass_documents(const char *instruction, char **line, GString *out)
{
    g_autoptr(GRegex) opener =
        g_regex_new("(?<!\\S)\\d*<<(-?)[\"']?(\\w+)[\"']?(?!\\S)", 0, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    for (g_regex_match(opener, instruction, 0, &match); g_match_info_matches(match);
         g_match_info_next(match, NULL)) {
        g_autofree char *dash = g_match_info_fetch(match, 1);
        g_autofree char *end = g_match_info_fetch(match, 2);
        for (gboolean has_ended = FALSE; *line && !has_ended; line++) {
            has_ended = g_str_equal(*line + (*dash ? strspn(*line, "\t") : 0), end);
            g_string_append_printf(out, "%s\n", *line);
        }
    }
    return line;
}

static gboolean is_comment(const char *line)
{
    return sbx_text_matches(line, "\\s*(#.*)?");
}

SbxRecipe *sbx_recipe_parse(const char *text, JsonObject *build_args, GError **error)
{
    g_autoptr(SbxRecipe) recipe =
        g_memdup2(&(SbxRecipe){NULL, sbx_strings_new(), -1}, sizeof(SbxRecipe));
    g_autoptr(JsonObject) variables = json_object_new();
    g_autoptr(JsonObject) stages = json_object_new();
    json_object_set_string_member(variables, "TARGETARCH", sbx_arch.oci);
    json_object_set_string_member(variables, "BUILDARCH", sbx_arch.oci);
    json_object_set_string_member(variables, "TARGETOS", "linux");
    Parser parser = {recipe, build_args, variables, stages};
    g_auto(GStrv) lines = g_strsplit(text, "\n", -1);
    g_autoptr(GString) out = g_string_new(NULL);
    for (char **line = lines; *line;) {
        /* We are the one frontend, and BuildKit has the other built in. */
        if (is_comment(*line)) {
            gboolean is_ours = sbx_text_matches(
                *line,
                "(?i)#\\s*syntax\\s*=\\s*(docker\\.io/)?docker/(sandbox-kit|dockerfile)\\b.*");
            g_string_append_printf(out, "%s\n", is_ours ? "#" : *line);
            line++;
            continue;
        }
        g_autoptr(GString) instruction = g_string_new(NULL);
        for (gboolean goes_on = TRUE; *line && goes_on; line++) {
            goes_on = is_comment(*line) || sbx_text_matches(*line, ".*\\\\[ \\t]*");
            g_string_append_printf(instruction, "%s\n", *line);
        }
        take_instruction(&parser, instruction->str, out);
        line = pass_documents(instruction->str, line, out);
    }
    recipe->text = g_strdup(out->str);
    if (parser.stage_count > 0)
        return g_steal_pointer(&recipe);
    sbx_error_set(error, SBX_ERROR_INVALID, "its recipe has no FROM");
    return NULL;
}

void sbx_recipe_free(SbxRecipe *recipe)
{
    g_free(recipe->text);
    g_ptr_array_unref(recipe->bases);
    g_free(recipe);
}
