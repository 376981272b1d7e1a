/* The methods of tasks, review links and comments, and what follows tasks' spending. Each takes the scheduler. */
#pragma once

#include "scheduler/scheduler.h"
#include "scheduler/state/task.h"

#define TASK_WAIT_MS_MAX (3600 * UINT64_C(1000))
#define REVIEWS_MAX 32 /* For each task. */

call_handler_fn api_task_create, api_task_list, api_task_compare;
call_handler_fn api_task_answer; /* Every other one of TaskService that the scheduler has. */
call_handler_fn api_review_create, api_review_list, api_review_revoke, api_review_open_app;
call_handler_fn api_comment_change, api_comment_list, api_comment_wait;

/* The task that the request names. NULL once the call has been refused. */
const StoredTask *api_find_task(struct scheduler *scheduler, struct call *call, const void *request);

/* ---- wait.c: calls that wait for a task ---- */

struct task_wait;
/* Answers the call and returns true, or returns false to go on waiting, which it may not if `is_late`. */
typedef bool task_wait_fn(struct task_wait *wait, const StoredTask *stored, bool is_late);

struct task_wait {
    struct scheduler *scheduler;
    struct call *call;
    task_wait_fn *try_answer;
    struct token_secret secret; /* For the function's own use, as are the next two, which are freed for it. */
    struct blob_reader *reader;
    struct buf bytes;

    /* Private. */
    struct key task_key;
    char *key;
    struct timer *timer;
    bool is_late;
};

/* Takes the call. Its function runs soon, and after each change to the task. `wait` has its first members set. */
void task_wait_start(struct task_wait wait, const StoredTask *stored, uint64_t timeout_ms);
/* The same, for as long as the request's `timeout` says. */
void task_wait_as_asked(struct task_wait wait, const StoredTask *stored, const void *request);
struct call *task_wait_release(struct task_wait *wait); /* For the function, to hand its call on. */
void task_wait_wake(void *wait);
void task_waits_wake(struct scheduler *scheduler, const char *task_key);
void task_waits_free(struct scheduler *scheduler);

/* ---- totals.c ---- */

/* Reads billing's totals for the tasks that may have spent more, and stops those that have reached a budget. */
struct task_watch *task_watch_new(struct scheduler *scheduler);
void task_watch_note(struct task_watch *watch, const char *task_key); /* After each change. These three accept NULL. */
void task_watch_stop(struct task_watch *watch);                       /* Redis is freed between this and the next. */
void task_watch_free(struct task_watch *watch);
