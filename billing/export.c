/* One export: walks each tenant's index a page at a time, fetches that page's chunks, and sends their rows as fast as
 * the caller takes them. It holds one page of chunks and one sheet, however long the export is. */
#include "billing/billing.h"
#include "billing/keys.h"
#include "billing/usage/sheet.h"

#define PAGE_CHUNKS 32
#define MESSAGE_BYTES (64 * KIB)
/* For each tenant, and for the operator, so that nobody's stalled readers keep another from exporting. */
#define EXPORTS_PER_CALLER_MAX 16

struct fetched {
    struct chunk_name name;
    struct buf bytes;
};

struct exporter {
    LIST_ENTRY(exporter) link;
    struct billing *billing;
    struct call *call; /* It lends the query its request and its header. */
    struct query query;
    struct sheet *sheet;
    struct buf out;
    bool awaits_redis, is_draining;

    char *tenant;     /* The one being exported. NULL before the first. */
    char *page_start; /* For ZRANGEBYLEX. NULL when this tenant has no more pages. */
    bool has_no_more_tenants;
    struct fetched page[PAGE_CHUNKS];
    size_t page_count, page_next;
};

static void finish(struct exporter *exporter, const struct err *err) {
    sheet_free(exporter->sheet);
    call_close(exporter->call, err);
    for (size_t i = 0; i < PAGE_CHUNKS; i++) buf_free(&exporter->page[i].bytes);
    buf_free(&exporter->out);
    free(exporter->tenant);
    free(exporter->page_start);
    LIST_REMOVE(exporter, link);
    free(exporter);
}

static void advance(void *ctx);

static void resume(struct exporter *exporter, const struct err *err) {
    exporter->awaits_redis = false;
    err ? finish(exporter, err) : call_watch(exporter->call, advance, exporter);
}

static void on_chunks(void *ctx, const redisReply *reply, const struct err *err) {
    struct exporter *exporter = ctx;
    struct err missing;
    for (size_t i = 0; !err && i < exporter->page_count; i++) {
        struct fetched *fetched = &exporter->page[i];
        if (i < reply->elements && reply->element[i]->type == REDIS_REPLY_STRING) {
            buf_append(&fetched->bytes, redis_bytes(reply->element[i]));
            continue;
        }
        err_set(&missing, ERR_DATA_LOSS, 0, "Redis has lost " KEY_CHUNK "; restore its files from a backup",
                fetched->name.text);
        err = &missing;
    }
    resume(exporter, err);
}

static int take_page(struct exporter *exporter, const redisReply *members, struct err *err) {
    const struct query *query = &exporter->query;
    free(take_ptr(&exporter->page_start));
    if (members->elements == PAGE_CHUNKS)
        exporter->page_start = mem_printf("(%s", members->element[PAGE_CHUNKS - 1]->str);
    exporter->page_count = exporter->page_next = 0;
    for (size_t i = 0; i < members->elements && i < PAGE_CHUNKS; i++) {
        struct chunk_name *name = &exporter->page[exporter->page_count].name;
        if (!index_member_parse(members->element[i]->str, name))
            return err_set(err, ERR_DATA_LOSS, 0, "the index of usage is damaged; restore Redis's files from a backup");
        uint64_t first_second = name->hour * SECONDS_PER_HOUR;
        exporter->page_count +=
            first_second < query->end_second && first_second + SECONDS_PER_HOUR > query->start_second;
    }
    return 0;
}

static void on_page(void *ctx, const redisReply *reply, const struct err *err) {
    struct exporter *exporter = ctx;
    struct err page_err;
    if (!err && take_page(exporter, reply, &page_err) < 0) err = &page_err;
    if (err || !exporter->page_count) {
        resume(exporter, err);
        return;
    }
    struct redis_command command = { 0 };
    redis_add(&command, slice_str("MGET"));
    for (size_t i = 0; i < exporter->page_count; i++) redis_addf(&command, KEY_CHUNK, exporter->page[i].name.text);
    redis_send(exporter->billing->redis, &command, on_chunks, exporter);
}

static void ask_range(struct exporter *exporter, const char *key, const char *from, const char *to, int count,
                      redis_reply_fn *reply) {
    scoped(drop_mem) char *limit = mem_printf("%d", count);
    redis_call(exporter->billing->redis, reply, exporter, "ZRANGEBYLEX", key, from, to, "LIMIT", "0", limit);
    exporter->awaits_redis = true;
}

static void ask_page(struct exporter *exporter) {
    const struct query *query = &exporter->query;
    scoped(drop_mem) char *key = *query->workspace ? mem_printf(KEY_WORKSPACE_INDEX, exporter->tenant, query->workspace)
                                                   : mem_printf(KEY_TENANT_INDEX, exporter->tenant);
    uint64_t end_day = (query->end_second + SECONDS_PER_DAY - 1) / SECONDS_PER_DAY;
    scoped(drop_mem) char *end = mem_printf("(%s", index_day_start(end_day).text);
    ask_range(exporter, key, exporter->page_start, end, PAGE_CHUNKS, on_page);
}

static void on_tenant(void *ctx, const redisReply *reply, const struct err *err) {
    struct exporter *exporter = ctx;
    exporter->has_no_more_tenants = err || !reply->elements;
    if (!exporter->has_no_more_tenants) {
        free(exporter->tenant);
        exporter->tenant = mem_strdup(reply->element[0]->str);
        exporter->page_start = mem_printf("[%s", index_day_start(exporter->query.start_second / SECONDS_PER_DAY).text);
    }
    resume(exporter, err);
}

/* Even a tenant that the query names is looked up, so that only a real one's name becomes part of a key. */
static void ask_tenant(struct exporter *exporter) {
    const char *only = exporter->query.tenant;
    scoped(drop_mem) char *from = exporter->tenant ? mem_printf("(%s", exporter->tenant) : mem_printf("[%s", only);
    scoped(drop_mem) char *to = *only ? mem_printf("[%s", only) : mem_strdup("+");
    ask_range(exporter, KEY_TENANTS, from, to, 1, on_tenant);
}

static void send_rows(struct exporter *exporter) {
    Bothy__V1__UsageServiceExportResponse response = BOTHY__V1__USAGE_SERVICE_EXPORT_RESPONSE__INIT;
    response.data = bytes_of_slice(buf_slice(&exporter->out));
    if (response.data.len) call_send(exporter->call, &response);
    buf_consume(&exporter->out, exporter->out.len);
}

static int add_chunk(struct exporter *exporter, struct err *err) {
    struct fetched *fetched = &exporter->page[exporter->page_next];
    exporter->is_draining = !sheet_takes(exporter->sheet, fetched->name.workspace_id, fetched->name.hour);
    if (exporter->is_draining) return 1;
    if (sheet_add(exporter->sheet, fetched->name.hour, buf_slice(&fetched->bytes), err) < 0)
        return err_wrap(err, KEY_CHUNK, fetched->name.text);
    buf_free(&fetched->bytes);
    exporter->page_next++;
    return 1;
}

/* 1 while there is more to do, 0 at the end, or -1. */
static int step(struct exporter *exporter, struct err *err) {
    if (exporter->out.len >= MESSAGE_BYTES)
        send_rows(exporter);
    else if (exporter->is_draining)
        exporter->is_draining = !sheet_drain(exporter->sheet, &exporter->out, MESSAGE_BYTES);
    else if (exporter->page_next < exporter->page_count)
        return add_chunk(exporter, err);
    else if (exporter->page_start)
        ask_page(exporter);
    else if (!exporter->has_no_more_tenants)
        ask_tenant(exporter);
    else if (sheet_drain(exporter->sheet, &exporter->out, MESSAGE_BYTES)) {
        send_rows(exporter);
        return 0;
    }
    return 1;
}

static void advance(void *ctx) {
    struct exporter *exporter = ctx;
    struct err err;
    while (!exporter->awaits_redis) {
        bool cancelled = call_peer_closed(exporter->call);
        if (!cancelled && !call_has_room(exporter->call)) return;
        int more = cancelled ? 0 : step(exporter, &err);
        if (more > 0) continue;
        finish(exporter, more < 0 ? &err : NULL);
        return;
    }
}

static int check_room(const struct billing *billing, const char *caller, struct err *err) {
    int count = 0;
    const struct exporter *exporter;
    LIST_FOREACH(exporter, &billing->exports, link) count += text_equal(call_header(exporter->call)->tenant, caller);
    if (count < EXPORTS_PER_CALLER_MAX) return 0;
    return err_set(err, ERR_RESOURCE_EXHAUSTED, 0, "%d of your exports are running; wait for one to end", count);
}

void export_start(void *ctx, struct call *call, const void *request) {
    struct billing *billing = ctx;
    const CallHeader *caller = call_header(call);
    struct query query;
    struct err err;
    if (query_from_request(request, caller, clock_wall_us(), &query, &err) < 0 ||
        check_room(billing, caller->tenant, &err) < 0) {
        call_close(call, &err);
        return;
    }
    struct exporter *exporter = mem_new(struct exporter);
    exporter->billing = billing;
    exporter->call = call;
    exporter->query = query;
    exporter->sheet = sheet_new(&exporter->query);
    LIST_INSERT_HEAD(&billing->exports, exporter, link);
    row_put_header(&exporter->out, query.format);
    call_watch(call, advance, exporter);
}

void export_free_all(struct billing *billing) {
    for (struct exporter *exporter = LIST_FIRST(&billing->exports), *next; exporter; exporter = next) {
        next = LIST_NEXT(exporter, link);
        finish(exporter, &(struct err){ ERR_UNAVAILABLE, "billing is stopping; try again when it is back" });
    }
}
