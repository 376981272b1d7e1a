/* What is sent, and what each answer means for it. Pure. */
#pragma once

#include "billing/ledger/page.h"

#define EVENT_STATE(name) BOTHY__V1__METER_EVENT_STATE__METER_EVENT_STATE_##name
/* Stripe promises to recognise an identifier for 24 hours, and takes events of the last 35 days. */
#define REPEAT_S_MAX (23L * SECONDS_PER_HOUR)
#define AGE_S_MAX (35L * SECONDS_PER_DAY - SECONDS_PER_HOUR)
#define REJECTED_AGAIN_S SECONDS_PER_HOUR

typedef Bothy__V1__MeterEvent MeterEvent;
typedef Bothy__Internal__V1__StoredMeterEvent StoredMeterEvent;

/* The same for the same page and meter, whenever it is made. At most 100 characters. */
struct page_name event_identifier(const char *tenant, struct page page, enum meter meter);
/* A whole number: core-microseconds, MiB-seconds, bytes or times. */
uint64_t event_value(enum meter meter, wide raw);

/* The state that it has come to by waiting: PENDING if it is to be sent now. */
Bothy__V1__MeterEventState event_next_state(const StoredMeterEvent *stored, uint64_t now_second);

enum outcome {
    OUTCOME_TAKEN,
    OUTCOME_REJECTED, /* This event is wrong. */
    OUTCOME_NOT_NOW,  /* It was certainly not taken, and nor would the next be. */
    OUTCOME_IN_DOUBT, /* It may have been taken. */
};
/* `message` is that of the body's error, or empty. */
enum outcome event_outcome(long status, const char *code, const char *message);
