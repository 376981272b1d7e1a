#include "nodelet/keep/internal.h"

#include "nodelet/keep/ward.h"

#include "common/base/clock.h"
#include "common/base/log.h"
#include "nodelet/keep/ration.h"

#include <stdlib.h>
#include <sys/param.h>
#include <sys/queue.h>

#define RETRY_MS 5000

METRIC(failures, counter, "bothy_store_failures_total", "Tries to store a disk or volume that failed.")

struct ward {
    struct keeper *keeper;
    LIST_ENTRY(ward) link;
    Bothy__Internal__V1__SubjectKind kind;
    char id[CONTAINER_ID_MAX + 1];
    const struct ward_owner *owner;
    void *ctx;
    struct terms terms;
    Receipt *receipt;
    char *damage, *error;
    bool has_begun, has_ended, is_absent, is_unsure;

    bool is_in_use;
    uint64_t change_count, stored_count; /* The store has it all while these are equal and it is not in use. */
    int64_t stored_us;                   /* Otherwise it has what was written before this. */
    struct ration ration;

    size_t voyage_count;
    struct voyage *sailing;
    struct delivery *next; /* One that has not begun. */
    struct timer *soon;    /* NULL unless it runs. */
};

struct delivery {
    struct voyage voyage;
    struct shipment shipment;
    uint64_t change_count;
    LIST_HEAD(, ward_wait) waits;
};

static struct pool_path path_of(const struct ward *ward) {
    return pool_path(ward->kind == SUBJECT_KIND(VOLUME) ? POOL_VOLUMES : POOL_DISKS, ward->id);
}

static void see_if_absent(struct ward *ward) {
    ward->is_absent = receipt_shows_absent(ward->receipt, ward->keeper->pool, path_of(ward).text);
}

struct ward *ward_new(struct keeper *keeper, Bothy__Internal__V1__SubjectKind kind, const char *id,
                      const struct ward_owner *owner, void *ctx) {
    struct ward *ward = mem_new(struct ward);
    struct err err;
    *ward = (struct ward){ .keeper = keeper, .kind = kind, .owner = owner, .ctx = ctx, .change_count = 1 };
    text_copy(ward->id, id);
    if (!(ward->receipt = receipt_read(keeper->pool, id, &err))) {
        ward->damage =
            mem_printf("its node cannot tell what the store has of it, as it cannot read its receipt: %s", err.text);
        ward->receipt = message_clone(&(Receipt)BOTHY__INTERNAL__V1__RECEIPT__INIT);
        log_error("%s: %s", id, ward->damage);
    }
    see_if_absent(ward);
    LIST_INSERT_HEAD(&keeper->wards, ward, link);
    return ward;
}

void ward_free(struct ward *ward) {
    if (!ward) return;
    assert(ward_is_idle(ward));
    LIST_REMOVE(ward, link);
    timer_free(ward->soon);
    message_free(ward->receipt);
    free(ward->damage);
    free(ward->error);
    free(ward);
}

bool ward_is_idle(const struct ward *ward) { return ward->voyage_count == 0; }
bool ward_is_free(const struct ward *ward) { return !ward->sailing; }
bool ward_is_absent(const struct ward *ward) { return ward->is_absent; }
bool ward_is_stored(const struct ward *ward) { return !ward->is_in_use && ward->stored_count == ward->change_count; }
const Receipt *ward_receipt(const struct ward *ward) { return ward->receipt; }
void ward_set_terms(struct ward *ward, const struct terms *terms) { ward->terms = *terms; }

int ward_check(const struct ward *ward, struct err *err) {
    return ward->damage ? err_set(err, ERR_DATA_LOSS, 0, "%s", ward->damage) : 0;
}

/* ---- Trips ---- */

void ward_embark(struct voyage *voyage) {
    struct ward *ward = voyage->ward;
    struct trip *trip = &voyage->trip;
    ward->sailing = voyage;
    trip->courier.subject.kind = ward->kind;
    trip->courier.subject.id = ward->id;
    trip->courier.subject.generation = ward->terms.generation;
    trip->terms = ward->terms;
    trip->path = path_of(ward);
    trip->receipt = message_clone(ward->receipt);
    trip->is_unsure = ward->is_unsure;
}

void ward_disembark(struct voyage *voyage) {
    struct ward *ward = voyage->ward;
    bool was_absent = ward->is_absent;
    ward->sailing = NULL;
    ward->voyage_count--;
    message_free(ward->receipt);
    ward->receipt = take_ptr(&voyage->trip.receipt);
    ward->is_unsure = voyage->trip.is_unsure;
    see_if_absent(ward);
    if (ward->is_absent != was_absent) ward->owner->changed(ward->ctx);
}

static void submit(struct ward *ward, struct voyage *voyage) {
    voyage->ward = ward;
    ward->voyage_count++;
    voyage_submit(ward->keeper, voyage);
}

void ward_submit(struct ward *ward, trip_fn *run, disk_done_fn *done, void *ctx) {
    submit(ward, mem_copy(&(struct voyage){ .is_awaited = true, .run = run, .end = done, .ctx = ctx },
                          sizeof(struct voyage)));
}

void ward_call_off(struct ward *ward) {
    if (ward->sailing) voyage_cancel(ward->sailing);
}

int ward_salvage(void *ctx, struct trip *trip, struct err *err) {
    struct shipment shipment = { .draft = &(Head)BOTHY__INTERNAL__V1__HEAD__INIT,
                                 .asked_us = clock_monotonic_us(),
                                 .is_salvage = true };
    if (trip_is_absent(trip) || trip_ship(trip, &shipment, err) == 0) return 0;
    /* It has been deleted, or its one copy has been taken already. */
    bool is_unwanted = err->reason == ERR_WORKSPACE_NOT_FOUND || err->reason == ERR_PERMISSION_DENIED ||
                       err->reason == ERR_FILE_NOT_FOUND;
    return is_unwanted ? 0 : err_wrap(err, "cannot recover what the store lacks of it");
}

/* ---- Deliveries ---- */

static void begin_delivery(struct voyage *voyage) {
    struct delivery *delivery = (struct delivery *)voyage;
    struct ward *ward = voyage->ward;
    ward->next = NULL;
    delivery->change_count = ward->change_count;
    delivery->shipment.draft = ward->owner->load(ward->ctx);
    delivery->shipment.is_at_rest = !ward->is_in_use;
    (void)ration_check(ward->ration, clock_monotonic_ms(), &delivery->shipment.refusal);
}

static int run_delivery(void *ctx, struct trip *trip, struct err *err) {
    const struct delivery *delivery = ctx;
    return ward_check(delivery->voyage.ward, err) < 0 ? -1 : trip_ship(trip, &delivery->shipment, err);
}

static void note_failure(struct ward *ward, const struct err *err) {
    if (err->reason == ERR_CANCELED || ward->has_ended || ward->keeper->is_stopped) return;
    metric_add(&failures, 1);
    if (!ward->error) log_warn("cannot store %s: %s", ward->id, err->text);
    free(ward->error);
    ward->error = mem_strdup(err->text);
    if (err->reason == ERR_UNAVAILABLE || err->reason == ERR_ABORTED) ward_touch_soon(ward, RETRY_MS);
}

static void end_delivery(void *ctx, const struct err *err) {
    struct delivery *delivery = ctx;
    struct ward *ward = delivery->voyage.ward;
    const struct trip *trip = &delivery->voyage.trip;
    message_free((void *)delivery->shipment.draft);
    ward->ration = ration_spend(ward->ration, trip->courier.sent_bytes, ward->terms.limit_bytes, clock_monotonic_ms());
    if (err) {
        note_failure(ward, err);
    } else {
        free(take_ptr(&ward->error));
        ward->stored_count = delivery->change_count;
        ward->stored_us = trip->stored_us;
    }
    static const struct err gone = { ERR_WORKSPACE_MOVING, "it has been moved or deleted meanwhile" };
    if (err && ward->has_ended) err = &gone;
    ward->owner->changed(ward->ctx);
    for (struct ward_wait *wait; (wait = LIST_FIRST(&delivery->waits));) {
        ward_wait_cancel(wait);
        wait->done(wait->ctx, err);
    }
    if (ward->owner->unload) ward->owner->unload(ward->ctx);
}

static struct delivery *deliver(struct ward *ward, uint64_t asked_us) {
    timer_free(take_ptr(&ward->soon));
    if (!ward->next) {
        struct delivery *delivery = ward->next = mem_new(struct delivery);
        delivery->voyage =
            (struct voyage){ .begin = begin_delivery, .run = run_delivery, .end = end_delivery, .ctx = delivery };
        delivery->voyage.trip.courier.cancelled = ward->has_ended || !ward->has_begun;
        submit(ward, &delivery->voyage);
    }
    ward->next->shipment.asked_us = asked_us;
    return ward->next;
}

static bool is_kept(const struct ward *ward) {
    return ward->has_begun && !ward->has_ended && ward->keeper->scheduler && !ward->keeper->is_stopped;
}

void ward_save(struct ward *ward, struct ward_wait *wait) {
    struct delivery *delivery = deliver(ward, clock_monotonic_us());
    LIST_INSERT_HEAD(&delivery->waits, wait, link);
    voyage_hurry(&delivery->voyage);
}

void ward_wait_cancel(struct ward_wait *wait) {
    if (wait->link.le_prev) LIST_REMOVE(wait, link);
    wait->link.le_prev = NULL;
}

void wards_make_round(void *keeper) {
    struct ward *ward;
    uint64_t now_us = clock_monotonic_us();
    LIST_FOREACH(ward, &((struct keeper *)keeper)->wards, link)
        if (is_kept(ward) && !ward_is_stored(ward)) deliver(ward, now_us);
}

/* ---- Changes ---- */

void ward_touch(struct ward *ward) {
    bool was_stored = ward_is_stored(ward);
    ward->change_count++;
    if (ward->next) ward->next->shipment.asked_us = clock_monotonic_us();
    if (ward->is_absent) see_if_absent(ward);
    if (!was_stored) return;
    ward->stored_us = clock_wall_us();
    ward->owner->changed(ward->ctx);
}

static void on_soon(void *ctx) {
    struct ward *ward = ctx;
    timer_free(take_ptr(&ward->soon));
    if (is_kept(ward)) deliver(ward, clock_monotonic_us());
}

void ward_touch_soon(struct ward *ward, uint64_t within_ms) {
    ward_touch(ward);
    if (ward->soon && within_ms > WARD_SOON_MS) return;
    if (!ward->soon) ward->soon = timer_new(ward->keeper->loop, on_soon, ward);
    timer_start(ward->soon, within_ms);
}

void ward_set_in_use(struct ward *ward, bool is_in_use) {
    if (is_in_use == ward->is_in_use) return;
    ward_touch(ward);
    ward->is_in_use = is_in_use;
}

void ward_begin(struct ward *ward) {
    if (ward->has_begun) return;
    ward->has_begun = true;
    ward->stored_us = ward->receipt->commit ? ward->receipt->commit->time_us : clock_wall_us();
    /* An earlier nodelet may have left it changed. */
    if (ward->receipt->commit) ward_touch_soon(ward, WARD_SOON_MS);
}

void ward_end(struct ward *ward) {
    if (ward->has_ended) return;
    ward->has_ended = true;
    ward_call_off(ward);
    if (!ward->next) return;
    voyage_cancel(&ward->next->voyage);
    voyage_hurry(&ward->next->voyage);
}

/* ---- Reports ---- */

Bothy__V1__Storage *ward_report(const struct ward *ward, struct storage_report *report) {
    Bothy__V1__Storage *storage = &report->storage;
    int64_t now_us = clock_wall_us(),
            time_us = ward_is_stored(ward) ? now_us : MIN(ward->stored_us ?: now_us, now_us - 1000);
    bool is_first = !report->time_us;
    if (is_first) bothy__v1__storage__init(storage);
    if (is_first || (!ward_is_stored(ward) && time_us < report->time_us)) {
        report->time_us = time_us;
        report->time = timestamp_from_us(time_us);
        report->behind = duration_from_ms((uint64_t)(now_us - time_us) / 1000);
        storage->time = ward->receipt->commit ? &report->time : NULL;
        storage->behind = &report->behind;
    }
    if (is_first) storage->store_only = ward->is_absent;
    if (!storage->error[0]) storage->error = ward->damage ?: ward->error ?: "";
    storage->sent_bytes += ward->receipt->sent_bytes;
    return storage;
}

void wards_write_metrics(void *keeper, struct buf *out) {
    int64_t now_us = clock_wall_us(), oldest_us = now_us, failing_count = 0, absent_count = 0;
    const struct ward *ward;
    LIST_FOREACH(ward, &((const struct keeper *)keeper)->wards, link) {
        if (!is_kept(ward)) continue;
        if (!ward_is_stored(ward)) oldest_us = MIN(oldest_us, ward->stored_us);
        failing_count += ward->error != NULL;
        absent_count += ward->is_absent;
    }
    metrics_write_gauge(out, "bothy_store_behind_seconds",
                        "How far the store is behind the disk or volume that it is furthest behind.",
                        (double)(now_us - oldest_us) / US_PER_S);
    metrics_write_gauge(out, "bothy_store_failing", "Disks and volumes whose last try to be stored failed.",
                        (double)failing_count);
    metrics_write_gauge(out, "bothy_store_only", "Disks and volumes whose files are in the store alone.",
                        (double)absent_count);
}
