/* sbx policy approval and its verbs. */
#include "args/options.h"
#include "commands/policy.h"
#include "output/output.h"

int policy_approval_ls(const Call *call, SbxSandbox *scope)
{
    static const char *const columns[] = {"ID",      "id",      "HOST",       "host", "WAITING",
                                          "waiting", "EXPIRES", "expires_at", NULL};
    g_autoptr(SbxError) error = NULL;
    g_autoptr(JsonNode) rows =
        take_json(sbx_network_list_approvals(call->client, scope, call->cancel, &error));
    if (!rows)
        return failure(call, error);
    print_rows(call, rows, columns);
    return EXIT_OK;
}

int policy_approval_inspect(const Call *call, SbxSandbox *scope)
{
    g_autoptr(SbxError) error = NULL;
    g_autoptr(JsonNode) rows =
        take_json(sbx_network_list_approvals(call->client, NULL, call->cancel, &error));
    if (!rows)
        return failure(call, error);
    if (print_row(call, json_node_get_array(rows), "id", operand(call, 2)))
        return EXIT_OK;
    say("no question '%.100s' is open; `sbx policy approval ls` lists them", operand(call, 2));
    return EXIT_FAILED;
}

int policy_approval_respond(const Call *call, SbxSandbox *scope)
{
    static const struct {
        const char *name;
        SbxAnswer answer;
    } answers[] = {{"once", SBX_ANSWER_ONCE},
                   {"sandbox", SBX_ANSWER_SANDBOX},
                   {"allow", SBX_ANSWER_SANDBOX},
                   {"always", SBX_ANSWER_ALWAYS},
                   {"dismiss", SBX_ANSWER_DISMISS}};
    const char *given = option_value(call, "option");
    g_autoptr(SbxError) error = NULL;
    for (gsize i = 0; given && i < G_N_ELEMENTS(answers); i++)
        if (g_ascii_strcasecmp(given, answers[i].name) == 0)
            return sbx_network_answer(call->client, operand(call, 2), answers[i].answer,
                                      call->cancel, &error)
                       ? EXIT_OK
                       : failure(call, error);
    return usage_error(call, "--option must be once, sandbox, always or dismiss");
}
