/* A ledger's connection, and finding pages. scan.c reads them. */
#include "billing/keys.h"
#include "billing/ledger/reader.h"

#define LIST_COUNT 1000

struct ledger *ledger_new(const struct redis_settings *redis, struct store *store, const atomic_bool *cancelled) {
    struct ledger *ledger = mem_new(struct ledger);
    *ledger = (struct ledger){ .settings = redis, .store = store, .cancelled = cancelled };
    return ledger;
}

void ledger_free(struct ledger *ledger) {
    if (!ledger) return;
    redis_free(ledger->redis);
    if (ledger->loop) loop_free(ledger->loop);
    free(ledger);
}

int ledger_check_cancel(const struct ledger *ledger, struct err *err) {
    return *ledger->cancelled ? err_set(err, ERR_CANCELED, 0, "the call was cancelled") : 0;
}

static void on_up(void *ctx) { ((struct ledger *)ctx)->has_tried = true; }
static void on_down(void *ctx, const struct err *err) { on_up(ctx); }

struct question {
    ledger_reply_fn *take;
    void *ctx;
    struct err *err;
    int rc; /* 1 while it waits. */
};

static void on_reply(void *ctx, const redisReply *reply, const struct err *err) {
    struct question *question = ctx;
    question->rc = err ? -1 : 0;
    if (err) *question->err = *err;
    if (!err && question->take) question->take(question->ctx, reply);
}

int ledger_ask(struct ledger *ledger, struct redis_command *command, ledger_reply_fn *take, void *ctx,
               struct err *err) {
    static const struct redis_events events = { on_up, on_down };
    if (ledger_check_cancel(ledger, err) < 0 || (!ledger->loop && !(ledger->loop = loop_new(err)))) {
        buf_free(&command->words);
        return -1;
    }
    if (!ledger->redis) ledger->redis = redis_new(ledger->loop, ledger->settings, &events, ledger);
    while (!ledger->has_tried) loop_turn(ledger->loop);
    struct question question = { take, ctx, err, 1 };
    redis_send(ledger->redis, command, on_reply, &question);
    while (question.rc > 0) loop_turn(ledger->loop);
    return question.rc;
}

struct listing {
    struct map *names;
    struct page_name last;
    size_t count;
};

static void take_names(void *ctx, const redisReply *reply) {
    struct listing *listing = ctx;
    listing->count = reply->elements;
    for (size_t i = 0; i < reply->elements; i++) map_put(listing->names, reply->element[i]->str, listing->names);
    if (reply->elements) text_copy(listing->last.text, reply->element[reply->elements - 1]->str);
}

int ledger_list_redis(struct ledger *ledger, const char *prefix, struct map *names, struct err *err) {
    struct listing listing = { names, .count = LIST_COUNT };
    text_copy(listing.last.text, prefix);
    while (listing.count == LIST_COUNT) {
        struct redis_command command = { 0 };
        redis_addf(&command, "ZRANGEBYLEX");
        redis_addf(&command, KEY_PAGES);
        redis_addf(&command, "(%s", listing.last.text);
        redis_addf(&command, "(%s~", prefix);
        redis_addf(&command, "LIMIT");
        redis_addf(&command, "0");
        redis_addf(&command, "%d", LIST_COUNT);
        if (ledger_ask(ledger, &command, take_names, &listing, err) < 0) return -1;
    }
    return 0;
}

/* Here and below Redis comes first, since a page that leaves it is by then in the store. */
int ledger_list_tenants(struct ledger *ledger, struct map *tenants, struct err *err) {
    scoped(map_drop) struct map names = { 0 };
    if (ledger_list_redis(ledger, "", &names, err) < 0) return -1;
    MAP_FOREACH(entry, &names) {
        char tenant[NAME_CHARS_MAX + 1];
        struct page page;
        if (page_name_parse(entry->key, tenant, &page)) map_put(tenants, tenant, tenants);
    }
    return store_list(ledger->store, USAGE_FOLDER, tenants, err);
}

static void add_page(struct buf *pages, struct page page, struct range range) {
    uint64_t start = page.hour * SECONDS_PER_HOUR;
    if (start < range.time.end && start + SECONDS_PER_HOUR > range.time.start && page.number >= range.first_page &&
        page.number < range.end_page)
        buf_append(pages, slice_of(&page, sizeof page));
}

static bool folder_is_wanted(const char *folder, struct range range) {
    uint32_t month;
    struct err foreign;
    if (text_equal(folder, LATE_FOLDER)) return range.end_page > 1;
    return range.first_page == 0 && month_parse(folder, &month, &foreign) == 0 &&
           (uint64_t)date_start_in_utc((struct date){ month, 1 }) < range.time.end &&
           (uint64_t)date_start_in_utc((struct date){ month + 1, 1 }) > range.time.start;
}

static int list_store(struct ledger *ledger, const char *tenant, struct range range, struct buf *pages,
                      struct err *err) {
    scoped(drop_mem) char *home = mem_printf(USAGE_FOLDER "/%s", tenant);
    scoped(map_drop) struct map folders = { 0 };
    if (store_list(ledger->store, home, &folders, err) < 0) return -1;
    MAP_FOREACH(folder, &folders) {
        if (!folder_is_wanted(folder->key, range)) continue;
        scoped(drop_mem) char *path = mem_printf("%s/%s", home, folder->key);
        scoped(map_drop) struct map files = { 0 };
        if (store_list(ledger->store, path, &files, err) < 0) return -1;
        struct page page;
        MAP_FOREACH(file, &files)
            if (page_file_parse(file->key, &page)) add_page(pages, page, range);
    }
    return 0;
}

/* Of one that is in both places, Redis's comes first. */
static int compare_pages(const void *first, const void *second) {
    const struct page *a = first, *b = second;
    if (a->hour != b->hour) return a->hour < b->hour ? -1 : 1;
    return a->number != b->number ? a->number < b->number ? -1 : 1 : b->in_redis - a->in_redis;
}

int ledger_list(struct ledger *ledger, const char *tenant, struct range range, struct pages *ret_pages,
                struct err *err) {
    scoped(drop_mem) char *prefix = mem_printf("%s:", tenant);
    scoped(map_drop) struct map names = { 0 };
    scoped(buf_free) struct buf found = { 0 };
    struct pages pages = { 0 };
    if (ledger_list_redis(ledger, prefix, &names, err) < 0) return -1;
    MAP_FOREACH(entry, &names) {
        struct page page;
        if (!page_name_parse(entry->key, pages.tenant, &page))
            return err_set(err, ERR_DATA_LOSS, 0, KEY_PAGES " is damaged; restore Redis's files from a backup");
        page.in_redis = true;
        add_page(&found, page, range);
    }
    if (list_store(ledger, tenant, range, &found, err) < 0) return -1;
    size_t count = found.len / sizeof *pages.items;
    text_copy(pages.tenant, tenant);
    pages.items = mem_copy(found.ptr ?: (uint8_t *)"", found.len);
    qsort(pages.items, count, sizeof *pages.items, compare_pages);
    for (size_t i = 0; i < count; i++)
        if (!i || pages.items[i].hour != pages.items[i - 1].hour || pages.items[i].number != pages.items[i - 1].number)
            pages.items[pages.count++] = pages.items[i];
    *ret_pages = pages;
    return 0;
}
