#include "common/base/mem.h"
#include "nodelet/container/host/view.h"
#include "tests/unit/unit.h"

static void expect_view(enum view view, uint32_t cpu_millicores, const char *expected) {
    struct view_facts facts = { .cpu_millicores = cpu_millicores,
                                .node_cpuinfo = "processor: 0\nx\n\nprocessor: 1\n\n" };
    scoped(buf_free) struct buf text = { 0 };
    view_render(view, &facts, &text);
    assert_string_equal(buf_cstr(&text), expected);
}

static void cores_are_rounded_up(void **state) {
    expect_view(VIEW_ONLINE, 10, "0\n");
    expect_view(VIEW_ONLINE, 1000, "0\n");
    expect_view(VIEW_ONLINE, 1001, "0-1\n");
    expect_view(VIEW_ONLINE, 64000, "0-63\n");
    expect_view(VIEW_CPUINFO, 1000, "processor: 0\nx\n\n");
    expect_view(VIEW_CPUINFO, 3000, "processor: 0\nx\n\nprocessor: 1\n\n");
}

static uint64_t mebibytes_shown(struct group_memory memory, const char *name) {
    scoped(buf_free) struct buf text = { 0 }, empty = { 0 };
    view_render(VIEW_MEMINFO, &(struct view_facts){ .memory = memory }, &text);
    view_render(VIEW_MEMINFO, &(struct view_facts){ 0 }, &empty);
    assert_int_equal(text.len, empty.len);
    const char *line = strstr(buf_cstr(&text), name);
    assert_non_null(line);
    return strtoull(line + strlen(name), NULL, 10) / KIB;
}

static void cache_is_available_and_shared_memory_is_not(void **state) {
    struct group_memory memory = { .limit_bytes = 512 * MIB,
                                   .used_bytes = 400 * MIB,
                                   .anonymous_bytes = 200 * MIB,
                                   .shared_bytes = 50 * MIB,
                                   .active_file_bytes = 100 * MIB,
                                   .inactive_file_bytes = 40 * MIB };
    assert_int_equal(mebibytes_shown(memory, "MemTotal:"), 512);
    assert_int_equal(mebibytes_shown(memory, "MemFree:"), 112);
    assert_int_equal(mebibytes_shown(memory, "MemAvailable:"), 252);
    assert_int_equal(mebibytes_shown(memory, "\nCached:"), 190);
}

static void figures_read_at_different_moments_stay_within_the_total(void **state) {
    struct group_memory memory = { .limit_bytes = 1024 * GIB,
                                   .used_bytes = 1025 * GIB,
                                   .active_file_bytes = 1025 * GIB };
    assert_int_equal(mebibytes_shown(memory, "MemFree:"), 0);
    assert_int_equal(mebibytes_shown(memory, "MemAvailable:"), 1024 * 1024);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(cores_are_rounded_up),
        cmocka_unit_test(cache_is_available_and_shared_memory_is_not),
        cmocka_unit_test(figures_read_at_different_moments_stay_within_the_total),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
