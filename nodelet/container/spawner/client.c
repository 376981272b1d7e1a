#include "nodelet/container/spawner/client.h"

#include "common/base/fs.h"
#include "common/base/log.h"
#include "common/base/mem.h"
#include "nodelet/container/host/kernel.h"
#include "nodelet/container/host/tool.h"

#include <errno.h>
#include <sys/socket.h>

#define START_TIMEOUT_MS 30000
#define STOP_TIMEOUT_MS 10000

int spawner_read_report(int report_fd, uint64_t *ret_subvolume_id, struct spawn_fds *fds, struct err *err) {
    struct spawn_report report;
    int got = spawn_receive(report_fd, &report, sizeof report, fds);
    if (got < 0) return err_set(err, ERR_INTERNAL, errno, "cannot read bothy-spawner's report");
    if (got == 0) return err_set(err, ERR_UNAVAILABLE, 0, "the process that sets a container up was killed; try again");
    if (report.err.reason != ERR_NONE) {
        *err = report.err;
        return -1;
    }
    if (!ret_subvolume_id) return 0;
    if (!fds->count) return err_set(err, ERR_INTERNAL, 0, "bothy-spawner's report lacks its descriptor");
    *ret_subvolume_id = report.subvolume_id;
    return 0;
}

void spawner_stop(struct spawner *spawner) {
    if (spawner->fd < 0) return;
    drop_fd(&spawner->fd);
    (void)tool_finish(spawner->pid, STOP_TIMEOUT_MS);
}

static int greet(const struct spawner *spawner, struct err *err) {
    scoped(spawn_fds_close) struct spawn_fds pool = { .count = 1, .fd = { pool_mount(spawner->pool, err) } };
    if (pool.fd[0] < 0) return -1;
    const uint32_t version = SPAWN_VERSION;
    if (spawn_send(spawner->fd, &version, sizeof version, &pool) < 0 || !kernel_await(spawner->fd, START_TIMEOUT_MS))
        return err_set(err, ERR_UNAVAILABLE, 0, "bothy-spawner does not answer; see the nodelet's log");
    scoped(spawn_fds_close) struct spawn_fds none = { 0 };
    return spawner_read_report(spawner->fd, NULL, &none, err);
}

static int start(struct spawner *spawner, struct err *err) {
    scoped(drop_mem) char *dir = fs_program_dir(err);
    if (!dir) return -1;
    scoped(drop_mem) char *path = mem_printf("%s/bothy-spawner", dir);
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
        return err_set(err, ERR_INTERNAL, errno, "cannot make a socket for bothy-spawner");
    scoped(drop_fd) int ours = pair[0];
    spawner->pid = tool_start((const char *[]){ path, NULL }, pair[1], SPAWNER_FD);
    drop_fd(&pair[1]);
    if (spawner->pid < 0)
        return err_set(err, ERR_UNSUPPORTED_MACHINE, 0, "cannot run %s (%s); install bothy's programs in one directory",
                       path, strerror(errno));
    spawner->fd = take_fd(&ours);
    if (greet(spawner, err) == 0) return 0;
    spawner_stop(spawner);
    return -1;
}

int spawner_send(struct spawner *spawner, const struct spawn_request *request, const struct spawn_fds *fds,
                 struct err *err) {
    if (spawner->fd >= 0) {
        if (spawn_send(spawner->fd, request, sizeof *request, fds) == 0) return 0;
        if (errno != EPIPE && errno != ECONNRESET)
            return err_set(err, ERR_UNAVAILABLE, errno, "cannot reach bothy-spawner");
        log_warn("bothy-spawner has died; starting another");
        spawner_stop(spawner);
    }
    if (start(spawner, err) < 0) return -1;
    if (spawn_send(spawner->fd, request, sizeof *request, fds) == 0) return 0;
    return err_set(err, ERR_UNAVAILABLE, errno, "cannot reach bothy-spawner");
}
