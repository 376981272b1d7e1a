/* List, Read and Signal. None needs a new process, or a write to the disk. */
#include "nodelet/init/describe.h"
#include "nodelet/init/handlers.h"
#include "nodelet/init/init.h"
#include "nodelet/init/input.h"
#include "nodelet/init/reading.h"

#include <signal.h>
#include <sys/param.h>

#define PAGE_SIZE_DEFAULT 100
#define PAGE_SIZE_MAX 1000
#define PAGE_BYTES (256 * KIB)

/* ---- List ---- */

typedef Bothy__V1__ProcessServiceListResponse Page;

/* Messages packed one after another read as one message that has all their processes. */
static void add_to_page(const struct process *process, struct buf *packed) {
    struct description room;
    Page page = BOTHY__V1__PROCESS_SERVICE_LIST_RESPONSE__INIT;
    page.processes = (Bothy__V1__Process *[]){ describe_process(process, false, &room) };
    page.n_processes = 1;
    message_pack(&page, packed);
}

static const struct process *next_listed(const struct processes *processes, const char *after, bool all) {
    for (struct map_entry *entry; (entry = map_next(&processes->by_id, "", after)); after = entry->key) {
        const struct process *process = entry->value;
        bool is_left_out = !all && process->kind == PROCESS_FOREGROUND && process_has_ended(process);
        if (process->state >= PROCESS_RUNNING && !is_left_out) return process;
    }
    return NULL;
}

static int list(struct init *init, struct call *call, struct err *err) {
    const Bothy__V1__ProcessServiceListRequest *request = call->request;
    scoped(buf_free) struct buf packed = { 0 };
    const char *last = request->page_token;
    size_t room = MIN(request->page_size ?: PAGE_SIZE_DEFAULT, PAGE_SIZE_MAX);
    const struct process *next;
    for (; (next = next_listed(&init->processes, last, request->all)) && room > 0 && packed.len < PAGE_BYTES; room--) {
        add_to_page(next, &packed);
        last = next->id;
    }
    Page page = BOTHY__V1__PROCESS_SERVICE_LIST_RESPONSE__INIT;
    if (next) page.next_page_token = (char *)last;
    message_pack(&page, &packed);
    frame_append(&call->peer.out, FRAME_MESSAGE, buf_slice(&packed));
    return 1;
}

const struct handler list_handler = { .begin = list };

/* ---- Signal ---- */

static int check_signal(const Bothy__V1__ProcessServiceSignalRequest *request, struct err *err) {
    if (input_check_signal(request->signal, err) < 0) return -1;
    if (request->cancel && request->signal)
        return err_set(err, ERR_INVALID_ARGUMENT, 0, "`cancel` chooses its own signals; leave out `signal`");
    if (!request->all == !*request->process_id)
        return err_set(err, ERR_INVALID_ARGUMENT, 0, "say whom to signal, with either `process_id` or `all`");
    return 0;
}

static int signal_processes(struct processes *processes, const Bothy__V1__ProcessServiceSignalRequest *request,
                            struct err *err) {
    struct process *process = NULL;
    if (check_signal(request, err) < 0) return -1;
    if (!request->all && !(process = processes_find(processes, request->process_id, err))) return -1;
    if (!request->cancel)
        processes_signal(processes, process, request->signal ?: SIGTERM);
    else if (process)
        process_cancel(process);
    else
        MAP_FOREACH(entry, &processes->by_id) process_cancel(entry->value);
    return 0;
}

static int send_signal(struct init *init, struct call *call, struct err *err) {
    if (call->header->grant) /* In a sandbox, this is how the nodelet says that the time is up. */
        commands_stop(&init->processes.commands);
    else if (signal_processes(&init->processes, call->request, err) < 0)
        return -1;
    return call_reply(call, &(Bothy__V1__ProcessServiceSignalResponse)BOTHY__V1__PROCESS_SERVICE_SIGNAL_RESPONSE__INIT);
}

const struct handler signal_handler = { .begin = send_signal };

/* ---- Read ---- */

struct reader {
    struct process *process;
    struct reading reading;
    bool reaches_end; /* What it is to send is all that the process wrote before it ended. */
};

static int begin_read(struct init *init, struct call *call, struct err *err) {
    const Bothy__V1__ProcessServiceReadRequest *request = call->request;
    struct reader *reader = call->state;
    struct process *process = processes_find(&init->processes, request->process_id, err);
    if (!process) return -1;
    reader->process = process_hold(process);
    reader->reaches_end = request->follow || process_has_ended(process);
    return reading_begin(&reader->reading, process_excerpt(process), request->stdout_offset_bytes,
                         request->stderr_offset_bytes, request->follow, err);
}

/* It succeeds without an exit if that is still unexplained: the nodelet then calls again, with a new reading. */
static int step_read(struct init *init, struct call *call, struct err *err) {
    struct reader *reader = call->state;
    const struct process *process = reader->process;
    if (process_has_ended(process)) reading_stop_following(&reader->reading, process_excerpt(process));
    if (!reading_send(&reader->reading, process_excerpt(process), call) || reader->reading.follows) return 0;
    if (!reader->reaches_end || process->state != PROCESS_ENDED) return 1;
    struct ending_message room;
    Bothy__V1__ProcessServiceReadResponse event = BOTHY__V1__PROCESS_SERVICE_READ_RESPONSE__INIT;
    event.event_case = BOTHY__V1__PROCESS_SERVICE_READ_RESPONSE__EVENT_EXITED;
    event.exited = ending_describe(process->ending, &room);
    return call_reply(call, &event);
}

static void end_read(struct init *init, struct call *call) { process_release(((struct reader *)call->state)->process); }

const struct handler read_handler = {
    .state_bytes = sizeof(struct reader), .begin = begin_read, .step = step_read, .end = end_read
};
