#include "edge/api/published.h"

#include "common/base/text.h"
#include "edge/api/failure.h"

#include <stdlib.h>

struct published {
    struct bus_stream *stream;
    Bothy__Internal__V1__CharterServicePublishResponse *documents;
};

static void on_opened(void *ctx, struct call *call) {
    call_send_bytes(call, slice_str(""));
    call_finish(call);
}

static void on_documents(void *ctx, const void *response) {
    struct published *published = ctx;
    message_free(published->documents);
    published->documents = message_clone(response);
}

static void on_closed(void *ctx) {}

struct published *published_new(struct bus_client *scheduler) {
    static const struct bus_stream_events events = { .opened = on_opened,
                                                     .received = on_documents,
                                                     .closed = on_closed };
    struct published *published = mem_new(struct published);
    published->stream = bus_stream_new(scheduler, METHOD_CHARTER_PUBLISH, &events, published);
    return published;
}

void published_free(struct published *published) {
    bus_stream_free(published->stream);
    message_free(published->documents);
    free(published);
}

bool published_serve(const struct published *published, struct http_exchange *exchange, const char *path) {
    bool wants_keys = text_equal(path, "/.well-known/jwks.json");
    if (!wants_keys && !text_equal(path, "/.well-known/openid-configuration")) return false;
    if (!published->documents) {
        struct err err = { ERR_UNAVAILABLE, "the edge has not had the keys from the scheduler; try again" };
        failure_reply(exchange, 503, &err, NULL);
        return true;
    }
    http_reply(exchange, 200, HTTP_FIELDS({ "content-type", "application/json" }, { "cache-control", "max-age=300" }),
               slice_str(wants_keys ? published->documents->key_set : published->documents->discovery));
    return true;
}
