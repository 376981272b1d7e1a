#include "billing/usage/row.h"

#include "common/base/mem.h"
#include "proto/json.h"

/* After `time`, in this order. Public: add columns at the end, and rename none. */
static const char *const text_columns[] = { "tenant", "project", "workspace", "workspace_id", "state" };
static const char *const number_columns[] = {
    "duration_us",           "cpu_used_us", "cpu_reserved_millicores", "memory_used_bytes",
    "memory_reserved_bytes", "disk_bytes",  "ingress_bytes",           "egress_bytes",
};

static bool is_json(UsageFormat format) { return format == BOTHY__V1__USAGE_FORMAT__USAGE_FORMAT_JSONL; }

void row_add(struct row *row, const struct sample *sample, const Life *life) {
    const uint64_t levels[LEVEL_COUNT] = {
        [LEVEL_CPU_RESERVED] = life->placement->resources->cpu_millicores,
        [LEVEL_MEMORY_USED] = sample->memory_bytes,
        [LEVEL_MEMORY_RESERVED] = life->placement->resources->memory_bytes,
        [LEVEL_DISK] = sample->disk_bytes,
    };
    for (int i = 0; i < LEVEL_COUNT; i++) row->levels[i] += (unsigned __int128)levels[i] * sample->duration_us;
    for (int i = 0; i < TOTAL_COUNT; i++) row->totals[i] += sample->totals[i];
    row->duration_us += sample->duration_us;
    row->used = true;
}

static uint64_t mean(const struct row *row, enum level level) {
    return row->duration_us ? (uint64_t)((row->levels[level] + row->duration_us / 2) / row->duration_us) : 0;
}

static void put(struct buf *out, const char *text) { buf_append(out, slice_str(text)); }

/* printf would take most of an export's time. */
static void put_number(struct buf *out, uint64_t number) {
    char digits[20], *first = digits + sizeof digits;
    do *--first = (char)('0' + number % 10);
    while (number /= 10);
    buf_append(out, slice_of(first, (size_t)(digits + sizeof digits - first)));
}

/* What comes before any value but the first. */
static void put_separator(struct buf *out, UsageFormat format, const char *column) {
    put(out, ",");
    if (!is_json(format)) return;
    put(out, "\"");
    put(out, column);
    put(out, "\":");
}

/* A spreadsheet runs a cell that starts with one of these, quoted or not, unless an apostrophe comes first. */
static bool looks_like_formula(const char *text) { return *text && strchr("=+-@\t\r\n", *text); }

static void put_csv_text(struct buf *out, const char *text) {
    bool quoted = strpbrk(text, ",;\"\t\r\n");
    if (quoted) put(out, "\"");
    if (looks_like_formula(text)) put(out, "'");
    for (; *text; text++) buf_append(out, *text == '"' ? slice_str("\"\"") : slice_of(text, 1));
    if (quoted) put(out, "\"");
}

static struct short_text state_word(Bothy__V1__WorkspaceState state) {
    const ProtobufCEnumValue *value =
        protobuf_c_enum_descriptor_get_value(&bothy__v1__workspace_state__descriptor, state);
    struct short_text word;
    text_copy(word.text, value ? text_after(value->name, "WORKSPACE_STATE_") : "unknown");
    text_lower(word.text);
    return word;
}

void row_put_header(struct buf *out, UsageFormat format) {
    if (is_json(format)) return;
    put(out, "time");
    for (size_t i = 0; i < COUNT_OF(text_columns); i++) buf_printf(out, ",%s", text_columns[i]);
    for (size_t i = 0; i < COUNT_OF(number_columns); i++) buf_printf(out, ",%s", number_columns[i]);
    put(out, "\n");
}

void row_put_subject(struct buf *out, UsageFormat format, const Life *life) {
    const Bothy__Internal__V1__Placement *placement = life->placement;
    struct short_text state = state_word(life->state);
    const char *texts[COUNT_OF(text_columns)] = { placement->tenant, placement->project,
                                                  *placement->name ? placement->name : placement->id, placement->id,
                                                  state.text };
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        put_separator(out, format, text_columns[i]);
        is_json(format) ? json_append(out, json_string(texts[i])) : put_csv_text(out, texts[i]);
    }
}

void row_put(struct buf *out, UsageFormat format, uint64_t second, struct slice subject, const struct row *row) {
    const uint64_t numbers[COUNT_OF(number_columns)] = {
        row->duration_us,
        row->totals[TOTAL_CPU_US],
        mean(row, LEVEL_CPU_RESERVED),
        mean(row, LEVEL_MEMORY_USED),
        mean(row, LEVEL_MEMORY_RESERVED),
        mean(row, LEVEL_DISK),
        row->totals[TOTAL_INGRESS_BYTES],
        row->totals[TOTAL_EGRESS_BYTES],
    };
    if (is_json(format)) put(out, "{\"time\":\"");
    put(out, clock_format((int64_t)second * US_PER_S).text);
    if (is_json(format)) put(out, "\"");
    buf_append(out, subject);
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        put_separator(out, format, number_columns[i]);
        put_number(out, numbers[i]);
    }
    put(out, is_json(format) ? "}\n" : "\n");
}
