/* The entry point of sbx: finds the command, reads its options, and runs it. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "args/completion.h"
#include "args/manual.h"
#include "args/options.h"
#include "args/suggest.h"
#include "output/output.h"
#include "terminal/signals.h"
#include "terminal/terminal.h"

static const Command *find_or_suggest(const char *name)
{
    const Command *found = find_command(name);
    if (found)
        return found;
    Suggestion suggestion = {name + strspn(name, "-")};
    for (const Command *const *command = all_commands; *command; command++)
        suggestion_consider(&suggestion, (*command)->name);
    g_autofree char *hint = suggestion_print(&suggestion, "");
    say("unknown command '%.100s'%s; see: sbx --help", name, hint);
    return NULL;
}

static void print_overview(FILE *stream)
{
    (void)fputs("Run commands and coding agents in a sandbox.\n\n"
                "Usage: sbx COMMAND [OPTIONS]\n",
                stream);
    for (const Command *const *command = all_commands; *command; command++) {
        if ((*command)->heading)
            (void)fprintf(stream, "\n%s:\n", (*command)->heading);
        (void)fprintf(stream, "  %-12s%s\n", (*command)->name, (*command)->summary);
    }
    (void)fputs("\nStart with `sbx run shell`. `sbx COMMAND --help` says more.\n", stream);
}

static int help(const char *topic)
{
    const Command *command = topic ? find_or_suggest(topic) : NULL;
    if (command)
        options_print_help(command);
    else if (!topic)
        print_overview(stdout);
    return topic && !command ? EXIT_USAGE : EXIT_OK;
}

static int call_command(const Command *command, const char *const *arguments)
{
    g_autoptr(GArray) options = g_array_new(FALSE, FALSE, sizeof(GivenOption));
    g_autoptr(GPtrArray) operands = g_ptr_array_new_null_terminated(1, NULL, TRUE);
    Call call = {.command = command, .options = options, .operands = operands};
    if (!options_parse(&call, arguments))
        return command->runs_command ? EXIT_OWN_FAILURE : EXIT_USAGE;
    if (has_option(&call, "help"))
        return help(command->name);
    if (has_option(&call, "debug"))
        show_trace();
    g_autoptr(SbxError) error = NULL;
    g_autoptr(SbxClient) client = sbx_client_new(NULL, NULL, &error);
    call.client = client;
    /* The signal thread uses it until the program ends. */
    call.cancel = client ? sbx_cancel_new(&error) : NULL;
    if (!call.cancel)
        return failure(&call, error);
    signals_start(call.cancel);
    show_events(&call);
    int status = command->run(&call);
    end_progress();
    return status;
}

static int dispatch(char **arguments)
{
    /* Options that every command takes may come before its name. */
    gsize at = 0;
    static const char *const common[] = {"--no-input", "--no-progress", "--debug", "-D", NULL};
    while (arguments[at] && g_strv_contains(common, arguments[at]))
        at++;
    char *name = arguments[at];
    if (!name && at == 0 && terminal_is_interactive())
        return call_command(&tui_command, (const char *const *)arguments);
    if (!name) {
        print_overview(stderr);
        return EXIT_USAGE;
    }
    if (g_str_equal(name, "help") || g_str_equal(name, "--help") || g_str_equal(name, "-h"))
        return help(arguments[at + 1]);
    /* These two serve the shells' scripts and the build. */
    if (g_str_equal(name, "__complete"))
        return print_completions((const char *const *)arguments + at + 1);
    if (g_str_equal(name, "__manual"))
        return print_manual();
    arguments[at] = arguments[0];
    const Command *command = find_or_suggest(name);
    return command ? call_command(command, (const char *const *)arguments + 1) : EXIT_USAGE;
}

int main(int argc, char **argv)
{
    /* A closed standard stream must not be taken for the next descriptor that is opened. */
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) != fd)
            return EXIT_FAILED;
    int status = argc > 0 ? dispatch(argv + 1) : EXIT_USAGE;
    gboolean is_written = fflush(stdout) == 0 && !ferror(stdout);
    signals_end_if_interrupted(status);
    if (is_written)
        return status;
    say("cannot write the output: %s", g_strerror(errno));
    return status != EXIT_OK ? status : EXIT_FAILED;
}
