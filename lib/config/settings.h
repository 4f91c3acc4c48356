/* Settings. A variable beats the stored value, which beats the default. */
#pragma once

#include "base/paths.h"
#include "base/wait.h"
#include "config/json.h"

typedef enum {
    SBX_SETTING_AUDIT_SIZE,
    SBX_SETTING_BLOCK_PIPES,
    SBX_SETTING_HISTORY,
    SBX_SETTING_HISTORY_AGE,
    SBX_SETTING_HISTORY_SIZE,
    SBX_SETTING_IMAGE_BASE,
    SBX_SETTING_IMAGE_MIRROR,
    SBX_SETTING_IMAGE_SECURITY_MIRROR,
    SBX_SETTING_RUN_HOOKS,
    SBX_SETTING_CA_FILE,
    SBX_SETTING_CONNECT_TO,
    SBX_SETTING_MAX_CONNECTIONS,
    SBX_SETTING_NETWORK_MODE,
    SBX_SETTING_NO_PROXY,
    SBX_SETTING_PROXY,
    SBX_SETTING_PLAIN_REGISTRIES,
    SBX_SETTING_CPUS,
    SBX_SETTING_DISK,
    SBX_SETTING_DOCKER_DISK,
    SBX_SETTING_MEMORY,
    SBX_SETTING_SECRET_STORE,
    SBX_SETTING_SKILLS_MODE,
    SBX_SETTING_SSH_AGENT,
    SBX_SETTING_SSH_AGENT_SOCKET,
    SBX_SETTING_SSH_UNRESTRICTED,
    SBX_SETTING_TIMEOUT_APPROVAL,
    SBX_SETTING_TIMEOUT_BOOT,
    SBX_SETTING_TIMEOUT_BUILD,
    SBX_SETTING_TIMEOUT_IDLE,
    SBX_SETTING_TIMEOUT_REQUEST,
    SBX_SETTING_TIMEOUT_SECRET,
    SBX_SETTING_TIMEOUT_STOP,
    SBX_SETTING_TIMEOUT_UNUSED,
    SBX_SETTING_ACCEL,
    SBX_SETTING_NESTING,
    SBX_SETTING_COUNT,
} SbxSetting;

#define SBX_CA_FILE_MAX ((gsize)1 << 20)

/* This holds every setting's value as it was when loaded. All have been checked. */
typedef struct SbxSettings SbxSettings;

SbxSettings *sbx_settings_load(const SbxPaths *paths, GError **error);
SbxSettings *sbx_settings_ref(SbxSettings *settings);
void sbx_settings_free(SbxSettings *settings);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SbxSettings, sbx_settings_free)

const char *sbx_settings_get(const SbxSettings *settings, SbxSetting setting);

/* Returns the value without any password in it. */
char *sbx_settings_dup_shown(const SbxSettings *settings, SbxSetting setting);

/* A count, MiB or milliseconds; 0 for "auto", "false" and "strict". */
guint64 sbx_settings_get_number(const SbxSettings *settings, SbxSetting setting);

/* A wait limited by one of the timeout settings. */
SbxWait sbx_settings_wait(const SbxSettings *settings, SbxSetting timeout, SbxCancel *cancel);

/* Returns the shell command that takes the user's value away. */
char *sbx_settings_advise_reset(const SbxSettings *settings, SbxSetting setting);

JsonArray *sbx_settings_describe(const SbxSettings *settings);

/* Adds NAME=VALUE for each setting that a variable gave, and the upstream proxy's variables. */
void sbx_settings_export(const SbxSettings *settings, GPtrArray *environment);

gboolean sbx_setting_find(const char *key, SbxSetting *setting, GError **error);

/* A NULL `value` removes the stored value. Other keys are kept as they are, known or not. */
gboolean sbx_setting_store(const SbxPaths *paths, SbxSetting setting, const char *value,
                           SbxCancel *cancel, GError **error);

char *sbx_settings_path(const SbxPaths *paths);
