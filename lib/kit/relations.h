/* provides, requires, integrates and conflicts. No I/O. */
#pragma once

#include "kit/kit.h"

gboolean sbx_version_is_valid(const char *text);

/* NAME[@VERSION], or NAME with constraints. The name is given its namespace. */
typedef struct {
    char *name;
    char *version;      /* or NULL */
    char **constraints; /* an operator and a version, in turn */
} SbxRelation;

void sbx_relation_clear(SbxRelation *relation);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(SbxRelation, sbx_relation_clear)

/* Returns NULL, or what is wrong with the text. */
const char *sbx_relation_parse(SbxRelation *relation, const char *text);
/* Whether it names a package, which publishing reads from the image. */
gboolean sbx_relation_is_derived(const SbxRelation *relation);
/* `version` is NULL if none is known. */
gboolean sbx_relation_admits(const SbxRelation *relation, const char *version);

gboolean sbx_relations_validate(const SbxKit *kit, GError **error);

/* This is in order.c. It returns the kits, borrowed, with providers first. `descriptors` are
 * theirs, expanded. Without `is_closed`, neither a workload nor what is required need be among
 * them. */
GPtrArray *sbx_kits_order(const GPtrArray *kits, const GPtrArray *descriptors, gboolean is_closed,
                          GError **error);
