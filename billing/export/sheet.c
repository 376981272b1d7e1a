#include "billing/export/sheet.h"

#include "billing/export/cell.h"
#include "billing/usage/volume.h"

/* What a group takes beside its rows. */
#define GROUP_WEIGHT 3

static void group_free(void *value) {
    struct group *group = value;
    message_free(group->life);
    free(group->rows);
    free(group);
}

void sheet_free(struct sheet *sheet) {
    map_clear(&sheet->groups, group_free);
    free(sheet->done);
    free(sheet->ceiling);
}

/* Then a group's key starts as its parts' keys do, and a pass need read only its own share of each page. */
static bool is_by_subject(const struct sheet *sheet) {
    return !sheet->query->grouping.is_on || sheet->query->grouping.by_workspace;
}

char *sheet_first_key(const struct sheet *sheet) {
    return sheet->done && is_by_subject(sheet) ? mem_copy(sheet->done, part_key_subject_len(sheet->done)) : NULL;
}

bool sheet_is_past(const struct sheet *sheet, const char *part_key) {
    return sheet->ceiling && is_by_subject(sheet) &&
           strncmp(part_key, sheet->ceiling, part_key_subject_len(sheet->ceiling)) > 0;
}

static void put_field(struct buf *key, const char *text) {
    buf_append(key, slice_str(text));
    buf_append(key, slice_str("\n"));
}

static void put_key(const struct sheet *sheet, const char *part_key, const Life *life, struct buf *key) {
    const struct grouping *grouping = &sheet->query->grouping;
    const Placement *placement = life->placement;
    if (is_by_subject(sheet)) buf_append(key, slice_of(part_key, part_key_subject_len(part_key)));
    if (!grouping->is_on) {
        /* Running, asleep, stopped, and then the snapshots. */
        const char order[] = { (char)('0' + life->kind), life_is_span(life)                  ? 's'
                                                         : life->state == LIFE_STATE(ASLEEP) ? 'b'
                                                                                             : 'a' };
        buf_append(key, slice_of(order, sizeof order));
        return cell_put_labels(key, placement);
    }
    put_field(key, grouping->by_project ? placement->project : "");
    put_field(key, grouping->by_api_key ? placement->api_key : "");
    for (size_t i = 0; i < grouping->label_count; i++)
        put_field(key,
                  message_pairs_get(MESSAGE_PAIRS(placement->labels), placement->n_labels, grouping->labels[i]) ?: "");
}

static size_t index_of(const struct sheet *sheet, uint64_t second) {
    return (second - sheet->start_second) / sheet->period_seconds;
}

static size_t weight_of(const struct group *group) {
    return group->count + GROUP_WEIGHT + protobuf_c_message_get_packed_size(&group->life->base) / sizeof(struct row);
}

/* A sandbox has a row or two, so a group has room only for the periods that it is known to touch. */
static void widen(struct sheet *sheet, struct group *group, size_t first, size_t end) {
    if (group->count) {
        end = MAX(end, group->first + group->count);
        first = MIN(first, group->first);
    }
    if (end - first == group->count) return;
    struct row *rows = mem_alloc(end - first, sizeof *rows);
    if (group->count) memcpy(rows + (group->first - first), group->rows, group->count * sizeof *rows);
    free(group->rows);
    sheet->weight += end - first - group->count;
    *group = (struct group){ group->life, first, end - first, rows };
}

bool sheet_open(struct sheet *sheet, const char *part_key, const Life *life, struct interval time) {
    scoped(buf_free) struct buf text = { 0 };
    put_key(sheet, part_key, life, &text);
    const char *key = buf_cstr(&text);
    if ((sheet->done && strcmp(key, sheet->done) <= 0) || (sheet->ceiling && strcmp(key, sheet->ceiling) >= 0))
        return false;
    struct group *group = map_get(&sheet->groups, key);
    if (!group) {
        map_put(&sheet->groups, key, group = mem_new(struct group));
        group->life = message_clone(life);
        sheet->weight += weight_of(group);
    }
    widen(sheet, group, index_of(sheet, time.start), index_of(sheet, time.end - 1) + 1);
    sheet->open = group;
    sheet->open_life = life;
    return true;
}

void sheet_add_usage(struct sheet *sheet, uint64_t second, const struct usage *usage) {
    struct row *row = &sheet->open->rows[index_of(sheet, second) - sheet->open->first];
    quantities_add(&row->quantities, sheet->open_life, usage);
    row->duration_us += usage->duration_us;
    row->estimated |= usage->estimated;
    row->used = true;
}

void sheet_add_sample(void *ctx, const struct sample *sample) {
    struct sheet *sheet = ctx;
    for (uint64_t second = sample->second; second < sample->second + sample->seconds;) {
        uint64_t end = sample->seconds == 1
                           ? second + 1
                           : sheet->start_second + (index_of(sheet, second) + 1) * sheet->period_seconds;
        struct sample piece = sample_cut(sample, second, end);
        struct usage usage = { 0 };
        usage_add(&usage, &piece);
        sheet_add_usage(sheet, second, &usage);
        second = end;
    }
}

void sheet_close(struct sheet *sheet) {
    while (sheet->weight > SHEET_ROWS_MAX && sheet->groups.count > 1) {
        free(sheet->ceiling);
        sheet->ceiling = mem_strdup(map_last(&sheet->groups)->key);
        struct group *last = map_remove(&sheet->groups, sheet->ceiling);
        sheet->weight -= weight_of(last);
        group_free(last);
    }
}

bool sheet_turn(struct sheet *sheet) {
    if (!sheet->ceiling) return false;
    free(take_ptr(&sheet->ceiling));
    free(sheet->done);
    sheet->done = mem_strdup(map_last(&sheet->groups)->key);
    map_clear(&sheet->groups, group_free);
    sheet->weight = 0;
    return true;
}
