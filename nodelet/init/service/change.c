#include "nodelet/init/service/change.h"

struct change *change_begin(struct service *service, enum change_kind kind, ServiceSpec *spec) {
    service->change = mem_new(struct change);
    *service->change = (struct change){ .kind = kind, .spec = spec };
    return service->change;
}

void change_release(struct change *change) {
    if (change && change->done)
        free(change);
    else if (change)
        change->abandoned = true;
}

void change_watch(struct change *change, struct poller *poller) {
    if (change->job) store_job_watch(change->job, poller);
}

static bool leaves_it_running(enum change_kind kind) { return kind != CHANGE_STOP && kind != CHANGE_DELETE; }

/* The steps below return 1 when done, 0 to wait, or -1 with the change's result set. */

static int await_disk(struct change *change) {
    int rc = change->job ? store_job_step(change->job, &change->result) : 1;
    if (rc != 0) store_job_free(take_ptr(&change->job));
    return rc;
}

static int enable(struct service *service, struct change *change) {
    if (change->stage == CHANGE_NEW && leaves_it_running(change->kind) && (change->spec || !service->enabled))
        change->job = store_write(service->name, change->spec ?: service->spec, true);
    change->stage = CHANGE_ENABLING;
    int rc = await_disk(change);
    if (rc <= 0) return rc;
    service->enabled |= leaves_it_running(change->kind);
    if (change->kind != CHANGE_START) service_halt(service);
    if (change->spec) {
        message_free(service->spec);
        service->spec = take_ptr(&change->spec);
    }
    change->stage = CHANGE_HALTING;
    return 1;
}

static int record_stop(struct service *service, struct change *change) {
    if (change->stage == CHANGE_HALTING && change->kind == CHANGE_DELETE)
        change->job = store_remove(service->name);
    else if (change->stage == CHANGE_HALTING && service->spec && service->enabled)
        change->job = store_write(service->name, service->spec, false);
    change->stage = CHANGE_RECORDING;
    int rc = await_disk(change);
    if (rc > 0) service->enabled = false;
    if (rc < 0 && service->enabled)
        err_prefix(&change->result, "the service has stopped, but will start again with the workspace");
    return rc;
}

static int advance(struct service *service, struct change *change, struct setting setting) {
    int rc = change->stage < CHANGE_HALTING ? enable(service, change) : 1;
    if (rc <= 0) return rc;
    if (change->kind != CHANGE_START && service->run) return 0;
    if (!leaves_it_running(change->kind)) return record_stop(service, change);
    service_start(service, setting);
    change->run = service->begun_run;
    return 1;
}

bool change_step(struct service *service, struct setting setting) {
    struct change *change = service->change;
    int rc = advance(service, change, setting);
    if (rc == 0) return true;
    bool is_deleted = change->kind == CHANGE_DELETE && rc > 0;
    service->change = NULL;
    message_free(take_ptr(&change->spec));
    change->done = true;
    if (change->abandoned) free(change);
    return !is_deleted && service_exists(service);
}
