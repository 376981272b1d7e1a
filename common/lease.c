#include "common/lease.h"

#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/base/mem.h"
#include "common/base/text.h"
#include "common/crypto.h"

#include "common/base/fs.h"
#include "common/metric.h"
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define RENEW_MS (LEASE_MS / 4)
#define POLL_MS (LEASE_MS / 20)
#define RELEASE_WAIT_MS 500

/* The first key lapses. The second says who took it last, so that a holder that was paused learns of any in between. */
static const char script[] = "local holder, last = redis.call('GET', KEYS[1]), redis.call('GET', KEYS[2])\n"
                             "if ARGV[1] == 'take' and holder and holder ~= ARGV[2] then return holder end\n"
                             "if ARGV[1] ~= 'take' and last and last ~= ARGV[3] then return holder or 'another' end\n"
                             "if ARGV[1] == 'release' then return redis.call('DEL', KEYS[1]) end\n"
                             "if last ~= ARGV[3] then redis.call('SET', KEYS[2], ARGV[3]) end\n"
                             "redis.call('SET', KEYS[1], ARGV[2], 'PX', ARGV[4])\n"
                             "return 1\n";

METRIC(leading, gauge, "bothy_leader", "1 while this program leads, and 0 while it stands by.")

enum news { NEWS_STANDING_BY = 1, NEWS_WON = 2, NEWS_LOST = 4, NEWS_FAILED = 8 };

struct lease {
    const struct lease_events *events;
    void *ctx;
    struct bell *bell;
    struct timer *pulse;
    pthread_t thread;

    /* The thread writes each text once, before the news that goes with it. */
    _Atomic unsigned news;
    _Atomic uint64_t fresh_until_ms, pulse_ms;
    char rival[320];
    struct err why;

    /* The thread's own. */
    struct loop *loop;
    struct bell *stop;
    struct redis *redis;
    struct timer *timer;
    char *key, *last_key, *holder, *run_id;
    char token[ID_CHARS + 1];
    enum { LEASE_NEW, LEASE_STANDING_BY, LEASE_HELD, LEASE_OVER } stage;
    bool is_asking;
    uint64_t asked_ms;
};

/* ---- On its thread ---- */

static void tell(struct lease *lease, enum news news) {
    lease->news |= news;
    bell_ring(lease->bell);
}

static void end(struct lease *lease, enum news news, const struct err *why) {
    lease->stage = LEASE_OVER;
    lease->fresh_until_ms = 0;
    lease->why = *why;
    tell(lease, news);
}

static void on_answer(void *ctx, const redisReply *reply, const struct err *err) {
    struct lease *lease = ctx;
    lease->is_asking = false;
    if (lease->stage == LEASE_OVER) return;
    bool is_ours = reply && reply->type == REDIS_REPLY_INTEGER;
    timer_start(lease->timer, is_ours ? RENEW_MS : POLL_MS);
    if (!reply) return;
    struct err why;
    if (is_ours) lease->fresh_until_ms = lease->asked_ms + LEASE_MS;
    if (is_ours && lease->stage != LEASE_HELD) {
        lease->stage = LEASE_HELD;
        lease->run_id = mem_strdup(redis_run_id(lease->redis));
        tell(lease, NEWS_WON);
    } else if (!is_ours && lease->stage == LEASE_HELD) {
        err_set(&why, ERR_ABORTED, 0, "%s has taken over", reply->str);
        end(lease, NEWS_LOST, &why);
    } else if (lease->stage == LEASE_NEW) {
        lease->stage = LEASE_STANDING_BY;
        text_copy(lease->rival, reply->str);
        tell(lease, NEWS_STANDING_BY);
    }
}

static void ask(struct lease *lease, const char *verb) {
    scoped(drop_mem) char *lifetime = mem_printf("%d", LEASE_MS);
    lease->is_asking = true;
    lease->asked_ms = clock_monotonic_ms();
    redis_call(lease->redis, on_answer, lease, "EVAL", script, "2", lease->key, lease->last_key, verb, lease->holder,
               lease->token, lifetime);
}

static void on_timer(void *ctx) {
    struct lease *lease = ctx;
    if (lease->stage == LEASE_OVER)
        lease->is_asking = false;
    else if (clock_monotonic_ms() > lease->pulse_ms + LEASE_HANG_MS)
        timer_start(lease->timer, POLL_MS);
    else if (!lease->is_asking)
        ask(lease, lease->stage == LEASE_HELD ? "renew" : "take");
}

static void on_up(void *ctx) {
    struct lease *lease = ctx;
    if (lease->stage == LEASE_HELD && redis_can_fail_over(lease->redis) &&
        !text_equal(lease->run_id, redis_run_id(lease->redis)))
        return end(lease, NEWS_LOST,
                   &(struct err){ ERR_ABORTED, "Redis has failed over, and may lack its last writes" });
    on_timer(lease);
}

static void on_down(void *ctx, const struct err *err) {
    struct lease *lease = ctx;
    if (lease->stage == LEASE_OVER) return;
    err->reason == ERR_FAILED_PRECONDITION ? end(lease, NEWS_FAILED, err) : log_warn("%s", err->text);
}

static void await_answer(struct lease *lease) {
    timer_start(lease->timer, RELEASE_WAIT_MS);
    while (lease->is_asking) loop_turn(lease->loop);
}

static void on_stop(void *loop) { loop_stop(loop); }

static void *run(void *ctx) {
    struct lease *lease = ctx;
    loop_run(lease->loop);
    bool is_held = lease->stage == LEASE_HELD;
    lease->stage = LEASE_OVER;
    if (!is_held) return NULL;
    await_answer(lease);
    ask(lease, "release");
    await_answer(lease);
    return NULL;
}

/* ---- On the program's loop ---- */

static void on_news(void *ctx) {
    struct lease *lease = ctx;
    unsigned news = atomic_exchange(&lease->news, 0);
    if (news & NEWS_FAILED) return lease->events->failed(lease->ctx, &lease->why);
    if (news & NEWS_LOST) return lease->events->lost(lease->ctx, &lease->why);
    if (news & NEWS_STANDING_BY) lease->events->standing_by(lease->ctx, lease->rival);
    if (!(news & NEWS_WON)) return;
    metric_set(&leading, 1);
    lease->events->won(lease->ctx);
}

static void on_pulse(void *lease) { ((struct lease *)lease)->pulse_ms = clock_monotonic_ms(); }

static char *describe_holder(const char *place) {
    char host[256] = "";
    struct stat network = { 0 }; /* Containers and test machines may share a host name. */
    (void)gethostname(host, sizeof host - 1);
    (void)stat("/proc/self/ns/net", &network);
    scoped(drop_mem) char *boot = fs_read_line("/proc/sys/kernel/random/boot_id", &(struct err){ 0 });
    return mem_printf("%s on %s (%.8s-%ju)", place, host, boot ?: "", (uintmax_t)network.st_ino);
}

struct lease *lease_new(struct loop *loop, const struct redis_settings *settings, const char *key, const char *place,
                        const struct lease_events *events, void *ctx) {
    static const struct redis_events redis_events = { on_up, on_down };
    struct loop *own = loop_new(&(struct err){ 0 });
    if (!own) abort(); /* No descriptors, at the very start. */
    struct lease *lease = mem_new(struct lease);
    *lease = (struct lease){ .events = events,
                             .ctx = ctx,
                             .bell = bell_new(loop, on_news, lease),
                             .pulse = timer_new(loop, on_pulse, lease),
                             .pulse_ms = clock_monotonic_ms(),
                             .loop = own,
                             .stop = bell_new(own, on_stop, own),
                             .redis = redis_new(own, settings, &redis_events, lease),
                             .timer = timer_new(own, on_timer, lease),
                             .key = mem_strdup(key),
                             .last_key = mem_printf("%s:last", key),
                             .holder = describe_holder(place) };
    crypto_random_word(lease->token, ID_CHARS);
    timer_repeat(lease->pulse, LEASE_MS);
    if (pthread_create(&lease->thread, NULL, run, lease) != 0) abort(); /* No memory. */
    return lease;
}

void lease_free(struct lease *lease) {
    if (!lease) return;
    metric_set(&leading, 0);
    bell_ring(lease->stop);
    (void)pthread_join(lease->thread, NULL);
    redis_free(lease->redis);
    timer_free(lease->timer);
    bell_free(lease->stop);
    loop_free(lease->loop);
    bell_free(lease->bell);
    timer_free(lease->pulse);
    char *owned[] = { lease->key, lease->last_key, lease->holder, lease->run_id };
    for (size_t i = 0; i < COUNT_OF(owned); i++) free(owned[i]);
    free(lease);
}

bool lease_is_fresh(const struct lease *lease) { return clock_monotonic_ms() < lease->fresh_until_ms; }
