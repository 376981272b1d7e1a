/* Stat and Read. */
#include "nodelet/init/file/handlers.h"
#include "nodelet/init/file/info.h"
#include "nodelet/init/file/place.h"
#include "proto/tree/path.h"
#include "proto/tree/reader.h"
#include "proto/tree/walk.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/param.h>

int file_stat(struct file_job *job, const void *message, struct err *err) {
    const Bothy__V1__FileServiceStatRequest *request = message;
    scoped(drop_mem) char *path = place_resolve(request->path, "path", err);
    if (!path) return -1;
    /* As for the kernel, "x/" is the directory that x leads to. */
    bool directory = tree_path_wants_directory(request->path);
    scoped(file_info_free) struct file_info info = { 0 };
    if (file_info_read(&info, AT_FDCWD, path, path, request->follow_link || directory) < 0)
        return tree_path_fail(err, errno, "examine", path);
    if (directory && info.message.type != FILE_TYPE(DIRECTORY)) return tree_path_fail(err, ENOTDIR, "examine", path);
    Bothy__V1__FileServiceStatResponse response = BOTHY__V1__FILE_SERVICE_STAT_RESPONSE__INIT;
    response.info = &info.message;
    return file_job_send(job, &response, err);
}

/* Stopping at today's size ends the reading of a growing log. Files in /proc have content but no size. */
static uint64_t bytes_to_read(const Bothy__V1__FileServiceReadRequest *request, const struct stat *status) {
    uint64_t end = status->st_size ? (uint64_t)status->st_size : INT64_MAX;
    uint64_t left = end - MIN(request->offset_bytes, end);
    return request->length_bytes ? MIN(request->length_bytes, left) : left;
}

int file_read(struct file_job *job, const void *message, struct err *err) {
    const Bothy__V1__FileServiceReadRequest *request = message;
    scoped(drop_mem) char *path = place_resolve(request->path, "path", err);
    if (!path) return -1;
    struct stat status;
    scoped(drop_fd) int fd = tree_open_regular(AT_FDCWD, path, true, &status);
    if (fd < 0) return tree_path_fail(err, errno, "read", path);
    scoped(file_info_free) struct file_info info = { 0 };
    file_info_from_status(&info, path, &status);

    Bothy__V1__FileServiceReadResponse response = BOTHY__V1__FILE_SERVICE_READ_RESPONSE__INIT;
    response.info = &info.message;
    scoped(drop_mem) uint8_t *room = mem_resize(NULL, TREE_PART_BYTES, 1);
    uint64_t at = request->offset_bytes, left = bytes_to_read(request, &status);
    do {
        ssize_t n = left ? TEMP_FAILURE_RETRY(pread(fd, room, MIN(left, TREE_PART_BYTES), (off_t)at)) : 0;
        if (n < 0) return tree_path_fail(err, errno, "read", path);
        if (n == 0 && !response.info) break;
        response.content = bytes_of_slice(slice_of(room, (size_t)n));
        if (file_job_send(job, &response, err) < 0) return -1;
        response.info = NULL;
        at += (uint64_t)n;
        left = n ? left - (uint64_t)n : 0;
    } while (left > 0);
    return 0;
}
