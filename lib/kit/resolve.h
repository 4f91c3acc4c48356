/* From kits to what a sandbox gets: expand, order, select, merge. No I/O, and no VM. */
#pragma once

#include "kit/capability.h"

#define SBX_TYPE_REJECTED "you have rejected that type"

typedef enum {
    SBX_RESOLVE_LAUNCH,  /* what the host cannot give is refused */
    SBX_RESOLVE_CHECK,   /* before that is known: so is only what no host of ours can */
    SBX_RESOLVE_COMPOSE, /* every well-known request counts, whatever a host has */
    SBX_RESOLVE_REVIEW,  /* so do unknown ones; and kits may be missing, as may unused arguments */
} SbxResolveMode;

/* All borrowed, and each but the kits may be NULL. */
typedef struct {
    SbxResolveMode mode;
    const GPtrArray *kits;
    JsonObject *args;
    const GPtrArray *rejected;  /* types */
    const GPtrArray *overrides; /* NAME=VALUE, above the kits' own; a bare NAME unsets */
    const SbxKitHost *host;
} SbxResolveInput;

typedef struct {
    GPtrArray *order;       /* of borrowed kits: providers first */
    GPtrArray *layers;      /* the same, with the workload first */
    GPtrArray *descriptors; /* expanded */
    GPtrArray *requests;
    GPtrArray *selected; /* borrowed from those */
    char **variables;    /* the images' and the arguments' */
    JsonObject *selection;
    SbxPlan *plan;
    gboolean is_review;
} SbxResolution;

SbxResolution *sbx_resolve(const SbxResolveInput *input, GError **error);
void sbx_resolution_free(SbxResolution *resolution);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SbxResolution, sbx_resolution_free)

/* Returns the permissions of one kit, or of all kits if `kit` is NULL. */
JsonObject *sbx_resolution_dup_surface(const SbxResolution *resolution, const SbxKit *kit);
/* Adds "order", "layers", "selection" and "surface". */
void sbx_resolution_describe(const SbxResolution *resolution, JsonObject *object);

/* This is in select.c. It fills in `selected` and `selection`. */
gboolean sbx_select(SbxResolution *resolution, const SbxResolveInput *input, GError **error);

/* This is in assemble.c. It returns the image config that the kits add up to. If there is a
 * workload, it is the first layer. */
JsonObject *sbx_assemble_config(const GPtrArray *layers, GError **error);

/* This is in surface.c. It returns a row of {category, detail} for each thing that `wanted` has
 * beyond `granted`. */
JsonArray *sbx_surface_diff(JsonObject *granted, JsonObject *wanted);
