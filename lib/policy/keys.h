/* The keys of srt's and Claude Code's settings, and what we do with each. */
#pragma once

#include <glib.h>

typedef enum {
    SBX_ENTRY_IS_SECTION,
    SBX_ENTRY_IS_LIST,    /* of values for rules of `kind` */
    SBX_ENTRY_IS_DOMAINS, /* the same, in their spelling */
    SBX_ENTRY_IS_PERMISSIONS,
    SBX_ENTRY_IS_FILE_RULES,  /* a list of paths, or of objects with paths and an access */
    SBX_ENTRY_IS_HOST_RULES,  /* the same for domains */
    SBX_ENTRY_IS_BLOCK_PATHS, /* literal paths that adjust SBX_SWITCH_BLOCK_READS */
    SBX_ENTRY_IS_CREDENTIALS,
    SBX_ENTRY_IS_AWS_PAIRS,
    SBX_ENTRY_IS_SIGV4, /* deny or passthrough */
    SBX_ENTRY_IS_SWITCH,
    SBX_ENTRY_IS_WRITE_DEFAULT,
    SBX_ENTRY_IS_INERT,         /* it changes nothing here */
    SBX_ENTRY_IS_PROGRAM,       /* it would choose a program of the host */
    SBX_ENTRY_IS_UNSUPPORTED,   /* it loosens, so leaving it out is safe */
    SBX_ENTRY_IS_UNENFORCEABLE, /* it restricts, so leaving it out is not */
} SbxKeyUse;

typedef struct SbxKey SbxKey;
struct SbxKey {
    const char *name; /* NULL ends a table */
    SbxKeyUse use;
    int kind;
    const SbxKey *members;
};

/* The top of an srt file, which is also Claude Code's "sandbox" object. */
extern const SbxKey sbx_keys_sandbox[];
/* The top of a Claude Code file. */
extern const SbxKey sbx_keys_claude[];
/* An object in a list of SBX_ENTRY_IS_FILE_RULES or SBX_ENTRY_IS_HOST_RULES. */
extern const SbxKey sbx_keys_file_rule[];
extern const SbxKey sbx_keys_host_rule[];
/* An entry of credentials.files or credentials.envVars. */
extern const SbxKey sbx_keys_credential[];

const SbxKey *sbx_keys_find(const SbxKey *table, const char *name);

/* Sets `is_typo` if the two differ by little. */
const SbxKey *sbx_keys_find_nearest(const SbxKey *table, const char *name, gboolean *is_typo);

/* The section of the sandbox settings that has the key, "" for their top, or NULL. */
const char *sbx_keys_find_section(const char *name, const SbxKey **key);

/* Whether dropping a key that is spelled, or was meant, like this could leave something open. */
gboolean sbx_key_may_restrict(const char *name, const SbxKey *meant);
