#include "output/human.h"

static void check(char *printed, const char *expected)
{
    g_assert_cmpstr(printed, ==, expected);
    g_free(printed);
}

static void test_durations(void)
{
    check(format_duration(0), "0 ms");
    check(format_duration(999), "999 ms");
    check(format_duration(4250), "4.2 s");
    check(format_duration(185000), "3 min 5 s");
    check(format_duration(7800000), "2 h 10 min");
}

static void test_ages(void)
{
    check(format_age(0), "just now");
    check(format_age(1), "1 second ago");
    check(format_age(3599), "59 minutes ago");
    check(format_age(3600), "1 hour ago");
    check(format_age(200000), "2 days ago");
    check(format_age(-20), "in 20 seconds");
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/human/durations", test_durations);
    g_test_add_func("/human/ages", test_ages);
    return g_test_run();
}
