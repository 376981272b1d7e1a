#include "nodelet/egress/egress.h"
#include "nodelet/egress/internal.h"

#include "common/base/log.h"
#include "common/base/text.h"
#include "nodelet/egress/authority.h"
#include "nodelet/workspace/placement.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/socket.h>

char *charter_key(const char *tenant, const char *project) { return mem_printf("%s/%s", tenant, project); }

const struct container_authority *egress_authority(const struct egress *egress) { return &egress->authority; }

const Charter *egress_charter(const struct egress *egress, const Placement *placement) {
    scoped(drop_mem) char *key = charter_key(placement->tenant, placement->project);
    return map_get(&egress->charters, key);
}

static bool has_same_secrets(const Charter *a, const Charter *b) {
    for (size_t i = 0; i < a->n_secrets && i < b->n_secrets; i++)
        if (!message_equal(a->secrets[i], b->secrets[i])) return false;
    return a->n_secrets == b->n_secrets;
}

void egress_set_charter(struct egress *egress, const Charter *charter) {
    scoped(drop_mem) char *key = charter_key(charter->tenant, charter->project);
    scoped(drop_message) Charter *old =
        charter->removed ? map_remove(&egress->charters, key) : map_put(&egress->charters, key, message_clone(charter));
    if (charter->removed) return;
    MAP_FOREACH(entry, &egress->passages) {
        struct passage *passage = entry->value;
        if (!text_equal(passage->charter_key, key)) continue;
        if (passage->is_admitted) passage_tell(passage);
        if (!old || !has_same_secrets(old, charter)) passage->events->secrets_changed(passage->ctx);
    }
}

void egress_prune_charters(struct egress *egress) {
    struct map used = { 0 };
    MAP_FOREACH(entry, &egress->passages) map_put(&used, ((struct passage *)entry->value)->charter_key, egress);
    MAP_FOREACH(entry, &egress->charters)
        if (!map_get(&used, entry->key)) message_free(map_remove(&egress->charters, entry->key));
    map_clear(&used, NULL);
}

static void tell_cluster(struct egress *egress) {
    GatewayOrder order = GATEWAY_ORDER_INIT;
    order.order_case = GATEWAY_ORDER(CLUSTER);
    order.cluster = egress->cluster;
    if (egress->gateway && egress->cluster) channel_send(egress->gateway, &order, CHANNEL_NO_FDS);
}

void egress_set_cluster(struct egress *egress, const Bothy__Internal__V1__Cluster *cluster) {
    Bothy__Internal__V1__Cluster addresses = *cluster;
    addresses.n_node_keys = 0;
    message_free(egress->cluster);
    egress->cluster = message_clone(&addresses);
    tell_cluster(egress);
}

void egress_dismiss(struct egress *egress, char *id) {
    GatewayOrder order = GATEWAY_ORDER_INIT;
    order.order_case = GATEWAY_ORDER(DISMISS);
    order.dismiss = id;
    channel_send(egress->gateway, &order, CHANNEL_NO_FDS);
}

void egress_hear_questions(struct egress *egress, struct egress_asker asker) { egress->asker = asker; }

void egress_answer(struct egress *egress, const Bothy__Internal__V1__Answer *answer, int fd) {
    GatewayOrder order = GATEWAY_ORDER_INIT;
    order.order_case = GATEWAY_ORDER(ANSWER);
    order.answer = (Bothy__Internal__V1__Answer *)answer;
    egress->gateway ? channel_send(egress->gateway, &order, (struct channel_fds){ { fd, -1 } }) : drop_fd(&fd);
}

static void admit_the_rest(struct egress *egress) {
    MAP_FOREACH(entry, &egress->passages)
        if (!((struct passage *)entry->value)->is_admitted) passage_tell(entry->value);
}

static void take_roll(struct egress *egress, const Bothy__Internal__V1__Roll *roll) {
    egress->has_roll = true;
    for (size_t i = 0; i < roll->n_admissions; i++) {
        const Bothy__Internal__V1__Admission *held = roll->admissions[i];
        struct passage *passage = map_get(&egress->passages, held->id);
        if (!passage) egress_dismiss(egress, held->id);
        if (!passage || held->start_time_us != container_start_time_us(passage->container)) continue;
        passage->is_admitted = true;
        passage_tell(passage);
    }
    admit_the_rest(egress);
}

static const char *subject_of(const GatewayReport *report) {
    switch (report->report_case) {
    case GATEWAY_REPORT(TALLY): return report->tally->id;
    case GATEWAY_REPORT(REFUSAL): return report->refusal->denial ? report->refusal->id : "";
    case GATEWAY_REPORT(CONTACT): return report->contact->id;
    case GATEWAY_REPORT(QUESTION): return report->question->id;
    default: return "";
    }
}

static void on_report(void *ctx, const void *message, struct channel_fds *fds) {
    struct egress *egress = ctx;
    const GatewayReport *report = message;
    if (report->report_case == GATEWAY_REPORT(ROLL)) return take_roll(egress, report->roll);
    struct passage *passage = map_get(&egress->passages, subject_of(report));
    if (!passage) return;
    if (report->report_case == GATEWAY_REPORT(TALLY))
        passage_take_tally(passage, report->tally);
    else if (report->report_case == GATEWAY_REPORT(REFUSAL))
        denials_add(&passage->denials, passage->placement, report->refusal->denial, report->refusal->time_us);
    else if (report->report_case == GATEWAY_REPORT(CONTACT))
        (void)(passage->contacts.count <= CONTACTS_MAX && map_put(&passage->contacts, report->contact->host, egress));
    else if (egress->asker.asked)
        egress->asker.asked(egress->asker.ctx, passage->placement, report->question);
}

static void on_gateway_gone(void *ctx) {
    struct egress *egress = ctx;
    channel_free(take_ptr(&egress->gateway));
    egress->has_roll = false;
    MAP_FOREACH(entry, &egress->passages) {
        struct passage *passage = entry->value;
        passage->is_admitted = false;
        if (passage->closing) timer_start(passage->closing, 0);
    }
    if (egress->asker.withdrawn) egress->asker.withdrawn(egress->asker.ctx);
    timer_start(egress->retry, EGRESS_RETRY_MS);
}

static int reach_gateway(struct egress *egress, struct err *err) {
    static const struct channel_events events = { &bothy__internal__v1__gateway_report__descriptor, on_report,
                                                  on_gateway_gone };
    scoped(drop_fd) int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0 || connect(fd, (struct sockaddr *)&egress->address, sizeof egress->address) < 0)
        return err_set(err, ERR_UNAVAILABLE, errno, "cannot reach the gateway at %s", egress->address.sun_path);
    if (!(egress->gateway = channel_new(egress->loop, take_fd(&fd), &events, egress, err))) return -1;
    GatewayOrder order = GATEWAY_ORDER_INIT;
    order.order_case = GATEWAY_ORDER(AUTHORITY);
    order.authority = (char *)buf_cstr(&egress->authority_pem);
    channel_send(egress->gateway, &order, CHANNEL_NO_FDS);
    tell_cluster(egress);
    return 0;
}

static void on_retry(void *ctx) {
    struct egress *egress = ctx;
    if (egress->gateway) return egress->has_roll ? admit_the_rest(egress) : (void)0;
    struct err err;
    bool reached = reach_gateway(egress, &err) == 0;
    if (reached && egress->is_missed) log_info("the gateway answers again");
    if (!reached && !egress->is_missed && egress->passages.count)
        log_warn("%s; containers have no network until it is back", err.text);
    egress->is_missed = !reached && (egress->is_missed || egress->passages.count);
    if (!reached) timer_start(egress->retry, EGRESS_RETRY_MS);
}

struct egress *egress_open(struct loop *loop, const char *gateway, const char *state_dir, struct meter *meter,
                           struct err *err) {
    struct egress *egress = mem_new(struct egress);
    *egress = (struct egress){ .loop = loop, .meter = meter, .retry = timer_new(loop, on_retry, egress) };
    if (channel_address(gateway, &egress->address, err) < 0 ||
        authority_load(state_dir, &egress->authority_pem, &egress->authority, err) < 0) {
        egress_close(egress);
        return NULL;
    }
    on_retry(egress);
    return egress;
}

void egress_close(struct egress *egress) {
    if (!egress) return;
    channel_free(egress->gateway);
    timer_free(egress->retry);
    buf_free(&egress->authority_pem);
    message_free(egress->cluster);
    map_clear(&egress->charters, message_free);
    free(egress);
}
