#include "billing/budget/stored.h"

#include "common/base/mem.h"
#include "proto/document/document.h"

Cap *stored_cap_of(const struct gauge *gauge, uint64_t end_second) {
    Cap cap = BOTHY__INTERNAL__V1__CAP__INIT;
    cap.selection = (Selection *)&gauge->selection;
    cap.amount = gauge->budget->amount;
    cap.period = gauge->budget->period;
    cap.origin_second = gauge->origin_second;
    cap.start_second = gauge->start_second;
    cap.end_second = end_second;
    return message_clone(&cap);
}

/* Packed messages, put end to end, unpack as one with their lists joined. */
static void add_if_during(struct buf *packed, Cap *cap, struct interval time) {
    StoredBudgets one = BOTHY__INTERNAL__V1__STORED_BUDGETS__INIT;
    one.n_retired_caps = 1;
    one.retired_caps = &cap;
    if (cap->start_second < time.end && (!cap->end_second || cap->end_second > time.start)) message_pack(&one, packed);
}

StoredBudgets *stored_caps_during(struct store *store, const char *tenant, struct interval time, struct err *err) {
    scoped(drop_mem) char *name = mem_printf(BUDGETS_FOLDER "/%s", tenant);
    scoped(drop_message) StoredBudgets *stored =
        document_get(store, name, &bothy__internal__v1__stored_budgets__descriptor, err);
    if (!stored && err->reason != ERR_FILE_NOT_FOUND) return NULL;
    scoped(buf_free) struct buf packed = { 0 };
    for (size_t i = 0; stored && i < stored->n_retired_caps; i++) add_if_during(&packed, stored->retired_caps[i], time);
    for (size_t i = 0; stored && i < stored->n_budgets; i++) {
        if (!stored->budgets[i]->budget || !stored->budgets[i]->budget->hard) continue;
        struct gauge *gauge = gauge_new(stored->budgets[i]);
        scoped(drop_message) Cap *cap = stored_cap_of(gauge, 0);
        add_if_during(&packed, cap, time);
        gauge_free(gauge);
    }
    return message_unpack(&bothy__internal__v1__stored_budgets__descriptor, buf_slice(&packed), err);
}
