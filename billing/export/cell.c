#include "billing/export/cell.h"

#include "billing/usage/sample.h"
#include "common/base/mem.h"
#include "proto/json.h"

/* A spreadsheet runs a cell that starts with one of these, quoted or not, unless an apostrophe comes first. Some drop
 * the spaces before it. */
static bool looks_like_formula(const char *text) {
    text += strspn(text, " ");
    return *text && strchr("=+-@\t\r\n", *text);
}

void cell_put_csv(struct buf *out, const char *text) {
    bool quoted = strpbrk(text, ",;\"\t\r\n");
    if (quoted) buf_append(out, slice_str("\""));
    if (looks_like_formula(text)) buf_append(out, slice_str("'"));
    for (size_t len; *text; text += len) {
        len = strcspn(text, "\"") ?: 1;
        buf_append(out, *text == '"' ? slice_str("\"\"") : slice_of(text, len));
    }
    if (quoted) buf_append(out, slice_str("\""));
}

void cell_put_json(struct buf *out, const char *text) { json_append(out, json_string(text)); }

static int compare_keys(const void *a, const void *b) {
    return strcmp((*(struct message_pair *const *)a)->key, (*(struct message_pair *const *)b)->key);
}

void cell_put_labels(struct buf *out, const Placement *placement) {
    size_t count = placement->n_labels;
    scoped(drop_mem) struct message_pair **pairs = count ? mem_copy(placement->labels, count * sizeof *pairs) : NULL;
    if (pairs) qsort(pairs, count, sizeof *pairs, compare_keys);
    buf_append(out, slice_str("{"));
    for (size_t i = 0; i < count; i++) {
        if (i) buf_append(out, slice_str(","));
        cell_put_json(out, pairs[i]->key);
        buf_append(out, slice_str(":"));
        cell_put_json(out, pairs[i]->value);
    }
    buf_append(out, slice_str("}"));
}

struct slice time_writer_format(struct time_writer *writer, uint64_t second) {
    if (writer->hour != second / SECONDS_PER_HOUR + 1) {
        writer->hour = second / SECONDS_PER_HOUR + 1;
        text_copy(writer->text, clock_format((int64_t)second * US_PER_S).text);
    }
    char *minutes = writer->text + strlen("2026-03-01T12:");
    unsigned within = second % SECONDS_PER_HOUR;
    minutes[0] = (char)('0' + within / 600);
    minutes[1] = (char)('0' + within / 60 % 10);
    minutes[3] = (char)('0' + within % 60 / 10);
    minutes[4] = (char)('0' + within % 10);
    return slice_of(writer->text, sizeof writer->text - 1);
}
