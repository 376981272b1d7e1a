#include "scheduler/api/api.h"
#include "scheduler/api/page.h"

static void *describe_node(const void *value, const void *ctx) {
    static const Bothy__Internal__V1__NodeInfo unknown = BOTHY__INTERNAL__V1__NODE_INFO__INIT;
    const struct node *node = value;
    const Bothy__Internal__V1__NodeInfo *info = node->info ? node->info : &unknown;
    Bothy__V1__Resources capacity = BOTHY__V1__RESOURCES__INIT, reserved = BOTHY__V1__RESOURCES__INIT;
    capacity.cpu_millicores = info->cpu_millicores;
    capacity.memory_bytes = info->memory_bytes;
    reserved.cpu_millicores = (uint32_t)(node->workspace_load.cpu_millicores + node->sandbox_load.cpu_millicores);
    reserved.memory_bytes = node->workspace_load.memory_bytes + node->sandbox_load.memory_bytes;
    scoped(drop_mem) char **images = mem_alloc(info->n_images, sizeof *images);
    for (size_t i = 0; i < info->n_images; i++) images[i] = info->images[i]->key;
    Bothy__V1__Node view = BOTHY__V1__NODE__INIT;
    view.name = (char *)node->name;
    view.state = node->ready ? BOTHY__V1__NODE_STATE__NODE_STATE_READY : BOTHY__V1__NODE_STATE__NODE_STATE_UNREACHABLE;
    view.capacity = &capacity;
    view.reserved = &reserved;
    view.workspace_count = node->workspace_load.count;
    view.sandbox_count = node->sandbox_load.count;
    view.n_images = info->n_images;
    view.images = images;
    return message_clone(&view);
}

void api_node_list(void *ctx, struct call *call, const void *request) {
    struct scheduler *scheduler = ctx;
    page_reply(call, request, &scheduler->state.nodes, "", describe_node, NULL);
}
