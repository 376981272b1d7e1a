/* bothy-spawner makes a process for each container that the nodelet asks for. It is a program of its own because the
 * nodelet has threads and a large address space, which make fork unsafe and slow. */
#include "common/base/fs.h"
#include "common/base/log.h"
#include "common/base/mem.h"
#include "nodelet/container/host/view.h"
#include "nodelet/container/spawner/filter.h"
#include "nodelet/container/spawner/rootfs.h"
#include "nodelet/container/spawner/setup.h"

#include <errno.h>
#include <linux/keyctl.h>
#include <linux/sched.h>
#include <malloc.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#define INIT_BYTES_MAX (64 * MIB)
#ifndef MFD_EXEC
#define MFD_EXEC 0x10U /* Linux 6.3, where a memfd may be unexecutable without it. */
#endif

/* A container can reach its init's file through /proc, so that must be a copy which nobody can change. */
static int seal_init(struct err *err) {
    scoped(drop_mem) char *dir = fs_program_dir(err);
    if (!dir) return -1;
    scoped(drop_mem) char *path = mem_printf("%s/bothy-init", dir);
    scoped(buf_free) struct buf program = { 0 };
    if (fs_read(AT_FDCWD, path, INIT_BYTES_MAX, &program, err) < 0)
        return err_set(err, ERR_UNSUPPORTED_MACHINE, 0, "%s; install bothy's programs in one directory", err->text);
    scoped(drop_fd) int fd = memfd_create("bothy-init", MFD_CLOEXEC | MFD_ALLOW_SEALING | MFD_EXEC);
    if (fd < 0 && errno == EINVAL) fd = memfd_create("bothy-init", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (fd < 0 && errno == EACCES)
        return err_set(err, ERR_UNSUPPORTED_MACHINE, 0, "programs may not run from memory; set vm.memfd_noexec to 1");
    if (fd < 0 || fs_write_all(fd, buf_slice(&program)) < 0 || fchmod(fd, 0555) < 0 ||
        fcntl(fd, F_ADD_SEALS, F_SEAL_SEAL | F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_WRITE) < 0)
        return err_set(err, ERR_INTERNAL, errno, "cannot make a sealed copy of bothy-init");
    return take_fd(&fd);
}

static int prepare(struct setup_kit *kit, struct buf *filter, struct buf *cpuinfo, struct err *err) {
    uint32_t version = 0;
    scoped(spawn_fds_close) struct spawn_fds fds = { 0 };
    if (spawn_receive(SPAWNER_FD, &version, sizeof version, &fds) <= 0 || version != SPAWN_VERSION || fds.count != 1)
        return err_set(err, ERR_UNSUPPORTED_VERSION, 0,
                       "bothy-spawner serves only a bothy-nodelet of its own version; restart the nodelet");
    umask(0);
    (void)signal(SIGCHLD, SIG_IGN); /* The kernel reaps; the nodelet learns of an end through the pidfd. */
    /* Keeps the keys of whoever started us from containers. It fails on a kernel without keyrings. */
    (void)syscall(SYS_keyctl, KEYCTL_JOIN_SESSION_KEYRING, NULL);
    if ((kit->init_fd = seal_init(err)) < 0 || filter_compile(filter, err) < 0 || view_read_cpuinfo(cpuinfo, err) < 0)
        return -1;
    kit->cpuinfo = buf_cstr(cpuinfo);
    kit->filter = buf_slice(filter);
    network_plan_make(&kit->network);
    if (rootfs_make_stage(fds.fd[0], err) < 0) return -1;
    /* Otherwise each new process tidies what libseccomp freed at its first malloc, and copies those pages to do it. */
    (void)malloc_trim(0);
    return 0;
}

static void spawn(const struct setup_kit *kit, const struct spawn_request *request, const struct spawn_fds *fds) {
    struct clone_args args = { .flags = CLONE_NEWPID | CLONE_NEWNS, .exit_signal = SIGCHLD };
    if (request->cgroup_v2) { /* Moving there afterwards would wait for an RCU grace period. */
        args.flags |= CLONE_INTO_CGROUP;
        args.cgroup = (uint64_t)fds->fd[SPAWN_FD_CGROUPS];
    }
    long pid = syscall(SYS_clone3, &args, sizeof args);
    if (pid > 0) return;
    struct spawn_report report = { 0 };
    if (pid == 0)
        setup_container(kit, request, fds, &report.err);
    else
        err_set(&report.err, ERR_INTERNAL, errno, "cannot make the container's first process");
    (void)spawn_send(fds->fd[SPAWN_FD_REPORT], &report, sizeof report, NULL);
    if (pid == 0) _exit(1);
}

static int serve(const struct setup_kit *kit, struct err *err) {
    for (;;) {
        struct spawn_request request;
        scoped(spawn_fds_close) struct spawn_fds fds = { 0 };
        int got = spawn_receive(SPAWNER_FD, &request, sizeof request, &fds);
        if (got == 0) return 0;
        if (got < 0) return err_set(err, ERR_INTERNAL, errno, "cannot read the nodelet's request");
        if (fds.count != (size_t)SPAWN_FD_CGROUPS + request.cgroup_count + request.layer_count)
            return err_set(err, ERR_MALFORMED, 0, "the nodelet's request has the wrong number of descriptors");
        spawn(kit, &request, &fds);
    }
}

int main(int argc, char **argv) {
    struct stat control;
    if (argc > 1 || fstat(SPAWNER_FD, &control) < 0 || !S_ISSOCK(control.st_mode)) {
        fputs("bothy-spawner starts containers for bothy-nodelet, which runs it; it has no use by itself\n", stderr);
        return 2;
    }
    log_set_program("spawner");
    closefrom(SPAWNER_FD + 1);
    /* Keeps these numbers from anything that a new process still needs when it arranges init's descriptors. */
    for (int fd = SPAWNER_FD + 1; fd <= INIT_FD_LAST; fd++)
        if (dup3(SPAWNER_FD, fd, O_CLOEXEC) < 0) return 1;
    static struct setup_kit kit = { .init_fd = -1 };
    scoped(buf_free) struct buf filter = { 0 }, cpuinfo = { 0 };
    struct spawn_report report = { 0 };
    int prepared = prepare(&kit, &filter, &cpuinfo, &report.err);
    if (spawn_send(SPAWNER_FD, &report, sizeof report, NULL) < 0 || prepared < 0) return 1;
    if (serve(&kit, &report.err) == 0) return 0;
    log_error("%s", report.err.text);
    return 1;
}
