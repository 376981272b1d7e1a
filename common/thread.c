#include "common/thread.h"

#include "common/base/mem.h"

#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#define SLEEP_STEP_MS 20

struct thread {
    struct loop *loop;
    pthread_t id;
    bool has_id;
    thread_fn *run;
    thread_done_fn *done;
    void *ctx;
    struct bell *bell;
    atomic_bool cancelled, has_ended;
    struct err failure;
    _Atomic(loop_fn *) begin;
    void *begin_ctx;
    sem_t resumed;
};

static _Thread_local struct thread *current;

static void *run_thread(void *ctx) {
    struct thread *thread = current = ctx;
    struct err err;
    if (thread->run(thread->ctx, &err) < 0) thread->failure = err;
    thread->has_ended = true;
    bell_ring(thread->bell);
    return NULL;
}

static void on_rung(void *ctx) {
    struct thread *thread = ctx;
    loop_fn *begin = atomic_exchange(&thread->begin, NULL);
    if (begin) return begin(thread->begin_ctx);
    if (!thread->has_ended) return;
    if (thread->has_id) (void)pthread_join(thread->id, NULL);
    bell_free(thread->bell);
    (void)sem_destroy(&thread->resumed);
    thread->done(thread->ctx, thread->failure.reason ? &thread->failure : NULL);
    free(thread);
}

struct thread *thread_start(struct loop *loop, thread_fn *run, thread_done_fn *done, void *ctx) {
    struct thread *thread = mem_new(struct thread);
    *thread = (struct thread){ .loop = loop, .run = run, .done = done, .ctx = ctx };
    thread->bell = bell_new(loop, on_rung, thread);
    (void)sem_init(&thread->resumed, 0, 0);
    sigset_t all, before;
    sigfillset(&all);
    (void)pthread_sigmask(SIG_BLOCK, &all, &before);
    int cause = pthread_create(&thread->id, NULL, run_thread, thread);
    (void)pthread_sigmask(SIG_SETMASK, &before, NULL);
    if ((thread->has_id = !cause)) return thread;
    err_set(&thread->failure, ERR_UNAVAILABLE, cause, "cannot start a thread");
    thread->has_ended = true;
    bell_ring(thread->bell);
    return thread;
}

void thread_cancel(struct thread *thread) {
    if (thread) thread->cancelled = true;
}

void thread_stop(struct thread *const *thread) {
    while (*thread) {
        thread_cancel(*thread);
        loop_turn((*thread)->loop);
    }
}

bool thread_is_cancelled(void) { return current && current->cancelled; }

int thread_check(struct err *err) {
    return thread_is_cancelled() ? err_set(err, ERR_CANCELED, 0, "the work was called off") : 0;
}

int thread_sleep(uint64_t ms, struct err *err) {
    for (uint64_t slept_ms = 0; slept_ms < ms && !thread_is_cancelled(); slept_ms += SLEEP_STEP_MS)
        (void)usleep(SLEEP_STEP_MS * 1000);
    return thread_check(err);
}

void thread_await_loop(loop_fn *begin, void *ctx) {
    current->begin_ctx = ctx;
    current->begin = begin;
    bell_ring(current->bell);
    while (sem_wait(&current->resumed) < 0) continue;
}

void thread_resume(struct thread *thread) { (void)sem_post(&thread->resumed); }
