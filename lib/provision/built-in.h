/* The built-in agents. Each is an entry of agents.json, and has its kit in lib/data/kits. */
#pragma once

#include "provision/loader.h"

#define SBX_AGENTS_FOLDER "/opt/libsandbox"
/* Before an agent's name: the label, with its version, of an image that has it. */
#define SBX_AGENT_LABEL "io.libsandbox.agent."

/* Its image comes later. */
SbxKit *sbx_built_in_describe(const char *agent, GError **error);

/* Adds to the plan what no kit can say: its settings, its skills and the user's name for git.
 * `earlier` is the plan that the sandbox had, or NULL. */
void sbx_built_in_complete_plan(const SbxRecord *record, const char *home, const char *workspace,
                                const SbxPlan *earlier, const SbxSettings *settings, SbxWait wait);
gboolean sbx_built_in_plan_process(SbxRecord *record, const SbxSettings *settings, SbxWait wait,
                                   GError **error);

/* Says what the agent will miss. */
gboolean sbx_built_in_check_launch(const SbxRecord *record, const GPtrArray *secrets,
                                   const SbxReporter *reporter, GError **error);

/* This is in agent-package.c. It returns an image of only the agent's files. With `refreshes`, or a
 * `version`, it asks the maker even if the store has one. */
SbxImage *sbx_agent_get_package(const SbxLoader *loader, const char *agent, const char *version,
                                gboolean refreshes, GError **error);
