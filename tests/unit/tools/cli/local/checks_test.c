#include "common/base/mem.h"
#include "tests/unit/unit.h"
#include "tools/cli/local/checks.h"

static void record(void *seen, const char *name, const struct err *problem) {
    buf_printf(seen, "[%s=%s]", name, problem ? problem->text : "ok");
}

static void nodelets_lines_are_reported_and_its_noise_is_not(void **state) {
    char output[] = "ok\tuser namespaces\t\nsome warning\nok\tbtrfs\n\nfail\tcgroups\tnone; mount them\nfail\tcut";
    scoped(buf_free) struct buf seen = { 0 };
    assert_int_equal(checks_report_lines(output, record, &seen), 1);
    assert_string_equal(buf_cstr(&seen), "[user namespaces=ok][btrfs=ok][cgroups=none; mount them]");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(nodelets_lines_are_reported_and_its_noise_is_not),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
