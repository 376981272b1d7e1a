/* The nodelet's side of egress: it hands each container's sockets to the gateway, with the terms that apply, and takes
 * the gateway's reports. Either may restart under the other. Threads: the loop's only. */
#pragma once

#include "bothy/internal/v1/gateway.pb-c.h"
#include "bothy/internal/v1/placement.pb-c.h"
#include "nodelet/container/container.h"
#include "nodelet/egress/denials.h"
#include "nodelet/meter/meter.h"
#include "proto/egress/rule.h"

#define PASSAGE_CLOSE_MS_MAX 1000

typedef Bothy__Internal__V1__Charter Charter;

struct egress;
/* `gateway` is its address. Borrows the meter, for the egress log. */
struct egress *egress_open(struct loop *loop, const char *gateway, const char *state_dir, struct meter *meter,
                           struct err *err);
void egress_close(struct egress *egress); /* After its passages. What the gateway has, it keeps. Accepts NULL. */

const struct container_authority *egress_authority(const struct egress *egress);
void egress_set_cluster(struct egress *egress, const Bothy__Internal__V1__Cluster *cluster);
void egress_set_charter(struct egress *egress, const Charter *charter);
/* For when the scheduler no longer knows which we have, and so would not change them: keeps only those in use. */
void egress_prune_charters(struct egress *egress);
/* That of its project, or NULL. Valid until the loop goes on. */
const Charter *egress_charter(const struct egress *egress, const Bothy__Internal__V1__Placement *placement);

struct egress_asker {
    void (*asked)(void *ctx, const Bothy__Internal__V1__Placement *who, const Bothy__Internal__V1__Question *question);
    loop_fn *withdrawn; /* The gateway has gone. None of its questions may be answered any more. */
    void *ctx;
};
void egress_hear_questions(struct egress *egress, struct egress_asker asker); /* A zeroed one stops it. */
void egress_answer(struct egress *egress, const Bothy__Internal__V1__Answer *answer, int fd); /* Takes it, or -1. */

/* ---- A passage is one container's way out ---- */

struct passage_events {
    void (*traffic)(void *ctx, uint64_t ingress_bytes, uint64_t egress_bytes);
    loop_fn *secrets_changed; /* Or its charter has come. It must not free the passage. */
    loop_fn *closed;
};

struct passage;
/* Borrows the container, the placement until the next, and the events. `adopted`: the gateway may have it already. */
struct passage *passage_open(struct egress *egress, struct container *container,
                             const Bothy__Internal__V1__Placement *placement, bool adopted,
                             const struct passage_events *events, void *ctx);
void passage_revise(struct passage *passage, const Bothy__Internal__V1__Placement *placement);
/* Once its container has ended. True if `closed` will follow, after the last of its traffic. */
bool passage_close(struct passage *passage);
void passage_free(struct passage *passage); /* Accepts NULL. */

/* With every refusal that the container can have learned of. */
const struct denials *passage_denials(struct passage *passage);
/* A sandbox's `hosts`, as in Exited. They are borrowed. Returns the count. */
size_t passage_contacts(struct passage *passage, char *out[CONTACTS_MAX + 1]);
