/* One request to Stripe. It blocks, for `stripe_timeout` at most. */
#pragma once

#include "billing/billing.h"
#include "billing/stripe/event.h"

#include <curl/curl.h>
#include <stdatomic.h>

struct poster {
    const struct settings *settings;
    const char *key;
    const atomic_bool *cancelled;
    CURL *curl;            /* NULL at first. It keeps the connection. */
    size_t answered_count; /* Events that were taken or refused, for the holder to count. */
};
void poster_free(struct poster *poster);

/* Unless it is taken, *why has the sentence, and perhaps when to try again. */
enum outcome poster_post(struct poster *poster, const MeterEvent *event, struct err *why);
