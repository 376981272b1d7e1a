#include "nodelet/calls/control.h"

#include "nodelet/calls/first.h"
#include "proto/wire/describe.h"

/* A process that is waiting for the disk freezes only afterwards, and Sleep answers without it. */
#define STILL_LOOKS_MAX 500
#define STILL_LOOK_MS 2

typedef Bothy__V1__WorkspaceServiceStopRequest StopRequest;

struct control {
    struct hold *hold;
    struct call *call;
    bool begun, has_slept, has_saved;
    struct err failure; /* Of a save. */
    struct timer *timer;
    unsigned looks;
};

static void wake(void *ctx);

static int begin_stop(struct control *control, const StopRequest *request, struct err *err) {
    uint64_t grace_ms = request->grace_period ? 0 : HOLD_GRACE_MS_DEFAULT;
    if (duration_to_ms(request->grace_period, "grace_period", &grace_ms, err) < 0) return -1;
    if (grace_ms > HOLD_GRACE_MS_MAX)
        return err_set(err, ERR_INVALID_ARGUMENT, 0, "`grace_period` is too long; give at most %d seconds",
                       HOLD_GRACE_MS_MAX / 1000);
    hold_stop(control->hold, grace_ms, request->stay_stopped);
    return 1;
}

static void on_saved(void *ctx, const struct err *err) {
    struct control *control = ctx;
    control->has_saved = true;
    if (err) control->failure = *err;
    wake(control);
}

/* These return 1 when done, 0 to wait, or -1. */

static int begin(struct control *control, struct err *err) {
    const struct method *method = call_method(control->call);
    struct slice packed;
    int rc = receive_first(control->call, &packed, err);
    if (rc <= 0) return rc;
    scoped(drop_message) void *request = message_unpack(method_request(method), packed, err);
    if (!request) return -1;
    control->begun = true;
    if (method->id == METHOD_WORKSPACE_START) hold_start(control->hold, method_name(method).text);
    if (method->id == METHOD_WORKSPACE_SAVE) hold_save(control->hold, true, on_saved, control);
    return method->id == METHOD_WORKSPACE_STOP ? begin_stop(control, request, err) : 1;
}

static int await_sleep(struct control *control, struct err *err) {
    int rc = control->has_slept ? 1 : hold_sleep(control->hold, err);
    if (rc <= 0) return rc;
    control->has_slept = true;
    if (!hold_is_frozen(control->hold) || container_is_still(hold_container(control->hold)) ||
        ++control->looks > STILL_LOOKS_MAX)
        return 1;
    if (!control->timer) control->timer = timer_new(call_loop(control->call), wake, control);
    timer_start(control->timer, STILL_LOOK_MS);
    return 0;
}

static int await_state(struct control *control, struct err *err) {
    switch (call_method(control->call)->id) {
    case METHOD_WORKSPACE_START: return hold_ready(control->hold, err);
    case METHOD_WORKSPACE_STOP: return hold_stopped(control->hold, err);
    case METHOD_WORKSPACE_SAVE:
        *err = control->failure;
        return err->reason ? err_wrap(err, "cannot store the workspace") : control->has_saved;
    default: return await_sleep(control, err);
    }
}

/* The four answers have one form, so any can stand for the others. */
static void answer(struct control *control) {
    hold_rest(control->hold); /* So that the answer has the deadline, and not this call as in flight. */
    PlacementStatus status = hold_status(control->hold);
    scoped(drop_message) Bothy__V1__Workspace *workspace =
        describe_workspace(hold_placement(control->hold), &status, call_header(control->call));
    Bothy__V1__WorkspaceServiceStartResponse response = BOTHY__V1__WORKSPACE_SERVICE_START_RESPONSE__INIT;
    response.workspace = workspace;
    scoped(buf_free) struct buf packed = { 0 };
    message_pack(&response, &packed);
    call_send_bytes(control->call, buf_slice(&packed));
}

static void wake(void *ctx) {
    struct control *control = ctx;
    struct err err = { ERR_CANCELED, "the caller went away" };
    int rc = call_peer_closed(control->call) ? -1 : control->begun ? 1 : begin(control, &err);
    if (rc > 0) rc = await_state(control, &err);
    if (rc == 0) return;
    if (rc > 0) answer(control);
    call_close(control->call, rc < 0 ? &err : NULL);
    hold_release(control->hold);
    timer_free(control->timer);
    free(control);
}

void control_serve(struct hold *hold, struct call *call) {
    struct control *control = mem_new(struct control);
    *control = (struct control){ .hold = hold, .call = call };
    hold_watch(hold, wake, control);
    call_watch(call, wake, control);
}
