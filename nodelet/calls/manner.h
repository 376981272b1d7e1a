/* The methods that init answers, and how each is relayed: what it means for the workspace's sleep, and how long init
 * may say nothing. Pure. */
#pragma once

#include "nodelet/workspace/hold.h"

/* How long init may keep a call waiting for what should be quick, and for work that has no progress to show. */
#define MANNER_SILENCE_MS_MAX 120000
#define MANNER_LONG_SILENCE_MS_MAX (2 * 3600 * 1000)
#define MANNER_WAIT_MS_MAX (24 * 3600 * 1000)
/* How long after a time limit of its own init may take to report that, having a fork loop to kill. */
#define MANNER_TIMEOUT_SLACK_MS 20000

struct manner {
    enum hold_use use;
    uint64_t silence_ms; /* Until the call settles in: see manner_phase. */
    /* It is safe to make again from the offsets reached, when init has gone or wants new counters. */
    bool repeatable;
};

const struct manner *manner_of(enum method_id method); /* NULL if the method is not relayed. */

/* What a call is doing, by the answers so far. */
enum phase {
    PHASE_ASKING,    /* Init owes an answer. */
    PHASE_COMMAND,   /* It carries a foreground command, which is activity however silent. */
    PHASE_FOLLOWING, /* It has had all that there is, and waits for more. That keeps nothing awake. */
};

/* `response` has passed the audit. */
enum phase manner_phase(enum method_id method, enum phase phase, const void *response);
