/* CSV and JSON Lines. The columns are public: add them at the end, and rename none. docs/usage.md describes them. */
#include "billing/export/writer.h"
#include "common/base/mem.h"

static const char *const number_columns[] = {
    "duration_us",       "cpu_used_us",           "cpu_reserved_millicores",
    "memory_used_bytes", "memory_reserved_bytes", "disk_bytes",
    "ingress_bytes",     "egress_bytes",          "creates",
};

/* With grouping, each meter has a column instead, in these units. */
static const char *const suffixes[] = { [MEASURE_CORE_US] = "_core_seconds",
                                        [MEASURE_MILLICORE_US] = "_core_seconds",
                                        [MEASURE_BYTE_US] = "_gib_seconds",
                                        [MEASURE_BYTES] = "_bytes",
                                        [MEASURE_TIMES] = "" };
#define COLUMN_BYTES_MAX (48 + DECIMAL_BYTES_MAX)

static bool is_json(const struct writer *writer) { return writer->query->format == USAGE_FORMAT(JSONL); }

/* With no life, it writes the header instead. */
struct texts {
    const struct writer *writer;
    const Life *life;
    struct buf *out;
};

static void put_text(const struct texts *texts, const char *column, const char *value) {
    buf_append(texts->out, slice_str(","));
    if (!texts->life) return buf_append(texts->out, slice_str(column));
    if (!is_json(texts->writer)) return cell_put_csv(texts->out, value);
    buf_printf(texts->out, "\"%s\":", column);
    cell_put_json(texts->out, value);
}

static void put_labels(const struct texts *texts, const Placement *placement) {
    scoped(buf_free) struct buf object = { 0 };
    cell_put_labels(&object, placement);
    if (texts->life && is_json(texts->writer))
        buf_printf(texts->out, ",\"labels\":%s", buf_cstr(&object));
    else
        put_text(texts, "labels", placement->n_labels ? buf_cstr(&object) : "");
}

static const Life *life_or_blank(const struct texts *texts) {
    static Placement placement = BOTHY__INTERNAL__V1__PLACEMENT__INIT;
    static const Life blank = { .placement = &placement, .span_id = "" };
    return texts->life ?: &blank;
}

static void put_subject(const struct texts *texts, bool of_a_workspace, const char *name_column,
                        const char *id_column) {
    const Life *life = life_or_blank(texts);
    bool is_it = life_is_of_a_workspace(life) == of_a_workspace;
    put_text(texts, name_column, !is_it ? "" : life->placement->name[0] ? life->placement->name : life->placement->id);
    put_text(texts, id_column, is_it ? life->placement->id : "");
}

static void put_texts_before(const struct texts *texts) {
    const struct grouping *grouping = &texts->writer->query->grouping;
    const Life *life = life_or_blank(texts);
    const Placement *placement = life->placement;
    put_text(texts, "tenant", placement->tenant);
    if (!grouping->is_on || grouping->by_project) put_text(texts, "project", placement->project);
    if (!grouping->is_on || grouping->by_workspace) put_subject(texts, true, "workspace", "workspace_id");
    if (!grouping->is_on) put_text(texts, "state", life_state_word(life));
    if (grouping->by_workspace) put_subject(texts, false, "resource", "resource_id");
    if (grouping->by_api_key) put_text(texts, "api_key", placement->api_key);
    for (size_t i = 0; i < grouping->label_count; i++) {
        scoped(drop_mem) char *column = mem_printf("label:%s", grouping->labels[i]);
        put_text(texts, column,
                 message_pairs_get(MESSAGE_PAIRS(placement->labels), placement->n_labels, grouping->labels[i]) ?: "");
    }
}

static void put_texts_after(const struct texts *texts) {
    const Life *life = life_or_blank(texts);
    const struct plan *plan = texts->writer->charge.stretch.plan;
    put_text(texts, "currency", plan ? plan->currency : "");
    put_text(texts, "plan", plan ? plan->name : "");
    if (texts->writer->query->grouping.is_on) return;
    put_text(texts, "kind", life_kind_word(life));
    put_subject(texts, false, "resource", "resource_id");
    put_text(texts, "api_key", life->placement->api_key);
    put_labels(texts, life->placement);
}

static void put_header(struct writer *writer) {
    struct buf *out = &writer->out;
    struct texts texts = { writer, NULL, out };
    if (is_json(writer)) return;
    buf_printf(out, "time");
    put_texts_before(&texts);
    if (writer->query->grouping.is_on)
        for (enum meter meter = 0; meter < METER_COUNT; meter++)
            buf_printf(out, ",%s%s", meters[meter].name, suffixes[meters[meter].measure]);
    else
        for (size_t i = 0; i < COUNT_OF(number_columns); i++) buf_printf(out, ",%s", number_columns[i]);
    buf_printf(out, ",estimated,cost");
    put_texts_after(&texts);
    buf_printf(out, "\n");
}

static void begin_group(struct writer *writer, const Life *life) {
    if (is_json(writer)) buf_append(&writer->before, slice_str("\""));
    put_texts_before(&(struct texts){ writer, life, &writer->before });
    put_texts_after(&(struct texts){ writer, life, &writer->after });
    buf_append(&writer->after, slice_str(is_json(writer) ? "}\n" : "\n"));
}

/* What comes before a number. */
static char *put_name(char *at, bool in_json, const char *column, const char *suffix) {
    *at++ = ',';
    return in_json ? stpcpy(stpcpy(stpcpy(stpcpy(at, "\""), column), suffix), "\":") : at;
}

static wide mean(wide integral, uint64_t duration_us) {
    if (duration_us == US_PER_S && !(integral >> 63))
        return ((uint64_t)integral + US_PER_S / 2) / US_PER_S; /* No division. */
    return duration_us ? wide_divide(integral + duration_us / 2, duration_us) : 0;
}

static char *put_levels(char *at, bool in_json, const struct row *row) {
    const wide *raw = row->quantities.raw;
    const wide numbers[COUNT_OF(number_columns)] = {
        row->duration_us,
        raw[METER_CPU_USED],
        mean(raw[METER_CPU_RESERVED] + raw[METER_ASLEEP_CPU_RESERVED], row->duration_us),
        mean(raw[METER_MEMORY_USED] + raw[METER_ASLEEP_MEMORY_USED], row->duration_us),
        mean(raw[METER_MEMORY_RESERVED] + raw[METER_ASLEEP_MEMORY_RESERVED], row->duration_us),
        mean(raw[METER_DISK] + raw[METER_SNAPSHOTS] + raw[METER_VOLUMES] + raw[METER_ARTIFACTS], row->duration_us),
        raw[METER_INGRESS],
        raw[METER_EGRESS],
        raw[METER_CREATES],
    };
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        at = decimal_put(put_name(at, in_json, number_columns[i], ""), (__int128)numbers[i], 0, 0);
    return at;
}

static char *put_quantities(char *at, bool in_json, const struct row *row) {
    for (enum meter meter = 0; meter < METER_COUNT; meter++) {
        wide raw = row->quantities.raw[meter];
        bool is_timed = meter_is_timed(meter);
        at = put_name(at, in_json, meters[meter].name, suffixes[meters[meter].measure]);
        at = decimal_put(at, is_timed ? meter_in_seconds(meter, raw) : (nano)raw, is_timed ? NANO_PLACES : 0, 0);
    }
    return at;
}

static void put_row(struct writer *writer, struct interval period, const struct row *row) {
    const struct plan *plan = writer->charge.stretch.plan;
    money cost = 0;
    for (const struct price *price = plan->prices; price < plan->prices + plan->price_count; price++) {
        nano quantity = charge_count(&writer->charge, price, row);
        if (quantity) cost += money_times(quantity, price->price);
    }
    bool in_json = is_json(writer);
    char *start = (char *)buf_reserve(&writer->out,
                                      writer->before.len + writer->after.len + (METER_COUNT + 3) * COLUMN_BYTES_MAX);
    char *at = in_json ? stpcpy(start, "{\"time\":\"") : start;
    struct slice time = time_writer_format(&writer->start, period.start);
    at = mempcpy(mempcpy(at, time.ptr, time.len), writer->before.ptr, writer->before.len);
    at = writer->query->grouping.is_on ? put_quantities(at, in_json, row) : put_levels(at, in_json, row);
    at = stpcpy(put_name(at, in_json, "estimated", ""), row->estimated ? "true" : "false");
    at = decimal_put(put_name(at, in_json, "cost", ""), cost, MONEY_PLACES, 0);
    at = mempcpy(at, writer->after.ptr, writer->after.len);
    writer->out.len += (size_t)(at - start);
}

const struct format table_format = { put_header, begin_group, put_row };
