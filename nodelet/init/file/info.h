/* A FileInfo message, and the strings that it points to. */
#pragma once

#include "bothy/v1/file.pb-c.h"

#include <stdbool.h>
#include <sys/stat.h>

/* A zeroed one is empty. It must not be moved once it is filled. */
struct file_info {
    Bothy__V1__FileInfo message;
    Google__Protobuf__Timestamp modify_time;
};

/* `path` is absolute, and the kernel's bytes. Not for a symbolic link. */
void file_info_from_status(struct file_info *info, const char *path, const struct stat *status);
/* Of `name` in that directory, which is known as `path`. Returns -1 with errno set. */
int file_info_read(struct file_info *info, int dir_fd, const char *name, const char *path, bool follow);
void file_info_free(struct file_info *info); /* Fits scoped(). */
