#include "proxy/credentials/sigv4.h"

#include <string.h>
#include <time.h>

#include "base/text.h"

enum {
    DIGEST_SIZE = 32,
    SCOPE_PARTS = 4,
};

static char **split_query(const char *target)
{
    const char *query = strchr(target, '?');
    return g_strsplit(query ? query + 1 : "", "&", -1);
}

static const char *get_value(const char *pair, const char *name)
{
    return g_str_has_prefix(pair, name) && pair[strlen(name)] == '=' ? pair + strlen(name) + 1
                                                                     : NULL;
}

static char *dup_value(char **pairs, const char *name, gboolean is_escaped)
{
    for (; *pairs; pairs++) {
        const char *value = get_value(*pairs, name);
        char *plain = value && is_escaped ? g_uri_unescape_string(value, NULL) : g_strdup(value);
        if (plain)
            return plain;
    }
    return g_strdup("");
}

/* A Date field may be in HTTP's own form. */
static char *dup_basic_time(const char *text)
{
    struct tm time = {0};
    char basic[32];
    return strptime(text, "%a, %d %b %Y %H:%M:%S", &time) &&
                   strftime(basic, sizeof basic, "%Y%m%dT%H%M%SZ", &time)
               ? g_strdup(basic)
               : g_strdup(text);
}

SbxAwsSignature *sbx_aws_signature_read(const char *authorization, const char *time,
                                        const char *target)
{
    gboolean in_query = !authorization || !g_str_has_prefix(authorization, "AWS4-");
    g_auto(GStrv) pairs = in_query ? split_query(target) : g_strsplit_set(authorization, ", ", -1);
    g_autofree char *credential =
        dup_value(pairs, in_query ? "X-Amz-Credential" : "Credential", in_query);
    const char *slash = strchr(credential, '/');
    if (!slash)
        return NULL;
    SbxAwsSignature signed_by = {
        .algorithm = in_query ? dup_value(pairs, "X-Amz-Algorithm", TRUE) : g_strdup(pairs[0]),
        .key_id = g_strndup(credential, (gsize)(slash - credential)),
        .scope = g_strdup(slash + 1),
        .time = in_query ? dup_value(pairs, "X-Amz-Date", TRUE) : dup_basic_time(time ? time : ""),
        .signed_headers =
            dup_value(pairs, in_query ? "X-Amz-SignedHeaders" : "SignedHeaders", in_query),
        .signature = dup_value(pairs, in_query ? "X-Amz-Signature" : "Signature", in_query),
        .is_presigned = in_query,
    };
    return g_memdup2(&signed_by, sizeof signed_by);
}

void sbx_aws_signature_free(SbxAwsSignature *signed_by)
{
    g_free(signed_by->algorithm);
    g_free(signed_by->key_id);
    g_free(signed_by->scope);
    g_free(signed_by->time);
    g_free(signed_by->signed_headers);
    g_free(signed_by->signature);
    g_free(signed_by);
}

static gboolean matches(const char *pattern, const char *text)
{
    return g_regex_match_simple(pattern, text, G_REGEX_RAW, 0);
}

const char *sbx_aws_signature_find_fault(const SbxAwsSignature *signed_by)
{
    if (!g_str_equal(signed_by->algorithm, SBX_AWS_ALGORITHM))
        return "its algorithm is not " SBX_AWS_ALGORITHM;
    if (!matches("^\\d{8}/[\\w.-]*/[\\w.-]+/aws4_request\\z", signed_by->scope))
        return "its credential's scope is malformed";
    if (!matches("^\\d{8}T\\d{6}Z\\z", signed_by->time))
        return "it has no X-Amz-Date or Date";
    /* Otherwise the signature would be good for any other host too. */
    return matches("(^|;)host(;|\\z)", signed_by->signed_headers) ? NULL : "its Host is not signed";
}

gboolean sbx_aws_signature_is_for_s3(const SbxAwsSignature *signed_by)
{
    return matches("/(s3|s3express|s3-outposts|s3-object-lambda)/aws4_request\\z",
                   signed_by->scope);
}

/* Every service but S3 has the path tidied, and escaped a second time. */
static void append_path(GString *text, const char *target, gboolean is_for_s3)
{
    g_autofree char *path = g_strndup(target, strcspn(target, "?"));
    if (is_for_s3 || *path != '/') {
        g_string_append(text, path);
        return;
    }
    g_autofree char *tidy = g_canonicalize_filename(path + strspn(path, "/") - 1, "/");
    g_string_append_uri_escaped(text, tidy, "/", FALSE);
    if (tidy[1] && g_str_has_suffix(path, "/"))
        g_string_append_c(text, '/');
}

static void append_respelled(GString *text, char *given, gboolean is_canonical)
{
    g_autofree char *plain =
        is_canonical ? NULL : g_uri_unescape_string(g_strdelimit(given, "+", ' '), NULL);
    if (plain)
        g_string_append_uri_escaped(text, plain, NULL, FALSE);
    else
        g_string_append(text, given);
}

static void append_query(GString *text, const SbxAwsRequest *request)
{
    g_auto(GStrv) given = split_query(request->target);
    g_autoptr(GPtrArray) pairs = sbx_strings_new();
    for (char **pair = given; *pair; pair++) {
        if (!**pair || get_value(*pair, "X-Amz-Signature"))
            continue;
        g_auto(GStrv) sides = g_strsplit(*pair, "=", 2);
        GString *line = g_string_new(NULL);
        append_respelled(line, sides[0], request->query_is_canonical);
        /* It sorts before every letter, as the end of a name must. */
        g_string_append_c(line, '\1');
        if (sides[1])
            append_respelled(line, sides[1], request->query_is_canonical);
        g_ptr_array_add(pairs, g_string_free(line, FALSE));
    }
    sbx_strings_sort(pairs);
    g_autofree char *joined = g_strjoinv("&", (char **)pairs->pdata);
    g_string_append(text, g_strdelimit(joined, "\1", '='));
}

/* Says whether the request has it. */
static gboolean append_header(GString *text, const GPtrArray *headers, const char *name)
{
    gboolean found = FALSE;
    g_string_append_printf(text, "%s:", name);
    for (guint i = 0; i + 1 < headers->len; i += 2) {
        if (g_ascii_strcasecmp(headers->pdata[i], name) != 0)
            continue;
        g_string_append(text, found ? "," : "");
        g_autofree char *value =
            g_strstrip(g_strdelimit(g_strdup(headers->pdata[i + 1]), "\t", ' '));
        for (const char *next = value; *next; next++)
            if (next[0] != ' ' || next[1] != ' ')
                g_string_append_c(text, *next);
        found = TRUE;
    }
    g_string_append_c(text, '\n');
    return found;
}

char *sbx_aws_list_signed_headers(const SbxAwsSignature *signed_by, const GPtrArray *headers,
                                  const char *more)
{
    g_autofree char *all = g_strjoin(";", signed_by->signed_headers, more, NULL);
    g_autofree char *lower = g_ascii_strdown(all, -1);
    g_auto(GStrv) names = g_strsplit(lower, ";", -1);
    g_autoptr(GPtrArray) kept = sbx_strings_new();
    g_autoptr(GString) unused = g_string_new(NULL);
    for (char **name = names; *name; name++)
        if (!g_strv_contains(sbx_strv(kept), *name) && append_header(unused, headers, *name))
            sbx_strings_add(kept, *name, NULL);
    sbx_strings_sort(kept);
    return g_strjoinv(";", (char **)kept->pdata);
}

char *sbx_aws_set_parameter(const char *target, const char *name, const char *value)
{
    g_auto(GStrv) pairs = split_query(target);
    GString *text = g_string_new_len(target, (gssize)strcspn(target, "?"));
    const char *separator = "?";
    for (char **pair = pairs; *pair; pair++) {
        if (get_value(*pair, name))
            continue;
        g_string_append(g_string_append(text, separator), *pair);
        separator = "&";
    }
    if (value) {
        g_string_append_printf(text, "%s%s=", separator, name);
        g_string_append_uri_escaped(text, value, NULL, FALSE);
    }
    return g_string_free(text, FALSE);
}

char *sbx_aws_sign_text(const SbxAwsSignature *signed_by, const char *algorithm, const char *rest,
                        const char *secret_key)
{
    g_autofree char *first_key = g_strconcat("AWS4", secret_key, NULL);
    g_auto(GStrv) parts = g_strsplit(signed_by->scope, "/", SCOPE_PARTS);
    guint8 key[DIGEST_SIZE];
    for (char **part = parts; *part; part++) {
        g_autoptr(GHmac) hmac =
            part == parts ? g_hmac_new(G_CHECKSUM_SHA256, (guchar *)first_key, strlen(first_key))
                          : g_hmac_new(G_CHECKSUM_SHA256, key, sizeof key);
        g_hmac_update(hmac, (guchar *)*part, -1);
        g_hmac_get_digest(hmac, key, &(gsize){sizeof key});
    }
    g_autofree char *text =
        g_strjoin("\n", algorithm, signed_by->time, signed_by->scope, rest, NULL);
    char *signature = g_compute_hmac_for_string(G_CHECKSUM_SHA256, key, sizeof key, text, -1);
    explicit_bzero(key, sizeof key);
    return signature;
}

char *sbx_aws_sign(const SbxAwsSignature *signed_by, const SbxAwsRequest *request,
                   const char *secret_key)
{
    g_autoptr(GString) text = g_string_new(request->method);
    g_autofree char *signed_headers =
        sbx_aws_list_signed_headers(signed_by, request->headers, NULL);
    g_auto(GStrv) names = g_strsplit(signed_headers, ";", -1);
    append_path(g_string_append_c(text, '\n'), request->target,
                sbx_aws_signature_is_for_s3(signed_by));
    append_query(g_string_append_c(text, '\n'), request);
    g_string_append_c(text, '\n');
    for (char **name = names; *name; name++)
        append_header(text, request->headers, *name);
    g_string_append_printf(text, "\n%s\n%s", signed_headers, request->payload_hash);
    g_autofree char *digest = g_compute_checksum_for_string(G_CHECKSUM_SHA256, text->str, -1);
    return sbx_aws_sign_text(signed_by, SBX_AWS_ALGORITHM, digest, secret_key);
}
