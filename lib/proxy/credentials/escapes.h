/* A text whose punctuation may be escaped, each mark in its own way. Encoders differ on which marks
 * they escape, so the spellings cannot be listed. No I/O. */
#pragma once

#include <glib.h>

#define SBX_ESCAPE_STARTS "%\\&+"

/* How many bytes at the start of `text` spell `value`, as in a URL, JSON or HTML, even twice over.
 * 0 if none do, and more than `size` if the text ends before that is known. */
gsize sbx_escapes_measure(const char *value, const char *text, gsize size);
