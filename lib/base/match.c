/* Apart from text.c, so that the static programs need no regular expressions. */
#include "base/text.h"

gboolean sbx_text_matches(const char *text, const char *pattern)
{
    g_autofree char *whole = g_strdup_printf("\\A(?:%s)\\z", pattern);
    return text && g_utf8_validate(text, -1, NULL) && g_regex_match_simple(whole, text, 0, 0);
}
