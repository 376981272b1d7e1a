#include "tools/cli/local/machine/process.h"

#include "common/base/clock.h"
#include "common/base/fs.h"
#include "common/base/mem.h"

#include <errno.h>
#include <grp.h>
#include <libgen.h>
#include <linux/capability.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#define OUTPUT_BYTES_MAX (64 * KIB)
#define KILL_WAIT_S 30
#define READY_FD 3

static uint64_t deadline_in(unsigned seconds) { return clock_monotonic_ms() + seconds * (uint64_t)1000; }

bool process_await(int fd, uint64_t deadline_ms) {
    for (uint64_t now_ms; (now_ms = clock_monotonic_ms()) < deadline_ms;)
        if (poll(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1, (int)(deadline_ms - now_ms)) > 0) return true;
    return false;
}

char *process_find(const char *name, const char *package, struct err *err) {
    scoped(drop_mem) char *dirs = package ? mem_strdup(PROCESS_SYSTEM_PATH) : fs_program_dir(err);
    if (!dirs) return NULL;
    for (char *rest = dirs, *dir; (dir = strsep(&rest, package ? ":" : ""));) {
        scoped(drop_mem) char *path = mem_printf("%s/%s", dir, name);
        if (access(path, X_OK) == 0) return take_ptr(&path);
    }
    if (package)
        err_set(err, ERR_COMMAND_NOT_FOUND, 0, "%s is not installed; run: apt-get install %s", name, package);
    else
        err_set(err, ERR_COMMAND_NOT_FOUND, 0, "%s is missing from %s; build and install all of bothy's programs", name,
                dirs);
    return NULL;
}

__attribute__((noreturn)) static void child_fail(const char *action, const char *object) {
    (void)dprintf(STDERR_FILENO, "cannot %s %s: %s\n", action, object, strerror(errno));
    _exit(127);
}

/* The child has default signal handling, and no descriptors but 0 to 2 and `extra_fd`, if given, as READY_FD. */
static pid_t fork_clean(const char *input_path, int output_fd, int extra_fd, struct err *err) {
    sigset_t signals, before;
    (void)sigfillset(&signals);
    (void)sigprocmask(SIG_SETMASK, &signals, &before); /* Our handlers must not run in the child. */
    pid_t pid = fork();
    if (pid < 0) err_set(err, ERR_RESOURCE_EXHAUSTED, errno, "cannot start a process");
    if (pid != 0) {
        (void)sigprocmask(SIG_SETMASK, &before, NULL);
        return pid;
    }
    for (int number = 1; number < NSIG; number++) (void)signal(number, SIG_DFL);
    (void)sigprocmask(SIG_UNBLOCK, &signals, NULL);
    if (dup2(output_fd, STDOUT_FILENO) < 0 || dup2(output_fd, STDERR_FILENO) < 0) _exit(127);
    if (!input_path) input_path = "/dev/null";
    int input_fd = open(input_path, O_RDONLY);
    if (input_fd < 0 || dup2(input_fd, STDIN_FILENO) < 0) child_fail("open", input_path);
    if (extra_fd >= 0 && (dup2(extra_fd, READY_FD) < 0 || fcntl(READY_FD, F_SETFD, 0) < 0))
        child_fail("pass on", "a descriptor");
    closefrom(READY_FD + (extra_fd >= 0));
    return 0;
}

/* False if the deadline comes before the end. */
static bool read_to_end(int fd, uint64_t deadline_ms, struct buf *output) {
    while (process_await(fd, deadline_ms)) {
        ssize_t n = read(fd, buf_reserve(output, 4 * KIB), 4 * KIB);
        if (n <= 0) return true;
        output->len += (size_t)n;
        if (output->len > OUTPUT_BYTES_MAX) buf_consume(output, output->len - OUTPUT_BYTES_MAX);
    }
    return false;
}

int process_run(const char *const *argv, unsigned timeout_s, struct buf *output, struct err *err) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0) return err_set(err, ERR_INTERNAL, errno, "cannot make a pipe");
    scoped(drop_fd) int read_fd = ends[0], write_fd = ends[1];
    (void)signal(SIGCHLD, SIG_DFL); /* If our parent left it ignored, we could not learn how the child ended. */
    pid_t pid = fork_clean(NULL, write_fd, -1, err);
    if (pid < 0) return -1;
    if (pid == 0) {
        /* Whoever we are acting for must not get root back through the real or the saved id. */
        if (setresgid(getegid(), getegid(), getegid()) < 0 || setresuid(geteuid(), geteuid(), geteuid()) < 0)
            child_fail("change user for", argv[0]);
        (void)umask(022);
        (void)setenv("PATH", PROCESS_SYSTEM_PATH, 1);
        execv(argv[0], (char *const *)argv);
        child_fail("run", argv[0]);
    }
    drop_fd(&write_fd);
    bool ended = read_to_end(read_fd, deadline_in(timeout_s), output);
    if (!ended) (void)kill(pid, SIGKILL);
    int status = 0;
    if (TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) < 0)
        return err_set(err, ERR_INTERNAL, errno, "cannot wait for %s", argv[0]);
    if (!ended) return err_set(err, ERR_DEADLINE_EXCEEDED, 0, "%s did not finish in %u s", argv[0], timeout_s);
    if (WIFSIGNALED(status)) return err_set(err, ERR_INTERNAL, 0, "%s died: %s", argv[0], strsignal(WTERMSIG(status)));
    return WEXITSTATUS(status);
}

const char *process_last_line(struct buf *output) {
    while (output->len > 0 && output->ptr[output->len - 1] == '\n') output->len--;
    const char *text = buf_cstr(output), *newline = strrchr(text, '\n');
    return newline ? newline + 1 : text;
}

int process_check(const char *const *argv, unsigned timeout_s, struct err *err) {
    scoped(buf_free) struct buf output = { 0 };
    int status = process_run(argv, timeout_s, &output, err);
    if (status <= 0) return status;
    const char *line = process_last_line(&output), *ours = text_after(line, "bothy: ");
    if (!line[0]) return err_set(err, ERR_INTERNAL, 0, "%s exited with status %d", argv[0], status);
    return err_set(err, ERR_FAILED_PRECONDITION, 0, "%s", ours ? ours : line);
}

static int become(uid_t uid, bool binds_low_port) {
    if (prctl(PR_SET_KEEPCAPS, (long)binds_low_port, 0L, 0L, 0L) < 0 || setgroups(0, NULL) < 0 ||
        setresgid(uid, uid, uid) < 0 || setresuid(uid, uid, uid) < 0)
        return -1;
    if (binds_low_port) {
        struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
        uint32_t bind = CAP_TO_MASK(CAP_NET_BIND_SERVICE);
        struct __user_cap_data_struct sets[2] = { { .permitted = bind, .inheritable = bind } };
        if (syscall(SYS_capset, &header, sets) < 0 ||
            prctl(PR_CAP_AMBIENT, (long)PR_CAP_AMBIENT_RAISE, (long)CAP_NET_BIND_SERVICE, 0L, 0L) < 0)
            return -1;
    }
    return prctl(PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L);
}

/* Ours may hold tokens, so only the sanitizers' settings pass. */
static char **launch_environment(void) {
    static const char *const passed[] = { "ASAN_OPTIONS", "LSAN_OPTIONS", "UBSAN_OPTIONS" };
    static char *variables[COUNT_OF(passed) + 3];
    size_t count = 0;
    variables[count++] = mem_strdup("PATH=" PROCESS_SYSTEM_PATH);
    variables[count++] = mem_printf("BOTHY_READY_FD=%d", READY_FD);
    for (size_t i = 0; i < COUNT_OF(passed); i++)
        if (getenv(passed[i])) variables[count++] = mem_printf("%s=%s", passed[i], getenv(passed[i]));
    return variables;
}

pid_t process_launch(const struct launch *launch, struct err *err) {
    pid_t pid = fork_clean(launch->input_path, launch->output_fd, launch->ready_fd, err);
    if (pid != 0) return pid;
    (void)setsid();
    (void)umask(launch->umask);
    /* A POSIX lock survives exec and is not inherited by children, so it names this process alone. */
    int lock_fd = open(launch->lock_path, O_WRONLY | O_CREAT, 0600);
    if (lock_fd < 0 || fcntl(lock_fd, F_SETLK, &(struct flock){ .l_type = F_WRLCK }) < 0)
        child_fail("lock", launch->lock_path);
    /* By its directory's descriptor rather than its own, which would make that number the process's name. */
    const char *path = launch->argv[0];
    int dir_fd = open(dirname(mem_strdup(path)), O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (dir_fd < 0) child_fail("find", path);
    if (launch->uid && become(launch->uid, launch->binds_low_port) < 0) child_fail("change user for", path);
    (void)execveat(dir_fd, strrchr(path, '/') + 1, (char *const *)launch->argv, launch_environment(), 0);
    child_fail("run", path);
}

pid_t process_holding(const char *lock_path) {
    scoped(drop_fd) int fd = open(lock_path, O_RDONLY | O_CLOEXEC);
    struct flock lock = { .l_type = F_WRLCK };
    if (fd < 0 || fcntl(fd, F_GETLK, &lock) < 0 || lock.l_type == F_UNLCK) return 0;
    return lock.l_pid > 0 ? lock.l_pid : -1;
}

static void send_signal(int pid_fd, int number) { (void)syscall(SYS_pidfd_send_signal, pid_fd, number, NULL, 0); }

int process_stop(const char *lock_path, unsigned grace_s, struct err *err) {
    pid_t pid = process_holding(lock_path);
    if (pid == 0) return 0;
    if (pid < 0)
        return err_set(err, ERR_FAILED_PRECONDITION, 0,
                       "the cluster runs in another PID namespace; run this command where it was started");
    scoped(drop_fd) int pid_fd = (int)syscall(SYS_pidfd_open, pid, 0);
    if (pid_fd < 0) return errno == ESRCH ? 0 : err_set(err, ERR_INTERNAL, errno, "cannot reach process %d", pid);
    if (process_holding(lock_path) != pid) return 0; /* It ended, and the number may be a stranger's by now. */
    send_signal(pid_fd, SIGCONT);
    send_signal(pid_fd, SIGTERM);
    if (process_await(pid_fd, deadline_in(grace_s))) return 0;
    send_signal(pid_fd, SIGKILL);
    if (process_await(pid_fd, deadline_in(KILL_WAIT_S))) return 0;
    return err_set(err, ERR_DEADLINE_EXCEEDED, 0, "process %d survives SIGKILL; look for a stuck disk in `dmesg`", pid);
}
