/* bothy-tree reads and writes tenants' trees for the nodelet, so that no privileged program follows their paths or
 * parses their archives. nodelet/tree/job.h has the protocol, and cell.h the confinement. */
#include "nodelet/tree/program/archive/pack.h"
#include "nodelet/tree/program/archive/unpack.h"
#include "nodelet/tree/program/cell.h"
#include "nodelet/tree/program/channel.h"
#include "nodelet/tree/program/diff/diff.h"
#include "nodelet/tree/program/diff/patch.h"

#include "common/base/text.h"
#include "common/crypto.h"
#include "nodelet/tree/program/archive/oci.h"
#include "nodelet/tree/program/traffic.h"
#include <locale.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>

static int send_packed(void *channel, struct slice packed, struct err *err) {
    return channel_send(channel, packed, err);
}

static int run_diff(const struct tree_job *job, const struct cell *cell, struct channel *channel, struct err *err) {
    const DiffRequest *request;
    int got = channel_receive(channel, method_request(method_get(METHOD_SNAPSHOT_DIFF)), &request, err);
    if (got <= 0) return got < 0 ? -1 : err_set(err, ERR_MALFORMED, 0, "the request has no message; send one");
    return diff_disks(cell->disk_fds[0], cell->disk_fds[1], &cell->image, request,
                      (struct sink){ send_packed, channel }, err);
}

static int send_content(void *channel, struct slice bytes, struct err *err) {
    Bothy__V1__SnapshotServiceExportResponse response = BOTHY__V1__SNAPSHOT_SERVICE_EXPORT_RESPONSE__INIT;
    scoped(buf_free) struct buf packed = { 0 };
    response.content = bytes_of_slice(bytes);
    message_pack(&response, &packed);
    return channel_send(channel, buf_slice(&packed), err);
}

static int run_export(const struct tree_job *job, const struct cell *cell, struct channel *channel, struct err *err) {
    return pack_disk(cell->disk_fds[0], &job->image, (struct sink){ send_content, channel }, err);
}

static int receive_content(void *channel, struct slice *ret_bytes, struct err *err) {
    const Bothy__V1__SnapshotServiceImportRequest *request;
    int got = channel_receive(channel, method_request(method_get(METHOD_SNAPSHOT_IMPORT)), &request, err);
    if (got > 0) *ret_bytes = slice_of_bytes(request->content);
    return got;
}

static int run_import(const struct tree_job *job, const struct cell *cell, struct channel *channel, struct err *err) {
    const struct unpack_options options = { .disk_fd = cell->disk_fds[0],
                                            .image = &cell->image,
                                            .required_image = job->any_image ? NULL : &job->image,
                                            .disk_bytes = job->disk_bytes };
    return unpack_disk(&options, (struct source){ receive_content, channel }, err);
}

static int receive_part(void *channel, struct slice *ret_bytes, struct err *err) {
    const Bothy__Internal__V1__TreeTraffic *part;
    int got = channel_receive(channel, &bothy__internal__v1__tree_traffic__descriptor, &part, err);
    if (got > 0) *ret_bytes = slice_of_bytes(part->pack);
    return got;
}

static int run_unpack(const struct tree_job *job, const struct cell *cell, struct channel *channel, struct err *err) {
    const struct unpack_options options = { .disk_fd = cell->disk_fds[0],
                                            .image = &cell->image,
                                            .disk_bytes = job->disk_bytes,
                                            .bare = true,
                                            .is_oci = job->is_oci };
    if (unpack_disk(&options, (struct source){ receive_part, channel }, err) == 0) return 0;
    if (err->reason != ERR_DISK_FULL && err->reason != ERR_TOO_BIG) return -1;
    return err_set(err, ERR_TOO_BIG, 0, "it unpacks to over %s or %d entries; make a smaller one",
                   text_size(job->disk_bytes).text, LAYER_ENTRIES_MAX);
}

static const struct {
    uint32_t disk_count;
    int (*run)(const struct tree_job *job, const struct cell *cell, struct channel *channel, struct err *err);
} tasks[] = {
    [TREE_DIFF] = { 2, run_diff },       [TREE_EXPORT] = { 1, run_export },   [TREE_IMPORT] = { 1, run_import },
    [TREE_STORE] = { 1, traffic_store }, [TREE_FETCH] = { 1, traffic_fetch }, [TREE_UNPACK] = { 1, run_unpack },
};

static int serve(const struct tree_job *job, const struct spawn_fds *fds, struct channel *channel, struct err *err) {
    if (job->version != TREE_JOB_VERSION || job->task >= COUNT_OF(tasks) ||
        job->disk_count != tasks[job->task].disk_count || fds->count != 1 + job->disk_count + job->layer_count)
        return err_set(err, ERR_UNSUPPORTED_VERSION, 0,
                       "bothy-tree serves only a bothy-nodelet of its own version; restart the nodelet");
    /* These read the system's files, which the cell lacks. pack.h and unpack.h say why their locales differ. */
    if (job->task == TREE_EXPORT || job->task == TREE_STORE) (void)setlocale(LC_CTYPE, "C.UTF-8");
    if (job->task == TREE_STORE || job->task == TREE_FETCH) (void)crypto_sha256_hex(slice_str("starts OpenSSL"));
    if (job->patches && patch_prepare(err) < 0) return -1;
    struct cell cell;
    if (cell_enter(job, channel->fd, fds->fd + 1, &cell, err) < 0) return -1;
    return tasks[job->task].run(job, &cell, channel, err);
}

int main(int argc, char **argv) {
    struct stat control;
    if (argc > 1 || fstat(TREE_CONTROL_FD, &control) < 0 || !S_ISSOCK(control.st_mode)) {
        fputs("bothy-tree reads and writes disks for bothy-nodelet, which runs it; it has no use by itself\n", stderr);
        return 2;
    }
    (void)signal(SIGPIPE, SIG_IGN);
    struct tree_job job = { 0 };
    struct spawn_fds fds = { 0 };
    /* A job of another size is another version's, and still brings the stream on which to say so. */
    if (spawn_receive(TREE_CONTROL_FD, &job, sizeof job, &fds) < 0) job.version = 0;
    if (fds.count == 0) return 1;
    struct channel channel = { .fd = fds.fd[0] };
    struct err err;
    channel_close(&channel, serve(&job, &fds, &channel, &err) < 0 ? &err : NULL);
    _exit(0); /* LeakSanitizer cannot run in the cell. */
}
