/* What ledger.c and scan.c share. */
#pragma once

#include "billing/ledger/ledger.h"

struct ledger {
    const struct redis_settings *settings;
    struct store *store;
    const atomic_bool *cancelled;
    struct loop *loop; /* Its own, which turns only while it waits for Redis. */
    struct redis *redis;
    bool has_tried; /* To connect. */
};

int ledger_check_cancel(const struct ledger *ledger, struct err *err);
