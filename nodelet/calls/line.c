#include "nodelet/calls/line.h"

#include "common/base/clock.h"
#include "common/base/text.h"

#define PROBES_PER_PATIENCE 12
#define RETRY_AFTER_MS 1000

struct lines {
    struct loop *loop;
    struct workspaces *set;
    uint64_t patience_ms;
    struct map by_id;
};

struct line {
    struct lines *lines;
    char *id, *tenant; /* Not a hold, which would keep a deleted workspace, and a nodelet that is stopping, waiting. */
    size_t calls, bytes;
    struct timer *timer;
    struct call *probe;
    /* Counted rather than timed, so that a nodelet which was itself stopped for long blames nobody. */
    unsigned unanswered_ticks;
    unsigned restarts;
};

static void line_free(void *ctx) {
    struct line *line = ctx;
    call_close(line->probe, NULL);
    timer_free(line->timer);
    free(line->id);
    free(line->tenant);
    free(line);
}

static void free_if_unused(struct line *line) {
    if (line->calls == 0 && line->unanswered_ticks == 0) line_free(map_remove(&line->lines->by_id, line->id));
}

static void on_answer(void *ctx, const void *response, const struct err *err) {
    struct line *line = ctx;
    if (!err) line->unanswered_ticks = 0;
    call_close(take_ptr(&line->probe), NULL);
    free_if_unused(line);
}

/* It brings init the limits in force too. */
static void probe(struct line *line, struct hold *hold) {
    Pressure pressure = hold_pressure(hold);
    CallHeader header = CALL_HEADER_INIT;
    header.pressure = &pressure;
    Bothy__V1__ProcessServiceListRequest request = BOTHY__V1__PROCESS_SERVICE_LIST_REQUEST__INIT;
    request.page_size = 1;
    line->probe = hold_call_init(hold, METHOD_PROCESS_LIST, &header);
    call_ask(line->probe, &request, on_answer, line);
}

static void explain_restart(const struct lines *lines, struct err *err) {
    err_set(err, ERR_UNAVAILABLE, 0,
            "the workspace was restarted because its init had not answered for %.10gs; its files are kept, but its "
            "programs need starting again",
            (double)lines->patience_ms / 1000);
}

static void clear_doubt(struct line *line) {
    call_close(take_ptr(&line->probe), NULL);
    line->unanswered_ticks = 0;
}

static void check(struct line *line) {
    CallHeader header = CALL_HEADER_INIT;
    header.workspace_id = line->id;
    header.tenant = line->tenant;
    struct err err;
    struct hold *hold = hold_new(line->lines->set, &header, &err);
    if (!hold || hold_is_frozen(hold) || hold_ready(hold, &err) <= 0) {
        clear_doubt(line);
    } else if (line->unanswered_ticks++ == PROBES_PER_PATIENCE) {
        clear_doubt(line);
        line->restarts++;
        explain_restart(line->lines, &err);
        hold_restart(hold, "INIT_UNRESPONSIVE", err.text);
    } else if (!line->probe) {
        probe(line, hold);
    }
    if (hold) hold_release(hold);
}

static void on_tick(void *line) {
    check(line);
    free_if_unused(line);
}

static struct line *line_of(struct lines *lines, const Placement *placement) {
    struct line *line = map_get(&lines->by_id, placement->id);
    if (line) return line;
    line = mem_new(struct line);
    *line = (struct line){ .lines = lines, .id = mem_strdup(placement->id), .tenant = mem_strdup(placement->tenant) };
    line->timer = timer_new(lines->loop, on_tick, line);
    timer_repeat(line->timer, lines->patience_ms / PROBES_PER_PATIENCE);
    map_put(&lines->by_id, line->id, line);
    return line;
}

static void on_resized(void *lines, const Placement *placement) {
    struct line *line = line_of(lines, placement);
    clear_doubt(line);
    on_tick(line);
}

struct lines *lines_new(struct loop *loop, struct workspaces *set, uint64_t patience_ms) {
    struct lines *lines = mem_new(struct lines);
    *lines = (struct lines){ .loop = loop, .set = set, .patience_ms = patience_ms };
    workspaces_on_resized(set, on_resized, lines);
    return lines;
}

void lines_free(struct lines *lines) {
    if (!lines) return;
    workspaces_on_resized(lines->set, NULL, NULL);
    map_clear(&lines->by_id, line_free);
    free(lines);
}

static int come_back_soon(struct err *err) {
    err->retry_after_ms = RETRY_AFTER_MS;
    return -1;
}

int ticket_take(struct lines *lines, const struct hold *hold, struct ticket *ret_ticket, struct err *err) {
    struct line *line = line_of(lines, hold_placement(hold));
    if (line->calls == LINE_CALLS_MAX) {
        err_set(err, ERR_RESOURCE_EXHAUSTED, 0,
                "the workspace has %d calls open, which is its limit; wait for one to end, or detach long commands",
                LINE_CALLS_MAX);
        return come_back_soon(err);
    }
    line->calls++;
    *ret_ticket = (struct ticket){ .line = line, .earlier_restarts = line->restarts };
    return 0;
}

int ticket_weigh(struct ticket *ticket, size_t bytes, struct err *err) {
    if (!ticket->line) return 0;
    size_t others = ticket->line->bytes - ticket->bytes;
    if (bytes > LINE_BYTES_MAX - others) {
        err_set(err, ERR_RESOURCE_EXHAUSTED, 0,
                "the workspace's open calls hold %s of the node's memory, which is their limit; make fewer at once, or "
                "send smaller messages",
                text_size(LINE_BYTES_MAX).text);
        return come_back_soon(err);
    }
    ticket->bytes = bytes;
    ticket->line->bytes = others + bytes;
    return 0;
}

bool ticket_was_given_up(const struct ticket *ticket, struct err *err) {
    if (!ticket->line || ticket->line->restarts == ticket->earlier_restarts) return false;
    explain_restart(ticket->line->lines, err);
    return true;
}

void ticket_return(struct ticket *ticket) {
    struct line *line = take_ptr(&ticket->line);
    if (!line) return;
    line->bytes -= ticket->bytes;
    line->calls--;
    free_if_unused(line);
}
