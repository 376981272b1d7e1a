/* List and MakeDirectory. */
#include "common/base/text.h"
#include "nodelet/init/file/handlers.h"
#include "nodelet/init/file/info.h"
#include "nodelet/init/file/page.h"
#include "nodelet/init/file/place.h"
#include "proto/tree/path.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>

#define FILE_PAGE_BYTES_MAX (1 * MIB)

static void drop_dir(DIR **dir) {
    if (*dir) (void)closedir(*dir);
}

static int pick_names(DIR *dir, struct file_page *page) {
    for (;;) {
        errno = 0;
        const struct dirent *entry = readdir(dir);
        if (!entry) break;
        if (!text_equal(entry->d_name, ".") && !text_equal(entry->d_name, "..")) file_page_offer(page, entry->d_name);
    }
    if (errno) return -1;
    file_page_finish(page);
    return 0;
}

static int add_entry(struct file_job *job, int dir_fd, const char *directory, const char *name, struct err *err) {
    scoped(drop_mem) char *path = tree_path_join(directory, name);
    scoped(file_info_free) struct file_info info = { 0 };
    if (file_info_read(&info, dir_fd, name, path, false) < 0)
        return errno == ENOENT ? 0 : tree_path_fail(err, errno, "examine", path);
    Bothy__V1__FileServiceListResponse part = BOTHY__V1__FILE_SERVICE_LIST_RESPONSE__INIT;
    part.files = (Bothy__V1__FileInfo *[]){ &info.message };
    part.n_files = 1;
    message_pack(&part, &job->batch);
    return 0;
}

int file_list(struct file_job *job, const void *message, struct err *err) {
    const Bothy__V1__FileServiceListRequest *request = message;
    scoped(drop_mem) char *path = place_resolve(request->path, NULL, err);
    scoped(file_page_free) struct file_page page = { 0 };
    if (!path || file_page_begin(&page, request->page_size, request->page_token, err) < 0) return -1;
    scoped(drop_dir) DIR *dir = opendir(path);
    if (!dir || pick_names(dir, &page) < 0) return tree_path_fail(err, errno, "list", path);

    size_t done = 0;
    while (done < page.count && job->batch.len < FILE_PAGE_BYTES_MAX)
        if (add_entry(job, dirfd(dir), path, page.names[done++], err) < 0) return -1;
    scoped(drop_mem) char *token = file_page_token(page.more || done < page.count ? page.names[done - 1] : "");
    Bothy__V1__FileServiceListResponse response = BOTHY__V1__FILE_SERVICE_LIST_RESPONSE__INIT;
    response.next_page_token = token;
    return file_job_send(job, &response, err);
}

/* 1 if it made it, 0 if it was there, or -1 with errno set. */
static int make_directory(const char *path, mode_t mode) {
    struct stat status;
    if (mkdir(path, mode ? mode : 0755) == 0) return mode && chmod(path, mode) < 0 ? -1 : 1;
    if (errno != EEXIST) return -1;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode) ? 0 : (errno = EEXIST, -1);
}

int file_make_directory(struct file_job *job, const void *message, struct err *err) {
    const Bothy__V1__FileServiceMakeDirectoryRequest *request = message;
    scoped(drop_mem) char *path = place_resolve(request->path, "path", err);
    if (!path || place_check_mode(request->mode, err) < 0) return -1;
    bool made_parents;
    scoped(drop_fd) int parent_fd = place_open_parent(path, &made_parents);
    int made = parent_fd < 0 ? -1 : make_directory(path, request->mode);
    /* One that was there may be a moment old, and the caller now relies on it just the same. */
    scoped(file_info_free) struct file_info info = { 0 };
    if (made < 0 || place_commit(job->flush, parent_fd) < 0 || file_info_read(&info, AT_FDCWD, path, path, true) < 0)
        return tree_path_fail(err, errno, "make the directory", path);
    Bothy__V1__FileServiceMakeDirectoryResponse response = BOTHY__V1__FILE_SERVICE_MAKE_DIRECTORY_RESPONSE__INIT;
    response.info = &info.message;
    response.created = made;
    return file_job_send(job, &response, err);
}
