/* The plan is what a sandbox's agent, kits and image come to: its grants, its storage and the steps
 * of its start. The kit resolver writes it, the sandbox's record stores it, and the supervisor and
 * the proxy carry it out. plan/plan.c has the one table that maps these fields to JSON. */
#pragma once

#include <json-glib/json-glib.h>

/* A kit may be granted more while its install hooks run than afterwards. */
typedef enum {
    SBX_PHASE_INSTALL,
    SBX_PHASE_RUNTIME,
    SBX_PHASES,
} SbxPhase;

/* The stages of a start, in the order in which they run. */
typedef enum {
    SBX_STAGE_IDENTITY,
    SBX_STAGE_CLONE,
    SBX_STAGE_INSTALL,
    SBX_STAGE_FLUSH, /* The supervisor adds this one, so no plan has steps in it. */
    SBX_STAGE_FILES,
    SBX_STAGE_SERVICES,
    SBX_STAGE_STARTUP,
    SBX_STAGES,
} SbxStage;

typedef enum {
    SBX_DOCKER_NONE,
    SBX_DOCKER_ON_USE,  /* The image has Docker, whose daemon starts when it is first called. */
    SBX_DOCKER_GRANTED, /* A kit has asked for the daemon. */
} SbxDocker;

/* A step is one command of a start. Every pointer but `argv` may be NULL. */
typedef struct {
    GPtrArray *argv;
    char *source;       /* who asked for it, for messages */
    gboolean is_action; /* Init does it by itself: see programs/init/actions.c. */
    gboolean is_optional;
    gboolean is_background;
    char *description;
    char *user;
    char *kit;
    GPtrArray *variables; /* the names of those that it gets */
    JsonObject *merge;    /* settings to add to the JSON file that it reads */
    char *if_secret;      /* It runs only while the sandbox has a secret of this name. */
} SbxStep;

typedef struct {
    GPtrArray *allow;
    GPtrArray *deny;
} SbxNetworkGrant;

typedef struct {
    gboolean is_unrestricted;
    GPtrArray *logins;
    GPtrArray *namespaces;
} SbxSshGrant;

/* A header that the proxy writes for a host. It has a `user` for Basic, or else a `format`. */
typedef struct {
    char *host;
    char *header;
    char *user;
    char *format;
} SbxHeaderRule;

typedef struct {
    char *service;
    gboolean in_phase[SBX_PHASES];
    GPtrArray *hosts;
    GPtrArray *variables;
    gboolean takes_key;
    GPtrArray *header_rules;
    JsonObject *oauth; /* as in services.json, or NULL */
} SbxCredentialGrant;

/* A size or a mode of -1 means the default. */
typedef struct {
    char *path;
    gint64 size;
    gint64 mode;
    gboolean is_tmpfs;
} SbxVolume;

typedef struct {
    char *path;
    gint64 mode;
    char *owner;
} SbxHostMount;

typedef struct {
    char *key; /* PORT/TRANSPORT */
    gint64 inner;
    char *family; /* or NULL for IPv4 */
    char *name;   /* or NULL */
} SbxPublishedPort;

typedef struct {
    char *inner; /* the port's number in the sandbox */
    gint64 host;
    char *family; /* or NULL for IPv4 */
} SbxHostPort;

typedef struct {
    char *name;
    char *path;
    char *source;
    gboolean is_optional;
} SbxBundledSkill;

typedef struct {
    char *path;
    gint64 access; /* 0 for none, 1 to read, 2 to write */
} SbxSkillFolder;

typedef struct {
    char *path;
    gboolean is_writable;
} SbxSkillMount;

/* The arguments for each thing that an agent can do with its sessions; NULL where it cannot. */
typedef struct {
    GPtrArray *prompt;
    GPtrArray *resume;
    GPtrArray *continue_last;
    GPtrArray *new_session;
    GPtrArray *picker;
    GPtrArray *list;
} SbxSessionCommands;

/* The plan owns all its parts. A list is never NULL unless its comment says so. */
typedef struct {
    /* The workload is a kit, so the sandbox gets only what it was granted. */
    gboolean is_restricted;
    gboolean is_privileged;
    SbxNetworkGrant *network[SBX_PHASES]; /* NULL in a phase without a grant */
    SbxSshGrant *ssh_agent[SBX_PHASES];   /* the same */
    GPtrArray *credentials;               /* of SbxCredentialGrant */
    GPtrArray *withheld;                  /* services whose secrets the sandbox does not get */
    GPtrArray *ports;                     /* of SbxPublishedPort */
    GPtrArray *host_ports;                /* of SbxHostPort */

    gint64 cpus; /* the least that the kits need, or 0 */
    gint64 memory_mib;
    gint64 uid; /* of the image's user */
    gint64 gid;
    SbxDocker docker;
    GPtrArray *volumes;        /* of SbxVolume */
    GPtrArray *host_mounts;    /* of SbxHostMount */
    GPtrArray *bundled_skills; /* of SbxBundledSkill */
    GPtrArray *skill_folders;  /* of SbxSkillFolder: where the agent looks for skills */
    GPtrArray *skill_mounts;   /* of SbxSkillMount: where the user's skills are mounted */

    GPtrArray *steps[SBX_STAGES]; /* of SbxStep */
    GPtrArray *variables;         /* NAME=VALUE */
    GPtrArray *git_user;          /* a name and an email address, or nothing */
    gboolean is_under_bash;
    gboolean is_long_running;
    gint64 unused_ms;                         /* in place of timeout.unused, unless it is 0 */
    GPtrArray *interactive;                   /* the agent's arguments at a terminal, or NULL */
    SbxSessionCommands *sessions;             /* or NULL */
    SbxSessionCommands *interactive_sessions; /* or NULL */
} SbxPlan;

SbxPlan *sbx_plan_new(void);
SbxPlan *sbx_plan_ref(const SbxPlan *plan);
void sbx_plan_unref(SbxPlan *plan);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SbxPlan, sbx_plan_unref)

/* An unknown key, a missing one or a value of another type is an error that names the key. */
SbxPlan *sbx_plan_load(JsonObject *stored, GError **error);
JsonObject *sbx_plan_save(const SbxPlan *plan);

/* Either may be NULL. */
gboolean sbx_credential_grant_equal(const SbxCredentialGrant *one, const SbxCredentialGrant *other);

const char *sbx_phase_get_name(SbxPhase phase);
const char *sbx_stage_get_name(SbxStage stage);

/* Appends a copy of the struct to one of a plan's lists, which takes over what it points to. */
#define sbx_plan_append(list, part) g_ptr_array_add((list), g_memdup2(&(part), sizeof(part)))
/* In a list of parts that begin with their name, finds the one with that name. */
void *sbx_plan_find(const GPtrArray *list, const char *name);
/* `service` may be NULL. */
const SbxCredentialGrant *sbx_plan_find_grant(const SbxPlan *plan, const char *service,
                                              SbxPhase phase);
gboolean sbx_plan_withholds(const SbxPlan *plan, const char *service);
/* Takes `argv`. */
SbxStep *sbx_plan_add_step(SbxPlan *plan, SbxStage stage, const char *source, GPtrArray *argv);
SbxStep *sbx_plan_add_action(SbxPlan *plan, SbxStage stage, const char *source,
                             ...) G_GNUC_NULL_TERMINATED;
