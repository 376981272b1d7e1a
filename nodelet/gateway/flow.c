#include "nodelet/gateway/flow.h"

#include "common/base/fs.h"
#include "common/base/text.h"
#include "common/net/socket.h"
#include "nodelet/gateway/intercept.h"

#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

static void advance(void *flow);

static uint64_t age_ms(const struct flow *flow) { return loop_now_ms(flow->guest->gateway->loop) - flow->began_ms; }

static void close_port(struct port *port, bool resets) {
    if (port && resets) fs_reset_at_close(port->fd, true);
    port_free(port);
}

/* In the client's own protocol, if it has shown one and heard nothing yet. False if it cannot. */
static bool say_why(const struct flow *flow) {
    static const uint8_t access_denied[] = { 21, 3, 3, 0, 2, 2, 49 };
    enum speech speech = flow->inspector.speech;
    if (!flow->inside || flow->down.moved_bytes || (speech != SPEECH_TLS && speech != SPEECH_HTTP)) return false;
    scoped(drop_mem) char *answer = mem_printf(
        "HTTP/1.1 403 Forbidden\r\nbothy-reason: %s\r\ncontent-type: text/plain\r\ncontent-length: %zu\r\n"
        "connection: close\r\n\r\nbothy: %s\n",
        outcome_name(flow->verdict.outcome), strlen("bothy: \n") + strlen(flow->verdict.why), flow->verdict.why);
    struct slice bytes = speech == SPEECH_TLS ? slice_of(access_denied, sizeof access_denied) : slice_str(answer);
    return send(flow->inside->fd, bytes.ptr, bytes.len, MSG_NOSIGNAL) > 0;
}

/* Unless it is `whole`, each side is reset, so that what was cut short cannot look complete. */
static void end(struct flow *flow, bool whole) {
    struct guest *guest = flow->guest;
    struct passing passing = { flow->target, flow->verdict, flow->up.moved_bytes, flow->down.moved_bytes,
                               age_ms(flow) };
    flow->intercept ? intercept_end(flow->intercept, &passing) : guest_log(guest, &passing);
    bool explained = flow->verdict.outcome != OUTCOME_ALLOWED && say_why(flow);
    close_port(flow->inside, !whole && !explained);
    close_port(flow->outside, !whole);
    dialer_free(flow->dialer);
    lane_free(&flow->up);
    lane_free(&flow->down);
    inspector_free(&flow->inspector);
    if (flow->is_counted) guest_return_connection(guest);
    TAILQ_REMOVE(&guest->flows, flow, link);
    free(flow->sentence);
    free(flow);
}

void flow_cut(struct flow *flow) { end(flow, false); }

/* The stages below return 1 when the next should run, 0 to wait, or -1 with the verdict set. */

static int refuse(struct flow *flow, enum outcome outcome, const char *why) {
    flow->verdict = verdict_of(outcome, why);
    return -1;
}

static int judge(struct flow *flow) {
    flow->verdict = guest_judge(flow->guest, flow->target);
    if (flow->verdict.outcome != OUTCOME_ALLOWED) return -1;
    flow->stage = law_intercepts(flow->guest->law, flow->target) ? STAGE_HELLO : STAGE_DIALING;
    return 1;
}

static void take_name(struct flow *flow, const char *name) {
    text_copy(flow->name, name);
    flow->target.address = NULL;
}

static bool accepts_claim(void *ctx, const char *claim) {
    struct flow *flow = ctx;
    if (flow->stage == STAGE_NAMING) {
        if (host_is_valid(claim, strlen(claim)) && address_v4(stand_in_usual(claim)) == address_v4(flow->address))
            take_name(flow, claim);
        return true;
    }
    struct verdict verdict = verdict_of(OUTCOME_ALLOWED, "");
    if (!flow->name[0]) {
        text_copy(flow->claim, claim);
        verdict = law_judge_claim(flow->guest->law, (struct target){ claim, NULL, flow->target.port });
    } else if (!text_equal(claim, flow->name)) {
        free(flow->sentence);
        flow->sentence = mem_printf("the connection is to %s, but asks for %s; connect to that", flow->name, claim);
        verdict = verdict_of(OUTCOME_NAME_MISMATCH, flow->sentence);
    }
    if (verdict.outcome != OUTCOME_ALLOWED) flow->verdict = verdict;
    return verdict.outcome == OUTCOME_ALLOWED;
}

static int refuse_speech(struct flow *flow) {
    if (flow->verdict.outcome != OUTCOME_ALLOWED) return -1;
    return refuse(flow, OUTCOME_NAME_MISMATCH,
                  "it sent TLS or HTTP that is malformed, so the host that it asks for is unknown");
}

static void forget_speech(struct flow *flow) {
    inspector_free(&flow->inspector);
    flow->inspector.speech = SPEECH_UNKNOWN;
}

/* Inspects all that the client has sent so far, and leaves that in the socket. */
static bool peek(struct flow *flow) {
    uint8_t bytes[HELLO_BYTES_MAX];
    ssize_t len = flow->inside->readable ? recv(flow->inside->fd, bytes, sizeof bytes, MSG_PEEK) : 0;
    forget_speech(flow);
    return len <= 0 || inspect(&flow->inspector, slice_of(bytes, (size_t)len));
}

/* A client may keep a stand-in for longer than the gateway has run. */
static int find_name(struct flow *flow) {
    (void)peek(flow);
    forget_speech(flow);
    if (flow->name[0]) return judge(flow);
    if (age_ms(flow) < FLOW_NAME_WAIT_MS && !flow->inside->hung_up) return 0;
    return refuse(flow, OUTCOME_UNREACHABLE,
                  "that address stood for a name that the gateway has forgotten; look it up again");
}

static void on_intercept_ended(void *flow) { end(flow, true); }

static void on_throttled(void *ctx) {
    struct flow *flow = ctx;
    flow->is_throttled = true;
    guest_throttle(flow->guest);
}

static int await_hello(struct flow *flow) {
    if (!peek(flow)) return refuse_speech(flow);
    enum speech speech = flow->inspector.speech;
    if (speech == SPEECH_HELLO) {
        flow->intercept = intercept_new(flow->guest, flow->target, port_release(take_ptr(&flow->inside)),
                                        (struct intercept_events){ on_intercept_ended, on_throttled, flow });
        guest_note_contact(flow->guest, flow->target);
        flow->stage = STAGE_INTERCEPTED;
        return 0;
    }
    bool may_come = speech == SPEECH_UNKNOWN || speech == SPEECH_TLS;
    if (may_come && age_ms(flow) < FLOW_HELLO_WAIT_MS && !flow->inside->hung_up) return 0;
    return refuse(flow, OUTCOME_NOT_HTTPS, "a secret or the identity goes to that port, so it takes only HTTPS");
}

static int dial(struct flow *flow) {
    struct guest *guest = flow->guest;
    if (!flow->dialer) flow->dialer = dialer_new(guest, flow->target, advance, flow);
    int rc = dialer_advance(flow->dialer);
    if (rc == 0) return 0;
    flow->verdict = flow->dialer->verdict;
    if (flow->dialer->target.address) {
        flow->address = *flow->dialer->target.address;
        flow->target.address = &flow->address;
    }
    if (rc < 0) return -1;
    guest_note_contact(guest, flow->target);
    flow->outside = take_ptr(&flow->dialer->port);
    dialer_free(take_ptr(&flow->dialer));
    struct pipes *pipes = &guest->gateway->pipes;
    struct inspector *inspector = host_is_peer(flow->name) ? NULL : &flow->inspector;
    flow->up = (struct lane){ flow->inside, flow->outside, pipes, &guest->sending, inspector };
    flow->down = (struct lane){ flow->outside, flow->inside, pipes, &guest->receiving };
    flow->stage = STAGE_PASSING;
    return 1;
}

static enum lane_state move(struct flow *flow, struct lane *lane, uint64_t *total) {
    uint64_t before = lane->moved_bytes;
    enum lane_state state = lane_move(lane);
    *total += lane->moved_bytes - before;
    if (state == LANE_THROTTLED) on_throttled(flow);
    return state;
}

static void pass_end(const struct lane *lane, enum lane_state state, bool *has_ended) {
    if (state == LANE_ENDED && !*has_ended) (void)shutdown(lane->to->fd, SHUT_WR);
    *has_ended = state == LANE_ENDED;
}

static void pass(struct flow *flow) {
    enum lane_state up = move(flow, &flow->up, &flow->guest->sent_bytes);
    /* Which a server that speaks first is waiting for. Later ones go at once too, as on any new connection. */
    if (!flow->has_acknowledged) socket_acknowledge(flow->outside->fd);
    flow->has_acknowledged = true;
    if (up == LANE_REFUSED) (void)refuse_speech(flow);
    if (up == LANE_REFUSED || up == LANE_BROKEN) return end(flow, false);
    enum lane_state down = move(flow, &flow->down, &flow->guest->received_bytes);
    if (down == LANE_BROKEN) return end(flow, false);
    if (up == LANE_ENDED && down == LANE_ENDED) return end(flow, !flow->outside->failed && !flow->inside->failed);
    /* A side that was reset after it had finished sending will take nothing more either. */
    if ((up == LANE_ENDED && flow->inside->failed) || (down == LANE_ENDED && flow->outside->failed))
        return end(flow, false);
    pass_end(&flow->up, up, &flow->has_ended_up);
    pass_end(&flow->down, down, &flow->has_ended_down);
}

static void advance(void *ctx) {
    static int (*const stages[])(
        struct flow *flow) = { [STAGE_NAMING] = find_name, [STAGE_HELLO] = await_hello, [STAGE_DIALING] = dial };
    struct flow *flow = ctx;
    while (flow->stage < STAGE_PASSING) {
        int rc = stages[flow->stage](flow);
        if (rc < 0) return end(flow, false);
        if (rc == 0) return;
    }
    flow->stage == STAGE_PASSING ? pass(flow) : intercept_advance(flow->intercept);
}

void flow_resume(struct flow *flow) {
    if (!flow->is_throttled) return;
    flow->is_throttled = false;
    advance(flow);
}

void flow_tick(struct flow *flow) {
    /* Put off until now, since most connections end sooner. */
    if (flow->outside && !flow->is_kept_alive) {
        socket_keep_alive(flow->outside->fd);
        /* A client that has closed looks like one that has only finished sending. */
        socket_keep_alive(flow->inside->fd);
    }
    flow->is_kept_alive = flow->outside;
    if (flow->stage != STAGE_PASSING) advance(flow);
}

void flow_judge_again(struct flow *flow) {
    if (flow->stage == STAGE_NAMING) return;
    struct guest *guest = flow->guest;
    struct verdict verdict = law_judge_claim(guest->law, (struct target){ flow->claim, NULL, flow->target.port });
    if (!flow->claim[0] || verdict.outcome == OUTCOME_ALLOWED)
        verdict = flow->intercept ? intercept_judge(flow->intercept) : guest_judge(guest, flow->target);
    flow->verdict = verdict;
    if (verdict.outcome != OUTCOME_ALLOWED) end(flow, false);
}

static int admit(struct flow *flow) {
    struct guest *guest = flow->guest;
    bool stands_in = address_is_stand_in(flow->address);
    const char *name = stands_in ? stand_in_name(&guest->stand_ins, flow->address) : NULL;
    if (name) take_name(flow, name);
    if ((name || !stands_in) && judge(flow) < 0) return -1;
    struct verdict room = guest_take_connection(guest);
    flow->is_counted = room.outcome == OUTCOME_ALLOWED;
    return flow->is_counted ? 0 : refuse(flow, room.outcome, room.why);
}

void flow_start(struct guest *guest, int fd) {
    union socket_address meant;
    struct address address;
    uint16_t port;
    /* Whoever connects to the listener's own address, as a route to its port would, means no other. */
    if (getsockname(fd, &meant.any, &(socklen_t){ sizeof meant }) < 0 ||
        !address_from_socket(&meant.any, &address, &port) || address_is_loopback(address) || port == 0)
        return drop_fd(&fd);
    struct flow *flow = mem_new(struct flow);
    flow->guest = guest;
    flow->address = address;
    flow->target = (struct target){ flow->name, &flow->address, port };
    flow->verdict = verdict_of(OUTCOME_ALLOWED, "");
    flow->began_ms = loop_now_ms(guest->gateway->loop);
    flow->inspector = (struct inspector){ .accepts = accepts_claim, .ctx = flow };
    TAILQ_INSERT_TAIL(&guest->flows, flow, link);
    if (!(flow->inside = port_new(guest->gateway->ports, fd, advance, flow)))
        (void)refuse(flow, OUTCOME_UNAVAILABLE, "the gateway cannot watch another socket");
    if (!flow->inside || admit(flow) < 0) return end(flow, false);
    advance(flow);
}
