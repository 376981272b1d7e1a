#include "common/loop.h"

#include "common/base/log.h"
#include "common/base/mem.h"

#include <uv.h>

/* Tasks that keep scheduling each other give way to I/O after this many. */
#define TASKS_PER_TURN_MAX 1024

struct loop {
    uv_loop_t uv;
    uv_idle_t busy;      /* Active while tasks wait, so that the loop does not sleep. */
    uv_check_t after_io; /* Runs the tasks that I/O callbacks scheduled. */
    TAILQ_HEAD(, task) tasks;
    bool stopped;
};

static void run_tasks(struct loop *loop) {
    for (int i = 0; i < TASKS_PER_TURN_MAX && !TAILQ_EMPTY(&loop->tasks); i++) {
        struct task *task = TAILQ_FIRST(&loop->tasks);
        task_cancel(task);
        task->run(task->ctx);
    }
    if (TAILQ_EMPTY(&loop->tasks)) uv_idle_stop(&loop->busy);
}

static void on_busy(uv_idle_t *handle) {}

static void on_after_io(uv_check_t *handle) {
    log_hold(true);
    run_tasks(handle->data);
    log_hold(false);
}

struct loop *loop_new(struct err *err) {
    struct loop *loop = mem_new(struct loop);
    int rc = uv_loop_init(&loop->uv);
    if (rc < 0) {
        free(loop);
        err_set(err, ERR_INTERNAL, -rc, "cannot make an event loop");
        return NULL;
    }
    TAILQ_INIT(&loop->tasks);
    uv_idle_init(&loop->uv, &loop->busy);
    uv_check_init(&loop->uv, &loop->after_io);
    loop->after_io.data = loop;
    uv_check_start(&loop->after_io, on_after_io);
    return loop;
}

void loop_free(struct loop *loop) {
    if (!loop) return;
    while (loop->uv.active_reqs.count > 0 || !TAILQ_EMPTY(&loop->tasks)) loop_turn(loop);
    uv_close((uv_handle_t *)&loop->busy, NULL);
    uv_close((uv_handle_t *)&loop->after_io, NULL);
    uv_run(&loop->uv, UV_RUN_NOWAIT);
    (void)uv_loop_close(&loop->uv);
    free(loop);
}

void loop_turn(struct loop *loop) { uv_run(&loop->uv, UV_RUN_ONCE); }

void loop_run(struct loop *loop) {
    while (!loop->stopped) loop_turn(loop);
    loop->stopped = false;
}

void loop_stop(struct loop *loop) {
    loop->stopped = true;
    uv_idle_start(&loop->busy, on_busy);
}

uint64_t loop_now_ms(const struct loop *loop) { return uv_now(&loop->uv); }

void task_schedule(struct task *task) {
    if (task->queued) return;
    task->queued = true;
    TAILQ_INSERT_TAIL(&task->loop->tasks, task, link);
    uv_idle_start(&task->loop->busy, on_busy);
}

void task_cancel(struct task *task) {
    if (!task->queued) return;
    task->queued = false;
    TAILQ_REMOVE(&task->loop->tasks, task, link);
}

/* Each wrapper below starts with its libuv handle, so freeing the handle frees the wrapper. */
static void free_handle(uv_handle_t *handle) { free(handle); }

static void close_handle(void *wrapper) {
    if (wrapper) uv_close(wrapper, free_handle);
}

struct timer {
    uv_timer_t uv;
    struct loop *loop;
    loop_fn *fire;
    void *ctx;
};

static void on_timer(uv_timer_t *handle) {
    struct timer *timer = (struct timer *)handle;
    /* libuv may run timers just before it sleeps; loop_turn must return to its caller instead. */
    uv_idle_start(&timer->loop->busy, on_busy);
    timer->fire(timer->ctx);
}

struct timer *timer_new(struct loop *loop, loop_fn *fire, void *ctx) {
    struct timer *timer = mem_new(struct timer);
    *timer = (struct timer){ .loop = loop, .fire = fire, .ctx = ctx };
    uv_timer_init(&loop->uv, &timer->uv);
    return timer;
}

static void arm(struct timer *timer, uint64_t after_ms, uint64_t every_ms) {
    uv_update_time(&timer->loop->uv); /* A blocking client's loop may not have turned for hours. */
    uv_timer_start(&timer->uv, on_timer, after_ms, every_ms);
}

void timer_start(struct timer *timer, uint64_t after_ms) { arm(timer, after_ms, 0); }

void timer_repeat(struct timer *timer, uint64_t every_ms) { arm(timer, every_ms, every_ms); }

void timer_stop(struct timer *timer) { uv_timer_stop(&timer->uv); }

void timer_free(struct timer *timer) { close_handle(timer); }

struct watch {
    uv_poll_t uv;
    watch_fn *ready;
    void *ctx;
    unsigned events;
};

_Static_assert(WATCH_READ == (int)UV_READABLE && WATCH_WRITE == (int)UV_WRITABLE && WATCH_HANGUP == (int)UV_DISCONNECT,
               "watch events are passed to libuv as they are");

static void on_poll(uv_poll_t *handle, int status, int events) {
    struct watch *watch = (struct watch *)handle;
    if (status < 0) { /* libuv stops the handle on POLLERR. */
        events = (int)watch->events;
        uv_poll_start(handle, events, on_poll);
    }
    watch->ready(watch->ctx, (unsigned)events);
}

struct watch *watch_new(struct loop *loop, int fd, watch_fn *ready, void *ctx, struct err *err) {
    struct watch *watch = mem_new(struct watch);
    *watch = (struct watch){ .ready = ready, .ctx = ctx };
    int rc = uv_poll_init(&loop->uv, &watch->uv, fd);
    if (rc == 0) return watch;
    free(watch);
    err_set(err, ERR_INTERNAL, -rc, "cannot watch descriptor %d", fd);
    return NULL;
}

void watch_set(struct watch *watch, unsigned events) {
    if (events == watch->events) return;
    watch->events = events;
    uv_poll_start(&watch->uv, (int)events, on_poll);
}

void watch_free(struct watch *watch) { close_handle(watch); }

struct signal_watch {
    uv_signal_t uv;
    loop_fn *caught;
    void *ctx;
};

static void on_signal(uv_signal_t *handle, int signal) {
    struct signal_watch *watch = (struct signal_watch *)handle;
    watch->caught(watch->ctx);
}

struct signal_watch *signal_watch_new(struct loop *loop, int signal, loop_fn *caught, void *ctx) {
    struct signal_watch *watch = mem_new(struct signal_watch);
    *watch = (struct signal_watch){ .caught = caught, .ctx = ctx };
    uv_signal_init(&loop->uv, &watch->uv);
    uv_signal_start(&watch->uv, on_signal, signal);
    return watch;
}

void signal_watch_free(struct signal_watch *watch) { close_handle(watch); }

struct bell {
    uv_async_t uv;
    loop_fn *rung;
    void *ctx;
};

static void on_bell(uv_async_t *handle) {
    struct bell *bell = (struct bell *)handle;
    bell->rung(bell->ctx);
}

struct bell *bell_new(struct loop *loop, loop_fn *rung, void *ctx) {
    struct bell *bell = mem_new(struct bell);
    *bell = (struct bell){ .rung = rung, .ctx = ctx };
    uv_async_init(&loop->uv, &bell->uv, on_bell);
    return bell;
}

void bell_ring(struct bell *bell) { uv_async_send(&bell->uv); }

void bell_free(struct bell *bell) { close_handle(bell); }

struct work {
    uv_work_t uv;
    loop_fn *work, *done;
    void *ctx;
};

static void on_work(uv_work_t *request) {
    struct work *work = (struct work *)request;
    work->work(work->ctx);
}

static void on_work_done(uv_work_t *request, int status) {
    struct work *work = (struct work *)request;
    work->done(work->ctx);
    free(work);
}

void loop_work(struct loop *loop, loop_fn *work, loop_fn *done, void *ctx) {
    struct work *job = mem_new(struct work);
    *job = (struct work){ .work = work, .done = done, .ctx = ctx };
    uv_queue_work(&loop->uv, &job->uv, on_work, on_work_done);
}
