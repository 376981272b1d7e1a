#include "tests/unit/nodelet/tree/program/layers.h"

#include "common/base/fs.h"
#include "nodelet/container/host/mounts.h"
#include "nodelet/tree/program/diff/diff.h"
#include "nodelet/tree/program/overlay/marks.h"
#include "proto/wire/message.h"

static int add_word(int fd, char *word) {
    struct err err;
    if (fd < 0) return -1;
    if (*word == '-') return marks_make_whiteout(fd, word + 1);
    char *rest = word + strcspn(word, "=>!"), sign = *rest;
    *rest++ = '\0';
    if (sign == '=') return fs_replace(fd, word, slice_str(rest), 0644, &err);
    if (sign == '>') return symlinkat(rest, fd, word);
    if (mkdirat(fd, word, 0755) < 0) return -1;
    scoped(drop_fd) int dir_fd = openat(fd, word, O_RDONLY | O_CLOEXEC);
    return sign == '!' ? marks_make_opaque(dir_fd) : 0;
}

int layer_of(const char *words) {
    struct err err;
    scoped(drop_fd) int mount_fd = mounts_new("tmpfs", "mode=755,size=1g", 0, &err);
    assert_ok(mount_fd, &err);
    int fd = openat(mount_fd, ".", O_RDONLY | O_CLOEXEC);
    scoped(drop_mem) char *copy = mem_strdup(words);
    char *rest = copy;
    for (char *word; (word = strsep(&rest, " ")) && *word;) assert_int_equal(add_word(fd, word), 0);
    return fd;
}

static int append(void *out, struct slice bytes, struct err *err) {
    buf_append(out, bytes);
    return 0;
}

struct sink sink_into(struct buf *out) { return (struct sink){ append, out }; }

void assert_diff(int before_fd, int after_fd, const struct stack *image, const char *expected) {
    struct err err;
    scoped(buf_free) struct buf packed = { 0 }, seen = { 0 };
    const DiffRequest request = BOTHY__V1__SNAPSHOT_SERVICE_DIFF_REQUEST__INIT;
    assert_ok(diff_disks(before_fd, after_fd, image, &request, sink_into(&packed), &err), &err);
    scoped(drop_message) Bothy__V1__SnapshotServiceDiffResponse *response =
        message_unpack(method_response(method_get(METHOD_SNAPSHOT_DIFF)), buf_slice(&packed), &err);
    assert_non_null(response);
    for (size_t i = 0; i < response->n_changes; i++)
        buf_printf(&seen, "%s%c%s", i ? " " : "", "?+~-"[response->changes[i]->type],
                   response -> changes[i] -> path + 1);
    assert_string_equal(buf_cstr(&seen), expected);
}
