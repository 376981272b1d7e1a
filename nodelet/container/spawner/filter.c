#include "nodelet/container/spawner/filter.h"

#include "common/base/mem.h"
#include "nodelet/container/spawner/exceptions.h"

#include <errno.h>
#include <linux/filter.h>
#include <linux/netlink.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/mman.h>
#include <sys/personality.h>
#include <sys/socket.h>
#include <sys/syscall.h>

/* Names that this architecture or this libseccomp lacks are skipped. Linux's own asynchronous I/O is left out, because
 * one call to io_setup can take all of the machine's fs.aio-max-nr. */
static const char allowed[] =
    /* Descriptors. */
    "close close_range copy_file_range dup dup2 dup3 fadvise64 fallocate fcntl fdatasync flock fsync ftruncate ioctl "
    "lseek pipe pipe2 pread64 preadv preadv2 pwrite64 pwritev pwritev2 read readahead readv sendfile splice sync "
    "sync_file_range syncfs tee vmsplice write writev "
    /* Files. */
    "access chdir chmod chown chroot creat faccessat faccessat2 fchdir fchmod fchmodat fchmodat2 fchown fchownat fstat "
    "fstatfs futimesat getcwd getdents getdents64 lchown link linkat lstat mkdir mkdirat mknod mknodat newfstatat open "
    "openat openat2 readlink readlinkat rename renameat renameat2 rmdir stat statfs statx symlink symlinkat truncate "
    "umask unlink unlinkat utime utimensat utimes fgetxattr flistxattr fremovexattr fsetxattr getxattr lgetxattr "
    "listxattr llistxattr lremovexattr lsetxattr removexattr setxattr "
    /* Waiting. */
    "epoll_create epoll_create1 epoll_ctl epoll_pwait epoll_pwait2 epoll_wait eventfd eventfd2 futex futex_requeue "
    "futex_wait futex_waitv futex_wake inotify_add_watch inotify_init inotify_init1 inotify_rm_watch poll ppoll "
    "pselect6 select "
    /* Memory. */
    "brk madvise map_shadow_stack membarrier memfd_create mincore mlock mlock2 mlockall mmap mprotect mremap mseal "
    "msync munlock munlockall munmap pkey_alloc pkey_free pkey_mprotect remap_file_pages "
    /* Processes. */
    "arch_prctl execve execveat exit exit_group fork get_robust_list getpgid getpgrp getpid getppid getrlimit "
    "getrusage getsid gettid pidfd_open prctl prlimit64 process_vm_readv process_vm_writev ptrace restart_syscall rseq "
    "set_robust_list set_tid_address setpgid setrlimit setsid vfork wait4 waitid "
    /* Scheduling. */
    "getcpu getpriority ioprio_get ioprio_set sched_get_priority_max sched_get_priority_min "
    "sched_getattr sched_getparam sched_getscheduler sched_rr_get_interval sched_setattr "
    "sched_setparam sched_setscheduler sched_yield setpriority "
    /* Identity, and confining oneself further. */
    "capget capset getegid geteuid getgid getgroups getresgid getresuid getuid setfsgid setfsuid setgid setgroups "
    "setregid setresgid setresuid setreuid setuid landlock_add_rule landlock_create_ruleset landlock_restrict_self "
    "seccomp "
    /* Signals. */
    "kill pause pidfd_send_signal rt_sigaction rt_sigpending rt_sigprocmask rt_sigqueueinfo rt_sigreturn rt_sigsuspend "
    "rt_sigtimedwait rt_tgsigqueueinfo sigaltstack signalfd signalfd4 tgkill tkill "
    /* Time. The kernel lets adjtimex only read, since the container lacks CAP_SYS_TIME. */
    "adjtimex alarm clock_adjtime clock_getres clock_gettime clock_nanosleep getitimer gettimeofday nanosleep "
    "setitimer time timer_create timer_delete timer_getoverrun timer_gettime timer_settime timerfd_create "
    "timerfd_gettime timerfd_settime times "
    /* Sockets, once made. */
    "accept accept4 bind connect getpeername getsockname getsockopt listen recvfrom recvmmsg recvmsg sendmmsg sendmsg "
    "sendto setsockopt shutdown "
    /* System V and POSIX IPC. */
    "mq_getsetattr mq_notify mq_open mq_timedreceive mq_timedsend mq_unlink msgctl msgget msgrcv msgsnd semctl semget "
    "semop semtimedop shmat shmctl shmdt shmget "
    /* The machine. */
    "getrandom sysinfo uname";

/* These fail with EPERM, which tells a person more than ENOSYS would. */
static const char forbidden[] =
    "acct add_key bpf clock_settime delete_module fanotify_init finit_module fsconfig fsmount fsopen fspick "
    "init_module io_uring_enter io_uring_register io_uring_setup ioperm iopl kcmp kexec_file_load kexec_load keyctl "
    "migrate_pages modify_ldt mount mount_setattr move_mount move_pages open_by_handle_at open_tree perf_event_open "
    "pidfd_getfd pivot_root process_madvise quotactl quotactl_fd reboot request_key setdomainname sethostname setns "
    "settimeofday swapoff swapon syslog umount2 unshare userfaultfd vhangup";

#define NAMESPACE_FLAGS \
    (CLONE_NEWNS | CLONE_NEWCGROUP | CLONE_NEWUTS | CLONE_NEWIPC | CLONE_NEWUSER | CLONE_NEWPID | CLONE_NEWNET)

struct rules {
    scmp_filter_ctx filter;
    int failure; /* libseccomp's first. */
};

#define add_rule(rules, action, call, ...) \
    add_rule_array(rules, action, call, (struct scmp_arg_cmp[]){ __VA_ARGS__ }, \
                   COUNT_OF(((struct scmp_arg_cmp[]){ __VA_ARGS__ })))

static void add_rule_array(struct rules *rules, uint32_t action, int call, const struct scmp_arg_cmp *tests,
                           unsigned count) {
    if (rules->failure == 0) rules->failure = seccomp_rule_add_array(rules->filter, action, call, count, tests);
}

static struct scmp_arg_cmp argument_is(unsigned index, uint64_t value) {
    return SCMP_CMP(index, SCMP_CMP_EQ, value, 0);
}

static void add_names(struct rules *rules, uint32_t action, const char *names) {
    scoped(drop_mem) char *copy = mem_strdup(names);
    char *rest = copy;
    for (const char *name; (name = strsep(&rest, " "));) {
        int call = seccomp_syscall_resolve_name(name);
        if (call >= 0) add_rule_array(rules, action, call, NULL, 0);
    }
}

/* clone3 stays at ENOSYS: its flags are in memory, where a filter cannot see them. */
static void add_clone(struct rules *rules) {
    add_rule(rules, SCMP_ACT_ALLOW, SCMP_SYS(clone), SCMP_A0(SCMP_CMP_MASKED_EQ, NAMESPACE_FLAGS, 0));
    for (uint32_t flag = 1; flag != 0; flag <<= 1)
        if (flag & NAMESPACE_FLAGS)
            add_rule(rules, SCMP_ACT_ERRNO(EPERM), SCMP_SYS(clone), SCMP_A0(SCMP_CMP_MASKED_EQ, flag, flag));
}

/* Rare families are a steady source of kernel bugs, and asking for one loads its module. They are refused as a kernel
 * without them would refuse, because programs expect that: sudo, for one, tries the audit socket. */
static void add_sockets(struct rules *rules) {
    const int call = SCMP_SYS(socket);
    for (int family = 0; family <= AF_NETLINK; family++) {
        bool usual = family == AF_UNIX || family == AF_INET || family == AF_INET6;
        if (family != AF_NETLINK)
            add_rule(rules, usual ? SCMP_ACT_ALLOW : SCMP_ACT_ERRNO(EAFNOSUPPORT), call, argument_is(0, family));
    }
    add_rule(rules, SCMP_ACT_ERRNO(EAFNOSUPPORT), call, SCMP_A0(SCMP_CMP_GT, AF_NETLINK, 0));
    for (int protocol = 0; protocol < MAX_LINKS; protocol++) {
        bool usual = protocol == NETLINK_ROUTE || protocol == NETLINK_SOCK_DIAG || protocol == NETLINK_KOBJECT_UEVENT;
        add_rule(rules, usual ? SCMP_ACT_ALLOW : SCMP_ACT_ERRNO(EPROTONOSUPPORT), call, argument_is(0, AF_NETLINK),
                 argument_is(2, protocol));
    }
    add_rule(rules, SCMP_ACT_ALLOW, SCMP_SYS(socketpair), argument_is(0, AF_UNIX));
}

/* Debuggers and sanitizers turn address randomisation off for their own child. */
static void add_personalities(struct rules *rules) {
    static const uint32_t harmless[] = { PER_LINUX, PER_LINUX32, UNAME26, ADDR_NO_RANDOMIZE, UINT32_MAX /* Asks. */ };
    for (size_t i = 0; i < COUNT_OF(harmless); i++)
        add_rule(rules, SCMP_ACT_ALLOW, SCMP_SYS(personality), SCMP_A0(SCMP_CMP_MASKED_EQ, UINT32_MAX, harmless[i]));
}

static int export_program(scmp_filter_ctx filter, struct buf *program) {
    scoped(drop_fd) int fd = memfd_create("filter", MFD_CLOEXEC);
    int result = fd < 0 ? -errno : seccomp_export_bpf(filter, fd);
    if (result < 0) return result;
    const size_t bytes_max = BPF_MAXINSNS * sizeof(struct sock_filter);
    ssize_t got = pread(fd, buf_reserve(program, bytes_max), bytes_max, 0);
    if (got < 0) return -errno;
    program->len += (size_t)got;
    return 0;
}

int filter_compile(struct buf *program, struct err *err) {
    struct rules rules = { .filter = seccomp_init(SCMP_ACT_ERRNO(ENOSYS)) };
    if (!rules.filter) return err_set(err, ERR_INTERNAL, 0, "libseccomp cannot make a filter");
    rules.failure = seccomp_attr_set(rules.filter, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_KILL_PROCESS);
    /* A binary tree: the kernel runs the program for every call number as it loads it. */
    if (rules.failure == 0) rules.failure = seccomp_attr_set(rules.filter, SCMP_FLTATR_CTL_OPTIMIZE, 2);
    add_names(&rules, SCMP_ACT_ALLOW, allowed);
    add_names(&rules, SCMP_ACT_ERRNO(EPERM), forbidden);
    /* Init answers with the container's share of cores. Those are no real ones, so nothing may pin itself to them. */
    add_names(&rules, SCMP_ACT_NOTIFY, "sched_getaffinity");
    add_names(&rules, SCMP_ACT_ERRNO(0), "sched_setaffinity");
    add_clone(&rules);
    add_sockets(&rules);
    add_personalities(&rules);
    exceptions_compile(program);
    if (rules.failure == 0) rules.failure = export_program(rules.filter, program);
    seccomp_release(rules.filter);
    return rules.failure == 0 ? 0 : err_set(err, ERR_INTERNAL, -rules.failure, "cannot compile the seccomp filter");
}

int filter_load(struct slice program, struct err *err) {
    struct sock_fprog filter = { program.len / sizeof(struct sock_filter), (struct sock_filter *)program.ptr };
    unsigned flags = SECCOMP_FILTER_FLAG_NEW_LISTENER | SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;
    int fd = (int)syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &filter);
    return fd < 0 ? err_set(err, ERR_INTERNAL, errno, "cannot load the seccomp filter") : fd;
}
