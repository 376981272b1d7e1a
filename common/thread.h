/* Blocking work that may take long, on a thread of its own. loop_work is for what takes a moment. */
#pragma once

#include "common/loop.h"

typedef int thread_fn(void *ctx, struct err *err);
typedef void thread_done_fn(void *ctx, const struct err *err);

/* ---- On the loop ---- */

/* `done` runs once, from the loop. The thread has been freed by then. */
struct thread;
struct thread *thread_start(struct loop *loop, thread_fn *run, thread_done_fn *done, void *ctx);
void thread_cancel(struct thread *thread); /* Only asks. Accepts NULL. */
/* Cancels it, and turns the loop until its `done` has set *thread to NULL. */
void thread_stop(struct thread *const *thread);

/* ---- On the thread. On any other, nothing is ever cancelled. ---- */

bool thread_is_cancelled(void);
int thread_check(struct err *err);              /* ERR_CANCELED once it is. */
int thread_sleep(uint64_t ms, struct err *err); /* Likewise, early. */
/* Has the loop run `begin`, and waits until something there calls thread_resume. */
void thread_await_loop(loop_fn *begin, void *ctx);
void thread_resume(struct thread *thread);
