/* Trees, as messages: FileService's Upload and Download. */
#include "common/base/text.h"
#include "proto/tree/reader.h"
#include "proto/tree/writer.h"
#include "tools/sdk/c/calls/content.h"
#include "tools/sdk/c/calls/request.h"

#include <fcntl.h>

typedef Bothy__V1__FileServiceUploadRequest UploadRequest;

static int read_copy(struct bothy_copy *copy, const struct bothy_copy *given, struct err *err) {
    if (options_read(copy, given, err) < 0) return -1;
    if (!is_set(copy->local)) return err_set(err, ERR_INVALID_ARGUMENT, 0, "the copy has no local path; give one");
    if (!is_set(copy->remote)) copy->remote = ".";
    return 0;
}

static int send_tree(struct bothy *client, struct tree_reader *reader, uint64_t total_bytes, struct err *err) {
    uint64_t done_bytes = 0;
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
        client_report_progress(client, done_bytes += file->content.len, total_bytes);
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
    request.override_permissions = copy.override_permissions;
    uint64_t total_bytes = content_measure(client, copy.local);
    bool sent = client_begin(client, METHOD_FILE_UPLOAD, &request, &err) == 0 &&
                send_tree(client, reader, total_bytes, &err) == 0;
    tree_reader_free(reader);
    void *response = sent ? client_answer(client, &err) : NULL;
    client_end(client, response ? 0 : -1, &err, error);
    return result_item(response, &copied_type);
}

static int receive_tree(struct bothy *client, struct tree_writer *writer, const char *root, struct err *err) {
    call_finish(client_call(client));
    const Bothy__V1__FileServiceDownloadResponse *response;
    uint64_t total_bytes = 0;
    int got;
    while ((got = client_receive(client, &response, err)) > 0) {
        total_bytes = total_bytes ?: response->total_bytes;
        for (size_t i = 0; i < response->n_files; i++) {
            const Bothy__V1__File *file = response->files[i];
            /* An honest workspace follows a link at the root. One left here would lead the next copy elsewhere. */
            if (file->type == BOTHY__V1__FILE_TYPE__FILE_TYPE_SYMLINK && text_equal(file->path, root))
                return err_set(err, ERR_MALFORMED, 0, "the workspace sent a link in place of %s; do not trust it",
                               root);
            if (tree_writer_add(writer, file, err) < 0) return -1;
        }
        client_report_progress(client, tree_writer_totals(writer).content_bytes, total_bytes);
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
    request.measure = client_wants_progress(client);
    const char *root = pool_keep(&pool, tree_root_name(request.path));
    struct tree_writer *writer = tree_writer_new(
        AT_FDCWD, &(struct tree_writer_options){ .placement = TREE_LIKE_CP, .destination = copy.local, .root = root });
    bool done = client_begin(client, METHOD_FILE_DOWNLOAD, &request, &err) == 0 &&
                receive_tree(client, writer, root, &err) == 0;
    struct tree_totals totals = tree_writer_totals(writer);
    tree_writer_free(writer);
    return client_end(client, done ? 0 : -1, &err, error) < 0 ? NULL
                                                              : content_totals(totals.file_count, totals.content_bytes);
}
