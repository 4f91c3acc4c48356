/* Completion in shells. Their scripts only ask sbx, so they never fall behind it. */
#pragma once

/* `words` follow "sbx", and the last is the one being typed. Prints "files" if names of files fit
 * there too, or else "words"; and then one candidate on each line. */
int print_completions(const char *const *words);
