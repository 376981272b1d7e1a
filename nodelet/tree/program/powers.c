#include "nodelet/tree/program/powers.h"

#include "common/base/mem.h"

#include <errno.h>
#include <linux/capability.h>
#include <linux/fiemap.h>
#include <linux/fs.h>
#include <seccomp.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#define READER_CAPABILITIES (1U << CAP_DAC_READ_SEARCH)
#define WRITER_CAPABILITIES \
    (1U << CAP_CHOWN | 1U << CAP_DAC_OVERRIDE | 1U << CAP_FOWNER | 1U << CAP_FSETID | 1U << CAP_SETFCAP)
/* Behind the daemons, and behind the containers, whose whole tree weighs as much as one ordinary process. */
#define NICENESS 5

/* For the C library and the sanitizers. A name that this architecture lacks is skipped. */
#define BASIC_CALLS \
    "brk clock_gettime close exit exit_group futex getpid gettid madvise mremap munmap recvmsg restart_syscall " \
    "rt_sigaction rt_sigprocmask rt_sigreturn sendmsg sigaltstack write"
#define KEEPER_CALLS BASIC_CALLS " fgetxattr fsetxattr kill poll ppoll wait4"
#define READER_CALLS \
    BASIC_CALLS " fcntl fgetxattr flistxattr fstat getdents64 getrandom lseek newfstatat openat pread64 read " \
                "readlinkat statx tgkill"
#define WRITER_CALLS \
    READER_CALLS " fchmod fchown fchownat fremovexattr fsetxattr ftruncate linkat mkdirat mknodat openat2 pwrite64 " \
                 "symlinkat utimensat"
#define LAYER_CALLS WRITER_CALLS " unlinkat" /* A later entry of a layer may replace an earlier. */

static int keep_capabilities(uint32_t kept, struct err *err) {
    struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = { { .effective = kept, .permitted = kept } };
    if (prctl(PR_SET_DUMPABLE, 0) == 0 && syscall(SYS_capset, &header, sets) == 0) return 0;
    return err_set(err, ERR_INTERNAL, errno, "cannot give up capabilities");
}

/* Returns libseccomp's code. */
static int add_rules(scmp_filter_ctx filter, const char *names, unsigned long ioctl_request) {
    scoped(drop_mem) char *copy = mem_strdup(names);
    char *rest = copy;
    const struct scmp_arg_cmp no_code = SCMP_A2(SCMP_CMP_MASKED_EQ, PROT_EXEC, 0);
    int code = seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(mmap), 1, no_code)
                   ?: seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(mprotect), 1, no_code);
    if (code == 0 && ioctl_request)
        code = seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(ioctl), 1, SCMP_A1(SCMP_CMP_EQ, ioctl_request, 0));
    for (const char *name; code == 0 && (name = strsep(&rest, " "));) {
        int call = seccomp_syscall_resolve_name(name);
        if (call >= 0) code = seccomp_rule_add(filter, SCMP_ACT_ALLOW, call, 0);
    }
    return code;
}

/* Sets no_new_privs too. Any other call fails with ENOSYS, on which a newer C library falls back. */
static int allow_only(const char *names, unsigned long ioctl_request, struct err *err) {
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(ENOSYS));
    int code = filter ? add_rules(filter, names, ioctl_request) ?: seccomp_load(filter) : -ENOMEM;
    seccomp_release(filter);
    return code == 0 ? 0 : err_set(err, ERR_INTERNAL, -code, "cannot load bothy-tree's seccomp filter");
}

int powers_of_keeper(struct err *err) {
    return keep_capabilities(1U << CAP_SYS_ADMIN, err) < 0 ? -1 : allow_only(KEEPER_CALLS, 0, err);
}

/* Pid 1 ignores a signal that it does not handle. mem.h aborts straight after the allocation that failed. */
static void on_limit(int signal) {
    /* NOLINTNEXTLINE(bugprone-signal-handler): POSIX lets a handler read errno. */
    _exit(signal == SIGXCPU ? TREE_EXIT_CPU : errno == ENOMEM ? TREE_EXIT_MEMORY : TREE_EXIT_SIGNAL_BASE + signal);
}

static int set_limits(const struct tree_job *job, struct err *err) {
    const struct {
        int resource;
        rlim_t soft, hard;
    } limits[] = {
#ifndef __SANITIZE_ADDRESS__ /* It reserves terabytes. */
        { RLIMIT_AS, tree_memory_bytes(job), tree_memory_bytes(job) },
#endif
        { RLIMIT_CPU, job->cpu_limit_s, job->cpu_limit_s + 1 },
        { RLIMIT_CORE, 1, 1 },           /* Unlike 0, this also stops a core_pattern that pipes to the host. */
        { RLIMIT_NOFILE, 65536, 65536 }, /* A walk holds each layer's directory at each level. */
    };
    for (size_t i = 0; i < COUNT_OF(limits); i++) {
        struct rlimit now;
        if (getrlimit(limits[i].resource, &now) < 0 ||
            setrlimit(limits[i].resource,
                      &(struct rlimit){ MIN(limits[i].soft, now.rlim_max), MIN(limits[i].hard, now.rlim_max) }) < 0)
            return err_set(err, ERR_INTERNAL, errno, "cannot set bothy-tree's limits");
    }
    (void)setpriority(PRIO_PROCESS, 0, NICENESS); /* Refused where we were nicer still. */
    (void)signal(SIGXCPU, on_limit);
    (void)signal(SIGABRT, on_limit);
    return 0;
}

int powers_of_worker(const struct tree_job *job, struct err *err) {
    bool writes = tree_task_writes(job->task);
#ifndef __SANITIZE_ADDRESS__ /* Standard error is the nodelet's log, which only a sanitizer's report may reach. */
    (void)dup2(STDOUT_FILENO, STDERR_FILENO);
#endif
    if (set_limits(job, err) < 0 || keep_capabilities(writes ? WRITER_CAPABILITIES : READER_CAPABILITIES, err) < 0)
        return -1;
    unsigned long ioctl_request = job->task == TREE_DIFF ? FS_IOC_FIEMAP : job->task == TREE_FETCH ? FICLONE : 0;
    return allow_only(job->is_oci ? LAYER_CALLS : writes ? WRITER_CALLS : READER_CALLS, ioctl_request, err);
}
