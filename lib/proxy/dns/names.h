/* The synthetic addresses that stand for names. A connection to one tells the proxy which name the
 * client looked up, whatever protocol it then speaks. */
#pragma once

#include <glib.h>

/* 198.19.0.0/16 */
#define SBX_NAMES_NETWORK 0xc6130000U

enum {
    /* Past this, the name that was used longest ago gives up its address. */
    SBX_NAMES_MAX = 16384
};

typedef struct SbxNames SbxNames;

SbxNames *sbx_names_new(void);
void sbx_names_free(SbxNames *names);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SbxNames, sbx_names_free)

/* Addresses are in host order. One comes from the name's hash, so it tends to outlast a restart. */
guint32 sbx_names_assign(SbxNames *names, const char *name);

/* Returns NULL if no name has the address. */
const char *sbx_names_find(SbxNames *names, guint32 address);
