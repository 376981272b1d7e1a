#include "tools/cli/local/cluster/logfile.h"

#include "common/base/mem.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

int logfile_open(const char *path, struct err *err) {
    int fd = open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
    return fd < 0 ? err_set(err, ERR_INTERNAL, errno, "cannot open %s", path) : fd;
}

void logfile_rotate(const char *path, int fd) {
    struct stat st;
    if (fstat(fd, &st) < 0 || st.st_size < LOGFILE_BYTES_MAX) return;
    scoped(drop_mem) char *older = mem_printf("%s.1", path);
    (void)rename(path, older);
    struct err ignored;
    scoped(drop_fd) int fresh_fd = logfile_open(path, &ignored);
    if (fresh_fd >= 0) (void)dup3(fresh_fd, fd, fd > STDERR_FILENO ? O_CLOEXEC : 0);
}
