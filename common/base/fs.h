/* Blocking file calls on paths that we chose. Never pass these a tenant's path. dir_fd may be AT_FDCWD. */
#pragma once

#include "common/base/buf.h"
#include "common/base/err.h"

#include <fcntl.h>
#include <sys/types.h>

/* Appends the whole file. ERR_FILE_NOT_FOUND if it is missing, ERR_TOO_BIG past max_bytes. */
int fs_read(int dir_fd, const char *path, size_t max_bytes, struct buf *out, struct err *err);
/* The first line of a small file, such as a password's, without its end or a byte-order mark. The caller frees it. */
char *fs_read_line(const char *path, struct err *err);

/* Writes all of it to a blocking descriptor. Returns -1 with errno set. */
int fs_write_all(int fd, struct slice bytes);
/* Whether closing a TCP socket resets it, so that what was cut short does not look whole. */
void fs_reset_at_close(int socket_fd, bool resets);
/* Replaces the file in one step, durably: after a power cut it holds the old bytes or the new. */
int fs_replace(int dir_fd, const char *path, struct slice bytes, mode_t mode, struct err *err);
/* Makes the directory and its missing parents. */
int fs_make_dirs(int dir_fd, const char *path, mode_t mode, struct err *err);
/* Removes a file or tree, following no link and entering no other file system. A missing one is no error. */
int fs_remove_tree(const char *path, struct err *err);
/* The directory of the running program, where the other programs are. The caller frees it. */
char *fs_program_dir(struct err *err);
