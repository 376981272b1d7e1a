/* Reading the parts of pages. From Redis as from the store they come as the table of a volume. */
#include "billing/keys.h"
#include "billing/ledger/reader.h"
#include "billing/usage/varint.h"

#include <inttypes.h>
#include <stdio.h>

#define FIRST_READ_BYTES (16 * KIB)

/* One page being read. */
struct reading {
    struct ledger *ledger;
    const char *tenant;
    struct page *page;
    char needle[NAME_CHARS_MAX + 4]; /* What a key must hold. */
    struct part_key after;           /* No key up to this is wanted. */

    struct buf bytes;
    struct slice table; /* What is left of it. */
    bool from_redis, is_last;
    uint32_t next_volume;
    uint64_t chunks_offset;
    struct part_key redis_cursor;

    struct buf chunk;
    bool has_chunk; /* Of the present part. */
};

static void reading_free(struct reading *reading) {
    buf_free(&reading->bytes);
    buf_free(&reading->chunk);
}

static int damaged(const struct reading *reading, struct err *err) {
    if (reading->from_redis)
        return err_set(err, ERR_DATA_LOSS, 0, "the page %s is damaged; restore Redis's files from a backup",
                       page_name(reading->tenant, *reading->page).text);
    return err_set(err, ERR_DATA_LOSS, 0, "%s is damaged or missing in the store; restore it from a backup",
                   page_path(reading->tenant, *reading->page, reading->next_volume - 1).text);
}

/* ---- Tables ---- */

/* Nothing if the page has left Redis. Otherwise the last key that it saw, or '' at the end, and then the member, rollup
 * and short chunk of each part that has the needle. */
static const char batch_script[] =
    "if redis.call('EXISTS', KEYS[1]) == 0 then return {} end\n"
    "local members, out = redis.call('ZRANGEBYLEX', KEYS[1], '[' .. ARGV[1] .. '!', '+', 'LIMIT', 0, 128), {''}\n"
    "for _, member in ipairs(members) do\n"
    "  local key = string.sub(member, 1, string.find(member, ' ', 1, true) - 1)\n"
    "  if #members == 128 then out[1] = key end\n"
    "  if string.find(key, ARGV[2], 1, true) then\n"
    "    local id = string.sub(key, -16)\n"
    "    out[#out + 1] = member\n"
    "    out[#out + 1] = redis.call('HGET', KEYS[2], id) or ''\n"
    "    out[#out + 1] = redis.call('STRLEN', ARGV[3] .. id) <= 64 and redis.call('GET', ARGV[3] .. id) or ''\n"
    "  end\n"
    "end\n"
    "return out\n";
_Static_assert(PART_ID_CHARS == 16 && SHORT_CHUNK_BYTES_MAX == 64, "the script has these too");

static void take_batch(void *ctx, const redisReply *reply) {
    struct reading *reading = ctx;
    if (!(reading->page->in_redis = reply->elements > 0)) return;
    text_copy(reading->redis_cursor.text, reply->element[0]->str);
    reading->is_last = !reading->redis_cursor.text[0];
    for (size_t i = 1; i + 2 < reply->elements; i += 3) {
        struct slice member = redis_bytes(reply->element[i]), key, space;
        slice_take(&member, strcspn(reply->element[i]->str, " "), &key);
        slice_take(&member, 1, &space);
        varint_put_bytes(&reading->bytes, key);
        varint_put_bytes(&reading->bytes, member);
        varint_put_bytes(&reading->bytes, redis_bytes(reply->element[i + 1]));
        varint_put_bytes(&reading->bytes, redis_bytes(reply->element[i + 2]));
        varint_put(&reading->bytes, 0);
        varint_put(&reading->bytes, 0);
    }
    reading->table = buf_slice(&reading->bytes);
}

static int fetch_batch(struct reading *reading, struct err *err) {
    struct page_name name = page_name(reading->tenant, *reading->page);
    struct redis_command command = { 0 };
    redis_addf(&command, "EVAL");
    redis_add(&command, slice_str(batch_script));
    redis_addf(&command, "2");
    redis_addf(&command, KEY_PARTS, name.text);
    redis_addf(&command, KEY_ROLLUPS, name.text);
    redis_addf(&command, "%s", reading->redis_cursor.text);
    redis_addf(&command, "%s", reading->needle);
    redis_addf(&command, KEY_CHUNKS, name.text);
    return ledger_ask(reading->ledger, &command, take_batch, reading, err);
}

static int get(const struct reading *reading, uint64_t offset, size_t len, struct buf *out, struct err *err) {
    struct page_name path = page_path(reading->tenant, *reading->page, reading->next_volume - 1);
    if (store_get(reading->ledger->store, path.text, offset, len, out, err) == 0) return 0;
    return err->reason == ERR_FILE_NOT_FOUND ? damaged(reading, err) : -1;
}

static int fetch_volume(struct reading *reading, struct err *err) {
    struct buf *bytes = &reading->bytes;
    struct volume_head head;
    reading->next_volume++;
    if (get(reading, 0, FIRST_READ_BYTES, bytes, err) < 0) return -1;
    if (volume_read_head(buf_slice(bytes), &head, err) < 0)
        return err->reason == ERR_DATA_LOSS ? damaged(reading, err) : err_wrap(err, "cannot read the store's usage");
    size_t end = reading->chunks_offset = VOLUME_HEAD_BYTES + head.table_bytes;
    if (bytes->len < end && get(reading, bytes->len, end - bytes->len, bytes, err) < 0) return -1;
    reading->table = slice_of(bytes->ptr + VOLUME_HEAD_BYTES, head.table_bytes);
    reading->is_last = head.is_last;
    return bytes->len >= end && volume_crc(reading->table) == head.table_crc ? 0 : damaged(reading, err);
}

/* 1 with the next entry that is wanted, 0 at the page's end, or -1. */
static int next_entry(struct reading *reading, struct entry *ret_entry, struct err *err) {
    for (;;) {
        while (reading->table.len) {
            if (!entry_unpack(&reading->table, ret_entry)) return damaged(reading, err);
            const char *key = ret_entry->key.text;
            if (strcmp(key, reading->after.text) > 0 && strstr(key, reading->needle)) return 1;
        }
        if (reading->is_last) return 0;
        buf_consume(&reading->bytes, reading->bytes.len);
        reading->from_redis = reading->page->in_redis;
        if (ledger_check_cancel(reading->ledger, err) < 0 ||
            (reading->from_redis ? fetch_batch(reading, err) : fetch_volume(reading, err)) < 0)
            return -1;
    }
}

/* ---- Chunks ---- */

static void take_chunk(void *ctx, const redisReply *reply) { buf_append(ctx, redis_bytes(reply)); }

static int get_chunk(const struct reading *reading, const struct entry *entry, struct buf *out, struct err *err) {
    if (get(reading, reading->chunks_offset + entry->chunk_offset, entry->rollup.chunk_bytes, out, err) < 0) return -1;
    return volume_crc(buf_slice(out)) == entry->chunk_crc ? 0 : damaged(reading, err);
}

/* The page has moved since its table was read. It may have grown before that, so the chunk is cut to the old length. */
static int find_moved_chunk(struct reading *reading, const struct entry *old, struct err *err) {
    reading->page->in_redis = false;
    scoped(reading_free) struct reading again = { reading->ledger, reading->tenant, reading->page,
                                                  .after = reading->after };
    struct entry entry;
    int found;
    while ((found = next_entry(&again, &entry, err)) > 0 && !text_equal(entry.key.text, old->key.text)) {
    }
    if (found <= 0) return found < 0 ? -1 : damaged(reading, err);
    if (get_chunk(&again, &entry, &reading->chunk, err) < 0) return -1;
    reading->chunk.len = MIN(reading->chunk.len, old->rollup.chunk_bytes);
    /* The rest is read from the store too, rather than looked for there part by part. */
    reading->table.len = 0;
    reading->is_last = false;
    return 0;
}

static int load_chunk(struct reading *reading, const struct entry *entry, struct err *err) {
    if (!reading->from_redis) return get_chunk(reading, entry, &reading->chunk, err);
    const char *part_id = entry->key.text + strlen(entry->key.text) - PART_ID_CHARS;
    struct redis_command command = { 0 };
    redis_addf(&command, "GETRANGE");
    redis_addf(&command, KEY_CHUNKS "%s", page_name(reading->tenant, *reading->page).text, part_id);
    redis_addf(&command, "0");
    redis_addf(&command, "%" PRIu64, entry->rollup.chunk_bytes - 1);
    if (ledger_ask(reading->ledger, &command, take_chunk, &reading->chunk, err) < 0) return -1;
    return reading->chunk.len ? 0 : find_moved_chunk(reading, entry, err);
}

int part_chunk(struct part *part, struct slice *ret_chunk, struct err *err) {
    struct reading *reading = part->reading;
    bool is_long = part->entry.rollup.chunk_bytes > SHORT_CHUNK_BYTES_MAX;
    if (is_long && !reading->has_chunk) {
        buf_consume(&reading->chunk, reading->chunk.len);
        if (load_chunk(reading, &part->entry, err) < 0) return -1;
        reading->has_chunk = true;
    }
    *ret_chunk = is_long ? buf_slice(&reading->chunk) : part->entry.short_chunk;
    return ret_chunk->len == part->entry.rollup.chunk_bytes ? 0 : damaged(reading, err);
}

/* ---- Parts ---- */

const Life *part_life(struct part *part, struct err *err) {
    if (part->life) return part->life;
    scoped(drop_message) Life *life = message_unpack(&bothy__internal__v1__life__descriptor, part->entry.life, err);
    if (life && life_is_valid(life)) return part->life = take_ptr(&life);
    damaged(part->reading, err);
    return NULL;
}

struct cutter {
    struct interval time;
    sample_fn *visit;
    void *ctx;
};

static void cut_sample(void *ctx, const struct sample *run) {
    const struct cutter *cutter = ctx;
    struct sample piece = sample_cut(run, cutter->time.start, cutter->time.end);
    if (piece.seconds) cutter->visit(cutter->ctx, &piece);
}

int part_read(struct part *part, struct interval time, sample_fn *visit, void *ctx, struct err *err) {
    struct cutter cutter = { interval_common(time, part_time(part)), visit, ctx };
    scoped(buf_free) struct buf unrolled = { 0 };
    struct slice chunk;
    if (cutter.time.start == cutter.time.end) return 0;
    if (part_chunk(part, &chunk, err) < 0) return -1;
    if (!chunk.len) rollup_unroll(&part->entry.rollup, part->hour, &unrolled);
    if (chunk_read(chunk.len ? chunk : buf_slice(&unrolled), part->hour, cut_sample, &cutter, err) == 0) return 0;
    return damaged(part->reading, err);
}

static void add_sample(void *usage, const struct sample *sample) { usage_add(usage, sample); }

int part_sum(struct part *part, struct interval time, struct usage *usage, struct err *err) {
    *usage = (struct usage){ 0 };
    if (part_time(part).start < time.start || part_time(part).end > time.end)
        return part_read(part, time, add_sample, usage, err);
    *usage = part->entry.rollup.usage;
    return 0;
}

static int visit_if_wanted(struct part *part, struct scan scan, part_fn *visit, void *ctx, struct err *err) {
    if (part_time(part).start >= scan.range.time.end || part_time(part).end <= scan.range.time.start) return 1;
    if (scan.selection && !part_life(part, err)) return -1;
    return !scan.selection || life_is_selected(part->life, scan.selection) ? visit(ctx, part, err) : 1;
}

static int scan_page(struct reading *reading, struct scan scan, part_fn *visit, void *ctx, struct err *err) {
    struct part part = { .hour = reading->page->hour, .reading = reading };
    bool is_first = true;
    int rc;
    while ((rc = next_entry(reading, &part.entry, err)) > 0) {
        if (is_first && !reading->from_redis) reading->page->first_volume = reading->next_volume - 1;
        is_first = reading->has_chunk = false;
        rc = visit_if_wanted(&part, scan, visit, ctx, err);
        message_free(take_ptr(&part.life));
        if (rc <= 0) break;
        if (reading->from_redis) reading->after = part.entry.key;
    }
    return rc < 0 ? -1 : 0;
}

int ledger_scan(struct ledger *ledger, struct pages *pages, struct scan scan, part_fn *visit, void *ctx,
                struct err *err) {
    struct range range = scan.range;
    for (size_t i = pages_find(pages, range.time.start / SECONDS_PER_HOUR);
         i < pages->count && pages->items[i].hour * SECONDS_PER_HOUR < range.time.end; i++) {
        struct page *page = &pages->items[i];
        if (page->number < range.first_page || page->number >= range.end_page) continue;
        if (!scan.first_key) page->first_volume = 0;
        scoped(reading_free) struct reading reading = { ledger, pages->tenant, page,
                                                        .next_volume = page->first_volume };
        if (scan.selection && scan.selection->workspace[0])
            (void)snprintf(reading.needle, sizeof reading.needle, ":%s:", scan.selection->workspace);
        text_copy(reading.after.text, scan.first_key ?: "");
        reading.redis_cursor = reading.after;
        if (scan_page(&reading, scan, visit, ctx, err) < 0) return -1;
    }
    return 0;
}

struct sum {
    struct interval time;
    struct quantities *quantities;
    uint64_t *second_count;
    struct usage usage;
};

static void add_and_count(void *ctx, const struct sample *sample) {
    struct sum *sum = ctx;
    usage_add(&sum->usage, sample);
    *sum->second_count += sample->seconds;
}

static int add_part(void *ctx, struct part *part, struct err *err) {
    struct sum *sum = ctx;
    sum->usage = (struct usage){ 0 };
    if (!part_life(part, err) || (sum->second_count ? part_read(part, sum->time, add_and_count, sum, err)
                                                    : part_sum(part, sum->time, &sum->usage, err)) < 0)
        return -1;
    quantities_add(sum->quantities, part->life, &sum->usage);
    return 1;
}

int ledger_sum(struct ledger *ledger, struct pages *pages, struct scan scan, struct quantities *quantities,
               uint64_t *second_count, struct err *err) {
    struct sum sum = { .time = scan.range.time, .quantities = quantities };
    sum.second_count = second_count;
    return ledger_scan(ledger, pages, scan, add_part, &sum, err);
}
