#include "nodelet/calls/attend.h"

struct attendant {
    struct workspaces *set;
    struct call *call;
    struct workspaces_listener listener;
};

/* An edge that does not keep up loses the call, and then takes every workspace for asleep. */
static void end(struct attendant *attendant, const struct err *err) {
    LIST_REMOVE(&attendant->listener, link);
    call_close(attendant->call, err);
    free(attendant);
}

static void on_resting(void *ctx, const char *id, bool stopping) {
    struct attendant *attendant = ctx;
    if (!call_has_room(attendant->call))
        return end(attendant, &(struct err){ ERR_UNAVAILABLE, "the edge is too far behind" });
    Bothy__Internal__V1__ProxyServiceAttendResponse news = BOTHY__INTERNAL__V1__PROXY_SERVICE_ATTEND_RESPONSE__INIT;
    news.workspace_id = (char *)id;
    news.stopping = stopping;
    call_send(attendant->call, &news);
}

static void on_use(void *ctx) {
    struct attendant *attendant = ctx;
    const Bothy__Internal__V1__ProxyServiceAttendRequest *use;
    struct err err;
    enum call_event event;
    while ((event = call_receive(attendant->call, &use, &err)) == CALL_MESSAGE) workspaces_attend(attendant->set, use);
    if (event != CALL_WAIT) end(attendant, event == CALL_FAILED ? &err : NULL);
}

void attend_serve(struct served *served, struct call *call) {
    struct attendant *attendant = mem_new(struct attendant);
    *attendant = (struct attendant){ served->workspaces, call, { .resting = on_resting, .ctx = attendant } };
    workspaces_listen(served->workspaces, &attendant->listener);
    call_watch(call, on_use, attendant);
}
