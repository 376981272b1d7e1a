/* TaskService/ListTrace. */
#include "billing/page.h"
#include "billing/trace/store.h"
#include "proto/wire/caller.h"
#include "proto/wire/shared_keys.h"

#define PAGE_BYTES_MAX (2 * MIB)

typedef Bothy__V1__TaskServiceListTraceResponse Page;

static const char *task_of(const struct call *call, const void *request) {
    return caller_task(call_header(call), message_get_string(request, "task"));
}

static int check_reach(const struct lister *lister, const redisReply *place, struct err *err) {
    const char *id = task_of(lister->call, lister->request), *space = place->str ? strchr(place->str, ' ') : NULL;
    scoped(drop_mem) char *project = space ? mem_copy(place->str, (size_t)(space - place->str)) : NULL;
    return project && caller_reaches_task(call_header(lister->call), id, project, space + 1)
               ? 0
               : caller_refuse_task(id, err);
}

static int fill_page(const struct lister *lister, const redisReply *found, Page *page, struct buf *token,
                     struct err *err) {
    size_t bytes = 0;
    for (; page->n_items < MIN(found->elements, lister->page_size) && bytes < PAGE_BYTES_MAX; page->n_items++) {
        bytes += found->element[page->n_items]->len;
        if (!(page->items[page->n_items] = trace_unpack(redis_bytes(found->element[page->n_items]), err))) return -1;
    }
    if (page->n_items < found->elements)
        buf_append(token, trace_position(redis_bytes(found->element[page->n_items - 1])));
    page->next_page_token = (char *)buf_cstr(token);
    return 0;
}

static void on_found(void *ctx, const redisReply *reply, const struct err *err) {
    struct lister *lister = ctx;
    Bothy__V1__TraceItem *items[PAGE_SIZE_MAX];
    Page page = BOTHY__V1__TASK_SERVICE_LIST_TRACE_RESPONSE__INIT;
    page.items = items;
    scoped(buf_free) struct buf token = { 0 };
    struct err own;
    if (!err && (check_reach(lister, reply->element[0], &own) < 0 ||
                 fill_page(lister, reply->element[1], &page, &token, &own) < 0))
        err = &own;
    lister_end(lister, &page, err);
    while (page.n_items) message_free(items[--page.n_items]);
}

void trace_list_start(void *ctx, struct call *call, const void *request) {
    struct billing *billing = ctx;
    const char *tenant = call_header(call)->tenant, *id = task_of(call, request),
               *token = message_get_string(request, "page_token");
    struct err err;
    if (name_check("", id, &err) < 0) return caller_refuse_task(id, &err), call_close(call, &err);
    struct lister *lister = lister_new(billing, call, request, message_get_number(request, "page_size"), false,
                                       !token[0] || (strchr(token, '-') && name_check("", token, &err) == 0));
    if (!lister) return;
    scoped(drop_mem) char *field = mem_printf("%s/%s", tenant, id), *key = mem_printf(KEY_TRACES, tenant),
                          *first = mem_printf("[%s:%s%s", id, token, token[0] ? ";" : ""),
                          *end = mem_printf("(%s;", id), *count = mem_printf("%zu", lister->page_size + 1);
    redis_call(billing->redis, NULL, NULL, "MULTI");
    redis_call(billing->redis, NULL, NULL, "HGET", KEY_CLUSTER_TASKS, field);
    redis_call(billing->redis, NULL, NULL, "ZRANGEBYLEX", key, first, end, "LIMIT", "0", count);
    redis_call(billing->redis, on_found, lister, "EXEC");
}
