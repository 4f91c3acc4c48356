/* The man page, made of the same tables as the help. */
#pragma once

int print_manual(void);
