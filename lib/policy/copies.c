#include "policy/copies.h"

#include <fnmatch.h>
#include <string.h>

/* The original's name lies between a prefix and the last `mark`, after which the rest must match.
 */
static const struct {
    const char *prefix;
    const char *mark;
    const char *rest;
    SbxCopyKind kind;
    gboolean has_dot;
} forms[] = {
    {"", ".sw", "[a-p]", .has_dot = TRUE},  /* Vim and nano */
    {"", ".un~", "", .has_dot = TRUE},      /* Vim */
    {"", ".kate-swp", "", .has_dot = TRUE}, /* Kate */
    {"", ".~", "*~"},                       /* Emacs, and cp --backup */
    {"", "~", ""},                          /* many */
    {"#", "#", ""},                         /* Emacs */
    {"", ".save", "*"},                     /* nano */
    {"", ".bak", ""},                       /* many */
    {"", ".orig", ""},                      /* patch, and git's merge tools */
    {"", "___jb_old___", ""},               /* JetBrains */
    {"", "___jb_tmp___", "", SBX_COPY_DRAFT},
    {"", ".vsctmp", "", SBX_COPY_DRAFT}, /* VS Code */
    {"", ".tmp", "", SBX_COPY_DRAFT},
    {"", ".tmp", "[-._0-9]*", SBX_COPY_DRAFT},
    {"", ".lock", "", SBX_COPY_LOCK},
};

char **sbx_list_originals(const char *path, SbxCopyKind *kind)
{
    const char *name = strrchr(path, '/') + 1;
    for (gsize i = 0; i < G_N_ELEMENTS(forms); i++) {
        const char *start = name + strlen(forms[i].prefix);
        const char *end =
            g_str_has_prefix(name, forms[i].prefix) ? g_strrstr(start, forms[i].mark) : NULL;
        if (!end || fnmatch(forms[i].rest, end + strlen(forms[i].mark), 0) != 0 ||
            (gsize)(end - start) <= strspn(start, "."))
            continue;
        /* A swap file gets a dot in front, unless the name has one. */
        char **originals = g_new0(char *, 3);
        for (int dots = 0; dots <= (*start == '.' && forms[i].has_dot); dots++)
            originals[dots] = g_strdup_printf("%.*s%.*s", (int)(name - path), path,
                                              (int)(end - start) - dots, start + dots);
        *kind = forms[i].kind;
        return originals;
    }
    return NULL;
}
