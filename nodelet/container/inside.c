/* The parts of life.h that reach a container's files. They go through its init's root in /proc, so that the nodelet
 * holds no descriptor for them and finds them again after a restart. */
#include "common/base/fs.h"
#include "common/base/mem.h"
#include "nodelet/container/host/kernel.h"
#include "nodelet/container/host/view.h"
#include "nodelet/container/life.h"

#include <errno.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/vfs.h>

int life_open_proc(const struct life *life, const char *name, int flags, struct err *err) {
    scoped(drop_mem) char *path = mem_printf("/proc/%d/%s", life->init_pid, name);
    scoped(drop_fd) int fd = open(path, flags | O_CLOEXEC);
    if (fd < 0 && errno != ENOENT && errno != ESRCH && errno != EINVAL)
        return err_set(err, ERR_INTERNAL, errno, "cannot open %s", path);
    /* If init is still there now, the pid was still its own. */
    if (fd >= 0 && !kernel_await(life->pidfd, 0)) return take_fd(&fd);
    return err_set(err, ERR_WORKSPACE_NOT_RUNNING, 0, "the container has ended");
}

/* The tenant can move no mount, but init is not trusted to have kept its root: so no link is followed, and whatever is
 * found must be the root of a tmpfs mount, which the tenant cannot make. */
int life_open_inside(const struct life *life, const char *path, int flags, struct err *err) {
    scoped(drop_fd) int root_fd = life_open_proc(life, "root", O_PATH | O_DIRECTORY, err);
    if (root_fd < 0) return -1;
    struct open_how how = { .flags = (uint64_t)flags | O_CLOEXEC | (flags & O_PATH ? 0 : O_NONBLOCK | O_NOCTTY),
                            .resolve = RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS };
    scoped(drop_fd) int fd = (int)syscall(SYS_openat2, root_fd, path, &how, sizeof how);
    struct statfs system;
    struct statx file;
    if (fd < 0 || fstatfs(fd, &system) < 0 || statx(fd, "", AT_EMPTY_PATH, 0, &file) < 0)
        return err_set(err, ERR_INTERNAL, errno, "cannot open /%s in the container", path);
    if (system.f_type == TMPFS_MAGIC && (file.stx_attributes & STATX_ATTR_MOUNT_ROOT)) return take_fd(&fd);
    return err_set(err, ERR_INTERNAL, 0, "/%s in the container is not what was mounted there", path);
}

static int show(const struct life *life, enum view view, const struct view_facts *facts, struct err *err) {
    scoped(drop_fd) int fd = life_open_inside(life, view_paths[view], O_WRONLY, err);
    return fd < 0 ? -1 : view_write(fd, view, facts, err);
}

int life_show_memory(const struct host *host, const struct life *life, struct err *err) {
    scoped(drop_mem) char *group = life_group(life);
    struct view_facts facts = { 0 };
    return group_read_memory(&host->tree, group, &facts.memory, err) < 0 ? -1 : show(life, VIEW_MEMINFO, &facts, err);
}

int life_show_cores(const struct life *life, uint32_t cpu_millicores, struct err *err) {
    scoped(buf_free) struct buf cpuinfo = { 0 };
    if (view_read_cpuinfo(&cpuinfo, err) < 0) return -1;
    struct view_facts facts = { .cpu_millicores = cpu_millicores, .node_cpuinfo = buf_cstr(&cpuinfo) };
    return show(life, VIEW_CPUINFO, &facts, err) < 0 ? -1 : show(life, VIEW_ONLINE, &facts, err);
}
