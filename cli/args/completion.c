#include "args/completion.h"

#include <stdio.h>
#include <string.h>

#include "args/options.h"
#include "args/verbs.h"
#include "output/output.h"

typedef struct {
    const char *typed;
    GPtrArray *candidates;
    gboolean takes_files;
} Offer;

static void offer_word(Offer *offer, const char *word)
{
    if (g_str_has_prefix(word, offer->typed) &&
        !g_ptr_array_find_with_equal_func(offer->candidates, word, g_str_equal, NULL))
        g_ptr_array_add(offer->candidates, sbx_escape(word));
}

/* Takes the listing, which is NULL if it failed. */
static void offer_column(Offer *offer, char *listing, const char *member)
{
    g_autoptr(JsonNode) node = take_json(listing);
    JsonArray *rows = node ? json_node_get_array(node) : NULL;
    for (guint i = 0; rows && i < json_array_get_length(rows); i++) {
        g_autofree char *value = format_member(json_array_get_object_element(rows, i), member);
        if (*value)
            offer_word(offer, value);
    }
}

/* A word of the help: a literal one in lower case, or what stands for a value. */
static void offer_placeholder(Offer *offer, const char *word)
{
    static const char *const paths[] = {"PATH",   "FILE",        "DIR",     "FOLDER", "GLOB", "KIT",
                                        "SOURCE", "DESTINATION", "COMMAND", "OLD",    NULL};
    g_autoptr(SbxClient) client = sbx_client_new(NULL, NULL, NULL);
    if (g_ascii_islower(*word) && !strchr(word, '='))
        offer_word(offer, word);
    else if (g_strv_contains(paths, word))
        offer->takes_files = TRUE;
    else if (g_str_equal(word, "SERVICE"))
        offer_column(offer, sbx_secrets_list_services(), "name");
    else if (client && g_str_equal(word, "SANDBOX"))
        offer_column(offer, sbx_client_list(client, SBX_LIST_BRIEF, NULL), "name");
    else if (client && g_str_equal(word, "AGENT"))
        offer_column(offer, sbx_agents_list(client, NULL), "name");
    else if (client && g_str_equal(word, "IMAGE"))
        offer_column(offer, sbx_images_list(client, NULL), "name");
    else if (client && g_str_equal(word, "KEY"))
        offer_column(offer, sbx_client_list_settings(client, NULL), "key");
}

static void offer_alternatives(Offer *offer, const char *synopsis)
{
    g_auto(GStrv) words = g_strsplit_set(synopsis, "[]()|.@ ", -1);
    for (char **word = words; *word; word++)
        if (**word)
            offer_placeholder(offer, *word);
}

/* The part of the synopsis for the operand after `given`. The last part may repeat. */
static void offer_operand(Offer *offer, const char *synopsis, const GPtrArray *given, guint first)
{
    static const struct {
        const char *synopsis;
        const char *plain;
    } irregular[] = {
        {"ls | get KEY | set KEY VALUE | unset KEY", "ls|get|set|unset KEY"},
        {"[ls|publish|unpublish] SANDBOX [PORT...]", "ls|publish|unpublish|SANDBOX SANDBOX"},
        {"[verify] [SANDBOX | wrap | proxy]", "verify|SANDBOX|wrap|proxy SANDBOX|wrap|proxy"},
        {"(-c STRING | [--] COMMAND [ARG...])", "COMMAND..."},
        {"SANDBOX [--] COMMAND [ARG...]", "SANDBOX COMMAND..."},
    };
    g_autoptr(GString) text = g_string_new(synopsis);
    for (gsize i = 0; i < G_N_ELEMENTS(irregular); i++)
        g_string_replace(text, irregular[i].synopsis, irregular[i].plain, 1);
    g_string_replace(text, " | ", "|", 0);
    g_auto(GStrv) parts = g_strsplit(text->str, " ", -1);
    for (guint i = 0; parts[i] && *parts[i] != '-'; i++) {
        if (first + i == given->len || strstr(parts[i], "...")) {
            offer_alternatives(offer, parts[i]);
            return;
        }
    }
}

/* Offers the words that verbs can have next, and returns the verb that is whole already. */
static const Verb *follow_verbs(const Command *command, const GPtrArray *given, Offer *offer)
{
    const Verb *whole = NULL;
    for (const Verb *verb = command->verbs; verb && verb->words; verb++) {
        g_auto(GStrv) words = g_strsplit(verb->words, " ", -1);
        guint same = 0;
        while (words[same] && same < given->len && g_str_equal(words[same], given->pdata[same]))
            same++;
        if (!words[same] && !whole)
            whole = verb;
        else if (words[same] && same == given->len)
            offer_word(offer, words[same]);
    }
    return whole;
}

static void offer_options(Offer *offer, const Command *command, const Verb *verb)
{
    const Option *option = NULL;
    for (guint i = 0; (option = nth_option(command, i)); i++) {
        g_autofree char *spelling = g_strconcat("--", option->name, NULL);
        if (!verb || verb_takes(verb, option->name))
            offer_word(offer, spelling);
    }
}

static const Option *find_option_with_value(const Command *command, const char *word)
{
    const Option *option = word[1] == '-' ? find_option(command, word + 2, 0)
                                          : find_option(command, NULL, word[strlen(word) - 1]);
    return option && option->value ? option : NULL;
}

/* `words` end before `end`. */
static void offer_arguments(Offer *offer, const Command *command, const char *const *words,
                            const char *const *end)
{
    g_autoptr(GPtrArray) given = g_ptr_array_new();
    for (const char *const *word = words; word < end; word++) {
        gboolean is_option = **word == '-' && (*word)[1];
        if (g_str_equal(*word, "--") ||
            (!is_option && command->operands_end_options && given->len == command->max_operands)) {
            offer->takes_files = TRUE;
            return;
        }
        const Option *option = is_option ? find_option_with_value(command, *word) : NULL;
        if (!is_option)
            g_ptr_array_add(given, (char *)*word);
        /* bash hands over --name=value as three words. */
        word += option && word + 1 < end && g_str_equal(word[1], "=");
        if (option && ++word == end) {
            offer->typed += g_str_equal(offer->typed, "=");
            offer_alternatives(offer, option->choices ? option->choices : option->value);
            return;
        }
    }
    const Verb *verb = follow_verbs(command, given, offer);
    if (*offer->typed == '-')
        offer_options(offer, command, verb);
    else if (verb)
        offer_operand(offer, verb->operands, given, count_words(verb));
    else if (!command->verbs)
        offer_operand(offer, command->operands, given, 0);
}

int print_completions(const char *const *words)
{
    guint count = g_strv_length((char **)words);
    g_autoptr(GPtrArray) candidates = g_ptr_array_new_with_free_func(g_free);
    Offer offer = {count > 0 ? words[count - 1] : "", candidates};
    if (count <= 1 || (count == 2 && g_str_equal(words[0], "help"))) {
        for (const Command *const *command = all_commands; *command; command++)
            offer_word(&offer, (*command)->name);
    } else if (find_command(words[0])) {
        offer_arguments(&offer, find_command(words[0]), words + 1, words + count - 1);
    }
    puts(offer.takes_files ? "files" : "words");
    for (guint i = 0; i < candidates->len; i++)
        puts(candidates->pdata[i]);
    return EXIT_OK;
}
