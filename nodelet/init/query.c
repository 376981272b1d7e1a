#include "nodelet/init/query.h"

#include "proto/wire/frame.h"

#include <errno.h>
#include <signal.h>
#include <sys/param.h>

#define PAGE_SIZE_DEFAULT 100
#define PAGE_SIZE_MAX 1000
#define PAGE_BYTES (256 * KIB)
#define PART_BYTES (64 * KIB)

typedef Bothy__V1__ProcessServiceListResponse Page;
typedef Bothy__V1__ProcessServiceReadResponse ReadEvent;
#define READ_EVENT(name) BOTHY__V1__PROCESS_SERVICE_READ_RESPONSE__EVENT_##name

/* Messages packed one after another read as one message that has all their processes. */
static void add_to_page(const struct process *process, struct buf *packed) {
    Google__Protobuf__Timestamp start = timestamp_from_us(process->start_time_us),
                                end = timestamp_from_us(process->end_time_us);
    struct ending_message room;
    Bothy__V1__Process entry = BOTHY__V1__PROCESS__INIT, *entries[] = { &entry };
    entry.id = (char *)process->id;
    entry.pid = (uint32_t)process->command->family.leader;
    entry.argv = process->argv;
    entry.n_argv = process->argc;
    entry.start_time = &start;
    if (process->state == PROCESS_ENDED) {
        entry.end_time = &end;
        entry.exited = ending_describe(process->ending, &room);
    }
    entry.stdout_bytes = process->output[COMMAND_STDOUT].end;
    entry.stderr_bytes = process->output[COMMAND_STDERR].end;
    entry.stdout_dropped_bytes = process->output[COMMAND_STDOUT].begin;
    entry.stderr_dropped_bytes = process->output[COMMAND_STDERR].begin;
    Page page = BOTHY__V1__PROCESS_SERVICE_LIST_RESPONSE__INIT;
    page.processes = entries;
    page.n_processes = 1;
    message_pack(&page, packed);
}

void query_list(const struct processes *processes, const Bothy__V1__ProcessServiceListRequest *request,
                struct buf *out) {
    scoped(buf_free) struct buf packed = { 0 };
    Page page = BOTHY__V1__PROCESS_SERVICE_LIST_RESPONSE__INIT;
    char *last = request->page_token;
    size_t room = MIN(request->page_size ?: PAGE_SIZE_DEFAULT, PAGE_SIZE_MAX);
    struct map_entry *entry;
    for (; (entry = map_next(&processes->by_id, "", last)) && room > 0 && packed.len < PAGE_BYTES; room--) {
        add_to_page(entry->value, &packed);
        last = entry->key;
    }
    if (entry) page.next_page_token = last;
    message_pack(&page, &packed);
    frame_append(out, FRAME_MESSAGE, buf_slice(&packed));
}

int query_signal(struct processes *processes, const Bothy__V1__ProcessServiceSignalRequest *request, struct buf *out,
                 struct err *err) {
    if (request->signal < 0 || request->signal >= NSIG)
        return err_set(err, ERR_INVALID_ARGUMENT, 0, "there is no signal %d; give a number from 1 to %d",
                       request->signal, NSIG - 1);
    if (!request->all == !*request->process_id)
        return err_set(err, ERR_INVALID_ARGUMENT, 0, "say whom to signal, with either `process_id` or `all`");
    struct process *process = NULL;
    if (!request->all && !(process = processes_find(processes, request->process_id, err))) return -1;
    processes_signal(processes, process, request->signal ?: SIGTERM);
    frame_append(out, FRAME_MESSAGE, slice_str(""));
    return 0;
}

static void extend(struct reading *reading, const struct process *process) {
    for (int i = 0; i < COMMAND_STREAMS; i++) reading->until[i] = process->output[i].end;
    reading->ends_with_exit = process->state == PROCESS_ENDED;
    reading->follows &= process->state == PROCESS_RUNNING;
}

int query_begin_read(const struct processes *processes, const Bothy__V1__ProcessServiceReadRequest *request,
                     struct reading *ret_reading, struct err *err) {
    const struct process *process = processes_find(processes, request->process_id, err);
    if (!process) return -1;
    struct reading reading = { .process_id = request->process_id,
                               .next = { request->stdout_offset_bytes, request->stderr_offset_bytes },
                               .follows = request->follow,
                               .behind = true };
    extend(&reading, process);
    for (int i = 0; i < COMMAND_STREAMS; i++)
        if (reading.next[i] > reading.until[i])
            return err_set(err, ERR_OUT_OF_RANGE, 0,
                           "the process has written only %ju bytes to %s; ask for an offset no higher than that",
                           (uintmax_t)reading.until[i], i == COMMAND_STDOUT ? "stdout" : "stderr");
    *ret_reading = reading;
    return 0;
}

static int send_part(const struct spool *spool, const struct process *process, int stream, struct reading *reading,
                     struct buf *out, struct err *err) {
    uint64_t next = reading->next[stream], until = reading->until[stream];
    if (next >= until) return 0;
    uint64_t from = MIN(MAX(next, process->output[stream].begin), until), to = MIN(from + PART_BYTES, until);
    scoped(buf_free) struct buf content = { 0 };
    if (from < to && spool_read(spool, &process->output[stream], from, to, &content) < 0)
        return err_set(err, ERR_DATA_LOSS, errno, "cannot read the output that was kept");
    Bothy__V1__OutputPart part = BOTHY__V1__OUTPUT_PART__INIT;
    part.offset_bytes = from;
    part.dropped_bytes = from - next;
    part.content = bytes_of_slice(buf_slice(&content));
    ReadEvent event = BOTHY__V1__PROCESS_SERVICE_READ_RESPONSE__INIT;
    event.event_case = stream == COMMAND_STDOUT ? READ_EVENT(STDOUT) : READ_EVENT(STDERR);
    *(stream == COMMAND_STDOUT ? &event.stdout : &event.stderr) = &part;
    frame_append_message(out, FRAME_MESSAGE, &event);
    reading->next[stream] = to;
    reading->behind |= to < until;
    return 0;
}

int query_read(const struct processes *processes, struct reading *reading, struct buf *out, struct err *err) {
    const struct process *process = processes_find(processes, reading->process_id, err);
    if (!process) return -1;
    if (reading->follows) extend(reading, process);
    reading->behind = false;
    for (int i = 0; i < COMMAND_STREAMS; i++)
        if (send_part(&processes->spool, process, i, reading, out, err) < 0) return -1;
    if (reading->behind || reading->follows) return 0;
    if (!reading->ends_with_exit) return 1;
    struct ending_message room;
    ReadEvent event = BOTHY__V1__PROCESS_SERVICE_READ_RESPONSE__INIT;
    event.event_case = READ_EVENT(EXITED);
    event.exited = ending_describe(process->ending, &room);
    frame_append_message(out, FRAME_MESSAGE, &event);
    return 1;
}
