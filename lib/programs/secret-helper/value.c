/* Each kind of value. No error quotes one, as json-glib's would. */
#include <string.h>

#include "base/error.h"
#include "programs/secret-helper/secret-helper.h"
#include "secret/secret.h"

enum {
    /* A credential that expires is fetched anew this long before. */
    MARGIN_MS = 60 * 1000
};

void sbx_value_limit_lifetime(SbxMessage *answer, gint64 ms)
{
    sbx_message_set_number(
        answer, SBX_KEY_LIFETIME,
        CLAMP(ms - MARGIN_MS, 0, sbx_message_get_number(answer, SBX_KEY_LIFETIME)));
}

static gboolean check_line(const char *text, GError **error)
{
    for (; *text; text++)
        if (g_ascii_iscntrl(*text))
            return sbx_fail(
                error, SBX_ERROR_INVALID,
                "the value has several lines or a control character, which no header can carry");
    return TRUE;
}

static gboolean is_word(const char *text)
{
    return text && g_regex_match_simple("^[!-~]+\\z", text, G_REGEX_RAW, 0);
}

/* What `aws configure export-credentials` prints, or its three values with blanks between. */
static gboolean unpack_aws(const char *value, SbxMessage *answer, GError **error)
{
    g_autoptr(JsonObject) object = sbx_json_parse(value, NULL);
    g_auto(GStrv) words = g_regex_split_simple("\\s+", *value == '{' ? "" : value, G_REGEX_RAW, 0);
    const char *parts[] = {sbx_json_get_string(object, "AccessKeyId"),
                           sbx_json_get_string(object, "SecretAccessKey"),
                           sbx_json_get_string(object, "SessionToken")};
    for (guint i = 0; g_strv_length(words) <= G_N_ELEMENTS(parts) && words[i]; i++)
        parts[i] = words[i];
    if (!is_word(parts[0]) || strpbrk(parts[0], "/,=") || !is_word(parts[1]) ||
        (parts[2] && !is_word(parts[2])))
        return sbx_fail(
            error, SBX_ERROR_INVALID,
            "the value must be the access key ID, the secret key and any session token, "
            "with blanks between, or what `aws configure export-credentials` prints");
    sbx_message_set_text(answer, SBX_KEY_VALUE, parts[0]);
    sbx_message_set_text(answer, SBX_KEY_AWS_SECRET, parts[1]);
    sbx_message_set_text(answer, SBX_KEY_AWS_TOKEN, parts[2]);
    const char *expiry = sbx_json_get_string(object, "Expiration");
    g_autoptr(GDateTime) end = expiry ? g_date_time_new_from_iso8601(expiry, NULL) : NULL;
    if (end)
        sbx_value_limit_lifetime(answer,
                                 g_date_time_to_unix(end) * 1000 - g_get_real_time() / 1000);
    return TRUE;
}

gboolean sbx_value_unpack(const SbxSecret *secret, const char *value, SbxMessage *answer,
                          GError **error)
{
    if (secret->kind == SBX_SECRET_AWS)
        return unpack_aws(value, answer, error);
    if (secret->kind != SBX_SECRET_SIGN_IN || secret->command)
        sbx_message_set_text(answer, SBX_KEY_VALUE, value);
    else if (!sbx_sign_in_unpack(secret->service, value, answer, error))
        return FALSE;
    const char *text = sbx_message_get_text(answer, SBX_KEY_VALUE);
    return check_line(text, error) &&
           (!g_str_equal(text, secret->stand_in) ||
            sbx_fail(error, SBX_ERROR_INVALID, "the value is the stand-in itself"));
}
