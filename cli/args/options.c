#include "args/options.h"

#include <stdio.h>
#include <string.h>

#include "args/suggest.h"
#include "output/output.h"

const Option format_options[] = {
    {"json", 0, NULL, "Print JSON", .heading = "Output"},
    {"format", 0, "FORMAT", "table or json", "table|json"},
    {0},
};

static const Option common_options[] = {
    {"no-input", 0, NULL, "Never ask a question", .heading = "For every command"},
    {"no-progress", 0, NULL, "Show no progress"},
    {"debug", 'D', NULL, "Print a trace of each step on standard error"},
    {"help", 'h', NULL, "Show this help"},
    {0},
};

const Option *nth_option(const Command *command, guint index)
{
    for (const Option *const *group = command->options; group && *group; group++)
        for (const Option *option = *group; option->name; option++)
            if (index-- == 0)
                return option;
    return index < G_N_ELEMENTS(common_options) - 1 ? &common_options[index] : NULL;
}

const Option *find_option(const Command *command, const char *name, char letter)
{
    const Option *option = NULL;
    for (guint i = 0; (option = nth_option(command, i)); i++)
        if (name ? g_str_equal(option->name, name) : option->letter == letter)
            break;
    return option;
}

/* Prints what is wrong, and is FALSE. */
#define refuse(...) (usage_error(__VA_ARGS__), FALSE)

/* `attached` is a value in the same argument. Otherwise one is taken from `next`. */
static gboolean take_option(Call *call, const Option *option, const char *attached,
                            const char *const **next)
{
    GivenOption given = {option, attached};
    if (!option->value && attached)
        return refuse(call, "--%s takes no value", option->name);
    if (option->value && !attached) {
        if (!**next)
            return refuse(call, "--%s needs a value", option->name);
        given.value = *(*next)++;
    }
    g_array_append_val(call->options, given);
    return TRUE;
}

static const char *dashes_hint(const Call *call)
{
    return call->command->runs_command && call->operands->len > 1
               ? " (a command and its options go after --)"
               : "";
}

static gboolean take_long(Call *call, const char *text, const char *const **next)
{
    const char *equals = strchr(text, '=');
    g_autofree char *name = g_strndup(text, strcspn(text, "="));
    const Option *option = find_option(call->command, name, 0);
    if (option)
        return take_option(call, option, equals ? equals + 1 : NULL, next);
    Suggestion suggestion = {name};
    for (guint i = 0; (option = nth_option(call->command, i)); i++)
        suggestion_consider(&suggestion, option->name);
    g_autofree char *hint = suggestion_print(&suggestion, "--");
    return refuse(call, "unknown option --%s%s%s", name, hint, dashes_hint(call));
}

static gboolean take_letters(Call *call, const char *letters, const char *const **next)
{
    for (; *letters; letters++) {
        const Option *option = find_option(call->command, NULL, *letters);
        if (!option)
            return refuse(call, "unknown option -%c%s", *letters, dashes_hint(call));
        if (option->value && letters[1])
            return take_option(call, option, letters + 1 + (letters[1] == '='), next);
        if (!take_option(call, option, NULL, next))
            return FALSE;
    }
    return TRUE;
}

static gboolean check_call(const Call *call)
{
    const Command *command = call->command;
    const char *format = option_value(call, "format");
    if (format && !g_str_equal(format, "json") && !g_str_equal(format, "table"))
        return refuse(call, "--format is table or json, not '%s'", format);
    const char *mode = option_value(call, "network-mode");
    if (mode && g_ascii_strcasecmp(mode, "strict") != 0 && g_ascii_strcasecmp(mode, "ask") != 0)
        return refuse(call, "--network-mode is strict or ask, not '%s'", mode);
    if (call->operands->len > command->max_operands)
        return refuse(call, "unexpected argument '%s'", operand(call, command->max_operands));
    if (call->operands->len < command->min_operands)
        return refuse(call, "expected %s", command->operands);
    return TRUE;
}

gboolean options_parse(Call *call, const char *const *next)
{
    const Command *command = call->command;
    while (*next) {
        gboolean is_option = (*next)[0] == '-' && (*next)[1];
        if (!is_option && command->operands_end_options &&
            call->operands->len == command->max_operands)
            break;
        const char *argument = *next++;
        if (g_str_equal(argument, "--"))
            break;
        if (!is_option)
            g_ptr_array_add(call->operands, (char *)argument);
        else if (!(argument[1] == '-' ? take_long(call, argument + 2, &next)
                                      : take_letters(call, argument + 1, &next)))
            return FALSE;
    }
    while (*next && !command->runs_command)
        g_ptr_array_add(call->operands, (char *)*next++);
    call->rest = next;
    return has_option(call, "help") || check_call(call);
}

void options_print_help(const Command *command)
{
    printf("%s\n\nUsage: sbx %s [OPTIONS] %s\n\n", command->summary, command->name,
           command->operands);
    if (command->verb_help)
        printf("Verbs:\n%s\n", command->verb_help);
    const Option *option = NULL;
    for (guint i = 0; (option = nth_option(command, i)); i++) {
        if (option->heading || i == 0)
            printf("%s%s:\n", i > 0 ? "\n" : "", option->heading ? option->heading : "Options");
        char letter[] = {'-', option->letter, ',', '\0'};
        g_autofree char *spelling = g_strjoin(" ", option->name, option->value, NULL);
        printf("  %-3s --%-24s %s\n", option->letter ? letter : "", spelling, option->help);
    }
    printf("\nExample:\n  %s\n", command->example);
}

static const GivenOption *find_given(const Call *call, const char *name)
{
    for (guint i = call->options->len; i-- > 0;) {
        const GivenOption *given = &g_array_index(call->options, GivenOption, i);
        if (g_str_equal(given->option->name, name))
            return given;
    }
    return NULL;
}

gboolean has_option(const Call *call, const char *name)
{
    return find_given(call, name) != NULL;
}

guint count_option(const Call *call, const char *name)
{
    guint count = 0;
    for (guint i = 0; i < call->options->len; i++)
        count += g_str_equal(g_array_index(call->options, GivenOption, i).option->name, name);
    return count;
}

const char *option_value(const Call *call, const char *name)
{
    const GivenOption *given = find_given(call, name);
    return given ? given->value : NULL;
}

gboolean wants_json(const Call *call)
{
    return has_option(call, "json") || g_strcmp0(option_value(call, "format"), "json") == 0;
}

const char *operand(const Call *call, guint index)
{
    return index < call->operands->len ? call->operands->pdata[index] : NULL;
}
