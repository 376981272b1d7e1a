/* A change to one service, in the order that keeps its file and its process in step. A service has one at a time, and
 * that is carried through even if its caller leaves. Whatever starts is on disk first, so a refusal changes nothing;
 * whatever stops is stopped first, so that works on a full disk too. */
#pragma once

#include "nodelet/init/service/service.h"
#include "nodelet/init/service/store.h"

enum change_kind { CHANGE_DEFINE, CHANGE_START, CHANGE_RESTART, CHANGE_STOP, CHANGE_DELETE };

struct change {
    enum change_kind kind;
    bool done;
    struct err result; /* Zeroes for success. */
    uint64_t run;      /* The number of the run that it started, or found. */

    /* Private. */
    enum { CHANGE_NEW, CHANGE_ENABLING, CHANGE_HALTING, CHANGE_RECORDING } stage;
    ServiceSpec *spec;
    struct store_job *job;
    bool abandoned;
};

/* Makes it the service's `change`. Takes `spec`, which is for CHANGE_DEFINE. The caller holds the result. */
struct change *change_begin(struct service *service, enum change_kind kind, ServiceSpec *spec);
void change_release(struct change *change); /* Accepts NULL. */

void change_watch(struct change *change, struct poller *poller);
/* Moves the service's change on. Returns false if the service no longer exists, and is to be freed. */
bool change_step(struct service *service, struct setting setting);
