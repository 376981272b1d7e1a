/* A guest is one life of a container, as the gateway sees it: its two sockets, its law, its connections and its
 * accounts. */
#pragma once

#include "common/base/rate.h"
#include "nodelet/gateway/gateway.h"
#include "nodelet/gateway/judge/dns.h"
#include "nodelet/gateway/judge/logbook.h"
#include "nodelet/gateway/judge/model.h"

#define GUEST_TERMS_WAIT_MS 2000 /* Then it is refused everything until they come. */

struct guest {
    struct gateway *gateway;
    char *id, *tenant;
    char *task; /* Or "". */
    int64_t start_time_us;
    struct port *dns, *listener;
    struct law *law; /* NULL while it waits for its terms. */
    uint64_t admitted_ms;
    struct stand_ins stand_ins;
    struct map identities; /* See identity.h. */

    TAILQ_HEAD(, flow) flows;
    size_t connection_count;
    struct bucket sending, receiving;
    struct timer *throttle;
    bool is_throttled;

    /* Not yet reported. */
    uint64_t sent_bytes, received_bytes;
    struct logbook logbook;
    struct model_replies model_replies;
    struct rate refusals;

    bool tells_contacts;
    struct map contacts; /* That it has told of. */

    bool is_active;
    LIST_ENTRY(guest) link;
};

/* Enters it in the gateway's guests. Takes both sockets; NULL if it cannot watch them. */
struct guest *guest_new(struct gateway *gateway, const Bothy__Internal__V1__Admission *admission, int dns_fd,
                        int listener_fd);
void guest_free(struct guest *guest); /* Accepts NULL. */

void guest_set_terms(struct guest *guest, const Terms *terms);
void guest_set_task(struct guest *guest, const char *task); /* What came before is reported as the old one's. */
void guest_judge_again(struct guest *guest);                /* Ends the connections that would be refused now. */
void guest_end_flows(struct guest *guest);
void guest_tick_flows(struct guest *guest);
void guest_tick(struct guest *guest);
/* Adds to the tally what has not been reported, and sends it. The guest may be NULL. */
void guest_send_tally(struct gateway *gateway, struct guest *guest, Bothy__Internal__V1__Tally *tally);

static inline struct verdict guest_judge(const struct guest *guest, struct target target) {
    return law_judge(guest->law, &guest->gateway->borders, target);
}

/* Counts a connection against its own limit, its tenant's and the node's, if it is allowed. */
struct verdict guest_take_connection(struct guest *guest);
void guest_return_connection(struct guest *guest);

void guest_throttle(struct guest *guest); /* Its flows are woken when its buckets have filled a little. */
/* For the log. Anything but ALLOWED is also told to the nodelet at once, so call it before the workspace can know. */
void guest_log(struct guest *guest, const struct passing *passing);
void guest_note_contact(struct guest *guest, struct target target); /* Before any byte passes. */
void guest_note_model_reply(struct guest *guest, const struct model_reader *reader, const Bothy__V1__TraceItem *item);
