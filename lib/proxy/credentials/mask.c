#include "proxy/credentials/mask.h"

#include <string.h>

#include "base/text.h"
#include "ipc/probe.h"
#include "proxy/credentials/substitute.h"
#include "secret/jwt.h"

#define ANY_JWT "(eyJ[\\w-]*\\.[\\w-]+\\.[\\w-]*)"
#define WHOLE_TEXT "(?s)^\\s*(.*\\S)"
#define DISTANT_EXPIRY G_GINT64_CONSTANT(9999999999)

static char *make_stand_in(const char *value, const char *salt)
{
    g_autofree char *hex =
        g_compute_hmac_for_string(G_CHECKSUM_SHA256, (const guchar *)salt, strlen(salt), value, -1);
    return g_strdup_printf(SBX_MASK_PREFIX "%.8s-%.4s-%.4s-%.4s-%.12s", hex, hex + 8, hex + 12,
                           hex + 16, hex + 20);
}

/* Padded, so that a body with it in keeps its length. */
static char *mask_plain(const char *value, const char *salt, GPtrArray *pairs)
{
    g_autofree char *start = make_stand_in(value, salt);
    g_autofree char *padding = g_strnfill(MAX(strlen(value), strlen(start)) - strlen(start), 'x');
    char *stand_in = g_strconcat(start, padding, NULL);
    sbx_strings_add(pairs, stand_in, value, NULL);
    return stand_in;
}

static gboolean mask_claims(JsonObject *claims, const GPtrArray *names, const char *salt,
                            GPtrArray *pairs)
{
    guint before = pairs->len;
    for (guint i = 0; i < names->len; i++) {
        const char *value = sbx_json_get_string(claims, names->pdata[i]);
        g_autofree char *stand_in = value && *value ? mask_plain(value, salt, pairs) : NULL;
        if (stand_in)
            json_object_set_string_member(claims, names->pdata[i], stand_in);
    }
    return pairs->len > before;
}

static char *mask_token(const SbxMask *mask, const char *token, const char *salt, GPtrArray *pairs)
{
    g_autoptr(JsonObject) claims = sbx_jwt_read_claims(token);
    if (!claims || (mask->claims && !mask_claims(claims, mask->claims, salt, pairs)))
        return NULL;
    g_autofree char *mark = make_stand_in(token, salt);
    g_autoptr(JsonObject) made_up = json_object_new();
    json_object_set_string_member(made_up, "sub", mark);
    json_object_set_int_member(made_up, "exp", DISTANT_EXPIRY);
    char *stand_in =
        mask->claims ? sbx_jwt_build(token, claims, mark) : sbx_jwt_build(NULL, made_up, mark);
    sbx_strings_add(pairs, stand_in, token, NULL);
    return stand_in;
}

static void mask_duplicates(char **text, const GPtrArray *pairs, guint first)
{
    g_autoptr(SbxSubstitutions) substitutions = sbx_substitutions_new();
    for (guint i = first; i + 1 < pairs->len; i += 2) {
        /* Each stand-in maps to itself, so that a short value is not found within a stand-in. */
        sbx_substitutions_add(substitutions, pairs->pdata[i], pairs->pdata[i], 0, NULL);
        sbx_substitutions_add(substitutions, pairs->pdata[i + 1], pairs->pdata[i], 0, NULL);
    }
    sbx_substitutions_apply(substitutions, text);
}

char *sbx_mask_apply(const SbxMask *mask, const char *text, const char *salt, GPtrArray *pairs)
{
    const char *pattern = mask->extract                           ? mask->extract
                          : mask->decodes_jwt && mask->is_on_file ? ANY_JWT
                                                                  : WHOLE_TEXT;
    g_autoptr(GRegex) regex = g_regex_new(pattern, 0, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    g_autoptr(GError) error = NULL;
    g_autoptr(GString) masked = g_string_new(NULL);
    guint first = pairs->len;
    int done = 0;
    gboolean found = regex && g_utf8_validate(text, -1, NULL) &&
                     g_regex_match_full(regex, text, -1, 0, 0, &match, &error);
    for (; found && pairs->len - first <= 2 * SBX_MASKED_MAX;
         found = g_match_info_next(match, &error)) {
        int start = -1;
        int end = -1;
        if (!g_match_info_fetch_pos(match, 1, &start, &end) || end <= start)
            continue;
        if (start < done)
            return NULL;
        g_autofree char *value = g_strndup(text + start, (gsize)(end - start));
        g_autofree char *stand_in = mask->decodes_jwt ? mask_token(mask, value, salt, pairs)
                                                      : mask_plain(value, salt, pairs);
        /* Anything less than all would leave a secret readable. */
        if (!stand_in)
            return NULL;
        g_string_append(g_string_append_len(masked, text + done, start - done), stand_in);
        done = end;
    }
    if (found || error || done == 0)
        return NULL;
    char *whole = g_strconcat(masked->str, text + done, NULL);
    if (mask->masks_duplicates)
        mask_duplicates(&whole, pairs, first);
    return whole;
}
