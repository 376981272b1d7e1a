#include "nodelet/gateway/guest.h"

#include "bothy/v1/types.pb-c.h"
#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/base/text.h"
#include "nodelet/gateway/flow.h"
#include "nodelet/gateway/identity.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>

#define TURN_MAX 32 /* Queries or connections, before others have their turn. */
#define THROTTLE_MS 10
#define REFUSALS_PER_SECOND 200 /* Past this they are only logged. */
#define SPARE_DESCRIPTORS (2 * PIPES_MAX + 256)

static void activate(struct guest *guest) {
    if (guest->is_active) return;
    if (LIST_EMPTY(&guest->gateway->active)) timer_repeat(guest->gateway->tick, GATEWAY_TICK_MS);
    LIST_INSERT_HEAD(&guest->gateway->active, guest, link);
    guest->is_active = true;
}

static void deactivate(struct guest *guest) {
    if (guest->is_active) LIST_REMOVE(guest, link);
    guest->is_active = false;
}

static void tell_of_refusal(struct guest *guest, const struct passing *passing, int64_t now_us) {
    struct address_text address = { "" };
    if (!passing->target.name[0]) address = address_format(*passing->target.address);
    Bothy__V1__Denial denial = BOTHY__V1__DENIAL__INIT;
    denial.host = address.text[0] ? address.text : (char *)passing->target.name;
    denial.port = passing->target.port;
    denial.reason = (char *)outcome_name(passing->verdict.outcome);
    denial.message = (char *)passing->verdict.why;
    struct rule_text rule = rule_suggest(denial.host, passing->target.port);
    if (passing->verdict.outcome == OUTCOME_NOT_ALLOWED) denial.rule = rule.text;
    Bothy__Internal__V1__Refusal refusal = BOTHY__INTERNAL__V1__REFUSAL__INIT;
    refusal.id = guest->id;
    refusal.time_us = now_us;
    refusal.denial = &denial;
    GatewayReport report = GATEWAY_REPORT_INIT;
    report.report_case = GATEWAY_REPORT(REFUSAL);
    report.refusal = &refusal;
    gateway_report(guest->gateway, &report);
}

static bool can_report(const struct gateway *gateway) {
    return gateway->nodelet && !channel_is_backlogged(gateway->nodelet);
}

void guest_log(struct guest *guest, const struct passing *passing) {
    int64_t now_us = clock_wall_us();
    logbook_add(&guest->logbook, passing, now_us);
    activate(guest);
    if (passing->verdict.outcome != OUTCOME_ALLOWED && can_report(guest->gateway) &&
        rate_take(&guest->refusals, REFUSALS_PER_SECOND, clock_monotonic_us()) == 0)
        tell_of_refusal(guest, passing, now_us);
}

void guest_note_contact(struct guest *guest, struct target target) {
    if (!guest->tells_contacts || !guest->gateway->nodelet || guest->contacts.count > CONTACTS_MAX) return;
    struct rule_text host = rule_for(target.name[0] ? target.name : address_format(*target.address).text, target.port);
    if (map_put(&guest->contacts, host.text, guest)) return;
    Bothy__Internal__V1__Contact contact = BOTHY__INTERNAL__V1__CONTACT__INIT;
    contact.id = guest->id;
    contact.host = host.text;
    GatewayReport report = GATEWAY_REPORT_INIT;
    report.report_case = GATEWAY_REPORT(CONTACT);
    report.contact = &contact;
    gateway_report(guest->gateway, &report);
}

void guest_send_tally(struct gateway *gateway, struct guest *guest, Bothy__Internal__V1__Tally *tally) {
    if (guest) {
        tally->sent_bytes = guest->sent_bytes;
        tally->received_bytes = guest->received_bytes;
        tally->n_decisions = guest->logbook.count;
        tally->decisions = guest->logbook.lines;
        tally->task = guest->task;
        tally->n_model_replies = guest->model_replies.count;
        tally->model_replies = guest->model_replies.items;
    }
    GatewayReport report = GATEWAY_REPORT_INIT;
    report.report_case = GATEWAY_REPORT(TALLY);
    report.tally = tally;
    gateway_report(gateway, &report);
    if (!guest) return;
    guest->sent_bytes = guest->received_bytes = 0;
    logbook_clear(&guest->logbook);
    model_replies_clear(&guest->model_replies);
}

/* Returns whether there was any. */
static bool send_news(struct guest *guest) {
    bool has_news = guest->sent_bytes || guest->received_bytes || guest->logbook.count || guest->model_replies.count;
    Bothy__Internal__V1__Tally tally = BOTHY__INTERNAL__V1__TALLY__INIT;
    tally.id = guest->id;
    if (has_news && can_report(guest->gateway)) guest_send_tally(guest->gateway, guest, &tally);
    return has_news;
}

/* At once, since a budget may hang on it. */
void guest_note_model_reply(struct guest *guest, const struct model_reader *reader, const Bothy__V1__TraceItem *item) {
    model_replies_add(&guest->model_replies, reader, *item);
    if (guest->model_replies.count) send_news(guest);
    activate(guest);
}

void guest_set_task(struct guest *guest, const char *task) {
    if (text_equal(guest->task, task)) return;
    send_news(guest);
    free(guest->task);
    guest->task = mem_strdup(task);
}

/* ---- DNS ---- */

static bool ends_in(const char *name, const char *suffix) {
    return strlen(name) > strlen(suffix) && text_equal(name + strlen(name) - strlen(suffix), suffix);
}

static bool find_address(struct guest *guest, const struct dns_query *query, struct address *ret_address) {
    *ret_address = address_from_v4(INADDR_LOOPBACK);
    if (ends_in(query->name, ".localhost")) return true;
    if (!query->name[0] || ends_in(query->name, ".arpa")) return false;
    struct passing passing = { .target.name = query->name };
    passing.verdict = guest_judge(guest, passing.target);
    if (passing.verdict.outcome == OUTCOME_ALLOWED) {
        *ret_address = stand_in_for(&guest->stand_ins, query->name);
        return true;
    }
    /* Only this type leads to a connection. The others come beside it, as apt's for SRV does, and would mislead. */
    if (query->type == DNS_TYPE_A) guest_log(guest, &passing);
    return false;
}

static void on_queries(void *ctx) {
    struct guest *guest = ctx;
    if (!guest->law || !guest->dns->readable) return;
    for (int i = 0; i < TURN_MAX; i++) {
        uint8_t packet[DNS_PACKET_BYTES_MAX], answer[DNS_PACKET_BYTES_MAX];
        union socket_address from;
        socklen_t from_len = sizeof from;
        ssize_t len = recvfrom(guest->dns->fd, packet, sizeof packet, 0, &from.any, &from_len);
        if (len < 0 && errno == EAGAIN) {
            guest->dns->readable = false;
            return;
        }
        struct dns_query query;
        struct address address;
        if (len < 0 || !dns_parse(slice_of(packet, (size_t)len), &query)) continue;
        size_t answer_len = dns_answer(&query, find_address(guest, &query, &address) ? &address : NULL, answer);
        (void)sendto(guest->dns->fd, answer, answer_len, 0, &from.any, from_len);
    }
    port_wake_again(guest->dns);
}

/* ---- Connections ---- */

struct verdict guest_take_connection(struct guest *guest) {
    struct gateway *gateway = guest->gateway;
    size_t *tenants = map_get(&gateway->tenants, guest->tenant);
    size_t taken = SPARE_DESCRIPTORS + 2 * (gateway->guests.count + gateway->connection_count);
    size_t left = (gateway->descriptors_max - MIN(taken, gateway->descriptors_max)) / 2;
    if (guest->connection_count >= law_connections(guest->law))
        return verdict_of(OUTCOME_TOO_MANY_CONNECTIONS, "as many connections are open as its limit allows; close some");
    /* So however many tenants are greedy, some room stays for the next. */
    if ((tenants ? *tenants : 0) >= left)
        return verdict_of(OUTCOME_TOO_MANY_CONNECTIONS,
                          "its tenant has its share of the node's connections; close some");
    if (!tenants) map_put(&gateway->tenants, guest->tenant, tenants = mem_new(size_t));
    ++*tenants;
    gateway->connection_count++;
    guest->connection_count++;
    activate(guest);
    return verdict_of(OUTCOME_ALLOWED, "");
}

void guest_return_connection(struct guest *guest) {
    struct gateway *gateway = guest->gateway;
    size_t *tenants = map_get(&gateway->tenants, guest->tenant);
    if (--*tenants == 0) free(map_remove(&gateway->tenants, guest->tenant));
    gateway->connection_count--;
    guest->connection_count--;
}

static void on_connections(void *ctx) {
    struct guest *guest = ctx;
    if (!guest->law || !guest->listener->readable) return;
    for (int i = 0; i < TURN_MAX; i++) {
        int fd = accept4(guest->listener->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (fd >= 0) {
            flow_start(guest, fd);
        } else if (errno != ECONNABORTED) {
            guest->listener->readable = errno != EAGAIN; /* Short of something else, it is tried at the next tick. */
            if (guest->listener->readable) activate(guest);
            return;
        }
    }
    port_wake_again(guest->listener);
}

static void each_flow(struct guest *guest, void (*act)(struct flow *flow)) {
    for (struct flow *flow = TAILQ_FIRST(&guest->flows), *next; flow; flow = next) {
        next = TAILQ_NEXT(flow, link);
        act(flow);
    }
}

void guest_judge_again(struct guest *guest) { each_flow(guest, flow_judge_again); }
void guest_tick_flows(struct guest *guest) { each_flow(guest, flow_tick); }
void guest_end_flows(struct guest *guest) { each_flow(guest, flow_cut); }

/* The first that is woken takes all that there is, so the busy ones take turns to be first. */
static void on_throttle_over(void *ctx) {
    struct guest *guest = ctx;
    guest->is_throttled = false;
    struct flow *flow;
    TAILQ_FOREACH(flow, &guest->flows, link) {
        if (!flow->is_throttled) continue;
        TAILQ_REMOVE(&guest->flows, flow, link);
        TAILQ_INSERT_TAIL(&guest->flows, flow, link);
        break;
    }
    each_flow(guest, flow_resume);
}

void guest_throttle(struct guest *guest) {
    if (guest->is_throttled) return;
    if (!guest->throttle) guest->throttle = timer_new(guest->gateway->loop, on_throttle_over, guest);
    timer_start(guest->throttle, THROTTLE_MS);
    guest->is_throttled = true;
}

/* ---- Its life ---- */

void guest_set_terms(struct guest *guest, const Terms *terms) {
    struct law *old = guest->law;
    guest->law = law_new(terms);
    guest->sending.bytes_per_second = guest->receiving.bytes_per_second = law_bytes_per_second(guest->law);
    guest_judge_again(guest);
    law_free(old);
    on_queries(guest);
    on_connections(guest);
}

void guest_tick(struct guest *guest) {
    if (!guest->law && loop_now_ms(guest->gateway->loop) >= guest->admitted_ms + GUEST_TERMS_WAIT_MS)
        guest_set_terms(guest, NULL);
    on_connections(guest);
    guest_tick_flows(guest);
    if (!send_news(guest) && guest->law && TAILQ_EMPTY(&guest->flows) && !guest->listener->readable) deactivate(guest);
}

struct guest *guest_new(struct gateway *gateway, const Bothy__Internal__V1__Admission *admission, int dns_fd,
                        int listener_fd) {
    struct guest *guest = mem_new(struct guest);
    *guest = (struct guest){ .gateway = gateway,
                             .id = mem_strdup(admission->id),
                             .tenant = mem_strdup(admission->tenant),
                             .task = mem_strdup(admission->task),
                             .start_time_us = admission->start_time_us,
                             .dns = port_new(gateway->ports, dns_fd, on_queries, guest),
                             .listener = port_new(gateway->ports, listener_fd, on_connections, guest),
                             .admitted_ms = loop_now_ms(gateway->loop),
                             .tells_contacts = admission->tells_contacts };
    TAILQ_INIT(&guest->flows);
    map_put(&gateway->guests, guest->id, guest);
    if (guest->dns) guest->dns->is_entrance = guest->dns->is_shared = true;
    if (guest->listener) guest->listener->is_entrance = guest->listener->is_shared = true;
    if (!admission->terms) activate(guest);
    if (guest->dns && guest->listener) return guest;
    log_error("%s has no network: cannot watch its sockets: %s", guest->id, strerror(errno));
    guest_free(guest);
    return NULL;
}

void guest_free(struct guest *guest) {
    if (!guest) return;
    guest_end_flows(guest);
    deactivate(guest);
    map_remove(&guest->gateway->guests, guest->id);
    port_free(guest->dns);
    port_free(guest->listener);
    timer_free(guest->throttle);
    identities_free(guest);
    map_drop(&guest->contacts);
    stand_ins_free(&guest->stand_ins);
    logbook_clear(&guest->logbook);
    model_replies_clear(&guest->model_replies);
    law_free(guest->law);
    free(guest->task);
    free(guest->id);
    free(guest->tenant);
    free(guest);
}
