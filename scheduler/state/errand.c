#include "scheduler/state/errand.h"

#include <sys/socket.h>

static bool is_news(struct node *node, const char *what, const char *name) {
    return !map_put(&node->told, state_key(what, name).text, node);
}

static void tell_of_key(struct node *node, errand_fn *send, void *ctx) {
    const StoredNode *stored = node->stored;
    if (!stored->rotating || !is_news(node, "key", stored->next_key)) return;
    Order order = ORDER_INIT;
    order.order_case = stored->next_key[0] ? ORDER(USE_KEY) : ORDER(MAKE_KEY);
    stored->next_key[0] ? (void)(order.use_key = stored->next_key) : (void)(order.make_key = true);
    send(ctx, node, &order);
}

static void tell_of_copies(const struct state *state, struct node *node, errand_fn *send, void *ctx) {
    Order order = ORDER_INIT;
    MAP_FOREACH(entry, &node->formers) {
        order.order_case = state_workspace(state, entry->key) ? ORDER(DISMISS) : ORDER(DISMISS_VOLUME);
        order.dismiss = entry->key; /* The two share their place. */
        if (is_news(node, "dismiss", entry->key)) send(ctx, node, &order);
    }
    MAP_FOREACH(entry, &node->arriving) {
        const StoredVolume *stored = entry->value;
        Attachment attachment = BOTHY__INTERNAL__V1__ATTACHMENT__INIT;
        attachment.volume = stored->volume;
        attachment.generation = stored->generation;
        order.order_case = ORDER(KEEP_VOLUME);
        order.keep_volume = &attachment;
        if (is_news(node, "keep", entry->key)) send(ctx, node, &order);
    }
}

void errands_take(const struct state *state, errand_fn *send, void *ctx) {
    for (size_t i = 0; i < state->nodes.count; i++) {
        struct node *node = state->node_list[i];
        if (!node->ready || node->errand_number > state->saved_number) continue;
        tell_of_key(node, send, ctx);
        tell_of_copies(state, node, send, ctx);
    }
}

bool errands_asked_for_image(const struct node *node, const char *digest) {
    return map_get(&node->told, state_key("store", digest).text);
}

static bool is_being_stored(const struct state *state, const char *digest) {
    for (size_t i = 0; i < state->nodes.count; i++)
        if (errands_asked_for_image(state->node_list[i], digest)) return true;
    return false;
}

void errands_take_images(const struct state *state, errand_fn *send, void *ctx) {
    Order order = ORDER_INIT;
    for (size_t i = 0; i < state->nodes.count && state->stores_images; i++) {
        struct node *node = state->node_list[i];
        if (!node->ready) continue;
        /* Other tenants would run what it stores, and a node is dedicated where its tenant is not trusted. */
        for (size_t k = 0; k < node->info->n_image_digests && !node->stored->tenant[0]; k++) {
            order.order_case = ORDER(STORE_IMAGE);
            order.store_image = node->info->image_digests[k];
            if (!state_get(state, KIND_IMAGE, order.store_image) && !is_being_stored(state, order.store_image) &&
                is_news(node, "store", order.store_image))
                send(ctx, node, &order);
        }
        MAP_FOREACH(entry, &state->image_aliases) {
            order.order_case = ORDER(FETCH_IMAGE);
            order.fetch_image = ((const StoredImage *)entry->value)->name;
            if (!message_pairs_get(MESSAGE_PAIRS(node->info->images), node->info->n_images, entry->key) &&
                is_news(node, "fetch", order.fetch_image))
                send(ctx, node, &order);
        }
    }
}

void errands_forget(struct node *node, const char *id) {
    map_remove(&node->told, state_key("dismiss", id).text);
    map_remove(&node->told, state_key("keep", id).text);
}
