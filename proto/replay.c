#include "proto/replay.h"

#include "common/base/clock.h"
#include "common/base/map.h"
#include "common/base/text.h"
#include "common/crypto.h"

#define ORPHAN_MS 60000
/* Past either, a tenant's own oldest answers go. Their keys stay, so no call runs twice for it. */
#define TENANT_ANSWER_BYTES_MAX (16 * MIB)
#define ANSWER_BYTES_MAX (256 * MIB)
#define SWEEP_MS 5000

/* A call with a key. It waits for its request, and then for its attempt. */
struct caller {
    LIST_ENTRY(caller) link;
    struct replay *replay;
    struct call *call;
    struct attempt *attempt;
};
LIST_HEAD(callers, caller);

struct attempt {
    TAILQ_ENTRY(attempt) link, answer_link;
    struct replay *replay;
    struct shelf *shelf;
    char *key;
    enum method_id method;
    struct sha256_hex request_hash;
    struct call *inner; /* While it runs. */
    struct callers callers;
    uint64_t expiry_ms; /* While it runs, this counts only when it has no callers. */
    bool has_answer;
    struct buf answer;
};
TAILQ_HEAD(attempts, attempt);

/* One tenant's attempts. Nothing of another tenant's pushes them out. */
struct shelf {
    struct attempts finished; /* Oldest first. */
    struct attempts answered; /* Those finished whose answer is kept. */
    size_t count, answer_bytes;
};

struct replay {
    struct loop *loop;
    void (*next)(void *ctx, struct call *call);
    void *ctx;
    struct callers arriving;
    struct map by_key, shelves;
    bool leaving;
    struct attempts running;
    size_t answer_bytes;
    struct timer *sweep;
};

char *replay_key(const CallHeader *header) {
    return header->idempotency_key[0]
               ? mem_printf("%s/%s/%s", header->token_id, header->tenant, header->idempotency_key)
               : NULL;
}

static struct call *release(struct caller *caller) {
    struct call *call = caller->call;
    LIST_REMOVE(caller, link);
    free(caller);
    call_watch(call, NULL, NULL);
    return call;
}

/* With the answer, or else the error. */
static void answer_all(struct callers *callers, const struct buf *answer, const struct err *err) {
    for (struct caller *next = LIST_FIRST(callers), *caller; (caller = next);) {
        next = LIST_NEXT(caller, link);
        struct call *call = release(caller);
        if (!err) call_send_bytes(call, buf_slice(answer));
        call_close(call, err);
    }
}

static void drop_answer(struct attempt *attempt) {
    if (attempt->has_answer) {
        attempt->replay->answer_bytes -= attempt->answer.len;
        attempt->shelf->answer_bytes -= attempt->answer.len;
        TAILQ_REMOVE(&attempt->shelf->answered, attempt, answer_link);
    }
    attempt->has_answer = false;
    buf_free(&attempt->answer);
}

static void forget(struct attempt *attempt, const struct err *err) {
    struct replay *replay = attempt->replay;
    struct attempts *list = attempt->inner ? &replay->running : &attempt->shelf->finished;
    TAILQ_REMOVE(list, attempt, link);
    attempt->shelf->count--;
    map_remove(&replay->by_key, attempt->key);
    answer_all(&attempt->callers, NULL, err);
    replay->leaving ? call_break(attempt->inner) : call_close(attempt->inner, NULL);
    drop_answer(attempt);
    free(attempt->key);
    free(attempt);
}

static const struct err stopping = { ERR_UNAVAILABLE, "the program that answers this is stopping; try again" };

static void keep(struct attempt *attempt) {
    struct shelf *shelf = attempt->shelf;
    attempt->expiry_ms = clock_monotonic_ms() + REPLAY_LIFETIME_MS;
    TAILQ_INSERT_TAIL(&shelf->finished, attempt, link);
    while (shelf->answer_bytes > TENANT_ANSWER_BYTES_MAX || attempt->replay->answer_bytes > ANSWER_BYTES_MAX)
        drop_answer(TAILQ_FIRST(&shelf->answered));
    struct attempt *oldest = TAILQ_FIRST(&shelf->finished);
    if (shelf->count > REPLAY_KEYS_MAX && oldest != attempt) forget(oldest, &stopping);
}

static void on_inner(void *ctx) {
    struct attempt *attempt = ctx;
    struct slice bytes;
    struct err err;
    enum call_event event;
    while ((event = call_receive_bytes(attempt->inner, &bytes, &err)) == CALL_MESSAGE)
        buf_append(&attempt->answer, bytes);
    if (event == CALL_WAIT) return;
    if (event == CALL_FAILED) return forget(attempt, &err);
    call_close(take_ptr(&attempt->inner), NULL);
    TAILQ_REMOVE(&attempt->replay->running, attempt, link);
    answer_all(&attempt->callers, &attempt->answer, NULL);
    attempt->has_answer = true;
    TAILQ_INSERT_TAIL(&attempt->shelf->answered, attempt, answer_link);
    attempt->shelf->answer_bytes += attempt->answer.len;
    attempt->replay->answer_bytes += attempt->answer.len;
    keep(attempt);
}

static struct shelf *shelf_of(struct replay *replay, const char *tenant) {
    struct shelf *shelf = map_get(&replay->shelves, tenant);
    if (shelf) return shelf;
    map_put(&replay->shelves, tenant, shelf = mem_new(struct shelf));
    TAILQ_INIT(&shelf->finished);
    TAILQ_INIT(&shelf->answered);
    return shelf;
}

static struct attempt *attempt_new(struct replay *replay, const struct call *call) {
    struct attempt *attempt = mem_new(struct attempt);
    *attempt = (struct attempt){ .replay = replay,
                                 .shelf = shelf_of(replay, call_header(call)->tenant),
                                 .key = replay_key(call_header(call)),
                                 .method = call_method(call)->id };
    attempt->shelf->count++;
    map_put(&replay->by_key, attempt->key, attempt);
    return attempt;
}

static struct attempt *find_attempt(const struct replay *replay, const struct call *call) {
    scoped(drop_mem) char *key = replay_key(call_header(call));
    return map_get(&replay->by_key, key);
}

static struct attempt *run(struct replay *replay, const struct call *call, struct slice request,
                           struct sha256_hex hash) {
    struct attempt *attempt = attempt_new(replay, call);
    attempt->request_hash = hash;
    struct call *server;
    attempt->inner = call_open(replay->loop, attempt->method, call_header(call), &server);
    TAILQ_INSERT_TAIL(&replay->running, attempt, link);
    call_send_bytes(attempt->inner, request);
    call_finish(attempt->inner);
    call_watch(attempt->inner, on_inner, attempt);
    replay->next(replay->ctx, server);
    return attempt;
}

static void join(struct caller *caller, struct slice request) {
    struct sha256_hex hash = crypto_sha256_hex(request);
    struct attempt *attempt =
        find_attempt(caller->replay, caller->call) ?: run(caller->replay, caller->call, request, hash);
    if (attempt->method != call_method(caller->call)->id || !text_equal(attempt->request_hash.text, hash.text))
        return call_refuse(release(caller), ERR_IDEMPOTENCY_KEY_REUSED,
                           "this idempotency key was used for a different request; use a new key for each");
    if (!attempt->inner && !attempt->has_answer)
        return call_refuse(release(caller), ERR_ALREADY_EXISTS,
                           "the call with this idempotency key has succeeded, but its answer is no longer kept");
    LIST_REMOVE(caller, link);
    LIST_INSERT_HEAD(&attempt->callers, caller, link);
    caller->attempt = attempt;
    if (attempt->has_answer) answer_all(&attempt->callers, &attempt->answer, NULL);
}

static void on_caller(void *ctx) {
    struct caller *caller = ctx;
    if (call_peer_closed(caller->call)) {
        if (caller->attempt) caller->attempt->expiry_ms = clock_monotonic_ms() + ORPHAN_MS;
        return call_close(release(caller), NULL);
    }
    if (caller->attempt) return;
    struct replay *replay = caller->replay;
    struct slice request;
    struct err err;
    enum call_event event = call_receive_bytes(caller->call, &request, &err);
    if (event == CALL_MESSAGE)
        join(caller, request);
    else if (event != CALL_WAIT)
        replay->next(replay->ctx, release(caller)); /* To be refused like any call without a request. */
}

void replay_accept(struct replay *replay, struct call *server) {
    const struct method *method = call_method(server);
    if (!call_header(server)->idempotency_key[0] || method->effect == EFFECT_READS || method->scope == SCOPE_NONE)
        return replay->next(replay->ctx, server);
    if (method->shape == SHAPE_UNARY) {
        struct caller *caller = mem_new(struct caller);
        *caller = (struct caller){ .replay = replay, .call = server };
        LIST_INSERT_HEAD(&replay->arriving, caller, link);
        return call_watch(server, on_caller, caller);
    }
    const struct attempt *earlier = find_attempt(replay, server);
    if (earlier && earlier->method == METHOD_PROCESS_EXEC && method->id == METHOD_PROCESS_EXEC)
        return replay->next(replay->ctx, server);
    if (earlier)
        return call_refuse(server, ERR_ALREADY_EXISTS,
                           "a call with this idempotency key has been made, and a stream cannot be played again");
    keep(attempt_new(replay, server));
    replay->next(replay->ctx, server);
}

static void expire(struct replay *replay, uint64_t now_ms, bool even_awaited) {
    for (struct attempt *next = TAILQ_FIRST(&replay->running), *attempt; (attempt = next);) {
        next = TAILQ_NEXT(attempt, link);
        if (even_awaited || (LIST_EMPTY(&attempt->callers) && attempt->expiry_ms <= now_ms)) forget(attempt, &stopping);
    }
    MAP_FOREACH(entry, &replay->shelves) {
        struct shelf *shelf = entry->value;
        for (struct attempt *next = TAILQ_FIRST(&shelf->finished), *attempt;
             (attempt = next) && next->expiry_ms <= now_ms;) {
            next = TAILQ_NEXT(attempt, link);
            forget(attempt, &stopping);
        }
        if (shelf->count == 0) free(map_remove(&replay->shelves, entry->key));
    }
}

static void on_sweep(void *replay) { expire(replay, clock_monotonic_ms(), false); }

struct replay *replay_new(struct loop *loop, void (*next)(void *ctx, struct call *call), void *ctx) {
    struct replay *replay = mem_new(struct replay);
    *replay = (struct replay){ .loop = loop, .next = next, .ctx = ctx, .sweep = timer_new(loop, on_sweep, replay) };
    TAILQ_INIT(&replay->running);
    timer_repeat(replay->sweep, SWEEP_MS);
    return replay;
}

void replay_free(struct replay *replay) {
    if (!replay) return;
    answer_all(&replay->arriving, NULL, &stopping);
    replay->leaving = true;
    expire(replay, UINT64_MAX, true);
    timer_free(replay->sweep);
    free(replay);
}
