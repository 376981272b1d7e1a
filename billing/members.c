#include "common/base/text.h"

#include "billing/billing.h"
#include "proto/wire/shared_keys.h"
#include <stdlib.h>
#include <string.h>

#define POLL_MS 500

static void forget(struct members *members) {
    map_clear(&members->keys, NULL);
    map_clear(&members->names, free);
}

static void on_checked(void *ctx, const redisReply *reply, const struct err *err) {
    struct billing *billing = ctx;
    if (reply)
        billing->members.are_fenced =
            !redis_can_fail_over(billing->redis) || text_equal(reply->str ?: "", redis_run_id(billing->redis));
}

static void on_seal_key(void *ctx, const redisReply *reply, const struct err *err) {
    if (!reply || !reply->str) return;
    struct members *members = &((struct billing *)ctx)->members;
    buf_free(&members->seal_key);
    buf_append(&members->seal_key, redis_bytes(reply));
}

static void on_read(void *ctx, const redisReply *reply, const struct err *err) {
    struct billing *billing = ctx;
    struct members *members = &billing->members;
    if (billing->is_stopping) return;
    timer_start(members->poll, POLL_MS);
    if (err) return;
    forget(members);
    for (size_t i = 0; i + 1 < reply->elements; i += 2) {
        char *name = mem_strdup(reply->element[i]->str), *rest = reply->element[i + 1]->str;
        map_put(&members->names, name, name);
        for (const char *key; (key = strsep(&rest, " "));)
            if (key[0]) map_put(&members->keys, key, name);
    }
    if (billing->bus) bus_server_set_nodes(billing->bus, &members->keys);
}

void members_read(void *ctx) {
    struct billing *billing = ctx;
    redis_call(billing->redis, on_checked, billing, "GET", KEY_CLUSTER_CHECKED);
    redis_call(billing->redis, on_seal_key, billing, "GET", KEY_CLUSTER_SEAL);
    redis_call(billing->redis, on_read, billing, "HGETALL", KEY_CLUSTER_NODES);
}

void members_free(struct members *members) {
    timer_free(members->poll);
    buf_free(&members->seal_key);
    forget(members);
}
