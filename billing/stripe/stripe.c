#include "billing/stripe/stripe.h"

#include "billing/stripe/record.h"
#include "common/base/fs.h"
#include "common/base/log.h"

#define PAUSE_MS_MIN 1000
#define PAUSE_MS_MAX 300000
#define IDLE_MS 600000

struct stripe {
    struct billing *billing;
    char *key;
    struct timer *timer;
    bool is_busy, is_due;
    uint64_t pause_ms; /* 0 unless the last pass failed. */
    /* These two are the job's while it runs. A pass starts after the page at which the last one failed, so that one bad
     * page holds up no other. */
    struct poster poster;
    struct page_name failed;
};

int stripe_queue(struct billing *billing, const char *tenant, struct page page, struct err *err) {
    if (!billing->stripe) return 0;
    scoped(terms_free) struct terms terms = books_terms(billing->books, tenant);
    scoped(drop_mem) char *entry = mem_printf(OUTBOX_FOLDER "/%s", page_name(tenant, page).text);
    return terms.account->account->stripe_customer_id[0]
               ? store_put(billing->store, entry, slice_str(""), STORE_REPLACE, err)
               : 0;
}

static int deliver_all(struct job *job, struct err *err) {
    struct stripe *stripe = job->input;
    stripe->poster = (struct poster){ job->billing->settings, stripe->key, &job->cancelled };
    scoped(map_drop) struct map names = { 0 };
    if (store_list(job->billing->store, OUTBOX_FOLDER, &names, err) < 0) return -1;
    for (const struct map_entry *entry;
         (entry = map_next(&names, "", stripe->failed.text) ?: map_next(&names, "", NULL));) {
        text_copy(stripe->failed.text, entry->key);
        map_remove(&names, entry->key);
        if (job->cancelled) return err_set(err, ERR_CANCELED, 0, "billing is stopping");
        if (record_deliver(job, &stripe->poster, stripe->failed.text, err) < 0) return -1;
    }
    stripe->failed.text[0] = '\0';
    return 0;
}

static void on_delivered(void *ctx, const struct err *err) {
    struct stripe *stripe = ctx;
    stripe->is_busy = false;
    if (err && !stripe->pause_ms) log_warn("cannot deliver usage to Stripe yet: %s", err->text);
    bool has_gained = stripe->poster.answered_count > 0;
    poster_free(&stripe->poster);
    stripe->pause_ms = !err         ? 0
                       : has_gained ? PAUSE_MS_MIN
                                    : MIN(MAX(2 * stripe->pause_ms, PAUSE_MS_MIN), PAUSE_MS_MAX);
    timer_start(stripe->timer, err ? MAX(stripe->pause_ms, err->retry_after_ms) : stripe->is_due ? 0 : IDLE_MS);
}

static void on_timer(void *ctx) {
    struct stripe *stripe = ctx;
    if (stripe->billing->is_stopping) return;
    stripe->is_busy = true;
    stripe->is_due = false;
    job_start(stripe->billing, deliver_all, on_delivered, stripe, stripe);
}

void stripe_wake(struct stripe *stripe) {
    if (!stripe) return;
    stripe->is_due = true;
    if (!stripe->is_busy && !stripe->pause_ms) timer_start(stripe->timer, 0);
}

static int check_settings(const struct settings *settings, struct err *err) {
    const char *url = settings->stripe_url, *port = text_after(url, "http://127.0.0.1:");
    uint64_t number;
    enum meter meter;
    if (!text_after(url, "https://") && !(port && text_parse_u64(port, &number)))
        return err_set(err, ERR_INVALID_ARGUMENT, 0,
                       "`stripe_url` gets the key, so it must start with https://, or be http://127.0.0.1:PORT");
    if (!settings->stripe_meters.count || !settings->stripe_timeout_ms)
        return err_set(err, ERR_INVALID_ARGUMENT, 0,
                       "nothing would be sent to Stripe; give `stripe_meters` lines such as `cpu_used: cpu`, and a "
                       "`stripe_timeout` over 0");
    MAP_FOREACH(entry, &settings->stripe_meters)
        if (meter_parse(entry->key, &meter, err) < 0 || name_check("an event's name", entry->value, err) < 0)
            return err_wrap(err, "in `stripe_meters`");
    return 0;
}

static char *read_key(const char *path, struct err *err) {
    scoped(buf_free) struct buf text = { 0 };
    if (fs_read(AT_FDCWD, path, KIB, &text, err) < 0) return NULL;
    buf_consume(&text, text_mark_len(buf_slice(&text)));
    const char *key = buf_cstr(&text);
    key += strspn(key, " \t\r\n");
    size_t len = strspn(key, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_");
    if (len && !key[len + strspn(key + len, " \t\r\n")]) return mem_copy(key, len);
    err_set(err, ERR_INVALID_ARGUMENT, 0, "%s must hold one Stripe key, such as rk_live_..., and nothing else", path);
    return NULL;
}

struct stripe *stripe_new(struct billing *billing, struct err *err) {
    char *key = check_settings(billing->settings, err) < 0 ? NULL : read_key(billing->settings->stripe_key_file, err);
    if (!key) return NULL;
    curl_global_init(CURL_GLOBAL_DEFAULT);
    struct stripe *stripe = mem_new(struct stripe);
    *stripe = (struct stripe){ billing, key, timer_new(billing->loop, on_timer, stripe) };
    timer_start(stripe->timer, 0);
    return stripe;
}

void stripe_free(struct stripe *stripe) {
    if (!stripe) return;
    timer_free(stripe->timer);
    curl_global_cleanup();
    free(stripe->key);
    free(stripe);
}
