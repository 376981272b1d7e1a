/* Create, Start, Stop and Delete. Each waits its turn, makes its change, and the first two then wait for the run. */
#include "nodelet/init/init.h"
#include "nodelet/init/probe.h"
#include "nodelet/init/service/change.h"
#include "nodelet/init/service/portrait.h"
#include "nodelet/init/service/roster.h"

typedef Bothy__V1__ServiceServiceCreateRequest CreateRequest;
typedef Bothy__V1__ServiceServiceStartRequest StartRequest;

struct order {
    const char *name;
    enum change_kind kind;
    ServiceSpec *spec; /* Until a change takes it. */
    bool replaces, waits_until_ready;

    enum { ORDER_QUEUED, ORDER_CHANGING, ORDER_AWAITING_RUN } stage;
    struct change *change;
    bool created;
    uint64_t run;
};

static int check_booted(const struct init *init, struct err *err) {
    if (init->services->setting.defaults && !init->processes.closed) return 0;
    return err_set(err, ERR_UNAVAILABLE, 0, "the workspace is %s; try again",
                   init->processes.closed ? "stopping" : "still starting");
}

static int check_pattern(const ServiceSpec *spec, struct err *err) {
    if (!spec->readiness || !spec->readiness->output_pattern[0]) return 0;
    struct line_probe *probe = line_probe_new(spec->readiness->output_pattern, err);
    line_probe_free(probe);
    return probe ? 0 : -1;
}

static int begin_create(struct init *init, struct call *call, struct err *err) {
    const CreateRequest *request = call->request;
    struct order *order = call->state;
    *order = (struct order){ .name = request->name,
                             .kind = CHANGE_DEFINE,
                             .replaces = request->replace,
                             .waits_until_ready = request->wait_ready };
    if (definition_check_name(order->name, err) < 0 || !(order->spec = definition_complete(request->spec, err)))
        return -1;
    return check_pattern(order->spec, err);
}

static int begin_start(struct init *init, struct call *call, struct err *err) {
    const StartRequest *request = call->request;
    *(struct order *)call->state = (struct order){ .name = request->service,
                                                   .kind = request->restart ? CHANGE_RESTART : CHANGE_START,
                                                   .waits_until_ready = request->wait_ready };
    return 0;
}

static int begin_halt(struct init *init, struct call *call, struct err *err) {
    *(struct order *)call->state =
        (struct order){ .name = message_get_string(call->request, "service"),
                        .kind = call->method->id == METHOD_SERVICE_STOP ? CHANGE_STOP : CHANGE_DELETE };
    return 0;
}

/* The stages return 1 when they are over, 0 to wait, or -1. */

static int place_definition(struct services *services, struct order *order, struct service *service, struct err *err) {
    if (service && service->spec && message_equal(service->spec, order->spec)) {
        order->run = service->begun_run + (service->state == SERVICE_STATE(RESTARTING));
        return 1;
    }
    if (service && !order->replaces)
        return err_set(err, ERR_ALREADY_EXISTS, 0,
                       "the service %s has another definition; set `replace` to use this one instead", order->name);
    if (!service && !(service = services_add(services, order->name, err))) return -1;
    order->change = change_begin(service, CHANGE_DEFINE, take_ptr(&order->spec));
    order->created = true;
    return 1;
}

static int place(struct init *init, struct order *order, struct err *err) {
    struct services *services = init->services;
    if (check_booted(init, err) < 0) return -1;
    struct service *service = map_get(&services->by_name, order->name);
    if (service && service->change) return 0;
    poller_wake_now(&init->poller);
    if (order->kind == CHANGE_DEFINE) return place_definition(services, order, service, err);
    if (!(service = services_find(services, order->name, err))) return -1;
    if (!service->spec && order->kind != CHANGE_STOP && order->kind != CHANGE_DELETE) {
        *err = service->why;
        return -1;
    }
    order->change = change_begin(service, order->kind, NULL);
    return 1;
}

static int await_change(struct order *order, struct err *err) {
    if (!order->change) return 1;
    if (!order->change->done) return 0;
    order->run = order->change->run;
    *err = order->change->result;
    return err->reason ? -1 : 1;
}

static int await_run(const struct order *order, const struct service *service, struct err *err) {
    /* It was there already, and nothing was asked of it. */
    if (!order->change && (!order->waits_until_ready || service->state == SERVICE_STATE(FINISHED))) return 1;
    if (service->state == SERVICE_STATE(STOPPED) && !service->change)
        return order->change ? err_set(err, ERR_ABORTED, 0, "the service %s was stopped meanwhile", order->name)
                             : err_set(err, ERR_SERVICE_FAILED, 0, "the service %s is stopped; start it", order->name);
    if (!order->change && service->state == SERVICE_STATE(FAILED)) return portrait_failure(service, err);
    if (order->run && (order->waits_until_ready ? service->ready_run : service->started_run) >= order->run) return 1;
    /* A run that was halted has no failure to tell. What follows it does. */
    return service->ended_run >= order->run && !service->run && service->why.reason ? portrait_failure(service, err)
                                                                                    : 0;
}

static int reply(struct call *call, const struct order *order, const struct service *service) {
    struct portrait room;
    Bothy__V1__ServiceServiceCreateResponse created = BOTHY__V1__SERVICE_SERVICE_CREATE_RESPONSE__INIT;
    Bothy__V1__ServiceServiceStartResponse started = BOTHY__V1__SERVICE_SERVICE_START_RESPONSE__INIT;
    Bothy__V1__ServiceServiceStopResponse stopped = BOTHY__V1__SERVICE_SERVICE_STOP_RESPONSE__INIT;
    created.service = started.service = stopped.service = portrait_of(service, &room);
    created.created = order->created;
    if (order->kind == CHANGE_DEFINE) return call_reply(call, &created);
    return order->kind == CHANGE_STOP ? call_reply(call, &stopped) : call_reply(call, &started);
}

static int step(struct init *init, struct call *call, struct err *err) {
    struct order *order = call->state;
    for (; order->stage < ORDER_AWAITING_RUN; order->stage++) {
        int rc = order->stage == ORDER_QUEUED ? place(init, order, err) : await_change(order, err);
        if (rc <= 0) return rc;
    }
    if (order->kind == CHANGE_DELETE)
        return call_reply(call,
                          &(Bothy__V1__ServiceServiceDeleteResponse)BOTHY__V1__SERVICE_SERVICE_DELETE_RESPONSE__INIT);
    const struct service *service = map_get(&init->services->by_name, order->name);
    if (!service) return err_set(err, ERR_ABORTED, 0, "the service %s was deleted meanwhile", order->name);
    int rc = order->kind == CHANGE_STOP ? 1 : await_run(order, service, err);
    return rc > 0 ? reply(call, order, service) : rc;
}

static void end(struct init *init, struct call *call) {
    struct order *order = call->state;
    message_free(order->spec);
    change_release(order->change);
}

#define HANDLER(first) { .state_bytes = sizeof(struct order), .begin = (first), .step = step, .end = end }

const struct handler service_create_handler = HANDLER(begin_create);
const struct handler service_start_handler = HANDLER(begin_start);
const struct handler service_stop_handler = HANDLER(begin_halt);
const struct handler service_delete_handler = HANDLER(begin_halt);
