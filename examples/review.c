/* Shows what the latest run did to the current folder. With an argument, it takes that back. */
#include <sandbox/sandbox.h>
#include <stdio.h>

static bool show(SbxChanges *changes, SbxError **error)
{
    for (size_t i = 0; i < sbx_changes_count(changes); i++) {
        char *patch = sbx_changes_read_patch(changes, i, NULL, error);
        if (!patch)
            return false;
        if (sbx_changes_get(changes, i)->flags & SBX_CHANGE_IS_HELD)
            (void)puts("This change is held:");
        (void)fputs(patch, stdout);
        sbx_free(patch);
    }
    return true;
}

/* A file that you have edited since the run stays as it is. */
static size_t count_left(const SbxChanges *changes)
{
    size_t count = 0;
    for (size_t i = 0; i < sbx_changes_count(changes); i++)
        count += (sbx_changes_get(changes, i)->flags & SBX_CHANGE_IS_LEFT) != 0;
    return count;
}

int main(int argc, char **argv)
{
    SbxError *error = NULL;
    SbxClient *client = sbx_client_new(NULL, NULL, &error);
    SbxSelection *selection = client ? sbx_selection_new(NULL, &error) : NULL;
    SbxChanges *made = selection ? sbx_history_diff(client, selection, 0, NULL, &error) : NULL;
    SbxChanges *undone = made && show(made, &error) && argc > 1
                             ? sbx_history_undo(client, selection, 0, NULL, &error)
                             : NULL;
    int status = error != NULL;
    if (undone)
        (void)printf("Paths left as they are: %zu\n", count_left(undone));
    if (error)
        (void)fprintf(stderr, "%s\n", sbx_error_get_message(error));
    sbx_changes_free(undone);
    sbx_changes_free(made);
    sbx_selection_free(selection);
    sbx_client_free(client);
    sbx_error_free(error);
    return status;
}
