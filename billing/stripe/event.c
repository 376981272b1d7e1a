#include "billing/stripe/event.h"

#include "common/base/mem.h"
#include "common/crypto.h"

#include <inttypes.h>
#include <stdio.h>

struct page_name event_identifier(const char *tenant, struct page page, enum meter meter) {
    struct page_name identifier;
    (void)snprintf(identifier.text, sizeof identifier.text, "bothy-%.24s-%" PRIu64 "-%" PRIu64 "-%s",
                   crypto_sha256_hex(slice_str(tenant)).text, page.hour, page.number, meters[meter].name);
    return identifier;
}

uint64_t event_value(enum meter meter, wide raw) {
    enum measure measure = meters[meter].measure;
    return (uint64_t)(raw / (measure == MEASURE_MILLICORE_US ? 1000 : measure == MEASURE_BYTE_US ? MIB * US_PER_S : 1));
}

Bothy__V1__MeterEventState event_next_state(const StoredMeterEvent *stored, uint64_t now_second) {
    const MeterEvent *event = stored->event;
    if (event->state != EVENT_STATE(PENDING) && event->state != EVENT_STATE(REJECTED)) return event->state;
    bool is_too_old = now_second > (uint64_t)event->time->seconds + AGE_S_MAX;
    if (stored->doubt_second && (is_too_old || now_second > stored->doubt_second + REPEAT_S_MAX))
        return EVENT_STATE(UNCERTAIN);
    if (is_too_old) return EVENT_STATE(EXPIRED);
    bool rests =
        event->state == EVENT_STATE(REJECTED) && now_second < (uint64_t)event->answer_time->seconds + REJECTED_AGAIN_S;
    return rests ? EVENT_STATE(REJECTED) : EVENT_STATE(PENDING);
}

enum outcome event_outcome(long status, const char *code, const char *message) {
    /* Stripe refuses a repeated identifier, which proves that it has the event. */
    bool is_repeat = status == 400 &&
                     (text_equal(code, "duplicate_meter_event") || strstr(message, "already exists with identifier"));
    if (status == 200 || is_repeat) return OUTCOME_TAKEN;
    if (status == 400 || status == 402) return OUTCOME_REJECTED;
    return status >= 300 && status < 500 && status != 409 ? OUTCOME_NOT_NOW : OUTCOME_IN_DOUBT;
}
