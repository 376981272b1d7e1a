#include "common/base/clock.h"
#include "common/base/mem.h"
#include "scratch.h"
#include "tests/unit/unit.h"
#include "tools/cli/local/machine/process.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/wait.h>

#define SH(script) ((const char *[]){ "/bin/sh", "-c", script, NULL })

static void failure_is_told_in_the_programs_last_line(void **state) {
    struct err err;
    assert_ok(process_check(SH("echo fine"), 30, &err), &err);
    assert_int_equal(process_check(SH("seq 100000; echo 'bothy: the cause' >&2; echo; exit 1"), 30, &err), -1);
    assert_string_equal(err.text, "the cause");
    assert_int_equal(process_check(SH("exit 3"), 30, &err), -1);
    assert_contains(err.text, "status 3");
    assert_int_equal(process_check((const char *[]){ "/no/such", NULL }, 30, &err), -1);
    assert_contains(err.text, "cannot run /no/such");
}

static void program_that_overruns_is_killed(void **state) {
    struct err err;
    assert_int_equal(process_check(SH("exec sleep 100"), 0, &err), -1);
    assert_err(&err, ERR_DEADLINE_EXCEEDED, "did not finish");
}

/* Returns once the script has written to its BOTHY_READY_FD, or has ended. */
static pid_t launch(const char *script) {
    struct err err;
    int ends[2];
    assert_int_equal(pipe2(ends, O_CLOEXEC), 0);
    scoped(drop_fd) int read_fd = ends[0], write_fd = ends[1], null_fd = open("/dev/null", O_WRONLY | O_CLOEXEC);
    struct launch how = { .argv = SH(script), .output_fd = null_fd, .ready_fd = write_fd, .lock_path = "lock" };
    pid_t pid = process_launch(&how, &err);
    assert_ok(pid, &err);
    drop_fd(&write_fd);
    assert_true(process_await(read_fd, clock_monotonic_ms() + 30000));
    return pid;
}

static int reap(pid_t pid) {
    int status = 0;
    assert_int_equal(waitpid(pid, &status, 0), pid);
    return WIFSIGNALED(status) ? -WTERMSIG(status) : WEXITSTATUS(status);
}

static void lock_names_its_one_holder_only_while_it_lives(void **state) {
    struct err err;
    assert_int_equal(process_holding("lock"), 0);
    pid_t pid = launch("echo >&3; exec sleep 100");
    assert_int_equal(process_holding("lock"), pid);
    assert_int_equal(reap(launch("exit 0")), 127);
    assert_ok(process_stop("lock", 30, &err), &err);
    assert_int_equal(process_holding("lock"), 0);
    assert_int_equal(reap(pid), -SIGTERM);
    assert_ok(process_stop("lock", 30, &err), &err);
}

static void holder_that_ignores_sigterm_is_killed(void **state) {
    struct err err;
    pid_t pid = launch("trap '' TERM; echo >&3; exec sleep 100");
    assert_ok(process_stop("lock", 0, &err), &err);
    assert_int_equal(reap(pid), -SIGKILL);
}

static void launched_program_gets_no_token_from_our_environment(void **state) {
    assert_int_equal(setenv("BOTHY_ADMIN_TOKEN", "secret", 1), 0);
    assert_int_equal(reap(launch("test -z \"$BOTHY_ADMIN_TOKEN\" && test $BOTHY_READY_FD = 3")), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(failure_is_told_in_the_programs_last_line),
        cmocka_unit_test(program_that_overruns_is_killed),
        scratch_test(lock_names_its_one_holder_only_while_it_lives),
        scratch_test(holder_that_ignores_sigterm_is_killed),
        scratch_test(launched_program_gets_no_token_from_our_environment),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
