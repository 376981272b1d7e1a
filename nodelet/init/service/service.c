#include "nodelet/init/service/service.h"

#include "common/base/clock.h"
#include "common/base/text.h"
#include "nodelet/init/service/launch.h"

#include <sys/param.h>

static struct process *find_last_run(const struct processes *processes, const char *name) {
    struct process *last = NULL;
    MAP_FOREACH(entry, &processes->by_id) {
        struct process *process = entry->value;
        if (process->kind == PROCESS_SERVICE && text_equal(process->service, name) && process_has_ended(process))
            last = process;
    }
    return last ? process_hold(last) : NULL;
}

struct service *service_new(struct processes *processes, const char *name) {
    struct service *service = mem_new(struct service);
    *service = (struct service){ .name = mem_strdup(name),
                                 .log = output_hold(processes_log(processes, name)),
                                 .state = SERVICE_STATE(STOPPED),
                                 .last = find_last_run(processes, name) };
    return service;
}

void service_free(struct service *service) {
    process_release(service->last);
    output_release(service->log);
    message_free(service->spec);
    free(service->name);
    free(service);
}

/* The two streams share `log_bytes`. Each is sure of half, and may have what the other leaves. */
static void bound_log(struct service *service) {
    struct excerpt whole = output_whole(service->log);
    uint64_t smaller = service->spec->log_bytes / 2;
    for (int stream = 0; stream < OUTPUT_STREAMS; stream++)
        smaller = MIN(smaller, whole.size[stream] - excerpt_first_kept(&whole, stream));
    output_set_limit(service->log, service->spec->log_bytes - smaller);
}

static void become_stopped(struct service *service) {
    service->state = SERVICE_STATE(STOPPED);
    service->why = (struct err){ 0 };
}

/* `why` has been set. */
static void apply_policy(struct service *service, bool succeeded) {
    uint64_t now_ms = clock_monotonic_ms();
    struct run_outcome outcome = { succeeded, service->ready_run == service->begun_run, now_ms - service->began_ms };
    struct sequel sequel = policy_decide(definition_policy(service->spec), service->streak, outcome);
    service->streak = sequel.streak;
    service->restart_ms = now_ms + sequel.wait_ms;
    service->state = sequel.action == SEQUEL_RESTART  ? SERVICE_STATE(RESTARTING)
                     : sequel.action == SEQUEL_FINISH ? SERVICE_STATE(FINISHED)
                                                      : SERVICE_STATE(FAILED);
    if (sequel.action == SEQUEL_GIVE_UP) err_prefix(&service->why, "it has used up its %u restarts", sequel.streak);
}

static void begin_run(struct service *service, struct setting setting) {
    if (!setting.defaults || setting.processes->closed) return become_stopped(service);
    service->begun_run++;
    service->began_ms = clock_monotonic_ms();
    service->state = SERVICE_STATE(STARTING);
    service->halting = service->failed_check = false;
    bound_log(service);
    const Readiness *readiness = service->spec->readiness;
    if ((!readiness || (service->check = check_new(readiness, &service->why))) &&
        (service->run = launch(setting.processes, setting.defaults, service->name, service->spec, &service->why)))
        return;
    check_free(take_ptr(&service->check));
    service->ended_run = service->begun_run;
    apply_policy(service, false);
}

void service_start(struct service *service, struct setting setting) {
    service->streak = 0;
    if (service->run) return;
    service->why = (struct err){ 0 };
    begin_run(service, setting);
}

void service_halt(struct service *service) {
    check_free(take_ptr(&service->check));
    service->halting = true;
    if (service->run)
        process_cancel(service->run);
    else if (service->spec)
        become_stopped(service);
}

static void become_ready(struct service *service) {
    service->ready_run = service->begun_run;
    service->state = SERVICE_STATE(READY);
    service->why = (struct err){ 0 };
}

static void check_run(struct service *service) {
    struct err err;
    enum check_verdict verdict = check_step(service->check, service->run, &err);
    if (verdict == CHECK_PENDING) return;
    check_free(take_ptr(&service->check));
    if (verdict == CHECK_PASSED) become_ready(service);
    if (verdict != CHECK_FAILED) return;
    service->why = err;
    service->failed_check = true;
    process_cancel(service->run);
}

static void explain_end(struct service *service, const struct process *run) {
    const char *when = service->ready_run == service->begun_run ? "" : " before it was ready";
    if (run->state == PROCESS_FAILED)
        service->why = *process_failure(run);
    else if (run->ending.signal)
        err_set(&service->why, ERR_SERVICE_FAILED, 0, "it was ended by signal %d%s", run->ending.signal, when);
    else
        err_set(&service->why, ERR_SERVICE_FAILED, 0, "it exited with code %d%s", run->ending.exit_code, when);
}

static void judge_run(struct service *service, bool workspace_stops) {
    struct process *run = take_ptr(&service->run);
    check_free(take_ptr(&service->check));
    service->ended_run = service->begun_run;
    if (service->halting || workspace_stops) {
        become_stopped(service);
    } else {
        if (!service->failed_check) explain_end(service, run);
        apply_policy(service, process_has_ended(run) && run->ending.exit_code == 0 && !service->failed_check);
    }
    if (!process_has_ended(run)) return process_release(run);
    process_release(service->last);
    service->last = run;
}

static void follow_run(struct service *service, bool workspace_stops) {
    if (service->run->state == PROCESS_STARTING) return;
    if (service->run->state == PROCESS_FAILED) return judge_run(service, workspace_stops);
    bound_log(service);
    if (service->started_run < service->begun_run && !service->check && !service->halting) become_ready(service);
    service->started_run = service->begun_run;
    if (workspace_stops) check_free(take_ptr(&service->check));
    if (service->check) check_run(service);
    /* A run may print its line and exit at once. That line is still looked at. */
    if (process_has_ended(service->run) && !service->check) judge_run(service, workspace_stops);
}

void service_step(struct service *service, struct setting setting) {
    if (service->run) return follow_run(service, setting.processes->closed);
    if (service->state != SERVICE_STATE(RESTARTING)) return;
    if (setting.processes->closed) return become_stopped(service);
    if (clock_monotonic_ms() < service->restart_ms) return;
    service->restart_count++;
    begin_run(service, setting);
}

void service_watch(struct service *service, struct poller *poller) {
    if (service->check && service->run->state != PROCESS_STARTING) check_watch(service->check, poller);
    if (service->state == SERVICE_STATE(RESTARTING)) poller_wake_at(poller, service->restart_ms);
}
