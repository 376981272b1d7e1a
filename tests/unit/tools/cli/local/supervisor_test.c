#include "common/base/fs.h"
#include "common/base/mem.h"
#include "scratch.h"
#include "tests/unit/unit.h"
#include "tools/cli/local/cluster/logfile.h"
#include "tools/cli/local/cluster/supervisor.h"

#include <sys/stat.h>

static void restarts_slow_down_while_a_program_keeps_dying(void **state) {
    uint64_t delay_ms = 0;
    const uint64_t expected_ms[] = { 100, 200, 400, 800, 1600, 3200, 6400, 10000, 10000 };
    for (size_t i = 0; i < COUNT_OF(expected_ms); i++) {
        delay_ms = supervisor_restart_delay_ms(delay_ms, RESTART_MS_MAX - 1);
        assert_int_equal(delay_ms, expected_ms[i]);
    }
    assert_int_equal(supervisor_restart_delay_ms(delay_ms, RESTART_MS_MAX), RESTART_MS_MIN);
}

static off_t size_of(const char *path) {
    struct stat st;
    return stat(path, &st) < 0 ? -1 : st.st_size;
}

static void full_log_replaces_the_one_before_it(void **state) {
    struct err err;
    scoped(drop_fd) int fd = logfile_open("a.log", &err);
    assert_ok(fd, &err);
    for (off_t round = 0; round < 2; round++) {
        assert_int_equal(ftruncate(fd, LOGFILE_BYTES_MAX - 1), 0);
        logfile_rotate("a.log", fd);
        assert_int_equal(size_of("a.log"), LOGFILE_BYTES_MAX - 1);
        assert_int_equal(ftruncate(fd, LOGFILE_BYTES_MAX + round), 0);
        logfile_rotate("a.log", fd);
        assert_int_equal(fs_write_all(fd, slice_str("new\n")), 0);
        assert_int_equal(size_of("a.log"), 4);
        assert_int_equal(size_of("a.log.1"), LOGFILE_BYTES_MAX + round);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(restarts_slow_down_while_a_program_keeps_dying),
        scratch_test(full_log_replaces_the_one_before_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
