/* Upload and Download. */
#include "nodelet/init/file/transfer.h"

#include "nodelet/init/child.h"
#include "nodelet/init/file/handlers.h"
#include "proto/tree/path.h"

#include <fcntl.h>

typedef Bothy__V1__FileServiceUploadRequest UploadRequest;

struct tree_writer *transfer_new_writer(const struct file_job *job, enum tree_placement placement,
                                        const char *destination) {
    return tree_writer_new(AT_FDCWD, &(struct tree_writer_options){ .placement = placement,
                                                                    .destination = destination,
                                                                    .keep_setid = true,
                                                                    .refuse_devices = true,
                                                                    .flush = job->flush });
}

int transfer_open_reader(const char *text, struct tree_reader **ret_reader, struct err *err) {
    if (!*text) return err_set(err, ERR_INVALID_ARGUMENT, 0, "`path` is empty; name a file or a directory");
    scoped(drop_mem) char *path = child_path(text);
    return tree_reader_open(AT_FDCWD, path, NULL, ret_reader, err);
}

static char *from_work_dir(const char *path) {
    return tree_path_join(*path && *path != '/' ? child_work_dir() : "", path);
}

static int write_files(struct tree_writer *writer, const UploadRequest *request, bool own_paths, struct err *err) {
    for (size_t i = 0; i < request->n_files; i++) {
        Bothy__V1__File file = *request->files[i];
        scoped(drop_mem) char *path = own_paths ? from_work_dir(file.path) : NULL;
        scoped(drop_mem) char *first =
            own_paths && file.type == FILE_TYPE(HARD_LINK) ? from_work_dir(file.link_target) : NULL;
        if (path) file.path = path;
        if (first) file.link_target = first;
        if (tree_writer_add(writer, &file, err) < 0) return -1;
    }
    return 0;
}

int file_upload(struct file_job *job, const void *message, struct err *err) {
    const UploadRequest *request = message;
    bool own_paths = !*request->destination;
    scoped(drop_mem) char *destination = child_path(request->destination);
    scoped(drop_tree_writer) struct tree_writer *writer =
        transfer_new_writer(job, own_paths ? TREE_OWN_PATHS : TREE_LIKE_CP, destination);
    scoped(drop_message) UploadRequest *later = NULL;
    for (int more = 1; more; request = later)
        if (write_files(writer, request, own_paths, err) < 0 || (more = file_job_receive(job, &later, err)) < 0)
            return -1;
    if (tree_writer_finish(writer, err) < 0) return -1;

    Bothy__V1__FileServiceUploadResponse response = BOTHY__V1__FILE_SERVICE_UPLOAD_RESPONSE__INIT;
    response.file_count = tree_writer_totals(writer).file_count;
    response.content_bytes = tree_writer_totals(writer).content_bytes;
    return file_job_send(job, &response, err);
}

int file_download(struct file_job *job, const void *message, struct err *err) {
    const Bothy__V1__FileServiceDownloadRequest *request = message;
    scoped(drop_tree_reader) struct tree_reader *reader = NULL;
    if (transfer_open_reader(request->path, &reader, err) < 0) return -1;
    scoped(drop_mem) char *path = child_path(request->path);
    struct tree_totals totals = { 0 };
    if (request->measure && tree_measure(AT_FDCWD, path, &totals, err) < 0) return -1;

    Bothy__V1__FileServiceDownloadResponse response = BOTHY__V1__FILE_SERVICE_DOWNLOAD_RESPONSE__INIT;
    response.total_bytes = totals.content_bytes;
    const Bothy__V1__File *file;
    response.files = (Bothy__V1__File **)&file;
    response.n_files = 1;
    int rc;
    for (; (rc = tree_reader_next(reader, &file, err)) > 0; response.total_bytes = 0)
        if (file_job_batch(job, &response, err) < 0) return -1;
    response.n_files = 0;
    return rc < 0 || job->batch.len == 0 ? rc : file_job_send(job, &response, err);
}
