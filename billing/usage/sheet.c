#include "billing/usage/sheet.h"

#include "common/base/mem.h"
#include "proto/wire/caller.h"

#include <sys/param.h>

/* A period has a row for each state in which it found the workspace. */
enum { SLOT_RUNNING, SLOT_ASLEEP, SLOT_COUNT };

struct sheet {
    const struct query *query;
    uint64_t window_seconds;
    char *workspace_id; /* NULL while the sheet is empty. */
    uint64_t window;
    struct buf subjects[SLOT_COUNT]; /* Empty until one has a row. */
    struct row *rows;
    size_t first, end; /* No row outside them is used, so a sandbox does not cost a walk over the hour. */
};

struct sheet *sheet_new(const struct query *query) {
    struct sheet *sheet = mem_new(struct sheet);
    sheet->query = query;
    sheet->window_seconds = MAX(query->period_seconds, SECONDS_PER_HOUR);
    sheet->rows = mem_alloc(sheet->window_seconds / query->period_seconds * SLOT_COUNT, sizeof *sheet->rows);
    return sheet;
}

void sheet_free(struct sheet *sheet) {
    if (!sheet) return;
    free(sheet->workspace_id);
    for (size_t slot = 0; slot < SLOT_COUNT; slot++) buf_free(&sheet->subjects[slot]);
    free(sheet->rows);
    free(sheet);
}

bool sheet_takes(const struct sheet *sheet, const char *workspace_id, uint64_t hour) {
    return !sheet->workspace_id || (text_equal(sheet->workspace_id, workspace_id) &&
                                    sheet->window == hour * SECONDS_PER_HOUR / sheet->window_seconds);
}

static void add_second(struct sheet *sheet, const struct sample *sample, const Life *life) {
    size_t slot = life->state == BOTHY__V1__WORKSPACE_STATE__WORKSPACE_STATE_ASLEEP ? SLOT_ASLEEP : SLOT_RUNNING;
    size_t index = sample->second % sheet->window_seconds / sheet->query->period_seconds * SLOT_COUNT + slot;
    if (!sheet->workspace_id) {
        sheet->workspace_id = mem_strdup(life->placement->id);
        sheet->window = sample->second / sheet->window_seconds;
        sheet->first = sheet->end = index;
    }
    if (sheet->subjects[slot].len == 0) row_put_subject(&sheet->subjects[slot], sheet->query->format, life);
    sheet->first = MIN(sheet->first, index);
    sheet->end = MAX(sheet->end, index + 1);
    row_add(&sheet->rows[index], sample, life);
}

int sheet_add(struct sheet *sheet, uint64_t hour, struct slice chunk, struct err *err) {
    const struct query *query = sheet->query;
    scoped(chunk_reader_free) struct chunk_reader reader = { .rest = chunk, .hour = hour };
    struct sample run;
    int found;
    while ((found = chunk_read(&reader, &run, err)) > 0) {
        const Bothy__Internal__V1__Placement *placement = reader.life->placement;
        if (*query->project && !text_equal(query->project, placement->project)) continue;
        if (!caller_reaches(query->caller, placement->tenant, placement->project, placement->id)) continue;
        uint64_t end = MIN(run.second + run.seconds, query->end_second);
        for (uint64_t second = MAX(run.second, query->start_second); second < end; second++) {
            struct sample sample = sample_second(&run, second - run.second);
            add_second(sheet, &sample, reader.life);
        }
    }
    return found;
}

bool sheet_drain(struct sheet *sheet, struct buf *out, size_t bytes) {
    for (; sheet->first < sheet->end; sheet->first++) {
        if (out->len >= bytes) return false;
        struct row *row = &sheet->rows[sheet->first];
        uint64_t second =
            sheet->window * sheet->window_seconds + sheet->first / SLOT_COUNT * sheet->query->period_seconds;
        if (row->used)
            row_put(out, sheet->query->format, second, buf_slice(&sheet->subjects[sheet->first % SLOT_COUNT]), row);
        *row = (struct row){ 0 };
    }
    free(take_ptr(&sheet->workspace_id));
    for (size_t slot = 0; slot < SLOT_COUNT; slot++) buf_consume(&sheet->subjects[slot], sheet->subjects[slot].len);
    return true;
}
