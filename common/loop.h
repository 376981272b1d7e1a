/* The event loop: libuv, with handles that can be freed at any moment, even inside their own callback.
 * Every *_free accepts NULL, and no callback runs after it. Threads: only the thread that made a loop may use it. */
#pragma once

#include "common/base/err.h"

#include <stdbool.h>
#include <stdint.h>
#include <sys/queue.h>

struct loop;
typedef void loop_fn(void *ctx);

struct loop *loop_new(struct err *err);
/* Runs the tasks and work still pending first. Free every timer, watch and signal before it. */
void loop_free(struct loop *loop);
void loop_run(struct loop *loop);  /* Until loop_stop. */
void loop_turn(struct loop *loop); /* Waits for at least one event or task, and handles what is due. */
void loop_stop(struct loop *loop);
uint64_t loop_now_ms(const struct loop *loop); /* Monotonic, and as of this turn, so it costs nothing. */

/* A task runs once, before the loop next waits, however often it is scheduled meanwhile. It is how a module tells its
 * holder of a change without calling back into it. Embed it: { .loop = loop, .run = fn, .ctx = ctx }. */
struct task {
    struct loop *loop;
    loop_fn *run;
    void *ctx;
    bool queued;
    TAILQ_ENTRY(task) link;
};
void task_schedule(struct task *task);
void task_cancel(struct task *task); /* Call it before freeing what holds the task. */

struct timer;
struct timer *timer_new(struct loop *loop, loop_fn *fire, void *ctx);
void timer_start(struct timer *timer, uint64_t after_ms); /* Once. Replaces an earlier start. */
void timer_repeat(struct timer *timer, uint64_t every_ms);
void timer_stop(struct timer *timer);
void timer_free(struct timer *timer);

/* Level-triggered readiness of a descriptor, which it borrows and makes non-blocking: free the watch, then close it.
 * An error or hang-up is reported as every event that was asked for, so that the next read or write finds the cause. */
enum { WATCH_READ = 1, WATCH_WRITE = 2, WATCH_HANGUP = 4 };
struct watch;
typedef void watch_fn(void *ctx, unsigned events);
struct watch *watch_new(struct loop *loop, int fd, watch_fn *ready, void *ctx, struct err *err);
void watch_set(struct watch *watch, unsigned events); /* 0 at first. Costs nothing when unchanged. */
void watch_free(struct watch *watch);

struct signal_watch;
struct signal_watch *signal_watch_new(struct loop *loop, int signal, loop_fn *caught, void *ctx);
void signal_watch_free(struct signal_watch *watch);

/* The one way in for other threads: after one or more rings, `rung` runs on the loop. None may ring after the free. */
struct bell;
struct bell *bell_new(struct loop *loop, loop_fn *rung, void *ctx);
void bell_ring(struct bell *bell);
void bell_free(struct bell *bell);

/* Runs work(ctx) on a pool thread, then done(ctx) on the loop. For calls that may block, such as fsync. */
void loop_work(struct loop *loop, loop_fn *work, loop_fn *done, void *ctx);
