/* template, volume and df */
#include <stdio.h>
#include <string.h>

#include "args/options.h"
#include "args/verbs.h"
#include "output/output.h"

enum {
    SHORT_ID_LENGTH = 12
};

static int list_images(const Call *call, SbxSandbox *unused)
{
    const char *const columns[] = {
        "NAME",      "name",         "ID",      has_option(call, "digests") ? "digest" : "id",
        "KIND",      "kind",         "SIZE",    "size_bytes",
        "REFRESHED", "refreshed_at", "USED BY", "used_by",
        NULL};
    g_autoptr(SbxError) error = NULL;
    g_autoptr(JsonNode) listing = take_json(sbx_images_list(call->client, &error));
    if (!listing)
        return failure(call, error);
    JsonArray *rows = json_node_get_array(listing);
    for (guint i = 0; !wants_json(call) && i < json_array_get_length(rows); i++) {
        JsonObject *row = json_array_get_object_element(rows, i);
        const char *digest = json_object_get_string_member(row, "digest");
        g_autofree char *id =
            g_strndup(strchr(digest, ':') ? strchr(digest, ':') + 1 : digest, SHORT_ID_LENGTH);
        json_object_set_string_member(row, "id", id);
    }
    print_rows(call, listing, columns);
    return EXIT_OK;
}

static int finish(const Call *call, char *text, const char *member, const SbxError *error)
{
    g_autoptr(JsonNode) outcome = take_json(text);
    if (outcome)
        return print_outcome(call, outcome, member);
    /* A bad image is no mistake in the command line. */
    int status = failure(call, error);
    return status == EXIT_USAGE ? EXIT_FAILED : status;
}

static int pull(const Call *call, SbxSandbox *unused)
{
    g_autoptr(SbxError) error = NULL;
    char *row = sbx_images_pull(call->client, operand(call, 1), call->cancel, &error);
    return finish(call, row, "name", error);
}

static int push(const Call *call, SbxSandbox *unused)
{
    g_autoptr(SbxError) error = NULL;
    char *row = sbx_images_push(call->client, operand(call, 1),
                                operand(call, operand(call, 2) ? 2 : 1), call->cancel, &error);
    return finish(call, row, "reference", error);
}

static int load(const Call *call, SbxSandbox *unused)
{
    g_autoptr(SbxError) error = NULL;
    char *rows = sbx_images_load(call->client, operand(call, 1), option_value(call, "tag"),
                                 call->cancel, &error);
    return finish(call, rows, "name", error);
}

static int save(const Call *call, SbxSandbox *unused)
{
    g_autoptr(SbxError) error = NULL;
    guint32 flags = (has_option(call, "omit-secrets") ? SBX_SAVE_OMIT_SECRETS : 0) |
                    (has_option(call, "keep-secrets") ? SBX_SAVE_KEEP_SECRETS : 0);
    g_autoptr(SbxSandbox) sandbox = sbx_sandbox_open(call->client, operand(call, 1), &error);
    char *row = sandbox ? sbx_images_save(sandbox, operand(call, 2), option_value(call, "output"),
                                          flags, call->cancel, &error)
                        : NULL;
    return finish(call, row, "name", error);
}

static int prune(const Call *call, SbxSandbox *unused)
{
    g_autoptr(SbxError) error = NULL;
    g_autoptr(JsonNode) result = take_json(sbx_storage_collect(call->client, call->cancel, &error));
    if (!result)
        return failure(call, error);
    g_autofree char *size = g_format_size(
        (guint64)json_object_get_int_member(json_node_get_object(result), "freed_bytes"));
    if (wants_json(call))
        print_json(result);
    else
        printf("freed %s\n", size);
    return EXIT_OK;
}

static int remove_images(const Call *call, SbxSandbox *unused)
{
    int status = EXIT_OK;
    for (guint i = 1; operand(call, i) && status <= EXIT_USAGE; i++) {
        g_autoptr(SbxError) error = NULL;
        if (!sbx_images_remove(call->client, operand(call, i), call->cancel, &error))
            status = failure(call, error);
    }
    /* The names are gone either way. */
    g_autoptr(SbxError) error = NULL;
    sbx_free(sbx_storage_collect(call->client, call->cancel, &error));
    if (error)
        say("no room was freed: %s", sbx_error_get_message(error));
    return status;
}

static const Verb template_verbs[] = {
    {"ls", "", 0, 0, "digests", list_images},
    {"list", "", 0, 0, "digests", list_images},
    {"pull", "IMAGE", 1, 1, "", pull},
    {"push", "IMAGE [DESTINATION]", 1, 2, "", push},
    {"load", "PATH", 1, 1, "tag", load},
    {"save", "SANDBOX NAME", 2, 2, "output omit-secrets keep-secrets", save},
    {"rm", "IMAGE...", 1, G_MAXUINT, "", remove_images},
    {"prune", "", 0, 0, "", prune},
    {0},
};

static int show(const Call *call, char *(*list)(SbxClient *, SbxError **),
                const char *const *columns)
{
    g_autoptr(SbxError) error = NULL;
    char *rows = list(call->client, &error);
    return print_listing(call, rows, columns, error);
}

static int list_volumes(const Call *call, SbxSandbox *unused)
{
    static const char *const columns[] = {"ID",      "id",      "TYPE",    "type",    "OWNER",
                                          "owner",   "PATH",    "path",    "SIZE",    "size_bytes",
                                          "USED BY", "used_by", "PROBLEM", "problem", NULL};
    return show(call, sbx_volumes_list, columns);
}

static int remove_volumes(const Call *call, SbxSandbox *unused)
{
    g_autofree char *question =
        g_strdup_printf("Delete %s of %s?", operand(call, 2) ? operand(call, 2) : "all the volumes",
                        operand(call, 1));
    if (!confirm(call, question)) {
        say("nothing was removed");
        return EXIT_FAILED;
    }
    g_autoptr(SbxError) error = NULL;
    return sbx_volumes_remove(call->client, operand(call, 1), operand(call, 2), call->cancel,
                              &error)
               ? EXIT_OK
               : failure(call, error);
}

static const Verb volume_verbs[] = {
    {"ls", "", 0, 0, "", list_volumes},
    {"list", "", 0, 0, "", list_volumes},
    {"rm", "OWNER [PATH]", 1, 2, "force", remove_volumes},
    {0},
};

static int df(Call *call)
{
    static const char *const columns[] = {"TYPE", "type",       "COUNT",       "count",
                                          "SIZE", "size_bytes", "RECLAIMABLE", "reclaimable_bytes",
                                          NULL};
    return show(call, sbx_storage_describe, columns);
}

static const Option template_options[] = {
    {"tag", 't', "NAME", "For load: the image's name"},
    {"output", 'o', "FILE", "For save: write it there too, as a tar file"},
    {"omit-secrets", 0, NULL, "For save: leave out the files that hold secrets"},
    {"keep-secrets", 0, NULL, "For save: do not look for secrets"},
    {"digests", 0, NULL, "For ls: show whole digests"},
    {0},
};

static const Option volume_options[] = {
    {"force", 'f', NULL, "Do not ask"},
    {0},
};

const Command template_command = {
    .name = "template",
    .operands = "VERB",
    .summary = "Manage the images that sandboxes boot from",
    .verb_help =
        "  ls                        List them\n"
        "  pull IMAGE                Fetch one from its registry, or refresh a built-in one\n"
        "  push IMAGE [DESTINATION]  Send one\n"
        "  load PATH                 Take in an OCI layout, or a file of `docker save`\n"
        "  save SANDBOX NAME         Make one of a VM\n"
        "  rm IMAGE...               Remove them. Sandboxes that use them keep working\n"
        "  prune                     Delete what no name and no sandbox needs\n",
    .example = "sbx template load image.tar --tag localhost/tools:1",
    .options = (const Option *const[]){template_options, format_options, NULL},
    .min_operands = 1,
    .max_operands = G_MAXUINT,
    .verbs = template_verbs,
    .run = run_verb,
};

const Command volume_command = {
    .name = "volume",
    .operands = "VERB",
    .summary = "Manage the storage that kits keep beyond a sandbox's life",
    .verb_help = "  ls               List the volumes and host mounts\n"
                 "  rm OWNER [PATH]  Delete a sandbox's, a kit's, or the one with that ID\n",
    .example = "sbx volume rm hello-myproject /home/agent/.cache",
    .options = (const Option *const[]){volume_options, format_options, NULL},
    .min_operands = 1,
    .max_operands = G_MAXUINT,
    .verbs = volume_verbs,
    .run = run_verb,
};

const Command df_command = {
    .name = "df",
    .operands = "",
    .summary = "Show what takes room on the disk",
    .example = "sbx df",
    .options = (const Option *const[]){format_options, NULL},
    .run = df,
};
