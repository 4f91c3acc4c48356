#include "args/verbs.h"

#include <string.h>

#include "args/options.h"
#include "args/suggest.h"
#include "output/output.h"

guint count_words(const Verb *verb)
{
    return strchr(verb->words, ' ') ? 2 : 1;
}

gboolean verb_takes(const Verb *verb, const char *option)
{
    g_autofree char *list =
        g_strconcat("json format no-input no-progress debug help ", verb->options, NULL);
    g_auto(GStrv) known = g_strsplit(list, " ", -1);
    return g_strv_contains((const char *const *)known, option);
}

static int refuse_unknown_verb(const Call *call)
{
    g_autoptr(GPtrArray) first_words = g_ptr_array_new_with_free_func(g_free);
    Suggestion suggestion = {operand(call, 0)};
    for (const Verb *verb = call->command->verbs; verb->words; verb++) {
        char *word = g_strndup(verb->words, strcspn(verb->words, " "));
        g_ptr_array_add(first_words, word);
        suggestion_consider(&suggestion, word);
    }
    g_autofree char *hint = suggestion_print(&suggestion, "");
    return usage_error(call, "unknown verb '%s'%s", operand(call, 0), hint);
}

/* Returns 0, or the exit status after saying what is wrong. */
static int check_use(const Call *call, const Verb *verb)
{
    static const char *const single[] = {"path", "resource", "id", "sandbox"};
    const char *command = call->command->name;
    for (guint i = 0; i < call->options->len; i++) {
        const char *name = g_array_index(call->options, GivenOption, i).option->name;
        if (!verb_takes(verb, name))
            return usage_error(call, "%s %s takes no --%s", command, verb->words, name);
    }
    for (gsize i = 0; i < G_N_ELEMENTS(single); i++)
        if (count_option(call, single[i]) > 1)
            return usage_error(call, "--%s is given twice; use one command for each", single[i]);
    guint given = call->operands->len - count_words(verb);
    return given < verb->least || given > verb->most
               ? usage_error(call, "expected %s %s %s", command, verb->words, verb->operands)
               : 0;
}

const Verb *find_verb(const Call *call, int *status)
{
    g_autofree char *pair = g_strjoin(" ", operand(call, 0), operand(call, 1), NULL);
    g_autofree char *start = g_strconcat(operand(call, 0), " ", NULL);
    g_autoptr(GString) near = g_string_new(NULL);
    for (const Verb *verb = call->command->verbs; verb->words; verb++) {
        if (g_str_equal(verb->words,
                        count_words(verb) == 2 && operand(call, 1) ? pair : operand(call, 0)))
            return (*status = check_use(call, verb)) == 0 ? verb : NULL;
        if (g_str_has_prefix(verb->words, start))
            g_string_append_printf(near, "%s%s %s %s", near->len ? ", or " : "",
                                   call->command->name, verb->words, verb->operands);
    }
    *status = near->len ? usage_error(call, "expected %s", near->str) : refuse_unknown_verb(call);
    return NULL;
}

int run_verb(Call *call)
{
    int status = 0;
    const Verb *verb = find_verb(call, &status);
    return verb ? verb->run(call, NULL) : status;
}
