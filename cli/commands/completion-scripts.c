/* completion */
#include <stdio.h>

#include "args/options.h"
#include "output/output.h"

static const char bash_script[] =
    "_sbx() {\n"
    "    local kind\n"
    "    {\n"
    "        read -r kind\n"
    "        mapfile -t COMPREPLY\n"
    "    } < <(command sbx __complete \"${COMP_WORDS[@]:1:COMP_CWORD}\" 2>/dev/null)\n"
    "    if [ \"$kind\" = files ]; then compopt -o default; fi\n"
    "}\n"
    "complete -F _sbx sbx\n";

static const char zsh_script[] =
    "#compdef sbx\n"
    "_sbx() {\n"
    "    local -a lines\n"
    "    lines=(${(f)\"$(command sbx __complete \"${(@)words[2,CURRENT]}\" 2>/dev/null)\"})\n"
    "    compadd -- \"${(@)lines[2,-1]}\" && return\n"
    "    [[ $lines[1] == files ]] && _files\n"
    "}\n"
    "if [[ $funcstack[1] == _sbx ]]; then _sbx \"$@\"; else compdef _sbx sbx; fi\n";

static const char fish_script[] =
    "function __sbx_complete\n"
    "    set -l words (commandline -opc)\n"
    "    set -l typed (commandline -ct)\n"
    "    set -l lines (command sbx __complete $words[2..] \"$typed\" 2>/dev/null)\n"
    "    if set -q lines[2]\n"
    "        printf '%s\\n' $lines[2..]\n"
    "    else if test \"$lines[1]\" = files\n"
    "        __fish_complete_path \"$typed\"\n"
    "    end\n"
    "end\n"
    "complete -c sbx -f -a '(__sbx_complete)'\n";

static int completion(Call *call)
{
    static const char *const scripts[][2] = {
        {"bash", bash_script}, {"zsh", zsh_script}, {"fish", fish_script}};
    for (gsize i = 0; i < G_N_ELEMENTS(scripts); i++)
        if (g_ascii_strcasecmp(operand(call, 0), scripts[i][0]) == 0)
            return fputs(scripts[i][1], stdout) < 0 ? EXIT_FAILED : EXIT_OK;
    return usage_error(call, "the shell must be bash, zsh or fish, not '%s'", operand(call, 0));
}

const Command completion_command = {
    .name = "completion",
    .operands = "bash|zsh|fish",
    .summary = "Print a shell's completion script",
    .example = "sbx completion bash >~/.local/share/bash-completion/completions/sbx",
    .min_operands = 1,
    .max_operands = 1,
    .run = completion,
};
