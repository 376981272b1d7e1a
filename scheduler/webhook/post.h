/* One event, sent to one URL and signed as Standard Webhooks describes. Threads: any. */
#pragma once

#include "common/base/err.h"
#include "common/base/map.h"

#define WEBHOOK_URL_BYTES_MAX 2000
#define WEBHOOK_TIMEOUT_S 10
#define WEBHOOK_SECRET_PREFIX "whsec_"

struct post {
    const char *url, *secret, *event_id, *body;
    /* Ranges of addresses, as keys: the cluster's own, and those that the operator has opened. */
    const struct map *own, *open;
    const char *ca_file; /* "" for the machine's list. */
};

int post_check_url(const char *url, struct err *err);
int post_send(const struct post *post, struct err *err); /* It blocks, and succeeds on any 2xx. */
