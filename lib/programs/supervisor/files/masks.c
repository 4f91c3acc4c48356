#include "programs/supervisor/files/masks.h"
#include "base/error.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/text.h"
#include "policy/glob.h"
#include "programs/supervisor/audience.h"
#include "programs/supervisor/network.h"
#include "programs/supervisor/supervisor.h"
#include "proxy/credentials/mask.h"
#include "secret/wipe.h"

#include <string.h>

#define USUAL_AWS_VARIABLES "AWS_ACCESS_KEY_ID AWS_SECRET_ACCESS_KEY AWS_SESSION_TOKEN"

enum {
    SALT_LETTERS = 32
};

static SbxView *copies;

static SbxCredential *add_credential(const SbxRule *rule, const char *stand_in, SbxValue *value)
{
    g_autoptr(SbxMask) mask = sbx_rule_dup_mask(rule);
    SbxSecret *secret = sbx_secret_new_named("");
    g_free(secret->name);
    secret->name = g_strdup(rule->value);
    secret->kind = value->aws_secret ? SBX_SECRET_AWS : SBX_SECRET_CUSTOM;
    secret->stand_in = g_strdup(stand_in);
    secret->in_body = TRUE;
    return sbx_credential_cache_add_mask(sbx_network_get_credentials(), secret, value, mask->hosts);
}

static void tell_hidden(const SbxRule *rule, const char *why)
{
    g_autofree char *name = sbx_escape(rule->value);
    g_autofree char *text =
        g_strdup_printf("%s (%s) cannot be masked, so it is hidden: %s", name, rule->source, why);
    sbx_notify_clients(text);
}

/* Returns NULL if the credential is to be hidden. `pairs` is for sbx_mask_apply(). */
static char *apply(const SbxRule *rule, const char *text, GPtrArray *pairs, GError **error)
{
    static char *salt;
    salt = salt ? salt : sbx_random_letters(SALT_LETTERS);
    g_autoptr(SbxMask) mask = sbx_rule_dup_mask(rule);
    char *masked = mask ? sbx_mask_apply(mask, text, salt, pairs) : NULL;
    const char *why = mask && mask->decodes_jwt ? "no token with those claims was found in it"
                                                : "no secret, or too many, were found in it";
    if (masked || !mask)
        return masked;
    if (mask->on_no_match == SBX_NO_MATCH_ERROR)
        sbx_error_set(error, SBX_ERROR_INVALID, "cannot mask %s (%s): %s", rule->value,
                      rule->source, why);
    else if (mask->on_no_match == SBX_NO_MATCH_WARN)
        tell_hidden(rule, why);
    return NULL;
}

static void tell_if_useless(const SbxRule *rule)
{
    g_autoptr(SbxMask) mask = sbx_rule_dup_mask(rule);
    g_autofree char *text = g_strdup_printf(
        "%s is masked, and works at no host until --allow-network or injectHosts names one",
        rule->value);
    if (!mask->hosts && sbx_network_get_egress().options->allow->len == 0)
        sbx_notify_clients(text);
}

static gboolean add_pairs(const SbxRule *rule, const GPtrArray *pairs)
{
    tell_if_useless(rule);
    for (guint i = 0; i + 1 < pairs->len; i += 2) {
        if (!add_credential(rule, pairs->pdata[i],
                            sbx_value_new(pairs->pdata[i + 1], NULL, NULL))) {
            tell_hidden(rule, "the sandbox is at its limit of masked values");
            return FALSE;
        }
    }
    return TRUE;
}

/* A copy shows the rest of the file. So it must be no way round another rule, nor round the
 * built-in ones by a link that a sandbox has made. */
static const char *find_obstacle(const SbxScan *scan, const SbxMatch *own, const char *path)
{
    const GPtrArray *matches = sbx_scan_get_matches(scan);
    g_autofree char *named = sbx_glob_unescape(own->rule->value);
    for (guint i = 0; i < matches->len; i++) {
        const SbxMatch *other = matches->pdata[i];
        if (other == own ||
            (other->mark != SBX_MARK_DENY_READ && other->mark != SBX_MARK_PRIVATE) ||
            !sbx_path_find_above(other->paths, path))
            continue;
        if (other->mark == SBX_MARK_PRIVATE ||
            (!(other->flags & SBX_MARK_BUILT_IN) && !other->rule->mask))
            return "another rule hides it";
        if (other->flags & SBX_MARK_BUILT_IN && !g_str_equal(named, path))
            return "it is a link to another credential";
    }
    return NULL;
}

static char *read_text(const char *path)
{
    sbx_autofd int fd = sbx_path_open(path);
    g_autofree char *same = g_strdup_printf("/proc/self/fd/%d", fd);
    gsize size = 0;
    g_autofree char *text = fd < 0 ? NULL : sbx_file_read_regular(same, SBX_MASKED_FILE_MAX, &size);
    return text && g_utf8_validate_len(text, size, NULL) ? g_steal_pointer(&text) : NULL;
}

static gboolean mask_file(const SbxScan *scan, const SbxMatch *match, const char *path,
                          GError **error)
{
    if (sbx_view_get_access(sbx_scan_get_view(scan), path) != SBX_VIEW_HIDDEN ||
        g_hash_table_contains(copies->by_path, path))
        return TRUE;
    sbx_heap_begin_wiping();
    const char *obstacle = find_obstacle(scan, match, path);
    g_autofree char *text = obstacle ? NULL : read_text(path);
    if (!text) {
        tell_hidden(match->rule,
                    obstacle ? obstacle : "it is a folder, is not UTF-8, or is over 8 MiB");
        return TRUE;
    }
    g_autoptr(GPtrArray) pairs = sbx_strings_new();
    /* An editor's byte-order mark is no part of a secret. */
    g_autofree char *masked =
        apply(match->rule, text + (g_str_has_prefix(text, "\xef\xbb\xbf") ? 3 : 0), pairs, error);
    if (!masked || !add_pairs(match->rule, pairs))
        return !*error;
    g_autofree char *copy = g_strdup_printf("%s/mask-%u", supervisor.folder, copies->entries->len);
    sbx_view_add(copies,
                 &(SbxViewEntry){(char *)path, SBX_VIEW_HIDDEN, SBX_ENTRY_NEEDS_PLACE, copy});
    return sbx_file_write(copy, masked, -1, 0600, error);
}

gboolean sbx_masks_read_files(const SbxScan *scan, GError **error)
{
    const GPtrArray *matches = sbx_scan_get_matches(scan);
    copies = sbx_view_new();
    for (guint i = 0; i < matches->len; i++) {
        const SbxMatch *match = matches->pdata[i];
        g_autoptr(GPtrArray) paths = match->rule->mask ? sbx_match_list_paths(match) : NULL;
        if (paths && paths->len == 1 && !mask_file(scan, match, paths->pdata[0], error))
            return FALSE;
    }
    return TRUE;
}

void sbx_masks_copy_view(SbxView *into, const SbxView *view)
{
    for (guint i = 0; i < view->entries->len; i++) {
        const SbxViewEntry *entry = view->entries->pdata[i];
        const SbxViewEntry *copy = entry->access == SBX_VIEW_HIDDEN
                                       ? g_hash_table_lookup(copies->by_path, entry->path)
                                       : NULL;
        sbx_view_add(into,
                     copy ? &(SbxViewEntry){entry->path, entry->access, entry->flags, copy->source}
                          : entry);
        /* The copies in a hidden folder come directly after that folder. */
        for (guint j = 0; !copy && entry->access == SBX_VIEW_HIDDEN && j < copies->entries->len;
             j++) {
            const SbxViewEntry *inner = copies->entries->pdata[j];
            if (sbx_path_find_above(view->by_path, inner->path) == entry)
                sbx_view_add(into, inner);
        }
    }
}

/* `names` are of the key's ID, its secret, and perhaps a session token. Each must be masked whole.
 * Those that serve are removed from `pairs`, as they must never be sent. */
static void pair_aws_variables(const char *names, char **real, char **shown, GHashTable *pairs)
{
    const GPtrArray *rules = supervisor.record->options->rules;
    g_auto(GStrv) name = g_strsplit(names, " ", 3);
    const char *values[3] = {0};
    for (guint i = 0; name[i]; i++) {
        const GPtrArray *own = g_hash_table_lookup(pairs, name[i]);
        values[i] =
            own && own->len == 2 && g_strcmp0(own->pdata[1], g_environ_getenv(real, name[i])) == 0
                ? own->pdata[1]
                : NULL;
    }
    SbxCredential *key = values[0] && values[1]
                             ? add_credential(sbx_rules_find_variable_mask(rules, name[0]),
                                              g_environ_getenv(shown, name[0]),
                                              sbx_value_new(values[0], values[1], values[2]))
                             : NULL;
    if (!key)
        return;
    key->aws_stand_in = g_strdup(g_environ_getenv(shown, name[1]));
    key->refuses_presigned = sbx_rules_find(rules, SBX_KIND_SIGV4_DENIAL, "presigned") != NULL;
    key->refuses_chunks = sbx_rules_find(rules, SBX_KIND_SIGV4_DENIAL, "streaming") != NULL;
    for (guint i = 0; name[i]; i++)
        if (values[i])
            g_hash_table_remove(pairs, name[i]);
}

GPtrArray *sbx_masks_take_variables(SbxMessage *request, GError **error)
{
    const GPtrArray *rules = supervisor.record->options->rules;
    g_auto(GStrv) real = sbx_message_dup_texts(request, SBX_KEY_MASKED);
    g_autoptr(GPtrArray) shown = sbx_strings_new();
    g_autoptr(GHashTable) pairs =
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)g_ptr_array_unref);
    g_variant_dict_remove(request, SBX_KEY_MASKED);
    for (char **entry = real; *entry; entry++) {
        g_auto(GStrv) sides = g_strsplit(*entry, "=", 2);
        const SbxRule *rule =
            sides[0] && sides[1] ? sbx_rules_find_variable_mask(rules, sides[0]) : NULL;
        g_autoptr(GPtrArray) own = sbx_strings_new();
        g_autofree char *masked = rule ? apply(rule, sides[1], own, error) : NULL;
        if (*error)
            return NULL;
        if (masked) {
            sbx_strings_add_printf(shown, "%s=%s", sides[0], masked);
            g_hash_table_insert(pairs, g_strdup(sides[0]), g_steal_pointer(&own));
        }
    }
    for (guint i = 0; i < rules->len; i++)
        if (((SbxRule *)rules->pdata[i])->kind == SBX_KIND_AWS_PAIR)
            pair_aws_variables(((SbxRule *)rules->pdata[i])->value, real, (char **)shown->pdata,
                               pairs);
    pair_aws_variables(USUAL_AWS_VARIABLES, real, (char **)shown->pdata, pairs);
    for (guint i = shown->len; i-- > 0;) {
        g_autofree char *name = g_strndup(shown->pdata[i], strcspn(shown->pdata[i], "="));
        const GPtrArray *own = g_hash_table_lookup(pairs, name);
        if (own && !add_pairs(sbx_rules_find_variable_mask(rules, name), own))
            g_ptr_array_remove_index(shown, i);
    }
    if (shown->len > 0)
        sbx_network_review();
    return g_steal_pointer(&shown);
}
