/* One certificate, for one name, from an ACME authority. It blocks until that is done. */
#pragma once

#include "edge/tls/authority.h"
#include "edge/tls/certificates.h"

#define ORDER_HOOK_S_MAX 600
#define ORDER_POLL_S_MAX 120

struct order {
    struct authority *authority;
    const char *name;
    /* The program that publishes a dns-01 answer. With "", the answer to tls-alpn-01 goes among the certificates. */
    const char *dns_hook;
    struct certificates *certificates;
};

/* Appends a new key and its chain, as PEM. */
int order_place(const struct order *order, struct buf *out, struct err *err);
