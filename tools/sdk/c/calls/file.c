/* FileService. */
#include "common/base/text.h"
#include "proto/tree/reader.h"
#include "proto/tree/writer.h"
#include "tools/sdk/c/calls/request.h"

#include <fcntl.h>

typedef Bothy__V1__FileServiceUploadRequest UploadRequest;
typedef Bothy__V1__FileServiceUploadResponse UploadResponse;

static int read_copy(struct bothy_copy *copy, const struct bothy_copy *given, struct err *err) {
    if (options_read(copy, given, err) < 0) return -1;
    if (!is_set(copy->local)) return err_set(err, ERR_INVALID_ARGUMENT, 0, "the copy has no local path; give one");
    if (!is_set(copy->remote)) copy->remote = ".";
    return 0;
}

static const struct bothy_copied *copied(UploadResponse *totals) {
    struct bothy_copied *result = result_new(sizeof *result, totals);
    *result = (struct bothy_copied){ totals->file_count, totals->content_bytes };
    return result;
}

static int send_tree(struct bothy *client, struct tree_reader *reader, struct err *err) {
    /* If the cluster has answered early, its answer says why. */
    while (!call_peer_closed(client_call(client))) {
        if (!call_has_room(client_call(client))) {
            if (client_wait(client, err) < 0) return -1;
            continue;
        }
        const Bothy__V1__File *file;
        int got = tree_reader_next(reader, &file, err);
        if (got <= 0) return got;
        UploadRequest request = BOTHY__V1__FILE_SERVICE_UPLOAD_REQUEST__INIT;
        request.n_files = 1;
        request.files = (Bothy__V1__File **)&file;
        if (client_send(client, &request, err) < 0) return -1;
    }
    return 0;
}

const struct bothy_copied *bothy_file_upload(struct bothy *client, const struct bothy_copy *given,
                                             struct bothy_error *error) {
    struct bothy_copy copy;
    struct tree_reader *reader;
    struct err err;
    if (read_copy(&copy, given, &err) < 0 || tree_reader_open(AT_FDCWD, copy.local, NULL, &reader, &err) < 0)
        return client_refuse(client, &err, error);
    scoped(pool_free) struct pool pool = { 0 };
    UploadRequest request = BOTHY__V1__FILE_SERVICE_UPLOAD_REQUEST__INIT;
    request.workspace = (char *)copy.workspace;
    request.destination = request_text(&pool, copy.remote);
    request.user = request_text(&pool, copy.user);
    bool sent = client_begin(client, METHOD_FILE_UPLOAD, &request, &err) == 0 && send_tree(client, reader, &err) == 0;
    tree_reader_free(reader);
    UploadResponse *response = sent ? client_answer(client, &err) : NULL;
    client_end(client, response ? 0 : -1, &err, error);
    return response ? copied(response) : NULL;
}

static int receive_tree(struct bothy *client, struct tree_writer *writer, const char *root, struct err *err) {
    call_finish(client_call(client));
    const Bothy__V1__FileServiceDownloadResponse *response;
    int got;
    while ((got = client_receive(client, &response, err)) > 0) {
        for (size_t i = 0; i < response->n_files; i++) {
            const Bothy__V1__File *file = response->files[i];
            /* An honest workspace follows a link at the root. One left here would lead the next copy elsewhere. */
            if (file->type == BOTHY__V1__FILE_TYPE__FILE_TYPE_SYMLINK && text_equal(file->path, root))
                return err_set(err, ERR_MALFORMED, 0, "the workspace sent a link in place of %s; do not trust it",
                               root);
            if (tree_writer_add(writer, file, err) < 0) return -1;
        }
    }
    return got < 0 ? -1 : tree_writer_finish(writer, err);
}

const struct bothy_copied *bothy_file_download(struct bothy *client, const struct bothy_copy *given,
                                               struct bothy_error *error) {
    struct bothy_copy copy;
    struct err err;
    if (read_copy(&copy, given, &err) < 0) return client_refuse(client, &err, error);
    scoped(pool_free) struct pool pool = { 0 };
    Bothy__V1__FileServiceDownloadRequest request = BOTHY__V1__FILE_SERVICE_DOWNLOAD_REQUEST__INIT;
    request.workspace = (char *)copy.workspace;
    request.path = request_text(&pool, copy.remote);
    request.user = request_text(&pool, copy.user);
    const char *root = pool_keep(&pool, tree_root_name(request.path));
    struct tree_writer *writer = tree_writer_new(
        AT_FDCWD, &(struct tree_writer_options){ .placement = TREE_LIKE_CP, .destination = copy.local, .root = root });
    bool done = client_begin(client, METHOD_FILE_DOWNLOAD, &request, &err) == 0 &&
                receive_tree(client, writer, root, &err) == 0;
    /* A download has no summary of its own in the API, so it is reported as an upload is. */
    UploadResponse totals = BOTHY__V1__FILE_SERVICE_UPLOAD_RESPONSE__INIT;
    totals.file_count = tree_writer_totals(writer).file_count;
    totals.content_bytes = tree_writer_totals(writer).content_bytes;
    tree_writer_free(writer);
    return client_end(client, done ? 0 : -1, &err, error) < 0 ? NULL : copied(message_clone(&totals));
}
