#include "tests/fuzz/support/box.h"

#include "common/base/fs.h"
#include "tests/fuzz/support/fuzz.h"

#include <ftw.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/stat.h>

#define LONG_AGO_S 1000

static char *base; /* A path to the tmpfs. */
static int base_fd;
static size_t outside_count;

static void confine(void) {
    /* The working directory stays in the old namespace, so that libFuzzer can save a failing input. */
    scoped(drop_fd) int work_fd = open(".", O_PATH | O_CLOEXEC);
    struct mount_attr read_only = { .attr_set = MOUNT_ATTR_RDONLY, .propagation = MS_PRIVATE };
    require(work_fd >= 0 && unshare(CLONE_NEWNS) == 0 && fchdir(work_fd) == 0);
    require(mount_setattr(AT_FDCWD, "/", AT_RECURSIVE, &read_only, sizeof read_only) == 0);
    scoped(drop_fd) int tmpfs_fd = fsopen("tmpfs", FSOPEN_CLOEXEC);
    require(fsconfig(tmpfs_fd, FSCONFIG_SET_STRING, "size", "16M", 0) == 0);
    require(fsconfig(tmpfs_fd, FSCONFIG_CMD_CREATE, NULL, NULL, 0) == 0);
    require((base_fd = fsmount(tmpfs_fd, FSMOUNT_CLOEXEC, 0)) >= 0);
    base = mem_printf("/proc/self/fd/%d/.", base_fd);
}

static void age(const char *path) {
    require(utimensat(base_fd, path, (struct timespec[]){ { LONG_AGO_S, 0 }, { LONG_AGO_S, 0 } }, 0) == 0);
}

static void furnish(void) {
    struct err err;
    require(mkdirat(base_fd, "outside", 0700) == 0 && mkdirat(base_fd, "home", 0700) == 0);
    require(fs_replace(base_fd, "outside/file", slice_str("kept"), 0700, &err) == 0);
    age("outside/file");
    age("outside");
}

static int inspect(const char *path, const struct stat *status, int kind, struct FTW *position) {
    const char *name = path + strlen(base);
    if (text_equal(name, "/home/to") || text_after(name, "/home/to/")) {
        require(!(status->st_mode & (S_ISUID | S_ISGID)));
        require(S_ISREG(status->st_mode) || S_ISDIR(status->st_mode) || (S_ISLNK(status->st_mode) && name[8]));
    } else if (name[0]) {
        outside_count++;
        require((status->st_mode & ALLPERMS) == 0700 && (text_equal(name, "/home") || status->st_mtime == LONG_AGO_S));
    }
    return 0;
}

int box_open(bool exists) {
    if (!base) {
        confine();
        furnish();
    }
    if (exists)
        require(mkdirat(base_fd, "home/to", 0755) == 0 && symlinkat("../../outside", base_fd, "home/to/link") == 0);
    return base_fd;
}

void box_check(void) {
    struct stat file;
    outside_count = 0;
    require(nftw(base, inspect, 16, FTW_PHYS) == 0 && outside_count == 3);
    require(fstatat(base_fd, "outside/file", &file, 0) == 0 && file.st_nlink == 1);
    scoped(drop_mem) char *destination = mem_printf("%s/home/to", base);
    struct err err;
    require(fs_remove_tree(destination, &err) == 0);
}
