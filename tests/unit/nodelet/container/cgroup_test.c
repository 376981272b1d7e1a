#include "common/base/mem.h"
#include "common/base/text.h"
#include "nodelet/container/cgroup/group.h"
#include "nodelet/container/cgroup/place.h"
#include "nodelet/container/host/kernel.h"
#include "tests/unit/unit.h"

static const struct container_limits half_a_core = { .cpu_millicores = 500, .pids = 64, .memory_bytes = 1 << 20 };

static void expect_settings(bool v2, bool limits_swap, struct container_limits limits, const char *expected) {
    struct group_setting settings[GROUP_SETTINGS_MAX];
    size_t count = group_settings(v2, limits_swap, &limits, settings);
    scoped(buf_free) struct buf text = { 0 };
    for (size_t i = 0; i < count; i++) {
        assert_non_null(text_after(settings[i].file, tree_controllers[settings[i].hierarchy]));
        buf_printf(&text, "%s%s=%s", i > 0 ? " " : "", settings[i].file, settings[i].value);
    }
    assert_string_equal(buf_cstr(&text), expected);
}

static void swap_adds_nothing_to_the_memory_limit(void **state) {
    expect_settings(true, true, half_a_core, "cpu.max=50000 memory.max=1048576 memory.swap.max=0 pids.max=64");
    expect_settings(
        false, true, half_a_core,
        "cpu.cfs_quota_us=50000 memory.limit_in_bytes=1048576 memory.memsw.limit_in_bytes=1048576 pids.max=64");
}

static void a_kernel_that_does_not_count_swap_is_not_asked_to_limit_it(void **state) {
    expect_settings(true, false, half_a_core, "cpu.max=50000 memory.max=1048576 pids.max=64");
    expect_settings(false, false, half_a_core,
                    "cpu.cfs_quota_us=50000 memory.limit_in_bytes=1048576 memory.swappiness=0 pids.max=64");
}

static void extreme_limits_stay_within_what_the_kernel_accepts(void **state) {
    expect_settings(true, false, (struct container_limits){ .cpu_millicores = 1, .pids = 1, .memory_bytes = 1 },
                    "cpu.max=1000 memory.max=1 pids.max=2");
    expect_settings(true, false,
                    (struct container_limits){ .cpu_millicores = UINT32_MAX, .pids = UINT32_MAX, .memory_bytes = 1 },
                    "cpu.max=429496729500 memory.max=1 pids.max=4194304");
}

static void expect_membership(const char *text, const char *controller, const char *expected) {
    scoped(drop_mem) char *path = place_parse_membership(text, controller);
    assert_string_equal(path ? path : "(none)", expected);
}

static void each_controller_has_its_own_place(void **state) {
    const char *hybrid =
        "5:cpuset:/sets\n4:memory:/a/b:c\n3:cpu,cpuacct:/shared\n2:pids:/\n1:name=systemd:/x\n0::/unified\n";
    expect_membership(hybrid, "memory", "/a/b:c");
    expect_membership(hybrid, "cpu", "/shared");
    expect_membership(hybrid, "cpuacct", "/shared");
    expect_membership(hybrid, "pids", "");
    expect_membership(hybrid, "freezer", "(none)");
    expect_membership(hybrid, NULL, "/unified");
    expect_membership("2:pids:/\n", NULL, "(none)");
}

static void a_counter_is_found_by_its_whole_key(void **state) {
    const char *oom_control = "oom_kill_disable 0\nunder_oom 1\noom_kill 7\n";
    uint64_t value;
    assert_true(kernel_parse_counter(oom_control, "oom_kill", &value));
    assert_int_equal(value, 7);
    assert_false(kernel_parse_counter(oom_control, "oom", &value));
    assert_true(kernel_parse_counter("18446744073709551615\n", NULL, &value));
    assert_true(value == UINT64_MAX);
    assert_false(kernel_parse_counter("max\n", NULL, &value));
    assert_false(kernel_parse_counter("", NULL, &value));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(swap_adds_nothing_to_the_memory_limit),
        cmocka_unit_test(a_kernel_that_does_not_count_swap_is_not_asked_to_limit_it),
        cmocka_unit_test(extreme_limits_stay_within_what_the_kernel_accepts),
        cmocka_unit_test(each_controller_has_its_own_place),
        cmocka_unit_test(a_counter_is_found_by_its_whole_key),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
