#include "nodelet/tree/program/cell.h"

#include "common/base/fs.h"
#include "common/base/mem.h"
#include "nodelet/container/host/mounts.h"
#include "nodelet/container/host/subvolume.h"
#include "nodelet/container/spawner/namespaces.h"
#include "nodelet/container/spawner/rootfs.h"
#include "nodelet/tree/program/overlay/marks.h"
#include "nodelet/tree/program/powers.h"

#include <errno.h>
#include <grp.h>
#include <linux/securebits.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#define INERT (MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV | MOUNT_ATTR_NOEXEC)

static int open_place(const char *place, struct err *err) {
    int fd = open(place, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return fd < 0 ? err_set(err, ERR_INTERNAL, errno, "cannot open %s", place) : fd;
}

/* Takes the mount, and returns its root directory. */
static int attach(int mount_fd, int user_fd, bool writable, const char *kind, uint32_t index, struct err *err) {
    scoped(drop_fd) int taken = mount_fd;
    scoped(drop_mem) char *place = mem_printf("%s%u", kind, index);
    if (fs_make_dirs(AT_FDCWD, place, 0755, err) < 0 ||
        mounts_attach_mapped(taken, user_fd, INERT | (writable ? 0 : MOUNT_ATTR_RDONLY), place, err) < 0)
        return -1;
    return open_place(place, err);
}

/* Takes a disk's mount, and returns one of its upper directory alone. Linux 6.1 binds only from an attached mount. */
static int narrow(int mount_fd, struct err *err) {
    scoped(drop_fd) int taken = mount_fd;
    if (mounts_attach(taken, "own", err) < 0) return -1;
    scoped(drop_fd) int upper_fd =
        open_tree(AT_FDCWD, "own/" SUBVOLUME_UPPER, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_SYMLINK_NOFOLLOW);
    if (upper_fd < 0 || umount2("own", MNT_DETACH) < 0)
        return err_set(err, ERR_INTERNAL, errno, "cannot bind the disk");
    return take_fd(&upper_fd);
}

static int make_read_only(const char *path, struct err *err) {
    struct mount_attr read_only = { .attr_set = MOUNT_ATTR_RDONLY };
    if (mount_setattr(AT_FDCWD, path, 0, &read_only, sizeof read_only) == 0) return 0;
    return err_set(err, ERR_INTERNAL, errno, "cannot make a mount read-only");
}

static int furnish(const struct tree_job *job, const int *mount_fds, int user_fd, struct cell *cell, struct err *err) {
    if (unshare(CLONE_NEWNS) < 0 || mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0)
        return err_set(err, ERR_INTERNAL, errno, "cannot make a private mount namespace");
    if (mounts_add("tmpfs", "mode=755,size=1m", INERT, "/proc", err) < 0) return -1;
    if (chdir("/proc") < 0 || mkdir("own", 0755) < 0) return err_set(err, ERR_INTERNAL, errno, "cannot make a root");
    for (uint32_t i = 0; i < job->disk_count; i++) {
        int upper_fd = job->bare ? mount_fds[i] : narrow(mount_fds[i], err);
        if (upper_fd < 0) return -1;
        if ((cell->disk_fds[i] = attach(upper_fd, user_fd, tree_task_writes(job->task), "disk", i, err)) < 0) return -1;
    }
    int fd = rootfs_make_own_layer(job->hostname, err) < 0 ? -1 : open_place("own", err);
    if (fd < 0) return -1;
    if (!job->bare) stack_add_image_layer(&cell->image, fd);
    for (uint32_t i = job->layer_count; i-- > 0;) {
        if ((fd = attach(mount_fds[job->disk_count + i], user_fd, false, "layer", i, err)) < 0) return -1;
        stack_add_image_layer(&cell->image, fd);
    }
    return make_read_only("own", err) < 0 || make_read_only(".", err) < 0 ? -1 : mounts_pivot(err);
}

/* Leaves us with the ids of the namespace's root and the capabilities of the host's. Returns the user namespace. */
static int isolate(const struct tree_job *job, const int *mount_fds, struct cell *cell, struct err *err) {
    static struct namespaces namespaces; /* Its helper may outlast this frame. */
    umask(0);
    if (prctl(PR_SET_SECUREBITS, SECBIT_NO_SETUID_FIXUP) < 0 || setgroups(0, NULL) < 0 || setsid() < 0)
        return err_set(err, ERR_INTERNAL, errno, "cannot prepare to give up root");
    scoped(drop_fd) int proc_fd = mounts_new("proc", "", INERT, err);
    if (proc_fd < 0 || namespaces_begin(&namespaces, proc_fd, CELL_UID_FIRST, NULL, err) < 0 ||
        furnish(job, mount_fds, namespaces.user_fd, cell, err) < 0 || namespaces_join(&namespaces, "tree", err) < 0)
        return -1;
    if (unshare(CLONE_NEWPID | CLONE_NEWCGROUP) < 0 || setresgid(CELL_UID_FIRST, CELL_UID_FIRST, CELL_UID_FIRST) < 0 ||
        setresuid(CELL_UID_FIRST, CELL_UID_FIRST, CELL_UID_FIRST) < 0)
        return err_set(err, ERR_INTERNAL, errno, "cannot make a PID namespace");
    for (size_t i = 0; i < COUNT_OF(namespaces.others_fd); i++) drop_fd(&namespaces.others_fd[i]);
    return namespaces.user_fd;
}

__attribute__((noreturn)) static void keep(pid_t worker, int marks_fd) {
    struct err err;
    struct pollfd watched[] = { { TREE_CONTROL_FD, POLLIN }, { marks_fd, POLLIN } };
    bool confined = powers_of_keeper(&err) == 0;
    while (confined && TEMP_FAILURE_RETRY(poll(watched, COUNT_OF(watched), -1)) > 0)
        if (watched[0].revents || !marks_answer(marks_fd)) break;
    /* A worker that is already exiting keeps its status. */
    int status = 0;
    if (kill(worker, SIGKILL) < 0 || TEMP_FAILURE_RETRY(waitpid(worker, &status, 0)) < 0) _exit(1);
    _exit(WIFEXITED(status) ? WEXITSTATUS(status) : TREE_EXIT_SIGNAL_BASE + WTERMSIG(status));
}

static int become_worker(const struct tree_job *job, int user_fd, int marks_fd, struct err *err) {
    (void)close(TREE_CONTROL_FD);
    /* In this order, since a change of credentials cancels the signal. */
    if (setns(user_fd, CLONE_NEWUSER) < 0 || prctl(PR_SET_PDEATHSIG, SIGKILL) < 0)
        return err_set(err, ERR_INTERNAL, errno, "cannot enter the user namespace");
    if (poll(&(struct pollfd){ marks_fd, POLLIN }, 1, 0) != 0) _exit(1); /* The keeper died before that. */
    marks_delegate(marks_fd);
    return powers_of_worker(job, err);
}

int cell_enter(const struct tree_job *job, int stream_fd, const int *mount_fds, struct cell *ret_cell,
               struct err *err) {
    *ret_cell = (struct cell){ 0 };
    scoped(drop_fd) int user_fd = isolate(job, mount_fds, ret_cell, err);
    if (user_fd < 0) return -1;
    int pair[2];
    pid_t worker = socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0 ? -1 : fork();
    if (worker < 0) return err_set(err, ERR_UNAVAILABLE, errno, "cannot start bothy-tree's worker");
    (void)close(pair[worker == 0 ? 0 : 1]);
    if (worker == 0) return become_worker(job, user_fd, pair[1], err);
    (void)close(stream_fd);
    keep(worker, pair[0]);
}
