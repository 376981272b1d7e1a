#include "nodelet/init/file/serve.h"

#include "common/base/text.h"
#include "nodelet/init/child.h"
#include "nodelet/init/user.h"
#include "proto/tree/path.h"
#include "proto/tree/reader.h"
#include "proto/tree/writer.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/prctl.h>

/* Small files share a message, up to about this size. */
#define BATCH_BYTES (32 * KIB)

static int act_as(const char *name, enum user_role role, struct err *err) {
    struct user user;
    return user_resolve(name, &user, err) < 0 ? -1 : user_assume(&user, role, err);
}

static int await_request(struct peer *peer, enum method_id method, void *ret_request, struct err *err) {
    int rc = peer_await(peer, method_request(method_get(method)), ret_request, err);
    return rc == 0 ? err_set(err, ERR_INVALID_ARGUMENT, 0, "the call ended before its first message") : rc;
}

static int write_files(struct tree_writer *writer, const Bothy__V1__FileServiceUploadRequest *request, bool own_paths,
                       struct err *err) {
    for (size_t i = 0; i < request->n_files; i++) {
        Bothy__V1__File file = *request->files[i];
        bool from_work_dir = own_paths && *file.path && *file.path != '/';
        scoped(drop_mem) char *path = tree_path_join(from_work_dir ? WORK_DIR : "", file.path);
        file.path = path;
        if (tree_writer_add(writer, &file, err) < 0) return -1;
    }
    return 0;
}

static int upload(struct peer *peer, bool override_permissions, struct err *err) {
    scoped(drop_message) Bothy__V1__FileServiceUploadRequest *request = NULL;
    scoped(drop_fd) int root_fd = open("/", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (await_request(peer, METHOD_FILE_UPLOAD, &request, err) < 0) return -1;
    if (act_as(request->user, override_permissions ? USER_FOR_FILES_OWNED : USER_FOR_FILES, err) < 0) return -1;

    bool own_paths = !*request->destination;
    scoped(drop_mem) char *destination = child_path(request->destination);
    struct tree_writer_options options = { .placement = own_paths ? TREE_OWN_PATHS : TREE_LIKE_CP,
                                           .destination = destination,
                                           .keep_setid = true };
    scoped(drop_tree_writer) struct tree_writer *writer = tree_writer_new(AT_FDCWD, &options);
    for (int more = 1; more;) {
        if (write_files(writer, request, own_paths, err) < 0) return -1;
        message_free(take_ptr(&request));
        if ((more = peer_await(peer, &bothy__v1__file_service_upload_request__descriptor, &request, err)) < 0)
            return -1;
    }
    if (tree_writer_finish(writer, err) < 0) return -1;
    /* One commit for the whole tree. A sandbox's inputs need none: nothing there outlasts a power cut. */
    if (!override_permissions && syncfs(root_fd) < 0) return tree_path_fail(err, errno, "save", "the uploaded files");

    Bothy__V1__FileServiceUploadResponse response = BOTHY__V1__FILE_SERVICE_UPLOAD_RESPONSE__INIT;
    response.file_count = tree_writer_totals(writer).file_count;
    response.content_bytes = tree_writer_totals(writer).content_bytes;
    frame_append_message(&peer->out, FRAME_MESSAGE, &response);
    return 0;
}

static int send_batch(struct peer *peer, struct buf *batch, struct err *err) {
    if (batch->len) frame_append(&peer->out, FRAME_MESSAGE, buf_slice(batch));
    buf_consume(batch, batch->len);
    return peer_drain(peer, err);
}

static int download(struct peer *peer, struct err *err) {
    scoped(drop_message) Bothy__V1__FileServiceDownloadRequest *request = NULL;
    if (await_request(peer, METHOD_FILE_DOWNLOAD, &request, err) < 0) return -1;
    if (!*request->path) return err_set(err, ERR_INVALID_ARGUMENT, 0, "`path` is empty; name a file or a directory");
    if (act_as(request->user, USER_FOR_FILES, err) < 0) return -1;

    scoped(drop_mem) char *path = child_path(request->path);
    scoped(drop_tree_reader) struct tree_reader *reader = NULL;
    if (tree_reader_open(AT_FDCWD, path, NULL, &reader, err) < 0) return -1;
    /* Messages packed one after another read as one message that has all their files. */
    scoped(buf_free) struct buf batch = { 0 };
    int rc;
    for (const Bothy__V1__File *file; (rc = tree_reader_next(reader, &file, err)) > 0;) {
        Bothy__V1__FileServiceDownloadResponse response = BOTHY__V1__FILE_SERVICE_DOWNLOAD_RESPONSE__INIT;
        response.files = (Bothy__V1__File **)&file;
        response.n_files = 1;
        message_pack(&response, &batch);
        if (batch.len >= BATCH_BYTES && send_batch(peer, &batch, err) < 0) return -1;
    }
    return rc < 0 ? -1 : send_batch(peer, &batch, err);
}

int file_serve(struct peer *peer, enum method_id method, const Bothy__Internal__V1__CallHeader *header,
               struct err *err) {
    pid_t pid = child_fork(NULL, peer->port.fd, "the transfer", err);
    if (pid != 0) return pid < 0 ? -1 : 0;

    peer->port.fd = CHILD_KEPT_FD;
    (void)prctl(PR_SET_NAME, "bothy-files");
    child_offer_to_oom_killer();
    int rc = method == METHOD_FILE_UPLOAD ? upload(peer, header->override_permissions, err) : download(peer, err);
    frame_append_close(&peer->out, rc < 0 ? err : NULL);
    /* Closing before the FINISH would fail the nodelet's writes, perhaps before it has read the result. */
    void *ignored;
    if (peer_drain(peer, err) == 0)
        while (!peer->finished && peer_await(peer, NULL, &ignored, err) > 0) continue;
    _exit(0);
}
