#include "nodelet/container/host/loopdev.h"

#include "common/base/clock.h"
#include "common/base/fs.h"
#include "common/base/mem.h"
#include "nodelet/container/host/kernel.h"

#include <errno.h>
#include <linux/loop.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

/* The last unmount writes out everything that is dirty. */
#define RELEASE_TIMEOUT_MS 60000

struct search {
    struct stat file;
    struct short_text *device;
    int fd;
};

static int still_in_use(const char *file, struct err *err) {
    return err_set(err, ERR_UNAVAILABLE, 0,
                   "%s is still in use; end whatever holds its loop device (see `losetup --list`) and try again", file);
}

static int consider_device(void *ctx, const char *name, struct err *err) {
    struct search *search = ctx;
    if (search->fd >= 0 || !text_after(name, "loop")) return 0;
    /* Ask sysfs first, so as not to open other people's devices. */
    scoped(drop_mem) char *attribute = mem_printf("/sys/block/%s/loop/backing_file", name);
    scoped(buf_free) struct buf backing = { 0 };
    if (fs_read(AT_FDCWD, attribute, 8 * KIB, &backing, err) < 0 || backing.len == 0) return 0;
    backing.len--; /* The newline. */
    struct stat found;
    if (stat(buf_cstr(&backing), &found) < 0 || found.st_ino != search->file.st_ino) return 0;
    snprintf(search->device->text, sizeof search->device->text, "/dev/%s", name);
    scoped(drop_fd) int fd = open(search->device->text, O_RDWR | O_CLOEXEC);
    struct loop_info64 status;
    if (fd >= 0 && ioctl(fd, LOOP_GET_STATUS64, &status) == 0 && status.lo_inode == search->file.st_ino &&
        status.lo_device == search->file.st_dev)
        search->fd = take_fd(&fd);
    return 0;
}

static int attach(int file_fd, uint64_t deadline_ms, struct short_text *ret_device, struct err *err) {
    /* Direct I/O, where the file system has it, keeps each page from being cached twice. */
    struct loop_config config = { .fd = (uint32_t)file_fd,
                                  .block_size = 4096,
                                  .info.lo_flags = LO_FLAGS_AUTOCLEAR | LO_FLAGS_DIRECT_IO };
    scoped(drop_fd) int control_fd = open("/dev/loop-control", O_RDWR | O_CLOEXEC);
    for (int number; control_fd >= 0 && (number = ioctl(control_fd, LOOP_CTL_GET_FREE)) >= 0;) {
        snprintf(ret_device->text, sizeof ret_device->text, "/dev/loop%d", number);
        scoped(drop_fd) int fd = open(ret_device->text, O_RDWR | O_CLOEXEC);
        if (fd >= 0 && ioctl(fd, LOOP_CONFIGURE, &config) == 0) return take_fd(&fd);
        bool taken_first = errno == EBUSY || errno == ENXIO;
        if (!taken_first || !kernel_pause_until(deadline_ms)) break;
    }
    return err_set(err, ERR_UNSUPPORTED_MACHINE, 0,
                   "no loop device can be had (%s); run `modprobe loop`, and in a container share the host's /dev",
                   strerror(errno));
}

int loopdev_open(const char *file, struct short_text *ret_device, struct err *err) {
    struct search search = { .device = ret_device, .fd = -1 };
    scoped(drop_fd) int file_fd = open(file, O_RDWR | O_CLOEXEC);
    if (file_fd < 0 || fstat(file_fd, &search.file) < 0)
        return err_set(err, ERR_INTERNAL, errno, "cannot open %s", file);
    uint64_t deadline_ms = clock_monotonic_ms() + RELEASE_TIMEOUT_MS;
    do { /* Locked with no device to be found means that the device is on its way out. */
        if (flock(file_fd, LOCK_EX | LOCK_NB) == 0) return attach(file_fd, deadline_ms, ret_device, err);
        if (errno != EWOULDBLOCK) return err_set(err, ERR_INTERNAL, errno, "cannot lock %s", file);
        if (kernel_each_entry(AT_FDCWD, "/sys/block", consider_device, &search, err) < 0) return -1;
        if (search.fd >= 0) return search.fd;
    } while (kernel_pause_until(deadline_ms));
    return still_in_use(file, err);
}

int loopdev_await_release(const char *file, struct err *err) {
    scoped(drop_fd) int file_fd = open(file, O_RDWR | O_CLOEXEC);
    if (file_fd < 0) return errno == ENOENT ? 0 : err_set(err, ERR_INTERNAL, errno, "cannot open %s", file);
    uint64_t deadline_ms = clock_monotonic_ms() + RELEASE_TIMEOUT_MS;
    while (flock(file_fd, LOCK_EX | LOCK_NB) < 0)
        if (!kernel_pause_until(deadline_ms)) return still_in_use(file, err);
    return 0;
}
