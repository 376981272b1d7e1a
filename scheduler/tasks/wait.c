#include "scheduler/builds/blobs.h"
#include "scheduler/tasks/api.h"

#include <inttypes.h>

#define WAIT_MS_DEFAULT 60000

static void wait_free(struct task_wait *wait) {
    map_remove(&wait->scheduler->task_waits, wait->key);
    blob_reader_free(wait->reader);
    buf_free(&wait->bytes);
    timer_free(wait->timer);
    free(wait->key);
    free(wait);
}

static void advance(void *ctx) {
    struct task_wait *wait = ctx;
    const StoredTask *stored = state_get(&wait->scheduler->state, KIND_TASK, wait->task_key.text);
    if (!stored || call_peer_closed(wait->call))
        call_refuse(wait->call, ERR_TASK_NOT_FOUND, "the task has just been deleted");
    else if (!wait->try_answer(wait, stored, wait->is_late))
        return;
    wait_free(wait);
}

void task_wait_wake(void *wait) { call_watch(((struct task_wait *)wait)->call, advance, wait); }

struct call *task_wait_release(struct task_wait *wait) {
    call_watch(wait->call, NULL, NULL);
    return wait->call;
}

static void on_timeout(void *wait) {
    ((struct task_wait *)wait)->is_late = true;
    task_wait_wake(wait);
}

void task_wait_start(struct task_wait given, const StoredTask *stored, uint64_t timeout_ms) {
    struct scheduler *scheduler = given.scheduler;
    struct task_wait *wait = mem_copy(&given, sizeof given);
    wait->task_key = state_key(stored->tenant, stored->name);
    wait->key = mem_printf("%s/%" PRIu64, wait->task_key.text, ++scheduler->waiter_serial);
    wait->timer = timer_new(scheduler->loop, on_timeout, wait);
    timer_start(wait->timer, timeout_ms);
    map_put(&scheduler->task_waits, wait->key, wait);
    task_wait_wake(wait);
}

void task_wait_as_asked(struct task_wait wait, const StoredTask *stored, const void *request) {
    uint64_t timeout_ms = WAIT_MS_DEFAULT;
    struct err err;
    if (duration_to_ms(message_get_message(request, "timeout"), "timeout", &timeout_ms, &err) < 0)
        return call_close(wait.call, &err);
    if (timeout_ms > TASK_WAIT_MS_MAX)
        return call_refuse(wait.call, ERR_INVALID_ARGUMENT, "one call waits an hour at most; call again after that");
    task_wait_start(wait, stored, timeout_ms);
}

void task_waits_wake(struct scheduler *scheduler, const char *task_key) {
    struct key prefix = state_key(task_key, "");
    MAP_FOREACH_PREFIX(entry, &scheduler->task_waits, prefix.text) task_wait_wake(entry->value);
}

void task_waits_free(struct scheduler *scheduler) {
    MAP_FOREACH(entry, &scheduler->task_waits) {
        call_close(((struct task_wait *)entry->value)->call, NULL);
        wait_free(entry->value);
    }
}
