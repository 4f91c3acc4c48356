#include "oci/reference.h"

#include <string.h>

#include "base/endpoint.h"
#include "base/error.h"
#include "base/text.h"
#include "oci/digest.h"

#define COMPONENT "[a-z0-9]++(?:(?:__|[._]|-++)[a-z0-9]++)*+"

enum {
    REFERENCE_MAX = 512
};

void sbx_reference_free(SbxReference *reference)
{
    g_free(reference->registry);
    g_free(reference->repository);
    g_free(reference->tag);
    g_free(reference->digest);
    g_free(reference->name);
    g_free(reference);
}

/* Ends the text at `mark`, and returns what followed. */
static char *cut_at(char *mark)
{
    if (!mark)
        return NULL;
    *mark = '\0';
    return g_strdup(mark + 1);
}

static void split(SbxReference *reference, char *text)
{
    reference->digest = cut_at(strchr(text, '@'));
    char *last = strrchr(text, '/');
    reference->tag = cut_at(strchr(last ? last : text, ':'));
    gsize first = strcspn(text, "/");
    gboolean has_registry =
        last && (strcspn(text, ".:") < first || g_str_has_prefix(text, "localhost/"));
    g_autofree char *registry = has_registry ? g_ascii_strdown(text, (gssize)first) : NULL;
    gboolean is_default = !registry || g_str_equal(registry, SBX_DEFAULT_REGISTRY) ||
                          g_str_equal(registry, "index." SBX_DEFAULT_REGISTRY);
    const char *path = has_registry ? text + first + 1 : text;
    reference->registry = g_strdup(is_default ? SBX_DEFAULT_REGISTRY : registry);
    reference->repository =
        g_strconcat(is_default && !strchr(path, '/') ? "library/" : "", path, NULL);
    if (!reference->tag && !reference->digest)
        reference->tag = g_strdup("latest");
}

static const char *find_fault(const SbxReference *reference)
{
    if (!sbx_text_matches(reference->registry, "[][a-z0-9.:-]+") ||
        !sbx_endpoint_parse(&(SbxEndpoint){0}, reference->registry, NULL))
        return "its registry is not HOST[:PORT]";
    if (!sbx_text_matches(reference->repository, COMPONENT "(?:/" COMPONENT ")*"))
        return "its name must be lower-case letters and digits, with '.', '_', '-' or '/' between";
    if (reference->tag && !sbx_text_matches(reference->tag, "[A-Za-z0-9_][A-Za-z0-9_.-]{0,127}"))
        return "its tag must be up to 128 letters, digits, '.', '_' and '-'";
    if (reference->digest && !sbx_digest_is_valid(reference->digest))
        return "its digest must be sha256: and 64 lower-case hexadecimal digits";
    return NULL;
}

SbxReference *sbx_reference_parse(const char *text, GError **error)
{
    if (!sbx_check_given(text, "the image's name", error) || !text)
        return NULL;
    g_autofree char *copy = g_strndup(text, REFERENCE_MAX);
    g_autoptr(SbxReference) reference = g_new0(SbxReference, 1);
    gsize scheme = g_str_has_prefix(text, "oci://")      ? strlen("oci://")
                   : g_str_has_prefix(text, "docker://") ? strlen("docker://")
                                                         : 0;
    split(reference, copy + scheme);
    const char *fault = strlen(text) > REFERENCE_MAX ? "it is too long" : find_fault(reference);
    if (fault) {
        sbx_error_set(error, SBX_ERROR_INVALID, "'%s' is not an image reference: %s", text, fault);
        return NULL;
    }
    reference->name =
        g_strconcat(reference->registry, "/", reference->repository, reference->digest ? "@" : ":",
                    reference->digest ? reference->digest : reference->tag, NULL);
    return g_steal_pointer(&reference);
}

gboolean sbx_reference_is_path(const char *text)
{
    return (*text && strchr("./~", *text)) ||
           sbx_text_matches(text,
                            "(?i)[^:]*(\\.(ya?ml|json|dockerfile|tar|tgz|tar\\.(gz|xz|zst))|/)|"
                            "([^:]*/)?(?-i)Dockerfile");
}
