#include "common/sentinel.h"

#include "common/base/mem.h"
#include "common/base/text.h"

#include <stdlib.h>
#include <string.h>

#define SENTINELS_MAX 9
#define ASK_MS 250

struct sentinel {
    struct sentinels *all;
    struct redis_settings settings;
    struct redis *redis;
    bool is_asked, has_answered;
};

struct sentinels {
    struct sentinel list[SENTINELS_MAX];
    size_t count, answered_count;
    char *name, *primary;
    uint64_t config_epoch; /* Each failover raises it, so a Sentinel that was cut off cannot lead us back. */
    struct err trouble;
    struct timer *tick;
    loop_fn *moved;
    void *ctx;
};

static const char *field_of(const redisReply *pairs, const char *name) {
    for (size_t i = 0; i + 1 < pairs->elements; i += 2)
        if (text_equal(pairs->element[i]->str ?: "", name)) return pairs->element[i + 1]->str ?: "";
    return "";
}

static bool has_majority(const struct sentinels *all) { return 2 * all->answered_count > all->count; }

static void on_answer(void *ctx, const redisReply *reply, const struct err *err) {
    struct sentinel *sentinel = ctx;
    struct sentinels *all = sentinel->all;
    sentinel->is_asked = false;
    if (err && err->reason != ERR_UNAVAILABLE) all->trouble = *err;
    uint64_t epoch;
    if (err || !all->moved || !text_parse_u64(field_of(reply, "config-epoch"), &epoch)) return;
    /* The Sentinel that carries a failover out shows the new epoch with the old address until it has finished. */
    if (strstr(field_of(reply, "flags"), "failover_in_progress")) return;
    bool is_news = !has_majority(all);
    all->answered_count += !sentinel->has_answered;
    sentinel->has_answered = true;
    if (!all->primary || epoch > all->config_epoch) {
        free(all->primary);
        all->primary = mem_printf("tcp://%s:%s", field_of(reply, "ip"), field_of(reply, "port"));
        all->config_epoch = epoch;
        is_news = true;
    }
    if (is_news && has_majority(all)) all->moved(all->ctx);
}

static void ask(void *ctx) {
    struct sentinel *sentinel = ctx;
    if (!sentinel->is_asked)
        redis_call(sentinel->redis, on_answer, sentinel, "SENTINEL", "MASTER", sentinel->all->name);
    sentinel->is_asked = true;
}

static void on_down(void *sentinel, const struct err *err) {
    if (err->reason != ERR_UNAVAILABLE) ((struct sentinel *)sentinel)->all->trouble = *err;
}

static void on_tick(void *ctx) {
    struct sentinels *all = ctx;
    for (size_t i = 0; i < all->count; i++) ask(&all->list[i]);
}

struct sentinels *sentinels_new(struct loop *loop, const struct redis_settings *settings, loop_fn *moved, void *ctx,
                                struct err *err) {
    static const struct redis_events events = { ask, on_down };
    scoped(drop_mem) char *copy = mem_strdup(text_after(settings->address, REDIS_SENTINEL_SCHEME));
    char *name = copy, *rest = strsep(&name, "/");
    struct sentinels *all = mem_new(struct sentinels);
    *all = (struct sentinels){ .name = mem_strdup(name ?: ""), .moved = moved, .ctx = ctx };
    while (rest && all->count < SENTINELS_MAX) {
        struct sentinel *sentinel = &all->list[all->count++];
        const char *address = strsep(&rest, ",");
        sentinel->all = all;
        sentinel->settings =
            (struct redis_settings){ mem_printf("tcp://%s", address + strspn(address, " ")), settings->password_file };
        sentinel->redis = redis_new_to_sentinel(loop, &sentinel->settings, &events, sentinel);
    }
    all->tick = timer_new(loop, on_tick, all);
    timer_repeat(all->tick, ASK_MS);
    if (all->name[0] && !rest) return all;
    sentinels_free(all);
    err_set(err, ERR_FAILED_PRECONDITION, 0, "write `redis` like sentinel://HOST:PORT,HOST:PORT,HOST:PORT/NAME");
    return NULL;
}

void sentinels_free(struct sentinels *all) {
    if (!all) return;
    all->moved = NULL;
    for (size_t i = 0; i < all->count; i++) {
        redis_free(all->list[i].redis);
        free(all->list[i].settings.address);
    }
    timer_free(all->tick);
    free(all->name);
    free(all->primary);
    free(all);
}

const char *sentinels_primary(const struct sentinels *all, struct err *err) {
    if (has_majority(all)) return all->primary;
    err_set(err, ERR_UNAVAILABLE, 0, "only %zu of %zu Sentinels have said where %s is%s%s", all->answered_count,
            all->count, all->name, all->trouble.reason ? ": " : "", all->trouble.text);
    return NULL;
}
