/* A repository's index and config, which a sandbox may have written. Whatever they say, a hidden
 * file stays hidden. */
#include "base/file.h"
#include "fuzz.h"
#include "workspace/mounts.h"
#include "workspace/scan.h"

static void make_repository(const guint8 *data, gsize size)
{
    static const char *const names[] = {"work/.git/index", "work/.git/config"};
    g_assert_true(sbx_dir_make(fuzz_get_path("work/.git/objects"), 0700, NULL));
    g_assert_true(sbx_dir_make(fuzz_get_path("work/.git/refs"), 0700, NULL));
    fuzz_write_file("work/.git/HEAD", "", 0);
    fuzz_write_file("work/.env", "", 0);
    for (gsize i = 0; i < G_N_ELEMENTS(names); i++) {
        g_autoptr(GBytes) part = fuzz_take_part(&data, &size);
        fuzz_write_file(names[i], g_bytes_get_data(part, NULL), g_bytes_get_size(part));
    }
}

int LLVMFuzzerTestOneInput(const guint8 *data, size_t size)
{
    const char *work = fuzz_get_path("work");
    const char *hidden = fuzz_get_path("work/.env");
    make_repository(data, size);
    g_autoptr(GPtrArray) mounts = sbx_mounts_new();
    g_autoptr(GPtrArray) rules = sbx_rules_new();
    sbx_mounts_add(mounts, work, work, FALSE);
    sbx_rules_add(rules, SBX_POLICY_DENY_READ, hidden, SBX_SOURCE_CALLER, SBX_SCOPE_CALLER);
    const SbxFilePolicy policy = {mounts, rules, fuzz_get_path("user"), (const char *[]){NULL}};
    g_autoptr(SbxScan) scan =
        sbx_scan_new(&policy, SBX_SCAN_TO_SHOW, sbx_wait_unlimited(NULL), NULL);
    if (!scan)
        return 0;
    const SbxView *view = sbx_scan_get_view(scan);
    g_assert_cmpint(sbx_view_get_access(view, hidden), ==, SBX_VIEW_HIDDEN);
    g_autofree char *tracked = sbx_scan_find_tracked_hidden(scan, work, sbx_wait_unlimited(NULL));
    g_assert_true(!tracked || g_str_has_prefix(tracked, work));
    return 0;
}
