/* The handlers in this process, where the sanitizers see them. tests/e2e has them in a real workspace. */
#include "nodelet/init/file/copy.h"
#include "nodelet/init/file/handlers.h"
#include "tests/unit/nodelet/init/file/scratch.h"

#include <fcntl.h>
#include <sys/socket.h>

struct rig {
    struct peer peer;
    struct file_job job;
    int client_fd;
};

static void rig_open(struct rig *rig, enum method_id method) {
    int fds[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, fds), 0);
    *rig = (struct rig){ .peer.port.fd = fds[0], .client_fd = fds[1] };
    rig->job = (struct file_job){ .peer = &rig->peer, .method = method_get(method), .flush.window_bytes = MIB };
    frame_append(&rig->peer.in, FRAME_FINISH, slice_str(""));
}

static void rig_close(struct rig *rig) {
    peer_close(&rig->peer);
    buf_free(&rig->job.batch);
    drop_fd(&rig->client_fd);
}

/* All of its responses as one, which must fit in a socket's buffer. */
static void *call(enum method_id method, file_handler_fn *handler, const void *request) {
    scoped(rig_close) struct rig rig;
    rig_open(&rig, method);
    struct err err;
    assert_ok(handler(&rig.job, request, &err), &err);
    static uint8_t sent[128 * KIB];
    ssize_t len = read(rig.client_fd, sent, sizeof sent);
    assert_true(len > 0);
    scoped(buf_free) struct buf bodies = { 0 };
    struct frame frame;
    for (struct slice rest = slice_of(sent, (size_t)len), used; frame_parse(rest, MIB, &frame, &err) > 0;) {
        buf_append(&bodies, frame.body);
        (void)slice_take(&rest, FRAME_HEAD_BYTES + frame.body.len, &used);
    }
    return message_unpack(method_response(rig.job.method), buf_slice(&bodies), &err);
}

#define PATH(variable, name) scoped(drop_mem) char *variable = mem_printf("%s/%s", (char *)*state, name)

#define DESCRIBE "find . -printf '%p %y %m %n %l %U %s\\n' | sed '/ d /s/ [0-9]*$//' | sort"
#define FURNISH \
    "mkdir -p a/locked; cd a; echo text >locked/f; ln locked/f twin; ln -s nowhere link; truncate -s 9000 holes; " \
    "chmod 4750 holes; chmod 555 locked"

static void written_file_is_read_and_listed(void **state) {
    PATH(path, "new/../new/f");
    Bothy__V1__FileServiceWriteRequest write = BOTHY__V1__FILE_SERVICE_WRITE_REQUEST__INIT;
    write.path = path;
    write.content = bytes_of_slice(slice_str("one\n"));
    message_free(call(METHOD_FILE_WRITE, file_write, &write));
    write.append = true;
    message_free(call(METHOD_FILE_WRITE, file_write, &write));

    Bothy__V1__FileServiceReadRequest read = BOTHY__V1__FILE_SERVICE_READ_REQUEST__INIT;
    read.path = path;
    read.offset_bytes = 2;
    scoped(drop_message) Bothy__V1__FileServiceReadResponse *content = call(METHOD_FILE_READ, file_read, &read);
    assert_true(slice_equal(slice_of_bytes(content->content), slice_str("e\none\n")));
    assert_string_equal(content->info->path + strlen(*state), "/new/f");

    Bothy__V1__FileServiceListRequest list = BOTHY__V1__FILE_SERVICE_LIST_REQUEST__INIT;
    list.path = *state;
    scoped(drop_message) Bothy__V1__FileServiceListResponse *page = call(METHOD_FILE_LIST, file_list, &list);
    assert_int_equal(page->n_files, 1);
    assert_string_equal(page->files[0]->name, "new");
}

static void tar_comes_back_as_it_went(void **state) {
    (void)sh(FURNISH);
    PATH(from, "a/.");
    PATH(to, "b");
    Bothy__V1__FileServiceDownloadTarRequest pack = BOTHY__V1__FILE_SERVICE_DOWNLOAD_TAR_REQUEST__INIT;
    pack.path = from;
    pack.gzip = true;
    scoped(drop_message) Bothy__V1__FileServiceDownloadTarResponse *archive =
        call(METHOD_FILE_DOWNLOAD_TAR, file_download_tar, &pack);
    Bothy__V1__FileServiceUploadTarRequest unpack = BOTHY__V1__FILE_SERVICE_UPLOAD_TAR_REQUEST__INIT;
    unpack.path = to;
    unpack.content = archive->content;
    message_free(call(METHOD_FILE_UPLOAD_TAR, file_upload_tar, &unpack));
    scoped(drop_mem) char *expected = mem_strdup(sh("diff -r --no-dereference a b; cd a; " DESCRIBE));
    assert_string_equal(sh("cd b; " DESCRIBE), expected);
}

static void copy_for_a_move_keeps_everything(void **state) {
    (void)sh(FURNISH "; mkfifo -m 666 pipe; truncate -s 1G holes; echo end >>holes");
    scoped(rig_close) struct rig rig;
    rig_open(&rig, METHOD_FILE_MOVE);
    struct err err;
    assert_ok(copy_to_move(&rig.job, "a", "b", &(struct draft){ AT_FDCWD, -1, "b" }, &err), &err);
    scoped(drop_mem) char *expected = mem_strdup(sh("cd a; " DESCRIBE "; stat -c %y . * locked/f"));
    assert_string_equal(sh("cd b; " DESCRIBE "; stat -c %y . * locked/f"), expected);
    assert_string_equal(sh("tail -c 4 b/holes; test $(du -k b/holes | cut -f 1) -lt 4096"), "end\n");

    drop_fd(&rig.client_fd);
    assert_int_equal(copy_to_move(&rig.job, "a", "c", &(struct draft){ AT_FDCWD, -1, "c" }, &err), -1);
    assert_err(&err, ERR_CANCELED, "cancelled");
}

static void tree_of_any_depth_is_removed(void **state) {
    const char *names[] = { "d", "0123456789012345678901234567890123456789012345678901234567890123456789012345678901" };
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        assert_int_equal(mkdir("top", 0755) | chdir("top"), 0);
        for (int depth = 0; depth < 700; depth++)
            assert_int_equal(symlink(*state, "link") | mkdir(names[i], 0755) | chdir(names[i]), 0);
        assert_int_equal(chdir(*state), 0);
        (void)sh(": >kept");
        PATH(path, "top");
        Bothy__V1__FileServiceRemoveRequest request = BOTHY__V1__FILE_SERVICE_REMOVE_REQUEST__INIT;
        request.path = path;
        request.recursive = true;
        message_free(call(METHOD_FILE_REMOVE, file_remove, &request));
        assert_string_equal(sh("ls -A"), "kept\n");
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        scratch_test(written_file_is_read_and_listed),
        scratch_test(tar_comes_back_as_it_went),
        scratch_test(copy_for_a_move_keeps_everything),
        scratch_test(tree_of_any_depth_is_removed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
