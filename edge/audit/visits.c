#include "edge/audit/visits.h"

#include "common/base/clock.h"
#include "edge/audit/entry.h"

#define TICK_MS 1000

typedef Bothy__V1__Visit Visit;

/* One tenant's second. */
struct sheet {
    size_t line_count, sum_count;
    Visit *lines[VISITS_LINES_PER_S];
    struct buf sums; /* Of Visit *, which are ours to change. */
};

struct visits {
    struct audit *audit;
    struct map sheets; /* By tenant. */
    struct timer *timer;
};

static Visit outline(const struct visit *visit) {
    Visit line = BOTHY__V1__VISIT__INIT;
    line.workspace = visit->workspace->name;
    line.workspace_id = visit->workspace->id;
    line.project = visit->workspace->project;
    line.port = visit->port;
    line.route = (char *)visit->route;
    line.status = visit->status;
    line.reason = (char *)err_reason_name(visit->reason);
    return line;
}

static void count(Visit *line, const struct visit *visit) {
    line->count++;
    line->request_bytes += visit->request_bytes;
    line->response_bytes += visit->response_bytes;
}

/* A client's text, made fit to be stored and shown. */
static char *clean(const char *text, size_t len) {
    char *copy = mem_copy(text, len < VISITS_TEXT_BYTES_MAX ? len : VISITS_TEXT_BYTES_MAX);
    entry_cut_secret(copy);
    text_make_printable(copy);
    return copy;
}

static Visit *line_of(const struct visit *visit) {
    scoped(drop_mem) char *method = clean(visit->method, strlen(visit->method)),
                          *path = clean(visit->path, strcspn(visit->path, "?")),
                          *user_agent = clean(visit->user_agent, strlen(visit->user_agent));
    Google__Protobuf__Timestamp now = timestamp_from_us(clock_wall_us());
    Google__Protobuf__Duration duration = duration_from_ms(visit->duration_ms);
    Visit line = outline(visit);
    count(&line, visit);
    line.time = &now;
    line.duration = &duration;
    line.method = method;
    line.path = path;
    line.address = (char *)visit->address;
    line.user_agent = user_agent;
    line.page = visit->is_page;
    line.token_id = (char *)visit->token_id;
    return message_clone(&line);
}

static bool is_like(const Visit *sum, const Visit *line) {
    return sum->status == line->status && sum->port == line->port &&
           text_equal(sum->workspace_id, line->workspace_id) && text_equal(sum->route, line->route) &&
           text_equal(sum->reason, line->reason);
}

static Visit *find_sum(const struct sheet *sheet, const Visit *like) {
    Visit **sums = (Visit **)sheet->sums.ptr;
    for (size_t i = 0; i < sheet->sum_count; i++)
        if (is_like(sums[i], like)) return sums[i];
    return NULL;
}

static Visit *sum_for(struct sheet *sheet, const struct visit *visit) {
    Visit like = outline(visit), *sum = find_sum(sheet, &like);
    if (!sum && sheet->sum_count >= VISITS_SUMS_PER_S) {
        like = (Visit)BOTHY__V1__VISIT__INIT;
        like.status = visit->status;
        sum = find_sum(sheet, &like);
    }
    if (sum) return sum;
    Google__Protobuf__Timestamp now = timestamp_from_us(clock_wall_us());
    like.time = &now;
    sum = message_clone(&like);
    buf_append(&sheet->sums, slice_of(&sum, sizeof sum));
    sheet->sum_count++;
    return sum;
}

void visits_note(struct visits *visits, const struct visit *visit) {
    if (visits->sheets.count == 0) timer_start(visits->timer, TICK_MS);
    struct sheet *sheet = map_get(&visits->sheets, visit->workspace->tenant);
    if (!sheet) map_put(&visits->sheets, visit->workspace->tenant, sheet = mem_new(struct sheet));
    if (sheet->line_count < VISITS_LINES_PER_S)
        sheet->lines[sheet->line_count++] = line_of(visit);
    else
        count(sum_for(sheet, visit), visit);
}

static void write_sheet(struct audit *audit, char *tenant, struct sheet *sheet) {
    scoped(buf_free) struct buf all = { 0 };
    buf_append(&all, slice_of(sheet->lines, sheet->line_count * sizeof *sheet->lines));
    buf_append(&all, buf_slice(&sheet->sums));
    Bothy__Internal__V1__Visits lines = BOTHY__INTERNAL__V1__VISITS__INIT;
    lines.tenant = tenant;
    lines.visits = (Visit **)all.ptr;
    lines.n_visits = sheet->line_count + sheet->sum_count;
    Bothy__Internal__V1__Record record = BOTHY__INTERNAL__V1__RECORD__INIT;
    record.time_us = clock_wall_us();
    record.kind_case = BOTHY__INTERNAL__V1__RECORD__KIND_VISITS;
    record.visits = &lines;
    audit_write_if_room(audit, &record);
    for (size_t i = 0; i < lines.n_visits; i++) message_free(lines.visits[i]);
    buf_free(&sheet->sums);
}

static void on_tick(void *ctx) {
    struct visits *visits = ctx;
    MAP_FOREACH(entry, &visits->sheets) write_sheet(visits->audit, entry->key, entry->value);
    map_clear(&visits->sheets, free);
}

struct visits *visits_new(struct loop *loop, struct audit *audit) {
    struct visits *visits = mem_new(struct visits);
    *visits = (struct visits){ .audit = audit, .timer = timer_new(loop, on_tick, visits) };
    return visits;
}

void visits_free(struct visits *visits) {
    if (!visits) return;
    on_tick(visits);
    timer_free(visits->timer);
    free(visits);
}
