/* The gateway's parts, and how they reach each other. judge/ decides; the files here carry the decisions out. */
#pragma once

#include "common/base/map.h"
#include "nodelet/gateway/chain.h"
#include "nodelet/gateway/channel/channel.h"
#include "nodelet/gateway/lane.h"
#include "nodelet/gateway/resolver.h"
#include "proto/egress/law.h"

#define GATEWAY_TICK_MS 500

struct settings {
    char *listen, *dns_servers, *ca_file, *proxy, *proxy_target;
    struct map open, closed;
};

struct gateway {
    struct loop *loop;
    struct ports *ports;
    struct resolver *resolver;
    struct border_watch *border_watch;
    struct borders borders;
    struct chain chain;
    struct pipes pipes;
    struct forge *forge;
    struct tls *upstream_tls;

    int listen_fd;
    struct watch *listener;
    struct channel *nodelet; /* NULL while it is away. */
    struct map questions;    /* That it has yet to answer, by number. */
    uint64_t question_count;

    struct map guests;  /* By id. */
    struct map tenants; /* How many connections each has open: size_t. */
    size_t connection_count, descriptors_max;
    LIST_HEAD(, guest) active; /* Those that need the tick. */
    struct timer *tick;
};

/* Dropped while the nodelet is away. */
void gateway_report(struct gateway *gateway, const GatewayReport *report);

void *gateway_start(struct loop *loop, const void *settings, struct err *err);
void gateway_stop(void *gateway);
