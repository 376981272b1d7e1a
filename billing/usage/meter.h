/* The meters: what a plan can put a price on. */
#pragma once

#include "billing/usage/life.h"
#include "billing/usage/rollup.h"

enum meter {
    METER_CPU_USED,
    METER_CPU_RESERVED,
    METER_MEMORY_USED,
    METER_MEMORY_RESERVED,
    METER_ASLEEP_CPU_RESERVED,
    METER_ASLEEP_MEMORY_USED,
    METER_ASLEEP_MEMORY_RESERVED,
    METER_DISK,
    METER_SNAPSHOTS,
    METER_VOLUMES,
    METER_ARTIFACTS,
    METER_INGRESS,
    METER_EGRESS,
    METER_CREATES,
    METER_COUNT
};

/* What a meter's raw number counts. */
enum measure { MEASURE_CORE_US, MEASURE_MILLICORE_US, MEASURE_BYTE_US, MEASURE_BYTES, MEASURE_TIMES };

struct meter_facts {
    const char *name; /* Public: rename none. */
    const char *title;
    enum measure measure;
    bool is_storage;
};
extern const struct meter_facts meters[METER_COUNT];

int meter_parse(const char *name, enum meter *ret_meter, struct err *err);
static inline bool meter_is_timed(enum meter meter) { return meters[meter].measure <= MEASURE_BYTE_US; }

/* Exact, so they add up the same in any order. Zeroed, they are empty. */
struct quantities {
    wide raw[METER_COUNT];
};
void quantities_add(struct quantities *quantities, const Life *life, const struct usage *usage);
bool quantities_are_empty(const struct quantities *quantities);
