#include "nodelet/ending/blame.h"
#include "tests/unit/unit.h"

#include <signal.h>

static const Pressure calm = { .memory_limit_bytes = 64 * MIB,
                               .memory_peak_bytes = 63 * MIB,
                               .oom_kills = 3,
                               .process_limit = 16,
                               .refused_forks = 5,
                               .disk_limit_bytes = 32 * MIB,
                               .shm_limit_bytes = 8 * MIB };

#define CALM_BUT(change) \
    ({ \
        Pressure changed_ = calm; \
        changed_.change; \
        changed_; \
    })

static enum err_reason blamed(int exit_code, int signal, Pressure before, Pressure after, const char *said) {
    scoped(last_words_free) struct last_words words = { 0 };
    for (; *said; said++) last_words_add(&words, 1, slice_of(said, 1));
    struct ending ending = blame_ending((struct ending){ exit_code, signal }, &before, &after, &words);
    assert_int_equal(ending.exit_code, exit_code);
    return ending.reason;
}

static void only_a_failure_during_which_a_counter_rose_is_blamed(void **state) {
    Pressure killed = CALM_BUT(oom_kills++), refused = CALM_BUT(refused_forks++);
    assert_int_equal(blamed(137, SIGKILL, calm, killed, ""), ERR_OUT_OF_MEMORY);
    assert_int_equal(blamed(2, 0, calm, killed, ""), ERR_OUT_OF_MEMORY);
    assert_int_equal(blamed(137, SIGKILL, killed, killed, ""), ERR_NONE);
    assert_int_equal(blamed(0, 0, calm, killed, ""), ERR_NONE);
    assert_int_equal(blamed(2, 0, calm, refused, ""), ERR_TOO_MANY_PROCESSES);
    assert_int_equal(blamed(134, SIGABRT, calm, refused, ""), ERR_TOO_MANY_PROCESSES);
    assert_int_equal(blamed(143, SIGTERM, calm, refused, ""), ERR_NONE);
    assert_int_equal(blamed(137, SIGKILL, calm, refused, ""), ERR_NONE);
    assert_int_equal(blamed(2, 0, refused, refused, ""), ERR_NONE);
}

static void space_that_was_already_full_is_blamed_only_on_evidence(void **state) {
    Pressure disk = CALM_BUT(disk_full = true), shm = CALM_BUT(shm_full = true);
    assert_int_equal(blamed(1, 0, calm, disk, ""), ERR_DISK_FULL);
    assert_int_equal(blamed(1, 0, disk, disk, "no such file"), ERR_NONE);
    assert_int_equal(blamed(1, 0, disk, disk, "dd: Disk quota exceeded\n"), ERR_DISK_FULL);
    assert_int_equal(blamed(1, 0, calm, calm, "fallocate: Disk quota exceeded\n"), ERR_DISK_FULL);
    assert_int_equal(blamed(1, 0, calm, calm, "429: Quota exceeded"), ERR_NONE);
    assert_int_equal(blamed(1, 0, calm, shm, ""), ERR_SHM_FULL);
    assert_int_equal(blamed(1, 0, shm, shm, ""), ERR_NONE);
    assert_int_equal(blamed(1, 0, shm, shm, "No space left on device"), ERR_SHM_FULL);
    assert_int_equal(blamed(135, SIGBUS, shm, shm, ""), ERR_SHM_FULL);
    assert_int_equal(blamed(1, 0, calm, calm, "/dev/full: No space left on device"), ERR_NONE);
}

static void refusal_gains_the_limits_figure(void **state) {
    struct err err = { ERR_TOO_MANY_PROCESSES, "cannot start a;b: at its limit; end some" };
    blame_error(&err, &calm, &calm);
    assert_err(&err, ERR_TOO_MANY_PROCESSES, "a;b: at its limit (limit 16); end some");
    err = (struct err){ ERR_TOO_MANY_PROCESSES, "cannot start a: the workspace is at its limit; end some" };
    Pressure few = CALM_BUT(process_count = 2);
    blame_error(&err, &calm, &few);
    assert_err(&err, ERR_TOO_MANY_PROCESSES, "cannot start a: the tenant's containers, or the node's, together");
    err = (struct err){ ERR_DISK_FULL, "cannot write /dev/shm/x: No space left on device; use a larger disk" };
    blame_error(&err, &calm, &calm);
    assert_err(&err, ERR_SHM_FULL, "device (limit 8 MiB); remove some files there");
    Pressure killed = CALM_BUT(oom_kills++);
    err = (struct err){ ERR_UNAVAILABLE, "broke" };
    blame_error(&err, &calm, &calm);
    assert_err(&err, ERR_UNAVAILABLE, "broke");
    blame_error(&err, &calm, &killed);
    assert_err(&err, ERR_OUT_OF_MEMORY, "limit 64 MiB, peak 63 MiB");
}

static void every_ending_survives_being_told(void **state) {
    const struct ending endings[] = {
        { 0 },
        { 124 },
        { 139, SIGSEGV },
        { 124, SIGTERM, ERR_DEADLINE_EXCEEDED, 1000, 1001 },
        { 124, SIGKILL, ERR_CPU_TIME_EXCEEDED, 500, 520 },
        { 137, SIGKILL, ERR_OUT_OF_MEMORY, 64 * MIB, 63 * MIB },
        { 2, 0, ERR_TOO_MANY_PROCESSES, 16 },
        { 1, 0, ERR_DISK_FULL, GIB },
        { 1, 0, ERR_SHM_FULL, MIB },
    };
    for (size_t i = 0; i < COUNT_OF(endings); i++) {
        struct ending_message room;
        struct ending told, ending = endings[i];
        assert_true(ending_parse(ending_describe(ending, &room), &told));
        assert_true(told.exit_code == ending.exit_code && told.signal == ending.signal && told.reason == ending.reason);
        assert_true(told.limit == ending.limit && told.used == ending.used);
    }
}

static void time_is_looked_at_before_it_can_have_run_out(void **state) {
    struct allowance allowance = { .millicores = 3500 };
    assert_true(allowance_wait_ms(allowance, (struct time_used){ 9, 9 }) == ALLOWANCE_NEVER);
    allowance.wall_ms = 5000;
    assert_int_equal(allowance_wait_ms(allowance, (struct time_used){ 1000, 9000 }), 4000);
    assert_int_equal(allowance_judge(allowance, (struct time_used){ 4999 }).reason, ERR_NONE);
    assert_int_equal(allowance_judge(allowance, (struct time_used){ 5000 }).reason, ERR_DEADLINE_EXCEEDED);
    allowance.cpu_ms = 2000;
    assert_int_equal(allowance_wait_ms(allowance, (struct time_used){ 0 }), 500);
    assert_int_equal(allowance_wait_ms(allowance, (struct time_used){ 0, 1999 }), CPU_LOOK_MIN_MS);
    assert_int_equal(allowance_judge(allowance, (struct time_used){ 0, 1999 }).reason, ERR_NONE);
    assert_int_equal(allowance_judge(allowance, (struct time_used){ 0, 2000 }).reason, ERR_CPU_TIME_EXCEEDED);
}

static void command_that_was_cut_short_never_reads_as_a_success(void **state) {
    const enum err_reason causes[] = { ERR_CANCELED, ENDING_WORKSPACE_STOPPED };
    const char *names[] = { "CANCELED", "WORKSPACE_STOPPED" };
    for (size_t i = 0; i < COUNT_OF(causes); i++) {
        assert_int_equal(ending_cut_short((struct ending){ 3 }, causes[i]).exit_code, 3);
        struct ending_message room;
        const Bothy__V1__Exited *told = ending_describe(ending_cut_short((struct ending){ 0 }, causes[i]), &room);
        assert_int_equal(told->exit_code, 128 + SIGTERM);
        assert_string_equal(told->interruption->reason, names[i]);
        struct ending heard;
        assert_true(ending_parse(told, &heard));
        assert_int_equal(heard.reason, causes[i]);
        assert_false(blame_is_possible(heard));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_a_failure_during_which_a_counter_rose_is_blamed),
        cmocka_unit_test(space_that_was_already_full_is_blamed_only_on_evidence),
        cmocka_unit_test(refusal_gains_the_limits_figure),
        cmocka_unit_test(every_ending_survives_being_told),
        cmocka_unit_test(command_that_was_cut_short_never_reads_as_a_success),
        cmocka_unit_test(time_is_looked_at_before_it_can_have_run_out),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
