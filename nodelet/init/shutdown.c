/* Shutdown: ends every process, and saves what they wrote. Init itself stays, to answer for them. */
#include "common/base/clock.h"
#include "nodelet/init/handlers.h"
#include "nodelet/init/init.h"

#include <signal.h>

#define LOOK_MS 10
#define KILLING_MS_MAX 10000 /* A process that is stuck in the kernel past this ends with the container. */
#define FAREWELL_MS_MAX 1000 /* For the open calls to tell their clients how the commands ended. */

struct shutdown {
    uint64_t kill_ms, farewell_ms;
};

static int begin(struct init *init, struct call *call, struct err *err) {
    const Bothy__Internal__V1__InitServiceShutdownRequest *request = call->request;
    ((struct shutdown *)call->state)->kill_ms = clock_monotonic_ms() + request->grace_ms;
    if (init->processes.closed) return 0;
    processes_close(&init->processes);
    if (request->grace_ms) processes_signal(&init->processes, NULL, SIGTERM);
    poller_wake_now(&init->poller);
    return 0;
}

static int step(struct init *init, struct call *call, struct err *err) {
    struct shutdown *shutdown = call->state;
    uint64_t now_ms = clock_monotonic_ms();
    if (!shutdown->farewell_ms) {
        if (now_ms >= shutdown->kill_ms) (void)kill(-1, SIGKILL);
        bool all_ended = !family_has_children() && processes_have_ended(&init->processes);
        if (!all_ended && now_ms < shutdown->kill_ms + KILLING_MS_MAX) return 0;
        if (index_sync(&init->index, &init->processes, err) < 0) return -1;
        shutdown->farewell_ms = clock_monotonic_ms() + FAREWELL_MS_MAX;
        poller_wake_now(&init->poller); /* Every other call gets one more turn. */
        return 0;
    }
    if (calls_have_unsent(&init->calls) && now_ms < shutdown->farewell_ms) return 0;
    Bothy__Internal__V1__InitServiceShutdownResponse response =
        BOTHY__INTERNAL__V1__INIT_SERVICE_SHUTDOWN_RESPONSE__INIT;
    return call_reply(call, &response);
}

static void watch(struct call *call, struct poller *poller) { poller_wake_at(poller, clock_monotonic_ms() + LOOK_MS); }

const struct handler shutdown_handler = {
    .state_bytes = sizeof(struct shutdown), .begin = begin, .step = step, .watch = watch
};
