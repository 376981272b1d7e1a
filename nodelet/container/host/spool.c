#include "nodelet/container/host/spool.h"

#include "common/base/mem.h"
#include "nodelet/container/host/subvolume.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/fs.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <sys/stat.h>

#define SPOOL_FILE "output"
#define SLACK_BYTES (8 * MIB)
#define FOUND_BYTES_MAX (2 * GIB) /* More than any limit on output lets init keep. */

int spool_create(int dir_fd, const char *path, struct err *err) {
    if (subvolume_create_bare(dir_fd, path, err) < 0) return -1;
    scoped(drop_mem) char *file = mem_printf("%s/" SPOOL_FILE, path);
    scoped(drop_fd) int fd = openat(dir_fd, file, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    /* Init writes over old output, and copies of those blocks would count until the whole extent was gone. */
    if (fd >= 0 && ioctl(fd, FS_IOC_SETFLAGS, &(int){ FS_NOCOW_FL }) == 0) return 0;
    return errno == ENOSPC ? subvolume_pool_is_full(err) : err_set(err, ERR_INTERNAL, errno, "cannot make %s", file);
}

int spool_open(int dir_fd, const char *path, uint64_t output_bytes, struct err *err) {
    uint64_t id;
    scoped(drop_fd) int subvolume_fd = subvolume_open(dir_fd, path, &id, err);
    if (subvolume_fd < 0) return -1;
    scoped(drop_fd) int fd = openat(subvolume_fd, SPOOL_FILE, O_RDWR | O_NOFOLLOW | O_CLOEXEC);
    struct stat file;
    if (fd < 0 || fstat(fd, &file) < 0) return err_set(err, ERR_INTERNAL, errno, "cannot open the spool in %s", path);
    /* Trimming is a write too, so after the limit has been lowered the quota must still hold what is there. */
    uint64_t found_bytes = MIN((uint64_t)file.st_blocks * 512, FOUND_BYTES_MAX);
    uint64_t quota_bytes = MAX(output_bytes + output_bytes / 4, found_bytes) + SLACK_BYTES;
    return subvolume_set_quota(subvolume_fd, quota_bytes, err) < 0 ? -1 : take_fd(&fd);
}
