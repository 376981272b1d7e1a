/* Each test gives up its powers in a child, which reports the first check that failed. */
#include "common/base/mem.h"
#include "nodelet/tree/program/powers.h"
#include "tests/unit/unit.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>

static int status_after(int (*act)(void), enum tree_task task, uint32_t cpu_limit_s) {
    struct err err;
    pid_t child = fork();
    if (child == 0)
        _exit(powers_of_worker(&(struct tree_job){ .task = task, .cpu_limit_s = cpu_limit_s }, &err) ? 99 : act());
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(WIFEXITED(status));
    return WEXITSTATUS(status);
}

/* The arguments are such that a call that got through would fail in another way. */
static bool is_filtered(long call) { return syscall(call, -1L, -1L, -1L, -1L, -1L) < 0 && errno == ENOSYS; }

static int try_to_reach_out(void) {
    static const long calls[] = { SYS_socket,  SYS_execve, SYS_clone3, SYS_mount,  SYS_open_tree,         SYS_setns,
                                  SYS_unshare, SYS_chroot, SYS_ptrace, SYS_ioctl,  SYS_open_by_handle_at, SYS_prlimit64,
                                  SYS_bpf,     SYS_setuid, SYS_prctl,  SYS_fchdir, SYS_unlinkat,          SYS_capset };
    for (size_t i = 0; i < COUNT_OF(calls); i++)
        if (!is_filtered(calls[i])) return 10 + (int)i;
    return mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED;
}

static void no_task_can_reach_out(void **state) {
    for (enum tree_task task = TREE_DIFF; task <= TREE_IMPORT; task++)
        assert_int_equal(status_after(try_to_reach_out, task, 10), 0);
}

static int count_filtered_writes(void) { return is_filtered(SYS_mkdirat) + is_filtered(SYS_fsetxattr); }

static void only_an_import_can_make_files(void **state) {
    assert_int_equal(status_after(count_filtered_writes, TREE_EXPORT, 10), 2);
    assert_int_equal(status_after(count_filtered_writes, TREE_IMPORT, 10), 0);
}

static int spin(void) {
    for (volatile uint64_t i = 0; i < UINT64_C(1) << 34; i++) continue;
    return 0;
}

static void worker_past_its_cpu_time_says_so(void **state) {
    assert_int_equal(status_after(spin, TREE_DIFF, 1), TREE_EXIT_CPU);
}

static int reserve_too_much(void) {
    free(mem_alloc(TREE_MEMORY_BYTES_MAX, 1));
    return 0;
}

static void worker_past_its_memory_says_so(void **state) {
#ifdef __SANITIZE_ADDRESS__
    print_message("AddressSanitizer cannot run under a limit on address space\n");
    skip();
#endif
    assert_int_equal(status_after(reserve_too_much, TREE_DIFF, 10), TREE_EXIT_MEMORY);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_task_can_reach_out),
        cmocka_unit_test(only_an_import_can_make_files),
        cmocka_unit_test(worker_past_its_cpu_time_says_so),
        cmocka_unit_test(worker_past_its_memory_says_so),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
