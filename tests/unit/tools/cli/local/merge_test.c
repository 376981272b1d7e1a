#include "common/base/mem.h"
#include "tests/unit/unit.h"
#include "tools/cli/local/cluster/merge.h"

static void assert_merges(const char *before, const char *now, const char *file, const char *expected) {
    scoped(buf_free) struct buf merged = { 0 }, again = { 0 };
    merge_config(before, now, file, &merged);
    assert_string_equal(buf_cstr(&merged), expected);
    /* As happens when `up` is cut short before it has recorded what it wrote. */
    merge_config(before, now, expected, &again);
    assert_string_equal(buf_cstr(&again), expected);
}

static void missing_file_becomes_todays_text(void **state) {
    assert_merges("", "# Top\nport: 1\nnodes:\n  n1: a\n", "", "# Top\nport: 1\nnodes:\n  n1: a\n");
}

static void edits_additions_and_comments_are_kept(void **state) {
    const char *ours = "# Top\nport: 1\nfile: a\n", *file = "# Mine\nfile: b # why\n\nextra: 2\nport: 1\n";
    assert_merges(ours, ours, file, file);
}

static void changed_setting_wins_and_keeps_its_neighbours(void **state) {
    assert_merges("port: 1\nport_file: a\n", "port: 2\nport_file: a\n",
                  "port_file: b\nport: 9\n# About extra\nextra: 3", "port_file: b\nport: 2\n# About extra\nextra: 3\n");
}

static void lines_added_to_a_map_outlast_a_change_to_it(void **state) {
    assert_merges("nodes:\n  n1: a\n  old: x\n", "nodes:\n  n1: b\n  n2: c\n", "nodes:\n  n1: a\n  far: z\n  old: x\n",
                  "nodes:\n  n1: b\n  n2: c\n  far: z\n");
}

static void removed_setting_comes_back_but_not_the_heading(void **state) {
    const char *ours = "# Top\nappendonly yes\nport 0\n";
    assert_merges(ours, ours, "port 0", "port 0\nappendonly yes\n");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(missing_file_becomes_todays_text),
        cmocka_unit_test(edits_additions_and_comments_are_kept),
        cmocka_unit_test(changed_setting_wins_and_keeps_its_neighbours),
        cmocka_unit_test(lines_added_to_a_map_outlast_a_change_to_it),
        cmocka_unit_test(removed_setting_comes_back_but_not_the_heading),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
