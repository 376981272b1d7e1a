/* Loads the real filter into a child. Each call has arguments that the kernel itself would reject or ignore, so nothing
 * happens even if the filter lets it through; the errno then differs from the filter's. */
#include "common/base/mem.h"
#include "nodelet/container/spawner/filter.h"
#include "tests/unit/unit.h"

#include <errno.h>
#include <linux/netlink.h>
#include <netinet/in.h>
#include <sched.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/personality.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#define KILLED (-1)

static struct buf program;

/* Returns 0, the call's errno, or KILLED. */
static int outcome(long call, long first, long second, long third) {
    pid_t pid = fork();
    if (pid == 0) {
        struct err err;
        if (setrlimit(RLIMIT_CORE, &(struct rlimit){ 0 }) < 0 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ||
            filter_load(buf_slice(&program), &err) < 0)
            _exit(255);
        _exit(syscall(call, first, second, third, 0L, 0L, 0L) < 0 ? errno : 0);
    }
    int status;
    assert_int_equal(waitpid(pid, &status, 0), pid);
    return WIFSIGNALED(status) && WTERMSIG(status) == SIGSYS ? KILLED : WEXITSTATUS(status);
}

static void ordinary_calls_reach_the_kernel(void **state) {
    assert_int_equal(outcome(SYS_getpid, 0, 0, 0), 0);
    assert_int_equal(outcome(SYS_read, -1, 0, 0), EBADF);
    assert_int_equal(outcome(SYS_uname, 0, 0, 0), EFAULT);
}

static void forbidden_calls_are_not_permitted(void **state) {
    const long calls[] = { SYS_mount,          SYS_umount2,
                           SYS_pivot_root,     SYS_fsopen,
                           SYS_open_tree,      SYS_setns,
                           SYS_unshare,        SYS_bpf,
                           SYS_keyctl,         SYS_add_key,
                           SYS_io_uring_setup, SYS_perf_event_open,
                           SYS_userfaultfd,    SYS_open_by_handle_at,
                           SYS_finit_module };
    for (size_t i = 0; i < COUNT_OF(calls); i++) assert_int_equal(outcome(calls[i], -1, 0, 0), EPERM);
}

static void unlisted_calls_seem_not_to_exist(void **state) {
    assert_int_equal(outcome(SYS_clone3, 0, 0, 0), ENOSYS);
    assert_int_equal(outcome(SYS_io_setup, 0, 0, 0), ENOSYS);
    assert_int_equal(outcome(SYS_name_to_handle_at, -1, 0, 0), ENOSYS);
}

static void clone_makes_no_namespace(void **state) {
    const long invalid = CLONE_SIGHAND; /* Without CLONE_VM. */
    assert_int_equal(outcome(SYS_clone, invalid, 0, 0), EINVAL);
    const long flags[] = { CLONE_NEWUSER, CLONE_NEWNS,  CLONE_NEWPID,   CLONE_NEWNET,
                           CLONE_NEWIPC,  CLONE_NEWUTS, CLONE_NEWCGROUP };
    for (size_t i = 0; i < COUNT_OF(flags); i++) assert_int_equal(outcome(SYS_clone, invalid | flags[i], 0, 0), EPERM);
}

static void only_the_usual_sockets_can_be_made(void **state) {
    assert_int_equal(outcome(SYS_socket, AF_UNIX, SOCK_STREAM, 0), 0);
    assert_int_equal(outcome(SYS_socket, AF_INET, SOCK_DGRAM, 0), 0);
    assert_int_equal(outcome(SYS_socket, AF_NETLINK, SOCK_RAW, NETLINK_ROUTE), 0);
    const long invalid = -1; /* As a type. */
    assert_int_equal(outcome(SYS_socket, AF_INET, SOCK_STREAM | SOCK_CLOEXEC, IPPROTO_TCP), 0);
    const long bad_flag = 1 << 30;
    assert_int_equal(outcome(SYS_socket, AF_INET6, SOCK_DGRAM | bad_flag, IPPROTO_ICMPV6), EINVAL);
    assert_int_equal(outcome(SYS_socket, AF_INET, SOCK_RAW | bad_flag, IPPROTO_ICMP), EPERM);
    assert_int_equal(outcome(SYS_socket, AF_INET, SOCK_STREAM | bad_flag, IPPROTO_SCTP), EPROTONOSUPPORT);
    assert_int_equal(outcome(SYS_socket, AF_INET6, SOCK_DGRAM | bad_flag, IPPROTO_UDPLITE), EPROTONOSUPPORT);
    assert_int_equal(outcome(SYS_socket, AF_INET6, SOCK_DCCP | bad_flag, 0), EPROTONOSUPPORT);
    assert_int_equal(outcome(SYS_socket, AF_NETLINK, invalid, NETLINK_NETFILTER), EPROTONOSUPPORT);
    /* The kernel reads only the low 32 bits of the last. */
    const long families[] = { AF_KEY, AF_PACKET, AF_ALG, AF_VSOCK, 1L << 32 | AF_VSOCK };
    for (size_t i = 0; i < COUNT_OF(families); i++)
        assert_int_equal(outcome(SYS_socket, families[i], invalid, 0), EAFNOSUPPORT);
}

static void no_line_discipline_can_be_set(void **state) {
    assert_int_equal(outcome(SYS_ioctl, -1, TIOCGETD, 0), EBADF);
    assert_int_equal(outcome(SYS_ioctl, -1, TIOCSETD, 0), EPERM);
    assert_int_equal(outcome(SYS_ioctl, -1, 1L << 32 | TIOCSETD, 0), EPERM);
}

static void setting_the_core_limit_succeeds_and_does_nothing(void **state) {
    const long unmapped[] = { 8, 1L << 32 };
    for (size_t i = 0; i < COUNT_OF(unmapped); i++) {
        assert_int_equal(outcome(SYS_setrlimit, 1L << 32 | RLIMIT_CORE, unmapped[i], 0), 0);
        assert_int_equal(outcome(SYS_prlimit64, 0, 1L << 32 | RLIMIT_CORE, unmapped[i]), 0);
    }
    assert_int_equal(outcome(SYS_setrlimit, RLIMIT_NOFILE, unmapped[0], 0), EFAULT);
    assert_int_equal(outcome(SYS_prlimit64, 0, RLIMIT_NOFILE, unmapped[0]), EFAULT);
    assert_int_equal(outcome(SYS_prlimit64, -1, RLIMIT_CORE, 0), ESRCH); /* Asking reaches the kernel. */
}

static void only_harmless_personalities_can_be_taken(void **state) {
    assert_int_equal(outcome(SYS_personality, ADDR_NO_RANDOMIZE, 0, 0), 0);
    assert_int_equal(outcome(SYS_personality, UINT32_MAX, 0, 0), 0);
    assert_int_equal(outcome(SYS_personality, READ_IMPLIES_EXEC, 0, 0), ENOSYS);
}

#ifdef __x86_64__
static void a_call_through_another_abi_kills(void **state) {
    assert_int_equal(outcome(__X32_SYSCALL_BIT | SYS_getpid, 0, 0, 0), KILLED);
}
#endif

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ordinary_calls_reach_the_kernel),
        cmocka_unit_test(forbidden_calls_are_not_permitted),
        cmocka_unit_test(unlisted_calls_seem_not_to_exist),
        cmocka_unit_test(clone_makes_no_namespace),
        cmocka_unit_test(only_the_usual_sockets_can_be_made),
        cmocka_unit_test(no_line_discipline_can_be_set),
        cmocka_unit_test(setting_the_core_limit_succeeds_and_does_nothing),
        cmocka_unit_test(only_harmless_personalities_can_be_taken),
#ifdef __x86_64__
        cmocka_unit_test(a_call_through_another_abi_kills),
#endif
    };
    struct err err;
    if (filter_compile(&program, &err) < 0) {
        print_error("%s\n", err.text);
        return 1;
    }
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    buf_free(&program);
    return failures;
}
