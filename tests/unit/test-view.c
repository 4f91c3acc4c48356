#include <string.h>

#include "base/text.h"
#include "jail/view.h"

static SbxMark parse_mark(char *text)
{
    static const char *const kinds[] = {"show", "share",   "rw",   "ro",   "write",   "read",
                                        "link", "scratch", "deny", "hide", "private", "pin"};
    char *kind = strchr(text, '=');
    *kind++ = '\0';
    SbxMark mark = {text, 0,
                    (strchr(kind, '*') ? SBX_MARK_FROM_GLOB : 0) |
                        (strchr(kind, '?') ? SBX_MARK_FROM_PROJECT : 0) |
                        (strchr(kind, '+') ? SBX_MARK_BUILT_IN : 0)};
    kind[strcspn(kind, "*?+")] = '\0';
    while (!g_str_equal(kinds[mark.kind], kind))
        mark.kind++;
    return mark;
}

/* A mark ends in * if from a glob, ? if from a project, + if built in. In a plan ! marks a guard.
 */
static void expect(const char *given, const char *expected)
{
    static const char *const accesses[] = {"rw", "ro", "hidden", "scratch", "", "link"};
    g_auto(GStrv) texts = g_strsplit(given, " ", -1);
    g_autoptr(GPtrArray) marks = g_ptr_array_new_with_free_func(g_free);
    for (char **text = texts; *text; text++) {
        SbxMark mark = parse_mark(*text);
        g_ptr_array_add(marks, g_memdup2(&mark, sizeof mark));
    }
    g_autoptr(SbxView) planned = sbx_view_plan(marks);
    g_autoptr(GString) bytes = sbx_view_encode(planned);
    g_autoptr(SbxView) view = sbx_view_decode(bytes->str, bytes->len);
    g_autoptr(GString) text = g_string_new(NULL);
    for (guint i = 0; i < view->entries->len; i++) {
        const SbxViewEntry *entry = view->entries->pdata[i];
        g_string_append_printf(text, "%s%s=%s%s", i ? " " : "", entry->path,
                               accesses[entry->access], entry->flags & SBX_ENTRY_GUARDS ? "!" : "");
    }
    g_assert_cmpstr(text->str, ==, expected);
}

static void test_nesting(void)
{
    expect("/w=rw /w-x=ro /w/a=ro", "/w=rw /w/a=ro! /w-x=ro");
    expect("/w/a/b/c=ro /w=rw", "/w=rw /w/a/b/c=ro!");
    expect("/w=ro /w/a/out=rw /w/b=write", "/w=ro /w/a/out=rw");
    expect("/w=rw /elsewhere=write /other=hide", "/w=rw");
    expect("/w=rw /w/a/link=pin", "/w=rw");
}

static void test_deny_write_wins_at_any_depth(void)
{
    expect("/w=rw /w/a=deny /w/a/b=write /w/a/c=rw", "/w=rw /w/a=ro!");
    expect("/=deny /w=show /w/a=rw", "/w=ro");
}

static void test_reopening(void)
{
    expect("/h=show /h/u=hide /h/u/p=rw /h/u/p/e=hide",
           "/h=ro /h/u=hidden! /h/u/p=rw /h/u/p/e=hidden!");
    expect("/w=rw /w/s=hide /w/s/p=read", "/w=rw /w/s=hidden! /w/s/p=ro");
    expect("/w=rw /w/s=hide /w/s/build=write*", "/w=rw /w/s=hidden!");
    expect("/w=rw /w/s=private /w/s/p=read /w/s/q=rw /w/s/l=link", "/w=rw /w/s=hidden!");
    expect("/w=rw /w/s=hide /w/s/l=link", "/w=rw /w/s=hidden! /w/s/l=link");
}

static void test_ties(void)
{
    expect("/w=rw /w/e=hide /w/e=read", "/w=rw /w/e=hidden!");
    expect("/w=rw /w/e=hide* /w/e=read", "/w=rw");
    expect("/w=rw /w/e=hide* /w/e=write", "/w=rw /w/e=hidden!");
    expect("/w=rw /w/e=hide+ /w/e=read", "/w=rw");
    expect("/w=rw /w/e=hide+ /w/e=read*", "/w=rw /w/e=hidden!");
}

static void test_a_project_reopens_only_its_own(void)
{
    expect("/w=rw /w/s=hide /w/s/p=read? /w/s/q=write?", "/w=rw /w/s=hidden!");
    expect("/w=rw /w/e=hide+ /w/e=read?", "/w=rw /w/e=hidden!");
    expect("/w=rw /w/e=hide* /w/e=read?", "/w=rw /w/e=hidden!");
    expect("/w=rw /w/s=hide? /w/s/p=read?", "/w=rw /w/s=hidden! /w/s/p=ro");
}

static void test_scratch(void)
{
    expect("/tmp=scratch /tmp/a=show /tmp/a/w=rw /tmp/b=hide",
           "/tmp=scratch /tmp/a=ro /tmp/a/w=rw");
    expect("/tmp=scratch /tmp=write", "/tmp=rw");
    expect("/=share /tmp=scratch /usr=show", "/tmp=scratch /usr=ro");
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/view/nesting", test_nesting);
    g_test_add_func("/view/deny-write", test_deny_write_wins_at_any_depth);
    g_test_add_func("/view/reopening", test_reopening);
    g_test_add_func("/view/ties", test_ties);
    g_test_add_func("/view/project", test_a_project_reopens_only_its_own);
    g_test_add_func("/view/scratch", test_scratch);
    return g_test_run();
}
