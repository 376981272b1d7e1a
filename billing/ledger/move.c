#include "billing/ledger/move.h"

#include "billing/keys.h"
#include "billing/stripe/stripe.h"
#include "proto/document/document.h"

struct copy {
    struct store *store;
    const char *tenant;
    struct page page;
    struct volume volume;
    uint32_t volume_count;
};

static int put_volume(struct copy *copy, bool is_last, struct err *err) {
    scoped(buf_free) struct buf bytes = { 0 };
    volume_pack(&copy->volume, is_last, &bytes);
    volume_free(&copy->volume);
    struct page_name path = page_path(copy->tenant, copy->page, copy->volume_count++);
    return store_put(copy->store, path.text, buf_slice(&bytes), STORE_REPLACE, err);
}

static int add_part(void *ctx, struct part *part, struct err *err) {
    struct copy *copy = ctx;
    struct slice chunk;
    if (part_chunk(part, &chunk, err) < 0 || (volume_is_full(&copy->volume) && put_volume(copy, false, err) < 0))
        return -1;
    volume_add(&copy->volume, part->entry, chunk);
    return 1;
}

static int copy_page(struct job *job, const char *tenant, struct page page, struct err *err) {
    page.in_redis = true;
    struct pages pages = { .items = &page, .count = 1 };
    text_copy(pages.tenant, tenant);
    struct copy copy = { job->billing->store, tenant, page };
    struct scan all = { .range = { { 0, UINT64_MAX }, 0, EVERY_PAGE } };
    int rc = ledger_scan(job->ledger, &pages, all, add_part, &copy, err) < 0 ? -1 : put_volume(&copy, true, err);
    volume_free(&copy.volume);
    return rc < 0 ? -1 : stripe_queue(job->billing, tenant, page, err);
}

static void take_count(void *count, const redisReply *reply) { *(long long *)count = reply->integer; }

/* A batch at a time, so that Redis is not held up. Readers find the page gone from the first. */
static int delete_page(struct ledger *ledger, const char *name, struct err *err) {
    static const char script[] =
        "if redis.call('EXISTS', KEYS[2]) == 1 then redis.call('RENAME', KEYS[2], KEYS[3]) end\n"
        "local members = redis.call('ZRANGE', KEYS[3], 0, 499)\n"
        "for _, member in ipairs(members) do\n"
        "  local space = string.find(member, ' ', 1, true)\n"
        "  redis.call('DEL', ARGV[2] .. string.sub(member, space - 16, space - 1))\n"
        "end\n"
        "redis.call('ZREMRANGEBYRANK', KEYS[3], 0, 499)\n"
        "if #members == 500 then return 1 end\n"
        "redis.call('UNLINK', KEYS[4])\n"
        "redis.call('ZREM', KEYS[1], ARGV[1])\n"
        "return 0\n";
    for (long long has_more = 1; has_more;) {
        struct redis_command command = { 0 };
        redis_addf(&command, "EVAL");
        redis_add(&command, slice_str(script));
        redis_addf(&command, "4");
        redis_addf(&command, KEY_PAGES);
        redis_addf(&command, KEY_PARTS, name);
        redis_addf(&command, KEY_TRASH, name);
        redis_addf(&command, KEY_ROLLUPS, name);
        redis_addf(&command, "%s", name);
        redis_addf(&command, KEY_CHUNKS, name);
        if (ledger_ask(ledger, &command, take_count, &has_more, err) < 0) return -1;
    }
    return 0;
}

int move_pages(struct job *job, struct err *err) {
    struct move *move = job->input;
    struct seal seal = { move->seal->number, move->seal->hour };
    scoped(map_drop) struct map names = { 0 };
    if (ledger_list_redis(job->ledger, "", &names, err) < 0) return -1;
    MAP_FOREACH(entry, &names) {
        char tenant[NAME_CHARS_MAX + 1];
        struct page page;
        if (!page_name_parse(entry->key, tenant, &page) || !page_is_sealed(page, seal))
            map_remove(&names, entry->key);
        else if (!page_is_sealed(page, move->earlier) && copy_page(job, tenant, page, err) < 0)
            return -1;
    }
    if (document_put(job->billing->store, SEAL_DOCUMENT, move->seal, STORE_REPLACE, err) < 0) return -1;
    move->is_recorded = true;
    MAP_FOREACH(entry, &names)
        if (delete_page(job->ledger, entry->key, err) < 0) return -1;
    return 0;
}
