#include "nodelet/init/service/portrait.h"

#include "common/base/clock.h"

#include <ctype.h>
#include <sys/param.h>

#define TAIL_BYTES 220 /* What an error's sentence has room for, beside a name and a cause. */

static void add_runs(const struct service *service, struct portrait *room) {
    const struct process *shown = service->run && service->run->state >= PROCESS_RUNNING ? service->run : service->last;
    if (service->last) room->service.last_exited = ending_describe(service->last->ending, &room->ending);
    if (!shown) return;
    room->start_time = timestamp_from_us(shown->start_time_us);
    room->service.start_time = &room->start_time;
    room->service.process_id = (char *)shown->id;
    room->service.pid = (uint32_t)shown->pid;
}

Bothy__V1__Service *portrait_of(const struct service *service, struct portrait *room) {
    *room = (struct portrait){ .service = BOTHY__V1__SERVICE__INIT, .empty_spec = BOTHY__V1__SERVICE_SPEC__INIT };
    Bothy__V1__Service *told = &room->service;
    told->name = service->name;
    told->spec = service->spec ?: &room->empty_spec;
    told->state = service->state;
    told->state_message = (char *)service->why.text;
    told->restart_count = service->restart_count;
    add_runs(service, room);
    if (service->state == SERVICE_STATE(RESTARTING)) {
        int64_t left_ms = (int64_t)service->restart_ms - (int64_t)clock_monotonic_ms();
        room->restart_time = timestamp_from_us(clock_wall_us() + left_ms * 1000);
        told->restart_time = &room->restart_time;
    }
    struct excerpt log = output_whole(service->log);
    told->stdout_bytes = log.size[OUTPUT_STDOUT];
    told->stderr_bytes = log.size[OUTPUT_STDERR];
    told->stdout_dropped_bytes = excerpt_first_kept(&log, OUTPUT_STDOUT);
    told->stderr_dropped_bytes = excerpt_first_kept(&log, OUTPUT_STDERR);
    return told;
}

/* As one line. */
static void append_tail(const struct process *run, struct buf *out) {
    struct excerpt excerpt = process_excerpt(run);
    int stream = excerpt.size[OUTPUT_STDERR] ? OUTPUT_STDERR : OUTPUT_STDOUT;
    uint64_t to = excerpt.size[stream];
    scoped(buf_free) struct buf tail = { 0 };
    for (uint64_t from = to - MIN(to, TAIL_BYTES); from < to;) {
        size_t had = tail.len;
        from = excerpt_read(&excerpt, stream, from, to, TAIL_BYTES, &tail);
        from += tail.len - had;
    }
    bool owes_space = false;
    for (size_t i = 0; i < tail.len; i++) {
        bool is_gap = isspace(tail.ptr[i]) || !tail.ptr[i];
        if (!is_gap && owes_space && out->len) buf_append(out, slice_str(" "));
        if (!is_gap) buf_append(out, slice_of(&tail.ptr[i], 1));
        owes_space = is_gap;
    }
}

int portrait_failure(const struct service *service, struct err *err) {
    scoped(buf_free) struct buf tail = { 0 };
    if (service->last && service->started_run == service->ended_run) append_tail(service->last, &tail);
    if (!tail.len)
        return err_set(err, ERR_SERVICE_FAILED, 0, "the service %s failed: %s", service->name, service->why.text);
    return err_set(err, ERR_SERVICE_FAILED, 0, "the service %s failed: %.170s; its log ends: %s", service->name,
                   service->why.text, buf_cstr(&tail));
}
