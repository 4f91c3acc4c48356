/* mount and umount */
#include "args/options.h"
#include "output/output.h"

typedef bool (*ChangeFunc)(SbxSandbox *sandbox, const char *path, SbxCancel *cancel,
                           SbxError **error);

static int apply(Call *call, ChangeFunc change)
{
    g_autoptr(SbxError) error = NULL;
    g_autoptr(SbxSandbox) sandbox = sbx_sandbox_open(call->client, operand(call, 0), &error);
    if (sandbox)
        change(sandbox, operand(call, 1), call->cancel, &error);
    return error ? failure(call, error) : EXIT_OK;
}

static int share(Call *call)
{
    return apply(call, sbx_sandbox_parse_mount);
}

static int stop_sharing(Call *call)
{
    return apply(call, sbx_sandbox_remove_mount);
}

const Command mount_command = {
    .name = "mount",
    .operands = "SANDBOX PATH[:TARGET][:ro]",
    .summary = "Share another path with a sandbox, also while it runs",
    .example = "sbx mount claude-myproject ~/datasets:/data:ro",
    .min_operands = 2,
    .max_operands = 2,
    .run = share,
};

const Command umount_command = {
    .name = "umount",
    .operands = "SANDBOX PATH",
    .summary = "Stop sharing a path with a sandbox",
    .example = "sbx umount claude-myproject /data",
    .min_operands = 2,
    .max_operands = 2,
    .run = stop_sharing,
};
