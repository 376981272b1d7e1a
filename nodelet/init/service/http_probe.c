#include "nodelet/init/service/http_probe.h"

#include "common/base/clock.h"
#include "nodelet/init/service/status_line.h"

#include <errno.h>
#include <sys/param.h>
#include <sys/socket.h>

/* Each request is a line in the server's log, so they grow rarer. */
#define PAUSE_MS_MIN 25
#define PAUSE_MS_MAX 500
/* Many servers log an error if their client leaves before the end of the body. */
#define BODY_MS_MAX 100
#define READ_BYTES (16 * KIB)

struct http_probe {
    struct port_probe *dialer;
    char *request;
    struct port connection;
    struct buf answer; /* Until it has given a status. */
    bool has_status;
    int status;
    uint64_t due_ms; /* When to give up the connection, or without one, when to make the next. */
    uint64_t pause_ms;
};

struct http_probe *http_probe_new(uint32_t port, const char *path, struct err *err) {
    struct port_probe *dialer = port_probe_new(port, err);
    if (!dialer) return NULL;
    struct http_probe *probe = mem_new(struct http_probe);
    *probe = (struct http_probe){ .dialer = dialer, .connection.fd = -1, .pause_ms = PAUSE_MS_MIN };
    probe->request = mem_printf("GET %s HTTP/1.1\r\nHost: localhost:%u\r\nUser-Agent: bothy-readiness\r\nAccept: "
                                "*/*\r\nConnection: close\r\n\r\n",
                                path, port);
    return probe;
}

static void ask(struct http_probe *probe, uint64_t now_ms) {
    probe->connection = (struct port){ .fd = port_probe_step(probe->dialer) };
    if (probe->connection.fd < 0) return;
    /* A new socket takes it whole. If the server has gone, the reading finds that. */
    (void)send(probe->connection.fd, probe->request, strlen(probe->request), MSG_NOSIGNAL);
    probe->has_status = false;
    probe->due_ms = now_ms + HTTP_PROBE_ANSWER_MS_MAX;
}

/* Returns whether more may come. */
static bool hear(struct http_probe *probe, uint64_t now_ms) {
    ssize_t len = read(probe->connection.fd, buf_reserve(&probe->answer, READ_BYTES), READ_BYTES);
    if (len <= 0) return len < 0 && errno == EAGAIN;
    if (probe->has_status) return true;
    probe->answer.len += (size_t)len;
    int status = status_line_parse(buf_slice(&probe->answer));
    if (status <= 0) return status == 0;
    probe->status = status;
    probe->has_status = true;
    probe->due_ms = now_ms + BODY_MS_MAX;
    return true;
}

bool http_probe_step(struct http_probe *probe) {
    uint64_t now_ms = clock_monotonic_ms();
    if (probe->connection.fd < 0) {
        if (now_ms >= probe->due_ms) ask(probe, now_ms);
        return false;
    }
    if ((!port_take_ready(&probe->connection) || hear(probe, now_ms)) && now_ms < probe->due_ms) return false;
    drop_fd(&probe->connection.fd);
    buf_free(&probe->answer);
    if (!probe->has_status) probe->status = -1;
    probe->due_ms = now_ms + probe->pause_ms;
    probe->pause_ms = MIN(2 * probe->pause_ms, PAUSE_MS_MAX);
    return probe->status >= 200 && probe->status < 400;
}

int http_probe_status(const struct http_probe *probe) { return probe->status ?: probe->connection.fd < 0 ? 0 : -1; }

void http_probe_watch(struct http_probe *probe, struct poller *poller) {
    if (probe->connection.fd < 0 && clock_monotonic_ms() >= probe->due_ms)
        return port_probe_watch(probe->dialer, poller);
    poller_watch(poller, &probe->connection, POLLIN);
    poller_wake_at(poller, probe->due_ms);
}

void http_probe_free(struct http_probe *probe) {
    if (!probe) return;
    port_probe_free(probe->dialer);
    drop_fd(&probe->connection.fd);
    buf_free(&probe->answer);
    free(probe->request);
    free(probe);
}
