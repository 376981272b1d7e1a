#include "nodelet/calls/warden.h"

#include "common/base/clock.h"
#include "nodelet/container/container.h"

enum warden_action warden_decide(struct warden_state *state, struct warden_sight sight) {
    struct overrun found = allowance_judge(state->allowance, sight.used);
    if (!found.reason) return WARDEN_WAIT;
    if (sight.others_run && !state->overrun.reason) {
        state->overrun = found;
        state->stopped_ms = sight.used.wall_ms;
        return WARDEN_STOP;
    }
    if (sight.others_run)
        return sight.used.wall_ms - state->stopped_ms < state->allowance.grace_ms + WARDEN_SLACK_MS ? WARDEN_WAIT
                                                                                                    : WARDEN_KILL;
    /* The command is over, perhaps in good time. Only init can still be at fault. */
    if (sight.client_reads) state->silent_ms += WARDEN_LOOK_MS;
    if (state->silent_ms < WARDEN_SLACK_MS) return WARDEN_WAIT;
    if (!state->overrun.reason) state->overrun = found;
    return WARDEN_KILL;
}

struct warden {
    struct hold *hold;
    struct call *client, *stop;
    struct timer *timer;
    struct warden_state state;
    uint64_t began_ms, earlier_cpu_ms, cpu_ms;
    bool has_killed;
    loop_fn *killed;
    void *ctx;
};

/* One reading that fails is made up for by the next. */
static void read_cpu(struct warden *warden) {
    struct container_usage usage;
    struct err err;
    if (warden->state.allowance.cpu_ms && container_read_cgroup(hold_container(warden->hold), &usage, &err) == 0)
        warden->cpu_ms = usage.cpu_total_us / 1000;
}

static void plan_look(struct warden *warden, struct time_used used) {
    timer_start(warden->timer, allowance_wait_ms(warden->state.allowance, used) ?: WARDEN_LOOK_MS);
}

static void ask_to_stop(struct warden *warden) {
    Placement grant = BOTHY__INTERNAL__V1__PLACEMENT__INIT;
    CallHeader header = CALL_HEADER_INIT;
    header.grant = &grant;
    warden->stop = hold_call_init(warden->hold, METHOD_PROCESS_SIGNAL, &header);
    call_send_bytes(warden->stop, slice_str(""));
    call_finish(warden->stop);
}

static void look(void *ctx) {
    struct warden *warden = ctx;
    struct err err;
    if (hold_ready(warden->hold, &err) <= 0) return; /* It has ended, which the command's call will find too. */
    read_cpu(warden);
    struct warden_sight sight = {
        .used = { clock_monotonic_ms() - warden->began_ms, warden->cpu_ms - warden->earlier_cpu_ms },
        .client_reads = call_has_room(warden->client),
    };
    if (allowance_judge(warden->state.allowance, sight.used).reason)
        sight.others_run = hold_pressure(warden->hold).process_count != 1;
    enum warden_action action = warden_decide(&warden->state, sight);
    if (action == WARDEN_STOP) ask_to_stop(warden);
    if (action != WARDEN_KILL) return plan_look(warden, sight.used);
    container_kill(hold_container(warden->hold));
    warden->has_killed = true;
    warden->killed(warden->ctx);
}

struct warden *warden_new(struct hold *hold, struct call *client, struct allowance allowance, loop_fn *killed,
                          void *ctx) {
    struct warden *warden = mem_new(struct warden);
    *warden = (struct warden){ .hold = hold,
                               .client = client,
                               .state.allowance = allowance,
                               .began_ms = clock_monotonic_ms(),
                               .killed = killed,
                               .ctx = ctx };
    warden->state.allowance.millicores = hold_placement(hold)->resources->cpu_millicores;
    warden->timer = timer_new(call_loop(client), look, warden);
    read_cpu(warden);
    warden->earlier_cpu_ms = warden->cpu_ms;
    plan_look(warden, (struct time_used){ 0 });
    return warden;
}

struct overrun warden_overrun(const struct warden *warden) { return warden->state.overrun; }

bool warden_has_killed(const struct warden *warden) { return warden->has_killed; }

void warden_free(struct warden *warden) {
    if (!warden) return;
    call_close(warden->stop, NULL);
    timer_free(warden->timer);
    free(warden);
}
