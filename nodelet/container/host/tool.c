#include "nodelet/container/host/tool.h"

#include "common/base/mem.h"
#include "nodelet/container/host/kernel.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/pidfd.h>
#include <sys/wait.h>

#define TOOL_TIMEOUT_MS 120000

static pid_t start(const char *path, const char *const *argv, int fd, int as_fd) {
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, fd, as_fd);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
    posix_spawn_file_actions_addclosefrom_np(&actions, as_fd + 1);
    sigset_t all, none;
    memset(&all, 0xff, sizeof all); /* sigfillset omits libc's own two, which the child would then ignore. */
    sigemptyset(&none);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETSIGMASK);
    pid_t pid;
    int cause = posix_spawnp(&pid, path, &actions, &attributes, (char *const *)argv, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    errno = cause;
    return cause == 0 ? pid : -1;
}

pid_t tool_start(const char *const *argv, int fd, int as_fd) { return start(argv[0], argv, fd, as_fd); }

int tool_finish(pid_t pid, int timeout_ms) {
    scoped(drop_fd) int pidfd = pidfd_open(pid, 0);
    if (pidfd < 0 || !kernel_await(pidfd, timeout_ms)) (void)kill(pid, SIGKILL);
    int status = -1;
    (void)TEMP_FAILURE_RETRY(waitpid(pid, &status, 0));
    return status;
}

int tool_run(const char *const *argv, struct err *err) {
    scoped(drop_fd) int said_fd = memfd_create("stderr", MFD_CLOEXEC);
    if (said_fd < 0) return err_set(err, ERR_INTERNAL, errno, "cannot run %s", argv[0]);
    pid_t pid = start(argv[0], argv, said_fd, STDERR_FILENO);
    if (pid < 0 && errno == ENOENT) { /* `su` without a dash leaves sbin off the PATH. */
        scoped(drop_mem) char *path = mem_printf("/usr/sbin/%s", argv[0]);
        pid = start(path, argv, said_fd, STDERR_FILENO);
    }
    if (pid < 0)
        return err_set(err, errno == ENOENT ? ERR_COMMAND_NOT_FOUND : ERR_INTERNAL, errno, "cannot run %s", argv[0]);
    if (tool_finish(pid, TOOL_TIMEOUT_MS) == 0) return 0;
    char said[256] = "";
    if (pread(said_fd, said, sizeof said - 1, 0) <= 0) return err_set(err, ERR_INTERNAL, 0, "%s failed", argv[0]);
    return err_set(err, ERR_INTERNAL, 0, "%s failed (%.*s)", argv[0], (int)strcspn(said, "\n"), said);
}
