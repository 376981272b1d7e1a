#include "nodelet/container/host/mounts.h"

#include "common/base/mem.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

int mounts_explain(const char *type, int errnum, struct err *err) {
    if (errnum != ENODEV) return err_set(err, ERR_INTERNAL, errnum, "cannot mount %s (dmesg may say why)", type);
    return err_set(err, ERR_UNSUPPORTED_MACHINE, 0,
                   "the kernel lacks the %s file system; run `modprobe %s`, or boot a kernel that has it", type, type);
}

static int configure(int context_fd, const char *type, const char *options) {
    if (!strstr(options, "source=") && fsconfig(context_fd, FSCONFIG_SET_STRING, "source", type, 0) < 0) return -1;
    scoped(drop_mem) char *copy = mem_strdup(options);
    char *rest = copy;
    for (char *value; (value = strsep(&rest, ",")) && *value;) {
        const char *key = strsep(&value, "=");
        if (fsconfig(context_fd, value ? FSCONFIG_SET_STRING : FSCONFIG_SET_FLAG, key, value, 0) < 0) return -1;
    }
    return fsconfig(context_fd, FSCONFIG_CMD_CREATE, NULL, NULL, 0);
}

int mounts_new(const char *type, const char *options, unsigned attributes, struct err *err) {
    scoped(drop_fd) int context_fd = fsopen(type, FSOPEN_CLOEXEC);
    if (context_fd < 0 || configure(context_fd, type, options) < 0) return mounts_explain(type, errno, err);
    int mount_fd = fsmount(context_fd, FSMOUNT_CLOEXEC, attributes);
    return mount_fd < 0 ? mounts_explain(type, errno, err) : mount_fd;
}

int mounts_read_only_view(int dir_fd, const char *path, struct err *err) {
    const unsigned whole = AT_EMPTY_PATH | AT_RECURSIVE;
    struct mount_attr read_only = { .attr_set = MOUNT_ATTR_RDONLY };
    scoped(drop_fd) int mount_fd = open_tree(dir_fd, path, whole | OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);
    if (mount_fd < 0 || mount_setattr(mount_fd, "", whole, &read_only, sizeof read_only) < 0)
        return err_set(err, ERR_INTERNAL, errno, "cannot make a read-only mount");
    return take_fd(&mount_fd);
}

int mounts_attach(int mount_fd, const char *path, struct err *err) {
    if (move_mount(mount_fd, "", AT_FDCWD, path, MOVE_MOUNT_F_EMPTY_PATH) == 0) return 0;
    return err_set(err, ERR_INTERNAL, errno, "cannot mount on %s", path);
}

int mounts_add(const char *type, const char *options, unsigned attributes, const char *path, struct err *err) {
    scoped(drop_fd) int mount_fd = mounts_new(type, options, attributes, err);
    return mount_fd < 0 ? -1 : mounts_attach(mount_fd, path, err);
}

int mounts_change(int root_fd, const char *key, const char *value, struct err *err) {
    scoped(drop_fd) int context_fd = fspick(root_fd, "", FSPICK_EMPTY_PATH | FSPICK_CLOEXEC);
    if (context_fd >= 0 && fsconfig(context_fd, FSCONFIG_SET_STRING, key, value, 0) == 0 &&
        fsconfig(context_fd, FSCONFIG_CMD_RECONFIGURE, NULL, NULL, 0) == 0)
        return 0;
    return err_set(err, ERR_INTERNAL, errno, "cannot change a mount's %s to %s", key, value);
}
