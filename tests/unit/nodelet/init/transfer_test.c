#include "tests/unit/nodelet/init/rig.h"

/* Sends `parts` messages with the same content. The file is left unfinished unless `whole`. */
static void send_file(struct client *client, const char *user, const char *path, struct slice content, size_t parts,
                      bool whole) {
    Bothy__V1__File file = BOTHY__V1__FILE__INIT;
    file.path = (char *)path;
    file.content = bytes_of_slice(content);
    Bothy__V1__FileServiceUploadRequest request = BOTHY__V1__FILE_SERVICE_UPLOAD_REQUEST__INIT;
    request.user = (char *)user;
    request.files = (Bothy__V1__File *[]){ &file };
    request.n_files = 1;
    for (size_t i = 1; i <= parts; i++) {
        file.more = i < parts || !whole;
        client_send(client, &request);
    }
}

static int upload(const char *user, bool override, const char *path, struct slice content, size_t parts,
                  struct err *err) {
    Bothy__Internal__V1__CallHeader header = BOTHY__INTERNAL__V1__CALL_HEADER__INIT;
    header.override_permissions = override;
    scoped(client_close) struct client client = client_open(METHOD_FILE_UPLOAD, &header);
    send_file(&client, user, path, content, parts, true);
    client_finish(&client);
    scoped(drop_message) Bothy__V1__FileServiceUploadResponse *response = client_next(&client, err);
    if (!response) return -1;
    assert_int_equal(response->file_count, 1);
    assert_int_equal(response->content_bytes, content.len * parts);
    assert_null(client_next(&client, err));
    return err->reason ? -1 : 0;
}

struct download {
    struct err err;
    size_t names, content_bytes;
};

static struct download download(const char *user, const char *path, const char *root) {
    Bothy__V1__FileServiceDownloadRequest request = BOTHY__V1__FILE_SERVICE_DOWNLOAD_REQUEST__INIT;
    request.user = (char *)user;
    request.path = (char *)path;
    scoped(client_close) struct client client = client_open(METHOD_FILE_DOWNLOAD, NULL);
    client_send(&client, &request);
    client_finish(&client);
    struct download result = { 0 };
    for (Bothy__V1__FileServiceDownloadResponse *part; (part = client_next(&client, &result.err)); message_free(part)) {
        if (result.names == 0) assert_string_equal(part->files[0]->path, root);
        for (size_t i = 0; i < part->n_files; i++) {
            result.names += *part->files[i]->path != '\0';
            result.content_bytes += part->files[i]->content.len;
        }
    }
    return result;
}

static void upload_has_the_permissions_of_its_user(void **state) {
    struct err err;
    assert_ok(upload("user", false, "a/f", slice_str("ab"), 3, &err), &err);
    assert_string_equal(shell("cat a/f; stat -c ' %u:%g' a a/f"), "ababab 1000:1000\n 1000:1000\n");
    assert_int_equal(upload("user", false, "/etc/passwd", slice_str("x"), 1, &err), -1);
    assert_err(&err, ERR_FILE_ACCESS_DENIED, "cannot write /etc/passwd");
    shell_as("root", "install -d -m 770 -g staff /shared");
    assert_ok(upload("user", false, "/shared/f", slice_str("x"), 1, &err), &err);
    assert_int_equal(upload("ghost", false, "f", slice_str("x"), 1, &err), -1);
    assert_err(&err, ERR_USER_NOT_FOUND, "ghost");
}

static void override_writes_anywhere_but_the_user_owns_it(void **state) {
    struct err err;
    assert_ok(upload("user", true, "/etc/new/f", slice_str("x"), 2, &err), &err);
    assert_string_equal(shell("stat -c %u:%g /etc/new/f"), "1000:1000\n");
}

static void download_has_the_permissions_of_its_user(void **state) {
    shell_as("root", "mkdir t; seq 200000 >t/big; cd t; touch $(seq 2000); echo x >/secret; chmod 600 /secret");
    struct download tree = download("user", "t/", "t");
    assert_int_equal(tree.err.reason, ERR_NONE);
    assert_int_equal(tree.names, 2002);
    assert_int_equal(tree.content_bytes, 1288895);
    assert_int_equal(download("root", "/secret", "secret").content_bytes, 2);
    struct download refused = download("user", "/secret", "");
    assert_err(&refused.err, ERR_FILE_ACCESS_DENIED, "/secret");
    refused = download("user", "absent", "");
    assert_err(&refused.err, ERR_FILE_NOT_FOUND, "/workspace/absent");
}

static void full_disk_is_reported_and_loses_nothing(void **state) {
    static const uint8_t part[MIB];
    shell("echo old >f");
    struct err err;
    assert_int_equal(upload("user", false, "f", slice_of(part, MIB), RIG_DISK_BYTES / MIB + 4, &err), -1);
    assert_err(&err, ERR_DISK_FULL, "cannot write /workspace/f");
    assert_string_equal(shell("ls -A; cat f"), "f\nold\n");
    shell("! yes >filler");
    assert_int_equal(download("user", "f", "f").content_bytes, 4);
    shell("rm filler");
}

static void cancelled_upload_leaves_nothing(void **state) {
    struct client client = client_open(METHOD_FILE_UPLOAD, NULL);
    send_file(&client, "user", "a/f", slice_str("x"), 2, false);
    shell_until("test -d a");
    client_close(&client);
    shell_until("! grep -qsx bothy-files /proc/[0-9]*/comm");
    assert_string_equal(shell("ls -A a"), "");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        rig_test(upload_has_the_permissions_of_its_user),   rig_test(override_writes_anywhere_but_the_user_owns_it),
        rig_test(download_has_the_permissions_of_its_user), rig_test(full_disk_is_reported_and_loses_nothing),
        rig_test(cancelled_upload_leaves_nothing),
    };
    return RIG_GROUP(tests);
}
