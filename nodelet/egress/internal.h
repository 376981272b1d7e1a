/* What egress.c and passage.c share. */
#pragma once

#include "common/base/map.h"
#include "nodelet/egress/egress.h"
#include "nodelet/gateway/channel/channel.h"

#define EGRESS_RETRY_MS 100

typedef Bothy__Internal__V1__Placement Placement;

struct egress {
    struct loop *loop;
    struct meter *meter;
    struct sockaddr_un address;
    struct channel *gateway; /* NULL while it is away. */
    bool has_roll, is_missed;
    struct timer *retry; /* To connect, or to admit what could not be. */
    struct buf authority_pem;
    struct container_authority authority;
    Bothy__Internal__V1__Cluster *cluster;
    struct map charters; /* By "tenant/project". */
    struct map passages; /* By id. */
    struct egress_asker asker;
};

struct passage {
    struct egress *egress;
    struct container *container;
    const Placement *placement;
    char *id, *charter_key;
    const struct passage_events *events;
    void *ctx;
    bool is_admitted, has_failed;
    struct timer *closing;
    struct denials denials;
    struct map contacts;
};

char *charter_key(const char *tenant, const char *project); /* The caller frees it. */
void egress_dismiss(struct egress *egress, char *id);

/* Gives the gateway its present terms; and new sockets, unless it is admitted. */
void passage_tell(struct passage *passage);
void passage_take_tally(struct passage *passage, const Bothy__Internal__V1__Tally *tally);
