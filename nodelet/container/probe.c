/* Features of the machine that can be tried without a runtime. Each is used, in a child where that has effects. */
#include "common/base/mem.h"
#include "nodelet/container/internal.h"
#include "nodelet/container/spawner/filter.h"

#include <errno.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/utsname.h>
#include <sys/wait.h>

int probe_root(struct err *err) {
    return geteuid() == 0 ? 0 : err_set(err, ERR_UNSUPPORTED_MACHINE, 0, "containers need root; run this with sudo");
}

bool probe_release_will_do(const char *release) {
    char *rest;
    long major = strtol(release, &rest, 10), minor = *rest == '.' ? strtol(rest + 1, NULL, 10) : 0;
    return major > 6 || (major == 6 && minor >= 1);
}

int probe_kernel_version(struct err *err) {
    struct utsname machine = { 0 };
    if (uname(&machine) == 0 && probe_release_will_do(machine.release)) return 0;
    return err_set(err, ERR_UNSUPPORTED_MACHINE, 0, "Linux %s is too old; boot 6.1 or newer", machine.release);
}

/* Returns 0, or the errno with which `attempt` failed. */
static int try_in_child(int (*attempt)(const void *ctx), const void *ctx) {
    pid_t pid = fork();
    if (pid == 0) _exit(attempt(ctx) < 0 ? errno : 0);
    int status;
    if (pid < 0 || TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) < 0) return errno;
    return WIFEXITED(status) ? WEXITSTATUS(status) : EPERM;
}

static int attempt_unshare(const void *flag) { return unshare(*(const int *)flag); }

int probe_namespaces(struct err *err) {
    static const struct {
        int flag;
        const char *name;
    } kinds[] = {
        { CLONE_NEWUSER, "user" }, { CLONE_NEWNS, "mnt" },  { CLONE_NEWPID, "pid" },       { CLONE_NEWNET, "net" },
        { CLONE_NEWIPC, "ipc" },   { CLONE_NEWUTS, "uts" }, { CLONE_NEWCGROUP, "cgroup" },
    };
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        int cause = try_in_child(attempt_unshare, &kinds[i].flag);
        const char *name = kinds[i].name;
        if (cause == ENOSPC)
            return err_set(err, ERR_UNSUPPORTED_MACHINE, 0,
                           "no more %s namespaces are allowed; raise the sysctl user.max_%s_namespaces", name, name);
        if (cause == EINVAL)
            return err_set(err, ERR_UNSUPPORTED_MACHINE, 0, "the kernel has no %s namespaces; boot one that has", name);
        if (cause != 0)
            return err_set(err, ERR_UNSUPPORTED_MACHINE, 0,
                           "making a %s namespace fails (%s); run on the host itself or in a privileged container",
                           name, strerror(cause));
    }
    return 0;
}

static int attempt_filter(const void *program) {
    struct err err;
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 || filter_load(buf_slice(program), &err) < 0) return -1;
    if (unshare(0) < 0) return 0; /* Without the filter this does nothing, and succeeds. */
    errno = ENOSYS;
    return -1;
}

int probe_seccomp(struct err *err) {
    scoped(buf_free) struct buf program = { 0 };
    if (filter_compile(&program, err) < 0) return -1;
    if (try_in_child(attempt_filter, &program) == 0) return 0;
    return err_set(err, ERR_UNSUPPORTED_MACHINE, 0,
                   "the kernel does not enforce seccomp filters; boot one built with CONFIG_SECCOMP_FILTER");
}
