#include "nodelet/container/host/mounts.h"

#include "common/base/mem.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/syscall.h>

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

int mounts_attach_mapped(int mount_fd, int user_ns_fd, uint64_t attributes, const char *place, struct err *err) {
    struct mount_attr mapped = { .attr_set = MOUNT_ATTR_IDMAP | attributes,
                                 .propagation = MS_PRIVATE,
                                 .userns_fd = (uint64_t)user_ns_fd };
    if (mount_setattr(mount_fd, "", AT_EMPTY_PATH, &mapped, sizeof mapped) == 0)
        return mounts_attach(mount_fd, place, err);
    if (errno != EINVAL) return err_set(err, ERR_INTERNAL, errno, "cannot ID-map %s", place);
    return err_set(
        err, ERR_UNSUPPORTED_MACHINE, 0,
        "the file system that holds the images has no ID-mapped mounts; put image_dir on ext4, XFS or btrfs");
}

int mounts_pivot(struct err *err) {
    if (syscall(SYS_pivot_root, ".", ".") == 0 && umount2(".", MNT_DETACH) == 0 && chdir("/") == 0) return 0;
    if (errno != EINVAL) return err_set(err, ERR_INTERNAL, errno, "cannot change the root");
    return err_set(err, ERR_UNSUPPORTED_MACHINE, 0,
                   "the kernel refuses pivot_root, as it does in a chroot or an initramfs; run bothy from a real root "
                   "file system");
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
