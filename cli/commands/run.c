/* sbx run and sbx create. */
#include <stdio.h>
#include <unistd.h>

#include "args/options.h"
#include "commands/kit-options.h"
#include "commands/rules.h"
#include "output/output.h"
#include "terminal/attach.h"
#include "terminal/detach.h"

static const Option session_options[] = {
    {"resume", 0, "ID", "Resume that session of the agent; '' offers a choice",
     .heading = "Sessions"},
    {"continue", 0, NULL, "Continue the agent's last session"},
    {"list-sessions", 0, NULL, "List the agent's sessions"},
    {0},
};

static gboolean load_mcp_servers(SbxSpec *spec, const char *list, SbxError **error)
{
    g_auto(GStrv) names = g_strsplit(g_str_equal(list, "none") ? "" : list, ",", -1);
    for (char **name = names; *name; name++)
        if (!sbx_spec_load_mcp(spec, g_strstrip(*name), error))
            return FALSE;
    return TRUE;
}

/* 0 if there is none of that name. */
static SbxSkillsMode find_skills_mode(const char *name)
{
    static const char *const names[] = {[SBX_SKILLS_OFF] = "off",
                                        [SBX_SKILLS_READ_ONLY] = "readonly",
                                        [SBX_SKILLS_WRITABLE] = "readwrite"};
    SbxSkillsMode mode = SBX_SKILLS_WRITABLE;
    while (mode && g_ascii_strcasecmp(name, names[mode]) != 0)
        mode--;
    return mode;
}

static gboolean apply_option(SbxSpec *spec, const char *name, const char *value, SbxError **error)
{
    guint64 mib = 0;
    if (g_str_equal(name, "name"))
        return sbx_spec_set_name(spec, value, error);
    if (g_str_equal(name, "branch"))
        return sbx_spec_set_branch(spec, value, error);
    if (g_str_equal(name, "clone"))
        return sbx_spec_set_clone(spec, error);
    if (g_str_equal(name, "guest-dir"))
        return sbx_spec_add_guest_dir(spec, value, error);
    if (g_str_equal(name, "publish"))
        return sbx_spec_add_port(spec, value, error);
    if (g_str_equal(name, "skills"))
        return sbx_spec_set_skills(spec, find_skills_mode(value), error);
    if (g_str_equal(name, "static-mcp"))
        return load_mcp_servers(spec, value, error);
    if (g_str_equal(name, "cpus"))
        return sbx_spec_set_cpus(spec, (guint32)g_ascii_strtoull(value, NULL, 10), error);
    if (g_str_equal(name, "memory"))
        return sbx_parse_size_mib(value, &mib, error) && sbx_spec_set_memory_mib(spec, mib, error);
    if (g_str_equal(name, "disk"))
        return sbx_parse_size_mib(value, &mib, error) && sbx_spec_set_disk_mib(spec, mib, error);
    if (g_str_equal(name, "isolation"))
        return sbx_spec_set_isolation(
            spec, g_ascii_strcasecmp(value, "vm") == 0 ? SBX_ISOLATION_VM : SBX_ISOLATION_PROCESS,
            error);
    return !g_str_equal(name, "mount") || sbx_spec_parse_mount(spec, value, error);
}

/* Returns 0, or the exit status after saying what is wrong. */
static int fill_spec(const Call *call, SbxSpec *spec, const char *default_workspace)
{
    g_autoptr(SbxError) error = NULL;
    if (default_workspace && !operand(call, 1) &&
        !sbx_spec_add_mount(spec, default_workspace, NULL, 0, &error))
        return failure(call, error);
    for (guint i = 1; operand(call, i); i++) {
        if (sbx_spec_parse_mount(spec, operand(call, i), &error))
            continue;
        int status = failure(call, error);
        g_autofree char *program = g_find_program_in_path(operand(call, i));
        if (program && call->command->runs_command && !call->rest[0])
            say("to run a command, put -- before it");
        return status;
    }
    for (guint i = 0; i < call->options->len; i++) {
        const GivenOption *given = &g_array_index(call->options, GivenOption, i);
        if (g_str_equal(given->option->name, "cpus") &&
            !g_ascii_string_to_unsigned(given->value, 10, 0, G_MAXUINT32, NULL, NULL))
            return usage_error(call, "--cpus takes a whole number, not '%s'", given->value);
        if (g_str_equal(given->option->name, "isolation") &&
            !g_regex_match_simple("^(vm|process)\\z", given->value, G_REGEX_CASELESS, 0))
            return usage_error(call, "--isolation is vm or process, not '%s'", given->value);
        if (g_str_equal(given->option->name, "skills") && !find_skills_mode(given->value))
            return usage_error(call, "--skills is off, readonly or readwrite, not '%s'",
                               given->value);
        if (!apply_option(spec, given->option->name, given->value, &error))
            return failure(call, error);
    }
    return apply_rules(call, spec, FALSE, &error) && apply_variables(call, spec, NULL, &error)
               ? apply_kits(call, spec)
               : failure(call, error);
}

static void tell_default_preset(const Call *call, SbxSandbox *sandbox)
{
    g_autoptr(JsonNode) rules = take_json(sbx_network_list_rules(call->client, sandbox, NULL));
    JsonObject *fields = rules ? json_node_get_object(rules) : NULL;
    g_autofree char *source = format_member(fields, "preset_source");
    g_autofree char *preset = format_member(fields, "preset");
    if (g_str_equal(source, "default"))
        say("the network preset is %s, until you choose one with `sbx policy init`", preset);
}

static gboolean import_config(const Call *call, SbxSandbox *sandbox, SbxError **error)
{
    if (!has_option(call, "import-config"))
        return TRUE;
    g_autoptr(JsonNode) report = take_json(sbx_sandbox_import_config(sandbox, call->cancel, error));
    JsonArray *rows = report ? json_node_get_array(report) : NULL;
    guint copied = 0;
    for (guint i = 0; rows && i < json_array_get_length(rows); i++) {
        JsonObject *row = json_array_get_object_element(rows, i);
        if (json_object_get_null_member(row, "reason"))
            copied++;
        else
            say("not imported: %s (%s)", json_object_get_string_member(row, "path"),
                json_object_get_string_member(row, "reason"));
    }
    if (rows)
        say("imported %u file%s of the agent's configuration", copied, copied == 1 ? "" : "s");
    return rows != NULL;
}

static void tell_ports(const Call *call, SbxSandbox *sandbox)
{
    g_autoptr(JsonNode) listing =
        has_option(call, "publish") ? take_json(sbx_ports_list(sandbox, NULL)) : NULL;
    for (guint i = 0; listing && i < json_array_get_length(json_node_get_array(listing)); i++) {
        JsonObject *row = json_array_get_object_element(json_node_get_array(listing), i);
        say("port %ld is published at port %ld of %s",
            json_object_get_int_member(row, "sandbox_port"),
            json_object_get_int_member(row, "host_port"),
            json_object_get_string_member(row, "host_ip"));
    }
}

/* A new sandbox that cannot boot holds nothing, and would only be in the way. */
static gboolean start_or_undo(const Call *call, SbxSandbox *sandbox, SbxError **error)
{
    if (sbx_sandbox_is_new(sandbox) && isatty(STDERR_FILENO))
        tell_default_preset(call, sandbox);
    if ((!sbx_sandbox_is_new(sandbox) && !has_option(call, "publish")) ||
        sbx_sandbox_start(sandbox, call->cancel, error))
        tell_ports(call, sandbox);
    if (!*error && import_config(call, sandbox, error))
        return TRUE;
    if (sbx_sandbox_is_new(sandbox) && sbx_error_get_code(*error) != SBX_ERROR_STOPPED)
        sbx_sandbox_remove(sandbox, 0, NULL, NULL);
    return FALSE;
}

static int create(Call *call)
{
    if (has_option(call, "no-start") && has_option(call, "import-config"))
        return usage_error(call, "--import-config needs the sandbox to start");
    gboolean needs_workspace = has_option(call, "branch") || has_option(call, "clone");
    g_autoptr(SbxError) error = NULL;
    g_autoptr(SbxSpec) spec = sbx_spec_new(operand(call, 0), &error);
    int status = spec ? fill_spec(call, spec, needs_workspace ? "." : NULL) : failure(call, error);
    if (status != 0)
        return status;
    g_autoptr(SbxSandbox) sandbox = sbx_sandbox_create(call->client, spec, 0, call->cancel, &error);
    if (!sandbox || (!has_option(call, "no-start") && !start_or_undo(call, sandbox, &error)))
        return failure(call, error);
    end_progress();
    puts(sbx_sandbox_get_name(sandbox));
    return EXIT_OK;
}

/* A spec that leads back to an existing sandbox. */
static SbxSpec *spec_for_existing(SbxSandbox *sandbox, SbxError **error)
{
    g_autoptr(JsonNode) description = take_json(sbx_sandbox_describe(sandbox, error));
    if (!description)
        return NULL;
    JsonObject *fields = json_node_get_object(description);
    /* Its record is unreadable. Starting it fails, and says why. */
    if (!json_object_has_member(fields, "agent") && !sbx_sandbox_start(sandbox, NULL, error))
        return NULL;
    g_autofree char *agent = format_member(fields, "agent");
    g_autoptr(SbxSpec) spec = sbx_spec_new(agent, error);
    return spec && sbx_spec_set_name(spec, sbx_sandbox_get_name(sandbox), error)
               ? g_steal_pointer(&spec)
               : NULL;
}

/* Sets `exists` if the call names a sandbox that does: that one is found from any folder. */
static SbxSpec *spec_for_run(const Call *call, gboolean *exists, SbxError **error)
{
    const char *agent = operand(call, 0);
    const char *name = option_value(call, "name");
    g_autoptr(SbxError) unknown_agent = NULL;
    SbxSpec *spec = agent ? sbx_spec_new(agent, &unknown_agent) : NULL;
    const char *wanted = name || spec ? name : agent;
    g_autoptr(SbxSandbox) existing =
        wanted ? sbx_sandbox_open(call->client, wanted, agent ? NULL : error) : NULL;
    *exists = existing != NULL;
    if (spec)
        return spec;
    if (existing && !(agent && name))
        return spec_for_existing(existing, error);
    if (unknown_agent)
        *error = g_steal_pointer(&unknown_agent);
    return NULL;
}

/* On failure, this sets `status` and returns NULL. */
static SbxCommand *command_for_run(const Call *call, int *status)
{
    const char *prompt = option_value(call, "prompt");
    const char *id = option_value(call, "resume");
    SbxSessionVerb verb = prompt ? SBX_SESSION_PROMPT : 0;
    guint count = 0;
    static const SbxSessionVerb verbs[] = {SBX_SESSION_RESUME, SBX_SESSION_CONTINUE,
                                           SBX_SESSION_LIST};
    for (gsize i = 0; i < G_N_ELEMENTS(verbs); i++) {
        count += has_option(call, session_options[i].name);
        verb = has_option(call, session_options[i].name) ? verbs[i] : verb;
    }
    if (count > 1 || (verb && *call->rest)) {
        *status = usage_error(call, "choose one of --resume, --continue, --list-sessions and --");
        return NULL;
    }
    return verb ? sbx_command_new_session(verb, prompt, id && *id ? id : NULL, NULL)
                : sbx_command_new_agent(call->rest);
}

/* The agent's terminal that nobody is attached to, or NULL. */
static char *find_waiting_agent(SbxSandbox *sandbox)
{
    g_autoptr(JsonNode) listing = take_json(sbx_jobs_list(sandbox, NULL));
    for (guint i = listing ? json_array_get_length(json_node_get_array(listing)) : 0; i-- > 0;) {
        JsonObject *job = json_array_get_object_element(json_node_get_array(listing), i);
        if (g_str_equal(json_object_get_string_member(job, "status"), "running") &&
            json_object_get_boolean_member_with_default(job, "agent", FALSE) &&
            json_object_get_boolean_member_with_default(job, "terminal", FALSE) &&
            !json_object_get_boolean_member(job, "attached"))
            return format_member(job, "id");
    }
    return NULL;
}

static int launch(Call *call, SbxSandbox *sandbox, SbxCommand *command)
{
    gboolean on_terminal = isatty(STDIN_FILENO) && isatty(STDOUT_FILENO);
    gboolean detaches = has_option(call, "detach");
    gboolean is_plain = !*call->rest && !has_option(call, "prompt") && !has_option(call, "workdir");
    for (const Option *option = session_options; option->name; option++)
        is_plain &= !has_option(call, option->name);
    g_autofree char *waiting =
        on_terminal && is_plain && !detaches ? find_waiting_agent(sandbox) : NULL;
    if (waiting)
        return attach_to_job(call, sandbox, waiting);
    /* A detached prompt is to run to its end, and not to wait for a person. */
    Attachment how = {
        TRUE, detaches ? is_plain || (on_terminal && !has_option(call, "prompt")) : on_terminal,
        sbx_sandbox_is_new(sandbox), on_terminal && !has_option(call, "rm"), detaches};
    return attach(call, sandbox, command, how);
}

static int run(Call *call)
{
    if (has_option(call, "detach") && has_option(call, "rm"))
        return usage_error(call, "--rm ends the sandbox with this command, so it cannot detach");
    if (detach_read_keys(call) != 0)
        return EXIT_OWN_FAILURE;
    if (!operand(call, 0) && !has_option(call, "name"))
        return usage_error(call, "expected an agent, as in: sbx run shell");
    g_autoptr(SbxError) error = NULL;
    gboolean exists = FALSE;
    g_autoptr(SbxSpec) spec = spec_for_run(call, &exists, &error);
    int status = spec ? fill_spec(call, spec, exists ? NULL : ".") : failure(call, error);
    if (status != 0)
        return status;
    if (exists && has_option(call, "rm"))
        return usage_error(call, "--rm makes a new sandbox, and that name is taken");
    g_autoptr(SbxCommand) command = command_for_run(call, &status);
    if (!command)
        return status;
    if (!apply_command_options(call, command, &error))
        return failure(call, error);
    guint32 flags = has_option(call, "rm") ? SBX_CREATE_EPHEMERAL : SBX_CREATE_REUSE;
    g_autoptr(SbxSandbox) sandbox =
        sbx_sandbox_create(call->client, spec, flags, call->cancel, &error);
    if (!sandbox || !start_or_undo(call, sandbox, &error))
        return failure(call, error);
    return launch(call, sandbox, command);
}

static const Option spec_options[] = {
    {"name", 0, "NAME", "The sandbox's name (default: AGENT-FOLDER)", .heading = "The sandbox"},
    {"isolation", 0, "KIND", "vm (the default), or process to confine the host's own programs",
     "vm|process"},
    {"template", 't', "IMAGE", "The image, or a file that holds one (default: the agent's)"},
    {"cpus", 0, "N", "The number of CPUs (default: all, or 1 under emulation)"},
    {"memory", 'm', "SIZE", "Memory, such as 4g (default: half the host's)"},
    {"disk", 0, "SIZE", "Disk size (default: 20g)"},
    {"publish", 'p', "PORT", "Publish [[HOST_IP:]HOST_PORT:]PORT on the host"},
    {"mount", 0, "PATH", "Share one more folder or file, as PATH[:TARGET][:ro]",
     .heading = "Workspace and git"},
    {"branch", 0, "NAME", "Work in a new worktree, on that branch; auto names one"},
    {"clone", 0, NULL, "Work in a private clone, which the host fetches from"},
    {"guest-dir", 0, "PATH", "Keep this folder of the workspace on the VM's own, faster disk"},

    {"skills", 0, "MODE", "Access to your shared skills: off, readonly or readwrite",
     "off|readonly|readwrite", .heading = "The agent"},
    {"static-mcp", 0, "NAMES", "Load these MCP servers"},
    {"import-config", 0, NULL, "Copy in your instructions, commands and settings for the agent"},
    {0},
};

static const Option run_options[] = {
    {"detach", 'd', NULL, "Leave the command running as a job, and print the job's ID"},
    {"rm", 0, NULL, "Use a new sandbox, and remove it afterwards"},
    {"workdir", 'w', "DIR", "Start in this folder"},
    {"prompt", 0, "TEXT", "Give the agent a prompt, in the way that its kit declares"},
    {0},
};

static const Option create_options[] = {
    {"no-start", 0, NULL, "Leave it stopped"},
    {0},
};

const Command run_command = {
    .name = "run",
    .heading = "Run something",
    .operands = "AGENT|KIT [PATH[:TARGET][:ro]...] [-- COMMAND [ARG...]]",
    .summary = "Run an agent or a command in this folder's sandbox, making it if need be",
    .example = "sbx run claude . ../docs:ro --branch auto -p 3000",
    .options =
        (const Option *const[]){run_options, detach_key_options, session_options, spec_options,
                                settings_file_options, rule_options, network_options,
                                credential_options, variable_options, kit_options, NULL},
    .max_operands = G_MAXUINT,
    .runs_command = TRUE,
    .run = run,
};

const Command create_command = {
    .name = "create",
    .operands = "AGENT|KIT [PATH[:TARGET][:ro]...]",
    .summary = "Make and start a sandbox, and print its name",
    .example = "sbx create --name build --cpus 2 --memory 4g shell .",
    .options = (const Option *const[]){create_options, spec_options, settings_file_options,
                                       rule_options, network_options, credential_options,
                                       variable_options, kit_options, NULL},
    .min_operands = 1,
    .max_operands = G_MAXUINT,
    .run = create,
};
