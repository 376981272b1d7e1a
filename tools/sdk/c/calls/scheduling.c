#include "tools/sdk/c/calls/scheduling.h"

#include "tools/sdk/c/calls/request.h"
#include "tools/sdk/c/core/client.h"
#include "tools/sdk/c/core/member.h"
#include "tools/sdk/c/core/options.h"

int scheduling_set(struct pool *pool, void *request, const struct bothy_scheduling *given, struct err *err) {
    struct bothy_scheduling scheduling;
    if (!given) return 0;
    if (options_read(&scheduling, given, err) < 0) return -1;
    Bothy__V1__Scheduling *message = MEMBER(request, "scheduling", void *) =
        request_message(pool, &bothy__v1__scheduling__descriptor);
    message->spread = request_text(pool, scheduling.spread);
    message->queue_timeout = scheduling.queue_timeout_ms == BOTHY_NEVER
                                 ? request_message(pool, &google__protobuf__duration__descriptor)
                                 : request_duration(pool, scheduling.queue_timeout_ms);
    if (request_set_word(message, "on_node_loss", scheduling.on_node_loss, err) < 0) return -1;
    return request_set_pairs(pool, message, "node_labels", scheduling.node_labels, NULL, err);
}

const struct bothy_scheduling *scheduling_describe(struct pool *pool, const Bothy__V1__Scheduling *from) {
    from = from ?: request_message(pool, &bothy__v1__scheduling__descriptor);
    struct bothy_scheduling scheduling = {
        sizeof scheduling, result_pairs(pool, MESSAGE_PAIRS(from->node_labels), from->n_node_labels), from->spread,
        from->on_node_loss ? result_word(pool, &bothy__v1__node_loss__descriptor, (int)from->on_node_loss) : "restart"
    };
    return pool_keep(pool, mem_copy(&scheduling, sizeof scheduling));
}

static void describe_storage(struct pool *pool, const void *message, const void *response, void *item) {
    const Bothy__V1__Storage *from = message;
    *(struct bothy_storage *)item =
        (struct bothy_storage){ result_time_us(from->time), result_duration_ms(from->behind), from->sent_bytes,
                                from->error, from->store_only };
}

const struct result_type storage_type = { sizeof(struct bothy_storage), describe_storage };
