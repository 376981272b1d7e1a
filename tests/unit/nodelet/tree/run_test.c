/* A real bothy-tree, on a directory that stands for a disk. It takes root. */
#include "common/base/fs.h"
#include "nodelet/container/host/mounts.h"
#include "nodelet/container/host/subvolume.h"
#include "nodelet/tree/run.h"
#include "tests/unit/unit.h"

#include <errno.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <sys/wait.h>

#define FILE_BYTES (4 * MIB)

struct rig {
    struct loop *loop;
    struct call *client, *server;
    struct tree_spec spec;
    char *program_dir, *disk;
    struct buf received;
    bool done;
    struct err result;
};

static int set_up(void **state) {
    struct err err;
    struct rig *rig = *state = mem_new(struct rig);
    scoped(drop_mem) char *here = fs_program_dir(&err);
    rig->loop = loop_new(&err);
    rig->program_dir = mem_printf("%s/../bin", here);
    rig->disk = mem_strdup("/var/tmp/bothy-test-XXXXXX"); /* /tmp may be a tmpfs, which Linux 6.1 cannot ID-map. */
    scoped(drop_mem) char *upper = mem_printf("%s/" SUBVOLUME_UPPER, mkdtemp(rig->disk));
    assert_true(mkdir(upper, 0755) == 0 && chdir(upper) == 0);
    rig->spec = (struct tree_spec){ .job = { .disk_count = 1, .disk_bytes = GIB }, .program_dir = rig->program_dir };
    return 0;
}

static int tear_down(void **state) {
    struct rig *rig = *state;
    call_close(rig->server, NULL);
    call_close(rig->client, NULL);
    loop_free(rig->loop);
    struct err err;
    assert_ok(fs_remove_tree(rig->disk, &err), &err);
    buf_free(&rig->received);
    free(rig->disk);
    free(rig->program_dir);
    free(rig);
    return waitpid(-1, NULL, WNOHANG) < 0 && errno == ECHILD ? 0 : -1;
}

static void on_done(void *ctx, const struct err *err) {
    struct rig *rig = ctx;
    rig->done = true;
    if (err) rig->result = *err;
}

static struct tree_run *start(struct rig *rig, enum tree_task task, struct err *err) {
    rig->client =
        call_open(rig->loop, task == TREE_IMPORT ? METHOD_SNAPSHOT_IMPORT : METHOD_SNAPSHOT_EXPORT, NULL, &rig->server);
    call_send_bytes(rig->client, slice_of(NULL, 0));
    if (task != TREE_IMPORT) call_finish(rig->client);
    scoped(drop_fd) int mount_fd = open_tree(AT_FDCWD, rig->disk, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);
    rig->spec.job.task = task;
    rig->spec.disk_fds[0] = mount_fd;
    return tree_run_start(&rig->spec, rig->server, on_done, rig, err);
}

static void run_to_end(struct rig *rig, enum tree_task task, bool reads) {
    struct err err;
    assert_non_null(start(rig, task, &err));
    while (!rig->done) {
        loop_turn(rig->loop);
        for (struct slice packed; reads && call_receive_bytes(rig->client, &packed, &err) == CALL_MESSAGE;)
            buf_append(&rig->received, packed);
    }
}

static void make_large_file(void) {
    struct err err;
    scoped(drop_mem) uint8_t *bytes = mem_alloc(FILE_BYTES, 1);
    assert_int_equal(getrandom(bytes, FILE_BYTES, 0), FILE_BYTES);
    assert_ok(fs_replace(AT_FDCWD, "large", slice_of(bytes, FILE_BYTES), 0600, &err), &err);
}

static void export_that_is_read_arrives_whole(void **state) {
    struct rig *rig = *state;
    make_large_file();
    run_to_end(rig, TREE_EXPORT, true);
    assert_string_equal(rig->result.text, "");
    assert_in_range(rig->received.len, FILE_BYTES, FILE_BYTES + 4 * KIB);
}

static void export_that_is_not_read_queues_little_and_is_given_up(void **state) {
    struct rig *rig = *state;
    make_large_file();
    rig->spec.stall_ms = 200;
    run_to_end(rig, TREE_EXPORT, false);
    assert_err(&rig->result, ERR_DEADLINE_EXCEEDED, "neither sent nor read");
    assert_in_range(call_backlog_bytes(rig->server), CALL_QUEUE_BYTES, 3 * CALL_QUEUE_BYTES);
}

static void import_that_is_not_sent_is_given_up(void **state) {
    struct rig *rig = *state;
    rig->spec.stall_ms = 200;
    run_to_end(rig, TREE_IMPORT, false);
    assert_err(&rig->result, ERR_DEADLINE_EXCEEDED, "neither sent nor read");
}

static void drip(void *client) { call_send_bytes(client, slice_of(NULL, 0)); }

static void import_that_trickles_ends_at_its_lifetime(void **state) {
    struct rig *rig = *state;
    struct err err;
    rig->spec.stall_ms = 1000;
    rig->spec.lifetime_ms = 1300;
    assert_non_null(start(rig, TREE_IMPORT, &err));
    struct timer *timer = timer_new(rig->loop, drip, rig->client);
    timer_repeat(timer, 20);
    while (!rig->done) loop_turn(rig->loop);
    timer_free(timer);
    assert_err(&rig->result, ERR_DEADLINE_EXCEEDED, "has taken over");
}

static void program_that_is_missing_or_of_another_version_is_named(void **state) {
    struct rig *rig = *state;
    rig->spec.job.disk_count = 0;
    run_to_end(rig, TREE_EXPORT, true);
    assert_err(&rig->result, ERR_UNSUPPORTED_VERSION, "restart the nodelet");
    call_close(rig->server, NULL);
    call_close(rig->client, NULL);
    struct err err;
    rig->spec.program_dir = rig->disk;
    assert_null(start(rig, TREE_EXPORT, &err));
    assert_err(&err, ERR_UNSUPPORTED_MACHINE, "/bothy-tree (No such file or directory)");
}

#define rig_test(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        rig_test(export_that_is_read_arrives_whole),
        rig_test(export_that_is_not_read_queues_little_and_is_given_up),
        rig_test(import_that_is_not_sent_is_given_up),
        rig_test(import_that_trickles_ends_at_its_lifetime),
        rig_test(program_that_is_missing_or_of_another_version_is_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
