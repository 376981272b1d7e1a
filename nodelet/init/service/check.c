#include "nodelet/init/service/check.h"

#include "common/base/clock.h"
#include "nodelet/init/service/http_probe.h"

#include <sys/param.h>

/* Time is counted in steps of at most twice this, so that the hours that a workspace sleeps do not count. */
#define TICK_MS 500

/* Each probe is freed when it has passed. */
struct check {
    Readiness *readiness;
    struct port_probe *port;
    struct http_probe *http;
    struct line_probe *line;
    uint64_t left_ms, counted_ms;
};

static int open_probes(struct check *check, struct err *err) {
    const Readiness *wanted = check->readiness;
    if (wanted->output_pattern[0] && !(check->line = line_probe_new(wanted->output_pattern, err))) return -1;
    if (wanted->http_path[0]) return (check->http = http_probe_new(wanted->port, wanted->http_path, err)) ? 0 : -1;
    return !wanted->port || (check->port = port_probe_new(wanted->port, err)) ? 0 : -1;
}

struct check *check_new(const Readiness *readiness, struct err *err) {
    struct check *check = mem_new(struct check);
    *check = (struct check){ .readiness = message_clone(readiness),
                             .left_ms = definition_ms(readiness->timeout),
                             .counted_ms = clock_monotonic_ms() };
    if (open_probes(check, err) == 0) return check;
    check_free(check);
    return NULL;
}

static void explain_timeout(const struct check *check, struct err *err) {
    const Readiness *wanted = check->readiness;
    int status = check->http ? http_probe_status(check->http) : 0;
    if (status > 0)
        err_set(err, ERR_SERVICE_FAILED, 0, "GET %.80s was answered with status %d", wanted->http_path, status);
    else if (status < 0)
        err_set(err, ERR_SERVICE_FAILED, 0, "GET %.80s got no HTTP answer", wanted->http_path);
    else if (check->port || check->http)
        err_set(err, ERR_SERVICE_FAILED, 0, "port %u accepted no connection", wanted->port);
    else
        err_set(err, ERR_SERVICE_FAILED, 0, "no line of its output matched \"%.80s\"", wanted->output_pattern);
    err_prefix(err, "it was not ready in %.10gs", (double)definition_ms(wanted->timeout) / 1000);
}

static bool time_is_up(struct check *check) {
    uint64_t now_ms = clock_monotonic_ms();
    check->left_ms -= MIN(MIN(now_ms - check->counted_ms, 2 * (uint64_t)TICK_MS), check->left_ms);
    check->counted_ms = now_ms;
    return check->left_ms == 0;
}

enum check_verdict check_step(struct check *check, const struct process *run, struct err *err) {
    bool ended = process_has_ended(run);
    if (ended && (check->port || check->http)) return CHECK_TOO_LATE;
    scoped(drop_fd) int connection = check->port ? port_probe_step(check->port) : -1;
    if (connection >= 0) port_probe_free(take_ptr(&check->port));
    if (check->http && http_probe_step(check->http)) http_probe_free(take_ptr(&check->http));
    switch (check->line ? line_probe_step(check->line, process_excerpt(run), ended, err) : LINE_NOT_YET) {
    case LINE_FAILED: err_prefix(err, "its readiness could not be checked"); return CHECK_FAILED;
    case LINE_NEVER: return CHECK_TOO_LATE;
    case LINE_FOUND: line_probe_free(take_ptr(&check->line)); break;
    case LINE_NOT_YET: break;
    }
    if (!check->port && !check->http && !check->line) return CHECK_PASSED;
    if (!time_is_up(check)) return CHECK_PENDING;
    explain_timeout(check, err);
    return CHECK_FAILED;
}

void check_watch(struct check *check, struct poller *poller) {
    if (check->port) port_probe_watch(check->port, poller);
    if (check->http) http_probe_watch(check->http, poller);
    if (check->line) line_probe_watch(check->line, poller);
    poller_wake_at(poller, check->counted_ms + MIN(check->left_ms, TICK_MS));
}

void check_free(struct check *check) {
    if (!check) return;
    port_probe_free(check->port);
    http_probe_free(check->http);
    line_probe_free(check->line);
    message_free(check->readiness);
    free(check);
}
