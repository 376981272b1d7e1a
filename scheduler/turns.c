#include "scheduler/turns.h"

#include "common/base/clock.h"
#include "common/base/map.h"

#include <sys/param.h>
#include <time.h>

/* After a call its tenant owes this many times its CPU time in rest, during which its changes are saved and sent. */
#define REST_FACTOR 4
#define BURST_US 250000
#define WAITING_MAX 4096 /* For each tenant. */
#define RETRY_MS 1000

struct waiting {
    STAILQ_ENTRY(waiting) link;
    struct call *call;
    const void *request; /* Lent by the call. */
};

/* One tenant's, or the operator's. */
struct line {
    struct turns *turns;
    uint64_t busy_until_us; /* When the calls carried out so far will have been paid for. */
    STAILQ_HEAD(, waiting) waiting;
    size_t waiting_count;
    struct timer *timer;
    struct task resume; /* Timers alone, of several busy tenants, could keep the loop from its sockets. */
};

struct turns {
    struct loop *loop;
    call_handler_fn *handler;
    void *ctx;
    struct map lines;
};

/* Not elapsed time, so that a tenant does not pay for a busy machine. */
static uint64_t cpu_time_us(void) {
    struct timespec now;
    (void)clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (uint64_t)now.tv_sec * US_PER_S + (uint64_t)now.tv_nsec / 1000;
}

static struct waiting pop(struct line *line) {
    scoped(drop_mem) struct waiting *first = STAILQ_FIRST(&line->waiting);
    STAILQ_REMOVE_HEAD(&line->waiting, link);
    line->waiting_count--;
    return *first;
}

static void serve(void *ctx) {
    struct line *line = ctx;
    while (line->waiting_count) {
        uint64_t now_us = clock_monotonic_us();
        if (line->busy_until_us > now_us + BURST_US)
            return timer_start(line->timer, (line->busy_until_us - now_us - BURST_US) / 1000 + 1);
        struct waiting next = pop(line);
        uint64_t start_us = cpu_time_us();
        call_peer_closed(next.call) ? call_close(next.call, NULL)
                                    : line->turns->handler(line->turns->ctx, next.call, next.request);
        uint64_t cost_us = clock_monotonic_us() - now_us + (cpu_time_us() - start_us) * REST_FACTOR;
        line->busy_until_us = MAX(line->busy_until_us, now_us) + cost_us;
    }
}

static void on_timer(void *line) { task_schedule(&((struct line *)line)->resume); }

static struct line *line_of(struct turns *turns, const CallHeader *caller) {
    /* The operator must not wait behind the tenant that it has come to suspend. */
    const char *name = caller->by_operator ? "" : caller->tenant;
    struct line *line = map_get(&turns->lines, name);
    if (line) return line;
    line = mem_new(struct line);
    *line = (struct line){ .turns = turns,
                           .timer = timer_new(turns->loop, on_timer, line),
                           .resume = { .loop = turns->loop, .run = serve, .ctx = line } };
    STAILQ_INIT(&line->waiting);
    map_put(&turns->lines, name, line);
    return line;
}

void turns_take(void *turns, struct call *call, const void *request) {
    struct line *line = line_of(turns, call_header(call));
    if (line->waiting_count >= WAITING_MAX) {
        struct err err;
        err_set(&err, ERR_RATE_LIMITED, 0, "%d of the tenant's calls wait for the scheduler; make fewer at once",
                WAITING_MAX);
        err.retry_after_ms = RETRY_MS;
        return call_close(call, &err);
    }
    struct waiting *waiting = mem_new(struct waiting);
    *waiting = (struct waiting){ .call = call, .request = request };
    STAILQ_INSERT_TAIL(&line->waiting, waiting, link);
    if (line->waiting_count++ == 0) serve(line);
}

static void line_free(void *value) {
    struct line *line = value;
    while (line->waiting_count) call_refuse(pop(line).call, ERR_UNAVAILABLE, "the scheduler is stopping; try again");
    task_cancel(&line->resume);
    timer_free(line->timer);
    free(line);
}

void turns_sweep(struct turns *turns) {
    uint64_t now_us = clock_monotonic_us();
    MAP_FOREACH(entry, &turns->lines) {
        const struct line *line = entry->value;
        if (!line->waiting_count && line->busy_until_us <= now_us) line_free(map_remove(&turns->lines, entry->key));
    }
}

struct turns *turns_new(struct loop *loop, call_handler_fn *handler, void *ctx) {
    struct turns *turns = mem_new(struct turns);
    *turns = (struct turns){ .loop = loop, .handler = handler, .ctx = ctx };
    return turns;
}

void turns_free(struct turns *turns) {
    map_clear(&turns->lines, line_free);
    free(turns);
}
