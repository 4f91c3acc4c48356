/* sbx pool and its verbs. */
#include "args/options.h"
#include "args/verbs.h"
#include "output/output.h"

static int print_status(const Call *call, char *text, const SbxError *error)
{
    g_autoptr(JsonNode) status = take_json(text);
    if (!status)
        return failure(call, error);
    end_progress();
    JsonObject *fields = json_node_get_object(status);
    if (wants_json(call)) {
        print_json(status);
    } else if (json_object_get_int_member(fields, "size") == 0) {
        say("there is no pool; to start one, run: sbx pool start");
    } else {
        print_field(fields, "Size", "size", "");
        print_field(fields, "Ready", "ready", "");
        print_field(fields, "CPUs", "cpus", "");
        print_field(fields, "Memory", "memory_mib", "");
    }
    return EXIT_OK;
}

static int read_count(const Call *call, const char *option, guint64 *count)
{
    const char *text = option_value(call, option);
    return !text || g_ascii_string_to_unsigned(text, 10, 1, G_MAXUINT32, count, NULL)
               ? EXIT_OK
               : usage_error(call, "--%s takes a whole number of 1 or more, not '%s'", option,
                             text);
}

static int start(const Call *call, SbxSandbox *unused)
{
    guint64 size = 1;
    guint64 cpus = 0;
    guint64 memory_mib = 0;
    g_autoptr(SbxError) error = NULL;
    if (read_count(call, "size", &size) != EXIT_OK || read_count(call, "cpus", &cpus) != EXIT_OK)
        return EXIT_USAGE;
    if (has_option(call, "memory") &&
        !sbx_parse_size_mib(option_value(call, "memory"), &memory_mib, &error))
        return failure(call, error);
    if (has_option(call, "memory") && memory_mib == 0)
        return usage_error(call, "--memory takes a size above 0");
    char *status = sbx_pool_start(call->client, (guint32)size, (guint32)cpus, memory_mib,
                                  call->cancel, &error);
    return print_status(call, status, error);
}

static int show(const Call *call, SbxSandbox *unused)
{
    g_autoptr(SbxError) error = NULL;
    char *status = sbx_pool_describe(call->client, &error);
    return print_status(call, status, error);
}

static int stop(const Call *call, SbxSandbox *unused)
{
    g_autoptr(SbxError) error = NULL;
    return sbx_pool_stop(call->client, call->cancel, &error) ? EXIT_OK : failure(call, error);
}

static const Verb verbs[] = {
    {"start", "", 0, 0, "size cpus memory", start},
    {"status", "", 0, 0, "", show},
    {"stop", "", 0, 0, "", stop},
    {0},
};

static const Option pool_options[] = {
    {"size", 0, "N", "How many spares wait (default: 1)"},
    {"cpus", 0, "N", "Their CPUs (default: a sandbox's)"},
    {"memory", 'm', "SIZE", "Their memory (default: a sandbox's)"},
    {0},
};

const Command pool_command = {
    .name = "pool",
    .operands = "VERB",
    .summary = "Keep spare VMs booted, so that sandboxes start sooner",
    .verb_help = "  start   Boot them, and replace each one that is taken\n"
                 "  status  Show how many are ready\n"
                 "  stop    End them\n",
    .example = "sbx pool start --size 2",
    .options = (const Option *const[]){pool_options, format_options, NULL},
    .min_operands = 1,
    .max_operands = 1,
    .verbs = verbs,
    .run = run_verb,
};
