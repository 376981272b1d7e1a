#include "nodelet/init/child.h"

#include "common/base/fs.h"
#include "common/base/mem.h"
#include "common/base/text.h"
#include "nodelet/init/cores.h"
#include "proto/tree/path.h"

#include <errno.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>

static struct rlimit inherited_files;
static const char *work_dir = "/workspace";

void child_prepare(void) {
    /* An ignored signal stays ignored across exec, so ours may have come from the nodelet. */
    for (int number = 1; number < NSIG; number++) (void)signal(number, SIG_DFL);
    (void)umask(022);
    (void)getrlimit(RLIMIT_NOFILE, &inherited_files);
    (void)setrlimit(RLIMIT_NOFILE, &(struct rlimit){ inherited_files.rlim_max, inherited_files.rlim_max });
}

int child_fail(struct err *err, int errnum, const char *purpose) {
    if (errnum == EAGAIN)
        return err_set(err, ERR_TOO_MANY_PROCESSES, 0,
                       "cannot start %.200s: the workspace is at its limit of processes; end some with "
                       "`bothy kill`, or give it a higher limit",
                       purpose);
    if (errnum == ENOMEM)
        return err_set(err, ERR_OUT_OF_MEMORY, 0,
                       "cannot start %.200s: the workspace is out of memory; end some processes, or give it more",
                       purpose);
    return err_set(err, ERR_RESOURCE_EXHAUSTED, errnum, "cannot start %.200s", purpose);
}

void child_arrange(const int stdio[3], int kept_fd) {
    if (cores_disown() < 0) _exit(1);
    /* Init holds 0 to 3 for good, so none of these is overwritten before it is copied. */
    for (int fd = 0; fd < 3; fd++)
        if (dup2(stdio ? stdio[fd] : STDIN_FILENO, fd) < 0) _exit(1);
    if (dup3(kept_fd, CHILD_KEPT_FD, O_CLOEXEC) < 0 || close_range(CHILD_KEPT_FD + 1, ~0U, 0) < 0) _exit(1);
    (void)setrlimit(RLIMIT_NOFILE, &inherited_files);
    /* Init is started at a high priority, so that it can stop a thousand busy processes. They must not share it. */
    (void)setpriority(PRIO_PROCESS, 0, 0);
}

pid_t child_fork(const int stdio[3], int kept_fd, const char *purpose, struct err *err) {
    pid_t pid = fork();
    if (pid == 0) child_arrange(stdio, kept_fd);
    return pid < 0 ? child_fail(err, errno, purpose) : pid;
}

void child_offer_to_oom_killer(void) {
    scoped(drop_fd) int fd = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);
    if (fd >= 0) (void)fs_write_all(fd, slice_str("1000"));
}

const char *child_work_dir(void) { return work_dir; }

void child_set_work_dir(const char *text) { work_dir = *text ? text : work_dir; }

char *child_path(const char *text) {
    scoped(drop_mem) char *path = tree_path_join(*text == '/' ? "" : work_dir, text);
    return text_to_os(path);
}
