#include "bothy/v1/types.pb-c.h"
#include "common/base/log.h"
#include "common/base/text.h"
#include "nodelet/egress/environment.h"
#include "nodelet/egress/internal.h"
#include "nodelet/egress/sockets.h"
#include "nodelet/workspace/placement.h"
#include "proto/egress/rule.h"

#include <stdlib.h>

#define ADMIT_RETRY_MS 1000

/* The gateway gets no secret that it does not put on requests. */
static size_t choose_secrets(const Charter *charter, const Bothy__V1__EgressPolicy *policy,
                             Bothy__Internal__V1__OpenSecret *out[POLICY_SECRETS_MAX]) {
    size_t count = 0;
    for (size_t i = 0; policy && i < policy->n_secrets && count < POLICY_SECRETS_MAX; i++) {
        Bothy__Internal__V1__OpenSecret *found = charter_secret(charter, policy->secrets[i]);
        if (found && found->secret->n_rules > 0) out[count++] = found;
    }
    return count;
}

static int make_sockets(struct passage *passage, struct channel_fds *fds) {
    struct err err;
    if (container_has_ended(passage->container)) return -1;
    if (sockets_open(passage->container, fds, &err) == 0) return 0;
    if (!passage->has_failed && err.reason != ERR_WORKSPACE_NOT_RUNNING)
        log_warn("%s has no network: %s", passage->id, err.text);
    passage->has_failed = true;
    timer_start(passage->egress->retry, ADMIT_RETRY_MS);
    return -1;
}

void passage_tell(struct passage *passage) {
    struct egress *egress = passage->egress;
    struct channel_fds fds = CHANNEL_NO_FDS;
    if (!egress->gateway || passage->closing || (!passage->is_admitted && make_sockets(passage, &fds) < 0)) return;
    passage->is_admitted = true;
    Bothy__Internal__V1__Admission admission = BOTHY__INTERNAL__V1__ADMISSION__INIT;
    admission.id = passage->id;
    admission.start_time_us = container_start_time_us(passage->container);
    admission.tenant = passage->placement->tenant;
    admission.tells_contacts = passage->placement->sandbox;
    admission.task = passage->placement->task;
    const Charter *charter = map_get(&egress->charters, passage->charter_key);
    Bothy__Internal__V1__OpenSecret *secrets[POLICY_SECRETS_MAX];
    Bothy__Internal__V1__Terms terms = BOTHY__INTERNAL__V1__TERMS__INIT;
    if (charter) {
        terms.policy = passage->placement->egress;
        terms.n_bounds = charter->n_bounds;
        terms.bounds = charter->bounds;
        terms.n_secrets = choose_secrets(charter, terms.policy, secrets);
        terms.secrets = secrets;
        admission.terms = &terms;
    }
    GatewayOrder order = GATEWAY_ORDER_INIT;
    order.order_case = GATEWAY_ORDER(ADMIT);
    order.admit = &admission;
    channel_send(egress->gateway, &order, fds);
}

struct passage *passage_open(struct egress *egress, struct container *container, const Placement *placement,
                             bool adopted, const struct passage_events *events, void *ctx) {
    struct passage *passage = mem_new(struct passage);
    *passage = (struct passage){ .egress = egress,
                                 .container = container,
                                 .placement = placement,
                                 .id = mem_strdup(placement->id),
                                 .charter_key = charter_key(placement->tenant, placement->project),
                                 .events = events,
                                 .ctx = ctx };
    map_put(&egress->passages, passage->id, passage);
    if (!adopted || egress->has_roll) passage_tell(passage);
    return passage;
}

static bool names_same_secrets(const Bothy__V1__EgressPolicy *a, const Bothy__V1__EgressPolicy *b) {
    static const Bothy__V1__EgressPolicy nothing = BOTHY__V1__EGRESS_POLICY__INIT;
    a = a ?: &nothing;
    b = b ?: &nothing;
    for (size_t i = 0; i < a->n_secrets && i < b->n_secrets; i++)
        if (!text_equal(a->secrets[i], b->secrets[i])) return false;
    return a->n_secrets == b->n_secrets && !a->n_identity_hosts == !b->n_identity_hosts;
}

void passage_revise(struct passage *passage, const Placement *placement) {
    bool same = names_same_secrets(passage->placement->egress, placement->egress);
    passage->placement = placement;
    if (passage->is_admitted) passage_tell(passage);
    if (!same) passage->events->secrets_changed(passage->ctx);
}

void passage_take_tally(struct passage *passage, const Bothy__Internal__V1__Tally *tally) {
    passage->events->traffic(passage->ctx, tally->received_bytes, tally->sent_bytes);
    meter_log_egress(passage->egress->meter, passage->placement, tally);
    if (tally->last && passage->closing) timer_start(passage->closing, 0);
}

bool passage_close(struct passage *passage) {
    if (!passage->is_admitted) return false;
    egress_dismiss(passage->egress, passage->id);
    passage->closing = timer_new(passage->egress->loop, passage->events->closed, passage->ctx);
    timer_start(passage->closing, PASSAGE_CLOSE_MS_MAX);
    return true;
}

void passage_free(struct passage *passage) {
    if (!passage) return;
    map_remove(&passage->egress->passages, passage->id);
    timer_free(passage->closing);
    denials_free(&passage->denials);
    map_drop(&passage->contacts);
    free(passage->id);
    free(passage->charter_key);
    free(passage);
}

const struct denials *passage_denials(struct passage *passage) {
    if (passage->egress->gateway) channel_poll(passage->egress->gateway);
    return &passage->denials;
}

size_t passage_contacts(struct passage *passage, char *out[CONTACTS_MAX + 1]) {
    size_t count = 0;
    if (passage->egress->gateway) channel_poll(passage->egress->gateway);
    MAP_FOREACH(entry, &passage->contacts) {
        out[count] = count < CONTACTS_MAX ? entry->key : "...";
        count++;
    }
    return count;
}
