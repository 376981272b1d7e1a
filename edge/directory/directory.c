#include "edge/directory/directory.h"

#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/base/rate.h"
#include "common/crypto.h"
#include "common/metric.h"
#include "edge/directory/saver.h"

#define BARRIER_WAIT_MS 2000
#define STRANGER_BARRIERS_PER_S 50
#define STRANGERS_WAITING_MAX 4096
/* A change is confirmed once it is on the disk, so that no restart undoes it; but a slow disk must not make the edge
 * look absent to a scheduler that waits one second. */
#define CONFIRM_SAVE_WAIT_MS 250
#define FIRST_SNAPSHOT_WAIT_MS 1000
/* The saved copy says when it was last current. After a crash, tokens lose at most this much of their lifetime. */
#define RESAVE_MS 60000
#define UNSAVED_BYTES_MAX (4 * MIB) /* Past this, the whole is saved instead. */

typedef Bothy__Internal__V1__DirectoryServiceWatchRequest WatchRequest;
typedef Bothy__Internal__V1__DirectoryServiceWatchResponse WatchResponse;

METRIC(workers_in_step, gauge, "bothy_edge_connected_workers", "Workers whose routes and tokens are current.")

struct directory {
    struct directory_options options;
    struct catalog catalog;
    struct catalog snapshot; /* While one arrives, the old catalog still serves. */
    struct sha256_hex lasting_key;
    struct saver *saver;
    struct buf unsaved; /* The changes since it last encoded. */
    struct timer *first_wait, *resave, *cut_off;
    bool usable;

    struct bus_stream *stream;
    struct call *call;
    bool in_step;     /* The stream is open and its snapshot is complete. */
    int64_t heard_ms; /* When it last was. Monotonic, and negative if that was before the machine started. */

    /* The scheduler's counters: the last to confirm, the last of those in what is being saved, and the last confirmed.
     */
    uint64_t counter_asked, counter_saving, counter_confirmed;
    struct timer *confirm_timer;

    /* One barrier is out at a time; queries that come meanwhile share the next. */
    uint64_t barrier_sent, barrier_passed;
    TAILQ_HEAD(, directory_query) queries; /* In order of barrier, and so of deadline. */
    struct timer *query_timer;
    size_t strangers_waiting;
    bool barrier_is_urgent; /* More than strangers wait for the next. */
    struct rate stranger_barriers;
};

static uint64_t away_ms(const struct directory *directory) {
    return directory->in_step ? 0 : (uint64_t)((int64_t)clock_monotonic_ms() - directory->heard_ms);
}

const struct catalog *directory_catalog(const struct directory *directory) { return &directory->catalog; }

const char *directory_lasting_key(const struct directory *directory) { return directory->lasting_key.text; }

bool directory_is_cut_off(const struct directory *directory) {
    return away_ms(directory) > directory->options.offline_token_lifetime_ms;
}

static void mark_stale(struct directory *directory) {
    if (directory->options.saves) saver_mark(directory->saver);
}

static void save_anew(struct directory *directory) {
    buf_free(&directory->unsaved);
    if (directory->options.saves) saver_start_over(directory->saver);
}

static void save_change(struct directory *directory, const Listing *listing) {
    if (!directory->options.saves) return;
    catalog_note_change(listing, &directory->unsaved);
    directory->unsaved.len > UNSAVED_BYTES_MAX ? save_anew(directory) : mark_stale(directory);
}

static void await_cut_off(struct directory *directory) {
    uint64_t lifetime_ms = directory->options.offline_token_lifetime_ms, gone_ms = away_ms(directory);
    if (!directory->in_step) timer_start(directory->cut_off, gone_ms <= lifetime_ms ? lifetime_ms - gone_ms + 1 : 0);
}

static void on_cut_off(void *ctx) {
    struct directory *directory = ctx;
    if (directory_is_cut_off(directory))
        directory->options.changed(directory->options.ctx, NULL);
    else
        await_cut_off(directory); /* The loop's clock is coarser than ours. */
}

static void become_usable(void *ctx) {
    struct directory *directory = ctx;
    directory->usable = true;
    directory->options.usable(directory->options.ctx);
}

/* ---- Queries ---- */

static void stop_waiting(struct directory_query *query) {
    TAILQ_REMOVE(&query->directory->queries, query, link);
    query->directory->strangers_waiting -= query->stranger;
}

static void advance_queries(void *ctx) {
    struct directory *directory = ctx;
    uint64_t now_ms = clock_monotonic_ms();
    struct directory_query *query;
    while ((query = TAILQ_FIRST(&directory->queries))) {
        bool passed = query->barrier <= directory->barrier_passed;
        if (!passed && now_ms < query->deadline_ms) break;
        stop_waiting(query);
        query->state = passed ? QUERY_CONFIRMED : QUERY_UNANSWERED;
        query->retry(query->ctx);
    }
    if (!query) return;
    timer_start(directory->query_timer, query->deadline_ms - now_ms);
    if (!directory->in_step || directory->barrier_sent > directory->barrier_passed) return;
    unsigned wait_ms = directory->barrier_is_urgent
                           ? 0
                           : rate_take(&directory->stranger_barriers, STRANGER_BARRIERS_PER_S, clock_monotonic_us());
    if (wait_ms) return timer_start(directory->query_timer, wait_ms);
    directory->barrier_is_urgent = false;
    WatchRequest request = BOTHY__INTERNAL__V1__DIRECTORY_SERVICE_WATCH_REQUEST__INIT;
    request.barrier = ++directory->barrier_sent;
    call_send(directory->call, &request);
}

static void start_waiting(struct directory_query *query, bool stranger) {
    struct directory *directory = query->directory;
    query->state = QUERY_WAITING;
    query->stranger = stranger;
    query->barrier = directory->barrier_sent + 1;
    query->deadline_ms = clock_monotonic_ms() + BARRIER_WAIT_MS;
    TAILQ_INSERT_TAIL(&directory->queries, query, link);
    directory->strangers_waiting += stranger;
    directory->barrier_is_urgent |= !stranger;
    timer_start(directory->query_timer, 0);
}

bool directory_await_first_word(struct directory_query *query) {
    if (query->directory->usable) return false;
    if (query->state == QUERY_UNASKED) start_waiting(query, false);
    return query->state == QUERY_WAITING;
}

int directory_miss(struct directory_query *query, bool stranger, struct err *err) {
    switch (query->state) {
    case QUERY_CONFIRMED: return -1;
    case QUERY_UNANSWERED:
        return err_set(err, err->reason, 0, "%s (the scheduler is away, so anything made lately is not known here yet)",
                       err->text);
    case QUERY_WAITING: return 0;
    case QUERY_UNASKED: break;
    }
    if (stranger && query->directory->strangers_waiting >= STRANGERS_WAITING_MAX)
        return err_set(err, err->reason, 0,
                       "%s (the edge is too busy to ask the scheduler about anything made just now)", err->text);
    start_waiting(query, stranger);
    return 0;
}

void directory_query_reset(struct directory_query *query) {
    if (query->state == QUERY_WAITING) stop_waiting(query);
    query->state = QUERY_UNASKED;
}

/* ---- The stream ---- */

static void on_opened(void *ctx, struct call *call) {
    struct directory *directory = ctx;
    directory->call = call;
    WatchRequest request = BOTHY__INTERNAL__V1__DIRECTORY_SERVICE_WATCH_REQUEST__INIT;
    request.workers = directory->options.workers;
    call_send(call, &request);
}

static void adopt_snapshot(struct directory *directory) {
    catalog_clear(&directory->catalog);
    directory->catalog = directory->snapshot;
    directory->snapshot = (struct catalog){ 0 };
    directory->in_step = true;
    metric_add(&workers_in_step, 1);
    save_anew(directory);
    directory->options.changed(directory->options.ctx, NULL);
    become_usable(directory);
}

static void confirm(struct directory *directory, uint64_t counter) {
    if (!directory->call || counter <= directory->counter_confirmed) return;
    WatchRequest request = BOTHY__INTERNAL__V1__DIRECTORY_SERVICE_WATCH_REQUEST__INIT;
    request.confirmed_counter = directory->counter_confirmed = counter;
    call_send(directory->call, &request);
}

static void on_save_overdue(void *ctx) {
    struct directory *directory = ctx;
    confirm(directory, directory->counter_asked);
}

static void confirm_when_saved(struct directory *directory, uint64_t counter) {
    if (!directory->options.saves) return confirm(directory, counter);
    if (directory->counter_confirmed == directory->counter_asked)
        timer_start(directory->confirm_timer, CONFIRM_SAVE_WAIT_MS);
    directory->counter_asked = counter;
    saver_hurry(directory->saver);
}

static void on_received(void *ctx, const void *message) {
    struct directory *directory = ctx;
    const WatchResponse *response = message;
    for (size_t i = 0; i < response->n_listings; i++) {
        catalog_apply(directory->in_step ? &directory->catalog : &directory->snapshot, response->listings[i]);
        if (!directory->in_step) continue;
        save_change(directory, response->listings[i]);
        directory->options.changed(directory->options.ctx, response->listings[i]);
    }
    if (!directory->in_step && !response->snapshot_complete) return;
    if (response->snapshot_complete) text_copy(directory->lasting_key.text, response->lasting_key);
    if (!directory->in_step) adopt_snapshot(directory);
    if (response->confirm) confirm_when_saved(directory, response->counter);
    if (response->barrier == directory->barrier_sent) directory->barrier_passed = response->barrier;
    advance_queries(directory);
}

static void on_closed(void *ctx) {
    struct directory *directory = ctx;
    directory->call = NULL;
    directory->counter_asked = directory->counter_saving = directory->counter_confirmed = 0;
    catalog_clear(&directory->snapshot);
    /* A barrier that was out is lost. Those who wait for it take the next, as those behind them do. */
    directory->barrier_passed = directory->barrier_sent;
    struct directory_query *query;
    TAILQ_FOREACH(query, &directory->queries, link) query->barrier = directory->barrier_sent + 1;
    if (!directory->in_step) return;
    directory->in_step = false;
    metric_add(&workers_in_step, -1);
    directory->heard_ms = (int64_t)clock_monotonic_ms();
    await_cut_off(directory);
    mark_stale(directory);
}

/* ---- The saved copy ---- */

static void encode(void *ctx, bool whole, struct buf *out) {
    struct directory *directory = ctx;
    int64_t heard_us = clock_wall_us() - (int64_t)away_ms(directory) * 1000;
    directory->counter_saving = directory->counter_asked;
    if (whole)
        catalog_encode(&directory->catalog, heard_us, out);
    else
        catalog_encode_changes(buf_slice(&directory->unsaved), heard_us, out);
    buf_free(&directory->unsaved);
}

static void on_saved(void *ctx) {
    struct directory *directory = ctx;
    confirm(directory, directory->counter_saving);
}

static void resave(void *ctx) {
    struct directory *directory = ctx;
    if (directory->in_step) mark_stale(directory);
}

static int load(struct directory *directory, struct err *err) {
    scoped(buf_free) struct buf bytes = { 0 };
    int64_t heard_us = 0, now_us = clock_wall_us();
    if (saver_load(directory->saver, &bytes, err) < 0) return -1;
    if (catalog_decode(buf_slice(&bytes), &directory->catalog, &heard_us, err) < 0) return -1;
    if (heard_us < 0 || heard_us > now_us) heard_us = now_us; /* The clock has been set back. */
    directory->heard_ms -= (now_us - heard_us) / 1000;
    return 0;
}

struct directory *directory_new(struct loop *loop, const struct directory_options *options, struct err *err) {
    static const struct bus_stream_events events = { on_opened, on_received, NULL, on_closed };
    struct directory *directory = mem_new(struct directory);
    *directory = (struct directory){ .options = *options, .heard_ms = (int64_t)clock_monotonic_ms() };
    TAILQ_INIT(&directory->queries);
    if (!(directory->saver = saver_new(loop, options->state_dir, "directory", encode, on_saved, directory, err))) {
        free(directory);
        return NULL;
    }
    directory->query_timer = timer_new(loop, advance_queries, directory);
    directory->first_wait = timer_new(loop, become_usable, directory);
    directory->cut_off = timer_new(loop, on_cut_off, directory);
    directory->confirm_timer = timer_new(loop, on_save_overdue, directory);
    directory->resave = timer_new(loop, resave, directory);
    timer_repeat(directory->resave, RESAVE_MS);
    /* It is only a copy, so one that cannot be read costs nothing but the wait for the scheduler. */
    struct err unread;
    if (load(directory, &unread) == 0)
        timer_start(directory->first_wait, FIRST_SNAPSHOT_WAIT_MS);
    else if (unread.reason != ERR_FILE_NOT_FOUND && options->saves)
        log_warn("cannot use %s/directory: %s; waiting for the scheduler instead", options->state_dir, unread.text);
    await_cut_off(directory);
    directory->stream = bus_stream_new(options->scheduler, METHOD_DIRECTORY_WATCH, &events, directory);
    return directory;
}

void directory_free(struct directory *directory) {
    if (!directory) return;
    bus_stream_free(directory->stream);
    directory->call = NULL;
    timer_free(directory->cut_off);
    timer_free(directory->confirm_timer);
    timer_free(directory->query_timer);
    timer_free(directory->first_wait);
    timer_free(directory->resave);
    if (directory->in_step) save_anew(directory);
    saver_free(directory->saver);
    buf_free(&directory->unsaved);
    catalog_clear(&directory->catalog);
    catalog_clear(&directory->snapshot);
    free(directory);
}
