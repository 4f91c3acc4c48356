/* Puts values in the place of stand-ins. */
#include <string.h>

#include "base/text.h"
#include "proxy/credentials/injection.h"

#define BASIC "Basic "

typedef enum {
    AS_IT_IS,
    FOR_URL,
    FOR_JSON,
} Spelling;

static SbxUse *get_use(const SbxInjection *injection, guint index)
{
    return &g_array_index(injection->uses, SbxUse, index);
}

/* The keys of a signature are never sent. */
static gboolean is_sendable(const SbxUse *use)
{
    return use->credential->secret->kind != SBX_SECRET_AWS && use->credential->secret->stand_in;
}

static void add_substitution(SbxSubstitutions *substitutions, const SbxUse *use, Spelling spelling,
                             gboolean *found)
{
    const SbxSecret *secret = use->credential->secret;
    const char *text = use->value->text ? use->value->text : secret->stand_in;
    g_autofree char *spelled = spelling == FOR_URL    ? g_uri_escape_string(text, NULL, FALSE)
                               : spelling == FOR_JSON ? sbx_escape_for_json(text)
                                                      : g_strdup(text);
    sbx_substitutions_add(substitutions, secret->stand_in, spelled,
                          secret->service ? SBX_SUBSTITUTION_WHOLE_WORD : 0, found);
}

static gboolean fits_a_header(const char *text)
{
    while (text && *text && !g_ascii_iscntrl(*text))
        text++;
    return !text || !*text;
}

static const char *note_finds(SbxInjection *injection, const char *place)
{
    for (guint i = 0; i < injection->uses->len; i++) {
        SbxUse *use = get_use(injection, i);
        if (use->is_found && use->value->problem)
            return use->value->problem;
        if (use->is_found)
            sbx_injection_note_use(injection, use, place);
        use->is_found = FALSE;
    }
    return NULL;
}

static void substitute_in_basic(SbxInjection *injection, const SbxSubstitutions *substitutions,
                                SbxField *field)
{
    if (g_ascii_strncasecmp(field->value, BASIC, strlen(BASIC)) != 0)
        return;
    g_autofree char *given = g_strchug(g_strdup(field->value + strlen(BASIC)));
    gsize size = 0;
    g_autofree guchar *bytes = g_base64_decode(given, &size);
    g_autofree char *pair = g_strndup((char *)bytes, size);
    if (!pair || strlen(pair) != size || !sbx_substitutions_apply(substitutions, &pair))
        return;
    g_autofree char *sent = g_base64_encode((guchar *)pair, strlen(pair));
    sbx_substitutions_add_reflected(injection->reflected, sent, given, 0);
    g_free(field->value);
    field->value = g_strconcat(BASIC, sent, NULL);
}

static const char *inject_field(SbxInjection *injection, SbxField *field)
{
    gboolean is_basic = g_ascii_strncasecmp(field->value, BASIC, strlen(BASIC)) == 0;
    g_autoptr(SbxSubstitutions) substitutions = NULL;
    for (guint i = 0; i < injection->uses->len; i++) {
        SbxUse *use = get_use(injection, i);
        if (!is_sendable(use) ||
            !(is_basic || strstr(field->value, use->credential->secret->stand_in)) ||
            !sbx_secret_takes_header(use->credential->secret, field->name) ||
            !fits_a_header(use->value->text))
            continue;
        substitutions = substitutions ? substitutions : sbx_substitutions_new();
        add_substitution(substitutions, use, AS_IT_IS, &use->is_found);
    }
    /* The rules have been asked about that, and a refusal would quote it. */
    if (!substitutions || sbx_field_overrides_method(field->name))
        return NULL;
    if (!sbx_substitutions_apply(substitutions, &field->value))
        substitute_in_basic(injection, substitutions, field);
    g_autofree char *place = g_ascii_strdown(field->name, -1);
    return note_finds(injection, place);
}

static const char *inject_query(SbxInjection *injection)
{
    SbxHead *request = injection->exchange->request;
    char *mark = strchr(request->target, '?');
    if (!mark)
        return NULL;
    g_autoptr(SbxSubstitutions) substitutions = sbx_substitutions_new();
    for (guint i = 0; i < injection->uses->len; i++)
        if (is_sendable(get_use(injection, i)) &&
            get_use(injection, i)->credential->secret->in_query)
            add_substitution(substitutions, get_use(injection, i), FOR_URL,
                             &get_use(injection, i)->is_found);
    g_autofree char *query = g_strdup(mark);
    if (!sbx_substitutions_apply(substitutions, &query))
        return NULL;
    g_autofree char *path = request->target;
    *mark = '\0';
    request->target = g_strconcat(path, query, NULL);
    return note_finds(injection, "query");
}

/* A program that was started before the sign-in still has the key's stand-in, and servers would
 * prefer that. */
static void drop_outranked_keys(SbxInjection *injection)
{
    GArray *fields = injection->exchange->request->fields;
    const char *authorization = sbx_fields_find(fields, "authorization");
    gboolean is_signed_in = FALSE;
    for (guint i = 0; authorization && i < injection->uses->len; i++) {
        const SbxSecret *secret = get_use(injection, i)->credential->secret;
        is_signed_in |=
            secret->kind == SBX_SECRET_SIGN_IN && strstr(authorization, secret->stand_in);
    }
    for (guint i = fields->len; is_signed_in && i-- > 0;)
        if (g_str_equal(g_array_index(fields, SbxField, i).value, SBX_STAND_IN))
            g_array_remove_index(fields, i);
}

static char *present(const SbxHeaderRule *rule, const char *stand_in)
{
    const char *user = rule->user;
    g_autofree char *pair = user ? g_strconcat(user, ":", stand_in, NULL) : NULL;
    g_autofree char *encoded = pair ? g_base64_encode((guchar *)pair, strlen(pair)) : NULL;
    GString *text = g_string_new(user ? BASIC "%s" : rule->format ? rule->format : "%s");
    g_string_replace(text, "%s", user ? encoded : stand_in, 1);
    return g_string_free(text, FALSE);
}

/* A kit's rule writes its header, unless the client has put more there than the stand-in. */
static void add_granted_headers(SbxInjection *injection, const SbxSecret *secret)
{
    GArray *fields = injection->exchange->request->fields;
    for (guint i = 0; secret->grant && i < secret->grant->header_rules->len; i++) {
        const SbxHeaderRule *rule = secret->grant->header_rules->pdata[i];
        const char *header = rule->header;
        const char *given = sbx_fields_find(fields, header);
        SbxPattern pattern;
        if ((given && !g_str_equal(given, secret->stand_in)) ||
            sbx_text_is_one_of(header, SBX_FRAMING_HEADERS) || sbx_field_overrides_method(header) ||
            !sbx_pattern_parse(&pattern, rule->host, NULL) ||
            !sbx_pattern_matches(&pattern, &injection->exchange->target.destination))
            continue;
        g_autofree char *value = present(rule, secret->stand_in);
        sbx_fields_set(fields, header, value);
    }
}

const char *sbx_inject_head(SbxInjection *injection)
{
    GArray *fields = injection->exchange->request->fields;
    for (guint i = 0; i < injection->uses->len; i++)
        if (get_use(injection, i)->credential->secret->kind == SBX_SECRET_KEY)
            add_granted_headers(injection, get_use(injection, i)->credential->secret);
    drop_outranked_keys(injection);
    for (guint i = 0; i < fields->len; i++) {
        const char *problem = inject_field(injection, &g_array_index(fields, SbxField, i));
        if (problem)
            return problem;
    }
    return inject_query(injection);
}

const char *sbx_inject_plan_body(SbxInjection *injection)
{
    const GArray *fields = injection->exchange->request->fields;
    const char *type = sbx_fields_find(fields, "content-type");
    type = type ? type : "";
    /* Other lengths in it would no longer be right. */
    if (sbx_fields_find(fields, "content-encoding") || sbx_type_is_binary(type))
        return NULL;
    Spelling spelling = strcasestr(type, "x-www-form-urlencoded") ? FOR_URL
                        : strcasestr(type, "json")                ? FOR_JSON
                                                                  : AS_IT_IS;
    for (guint i = 0; i < injection->uses->len; i++) {
        SbxUse *use = get_use(injection, i);
        if (!is_sendable(use) || !use->credential->secret->in_body)
            continue;
        if (use->value->problem)
            return use->value->problem;
        injection->body_substitutions =
            injection->body_substitutions ? injection->body_substitutions : sbx_substitutions_new();
        add_substitution(injection->body_substitutions, use, spelling, &use->is_in_body);
    }
    return NULL;
}
