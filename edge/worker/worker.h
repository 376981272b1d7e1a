/* A worker is a whole edge on a thread of its own: its share of the connections, its own copy of the directory, and its
 * own links and journal. So no request ever passes between threads. All that workers share is in struct commons. */
#pragma once

#include "common/net/tls.h"
#include "edge/api/reflection.h"
#include "edge/console/console.h"
#include "edge/gate/clients.h"
#include "edge/gate/rations.h"
#include "edge/gate/share.h"
#include "edge/tls/renewal.h"
#include "edge/worker/settings.h"

#include <stdatomic.h>

/* Each part either never changes or has a lock. */
struct commons {
    const struct settings *settings;
    unsigned worker_count;
    struct tls *tls;
    struct reflection *reflection;
    char *page_template;
    struct shares shares;
    struct rations rations;
    struct console *console;
    struct clients clients;
    struct renewal *renewal; /* NULL without ACME. */
    atomic_uint usable_count;
    struct bell *all_usable;
};

struct worker;
/* It listens at once, but serves only after worker_run. */
struct worker *worker_new(struct commons *commons, unsigned index, struct err *err);
void worker_run(struct worker *worker);
/* It takes no more connections, lets the requests in hand end, for `drain_timeout` at most, and stops. */
void worker_drain(struct worker *worker);
void worker_free(struct worker *worker); /* Waits for that. Accepts NULL. */
