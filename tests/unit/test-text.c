#include <string.h>

#include "base/error.h"
#include "base/units.h"
#include "config/json.h"
#include "state/name.h"

static void test_escaping(void)
{
    g_autofree char *text = sbx_escape("é\n\x1b[0m\xc2\x9b\xff\xe2\x80\xa8\xe2\x82");
    g_assert_cmpstr(text, ==, "é\\n\\x1b[0m\\u009b\\xff\\u2028\\xe2\\x82");

    g_autoptr(GError) error = NULL;
    g_autofree char *huge = g_strnfill(100000, 'x');
    sbx_error_set(&error, SBX_ERROR_INVALID, "'%s'\nis bad", huge);
    g_assert_cmpuint(strlen(error->message), <, 1300);
    sbx_error_add_log(&error, "log", "one\r\n\n\x1btwo\n");
    g_assert_true(g_str_has_suffix(error->message, "x'\\nis bad\nlog:\n  one\n  \\x1btwo"));
}

typedef struct {
    const char *text;
    gint64 value; /* -1 if it is refused */
} Quantity;

static void check_quantities(gboolean (*parse)(const char *, guint64 *, GError **),
                             const Quantity *cases)
{
    for (; cases->text; cases++) {
        guint64 value = 0;
        g_test_message("'%s'", cases->text);
        g_assert_cmpint(parse(cases->text, &value, NULL) ? (gint64)value : -1, ==, cases->value);
    }
}

static void test_sizes(void)
{
    static const Quantity cases[] = {
        {"512m", 512},   {"4G", 4096}, {"1.5GiB", 1536}, {" 2 gb ", 2048},
        {"1t", 1048576}, {"2048k", 2}, {"1024", -1},     {"", -1},
        {"g", -1},       {"-1g", -1},  {"1e3m", -1},     {"1.2.3g", -1},
        {"1,5g", -1},    {"1gg", -1},  {"1g2m", -1},     {"99999999999999999999g", -1},
        {NULL, 0}};
    check_quantities(sbx_size_parse, cases);
}

static void test_durations(void)
{
    static const Quantity cases[] = {
        {"90", 90000}, {"0.5", 500}, {"250ms", 250}, {"1H30m", 5400000}, {"7d", 604800000},
        {"", -1},      {"1h30", -1}, {"-1s", -1},    {"soon", -1},       {NULL, 0}};
    check_quantities(sbx_duration_parse, cases);
}

static void test_names(void)
{
    static const char *const good[] = {"ab", "A-1", "a.b-c", "a--b", "1.2"};
    static const char *const bad[] = {"",     "a",  "-a",  "a-",  "a..b", "a.-b",
                                      "a-.b", ".a", "a_b", "a/b", "é1",   "Default"};
    for (gsize i = 0; i < G_N_ELEMENTS(good); i++)
        g_assert_true(sbx_name_check(good[i], NULL));
    for (gsize i = 0; i < G_N_ELEMENTS(bad); i++)
        g_assert_false(sbx_name_check(bad[i], NULL));
    g_autofree char *derived = sbx_name_derive("shell", "/x/.My Café_v1.2", NULL);
    g_assert_cmpstr(derived, ==, "shell-My-Cafe-v1.2");
}

static void test_derived_names_are_legal(void)
{
    static const char *const pieces[] = {"a", "Z9", "-", ".", "_", " ", "é", "日"};
    g_autoptr(GRand) random = g_rand_new_with_seed(3);
    for (int round = 0; round < 3000; round++) {
        g_autoptr(GString) path = g_string_new("/");
        for (int count = g_rand_int_range(random, 1, 120); count > 0; count--)
            g_string_append(path, pieces[g_rand_int_range(random, 0, G_N_ELEMENTS(pieces))]);
        g_autofree char *name = sbx_name_derive("shell", path->str, round % 2 ? "abc123" : NULL);
        g_assert_true(sbx_name_check(name, NULL));
        g_assert_cmpint(g_str_has_suffix(name, "-abc123"), ==, round % 2);
    }
}

static void test_json(void)
{
    static const char *const cases[][2] = {
        {"{\"a\": 1, \"a\": 9007199254740993}", "{\"a\":9007199254740993}"},
        {"{\"a\": [1.5, -0, null]}", "{\"a\":[1.5,0,null]}"},
        {"{\"\\ud83d\\ude00\": \"\\u0000\\ud83d\\u0041\"}", "{\"😀\":\"\ufffd\ufffdA\"}"},
        {"{\"\\u001f\": 1}", "{\"\\u001f\":1}"},
        {"{\"\\\"1e+1.0\": [true, 1e30, 2.0]}", "{\"\\\"1e+1.0\":[true,1e+30,2.0]}"},
        {"{} {}"},
        {"{'a': 1}"},
        {"{\"a\": 1e999}"},
        {"{\"a\": \"\xff\"}"},
        {"[]"},
        {""},
    };
    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(JsonObject) object = sbx_json_parse(cases[i][0], NULL);
        g_autofree char *printed = object ? sbx_json_print_line(object) : NULL;
        g_assert_cmpstr(printed, ==, cases[i][1]);
    }
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/text/escaping", test_escaping);
    g_test_add_func("/text/sizes", test_sizes);
    g_test_add_func("/text/durations", test_durations);
    g_test_add_func("/text/names", test_names);
    g_test_add_func("/text/derived-names", test_derived_names_are_legal);
    g_test_add_func("/text/json", test_json);
    return g_test_run();
}
