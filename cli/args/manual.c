#include "args/manual.h"

#include <stdio.h>

#include "args/options.h"

/* As whole lines, in which roff finds no request and no escape. */
static void print_text(const char *text)
{
    g_autoptr(GString) escaped = g_string_new(text);
    g_string_replace(escaped, "\\", "\\e", 0);
    g_string_replace(escaped, "-", "\\-", 0);
    g_string_replace(escaped, "'", "\\(aq", 0);
    g_string_replace(escaped, "\n", "\n\\&", 0);
    printf("\\&%s\n", escaped->str);
}

static void print_verbatim(const char *text)
{
    puts(".PP\n.nf");
    print_text(text);
    puts(".fi");
}

static void print_option(const Option *option)
{
    char letter[] = {'-', option->letter, ',', ' ', '\0'};
    g_autofree char *spelling = g_strconcat(option->letter ? letter : "", "--", option->name,
                                            option->value ? " " : NULL, option->value, NULL);
    puts(".TP\n.B");
    print_text(spelling);
    print_text(option->help);
}

static void print_command(const Command *command)
{
    g_autofree char *usage =
        g_strdup_printf("sbx %s [OPTIONS] %s", command->name, command->operands);
    g_autofree char *summary = g_strconcat(command->summary, ".", NULL);
    g_autofree char *example = g_strconcat("Example: ", command->example, NULL);
    printf(".SS %s\n.B\n", command->name);
    print_text(usage);
    puts(".PP");
    print_text(summary);
    if (command->verb_help)
        print_verbatim(command->verb_help);
    for (const Option *const *group = command->options; group && *group; group++)
        for (const Option *option = *group; option->name; option++)
            print_option(option);
    print_verbatim(example);
}

int print_manual(void)
{
    printf(".TH SBX 1 \"\" \"libsandbox %s\" \"User Commands\"\n.ad l\n.nh\n", sbx_version());
    puts(".SH NAME\nsbx \\- run commands and coding agents in a sandbox\n"
         ".SH SYNOPSIS\n.B sbx\n.I COMMAND\n[OPTIONS]\n"
         ".SH DESCRIPTION\n"
         "A sandbox is a microVM or a confined process tree. It writes only the folders that you\n"
         "share, reaches only the hosts that you allow, and uses your credentials without seeing\n"
         "them. With no command, on a terminal, sbx shows the live view of\n.BR \"sbx tui\" .\n"
         ".SH OPTIONS\nEvery command takes these.");
    const Option *option = NULL;
    for (guint i = 0; (option = nth_option(&(Command){0}, i)); i++)
        print_option(option);
    puts(".SH COMMANDS");
    for (const Command *const *command = all_commands; *command; command++)
        print_command(*command);
    puts(".SH EXIT STATUS\n"
         "run, exec, wrap, wait and attach return the command's status, 128+N for signal N, 124\n"
         "for a timeout, 125 for a failure of sbx, and 126 and 127 as a shell does.\n"
         "Other commands return 0, 1 for a failure, and 2 for bad usage.\n"
         ".SH ENVIRONMENT\n"
         ".TP\n.B SBX_HOME\nHolds settings, secrets and sandboxes, in place of the XDG folders.\n"
         ".TP\n.B SBX_STORE\nHolds images and kernels.\n"
         ".TP\n.B SBX_DEBUG\nIf set to 1, prints the trace of \\-D.\n"
         ".PP\n.B sbx settings ls\nnames a variable for each setting.\n"
         ".SH SEE ALSO\n.BR libsandbox (3),\nand the manual in share/doc/libsandbox.");
    return EXIT_OK;
}
