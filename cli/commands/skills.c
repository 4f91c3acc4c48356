/* sbx skills and its verbs. */
#include "args/options.h"
#include "args/verbs.h"
#include "output/output.h"

static int list(const Call *call, SbxSandbox *unused)
{
    g_autoptr(SbxError) error = NULL;
    char *rows = sbx_skills_list(call->client, &error);
    return print_listing(
        call, rows, (const char *[]){"SKILL", "name", "DESCRIPTION", "description", NULL}, error);
}

static int add(const Call *call, SbxSandbox *unused)
{
    guint32 flags = (has_option(call, "force") ? SBX_SKILL_ADD_REPLACE : 0) |
                    (has_option(call, "dry-run") ? SBX_SKILL_ADD_DRY_RUN : 0);
    if (count_option(call, "skill") > 1)
        return usage_error(call, "--skill is given twice; use one command for each");
    g_autoptr(SbxError) error = NULL;
    char *rows = sbx_skills_add(call->client, operand(call, 1), option_value(call, "skill"), flags,
                                call->cancel, &error);
    return print_listing(
        call, rows, (const char *[]){"SKILL", "name", "RESULT", "result", "SOURCE", "source", NULL},
        error);
}

static int remove_skills(const Call *call, SbxSandbox *unused)
{
    int status = EXIT_OK;
    for (guint i = 1; operand(call, i); i++) {
        g_autoptr(SbxError) error = NULL;
        if (!sbx_skills_remove(call->client, operand(call, i), &error))
            status = failure(call, error);
    }
    return status;
}

static const Verb verbs[] = {
    {"ls", "", 0, 0, "", list},
    {"import", "", 0, 0, "force dry-run skill", add},
    {"add", "FOLDER|URL", 1, 1, "force dry-run skill", add},
    {"rm", "SKILL...", 1, G_MAXUINT, "force", remove_skills},
    {0},
};

static const Option skills_options[] = {
    {"skill", 0, "NAME", "Take only this one"},
    {"force", 'f', NULL, "Replace a skill of the same name"},
    {"dry-run", 0, NULL, "Only show what would be taken"},
    {0},
};

const Command skills_command = {
    .name = "skills",
    .operands = "VERB",
    .summary = "Manage the skills that agents share",
    .verb_help = "  ls              List them\n"
                 "  import          Copy those of your own agents\n"
                 "  add FOLDER|URL  Copy those of a folder or a git repository\n"
                 "  rm SKILL...     Delete them\n",
    .example = "sbx skills import",
    .options = (const Option *const[]){skills_options, format_options, NULL},
    .min_operands = 1,
    .max_operands = G_MAXUINT,
    .verbs = verbs,
    .run = run_verb,
};
