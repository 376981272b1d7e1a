/* What the nodelet reads from an init that lies: the link's frames, the messages in them, and the checks of those.
 * Input: a method, then the bytes that init sends. */
#include "nodelet/calls/audit.h"
#include "nodelet/ending/blame.h"
#include "proto/link.h"
#include "proto/link_socket.h"
#include "tests/fuzz/support/schema.h"

#include <sys/socket.h>

#define ADDRESS "unix:init.sock"
#define RESPONSE_BYTES_MAX 512
#define ROOT "out"

/* What a client has been told so far. */
struct told {
    bool started, exited, inside_file;
    uint64_t offsets[2];
};

/* The nodelet takes the facts from init, and writes the sentence itself. */
static void require_describable(const Exited *exited) {
    struct ending ending;
    require(ending_parse(exited, &ending));
    struct ending_message room;
    const Exited *told = ending_describe(ending, &room);
    require(told->exit_code == exited->exit_code && told->exit_code >= 0 && told->exit_code <= 255);
    require(!told->interruption == !exited->interruption);
    require(!told->interruption || (told->exit_code != 0 && is_printable(told->interruption->message)));
}

/* Every byte of kept output is either given once or counted as dropped. */
static void require_in_order(struct told *told, const OutputEvent *event) {
    require(!told->exited);
    if ((told->exited = event->event_case == OUTPUT_EVENT(EXITED))) return require_describable(event->exited);
    if (event->event_case == OUTPUT_EVENT(_NOT_SET) || event->event_case == OUTPUT_EVENT(ATTACHED)) return;
    bool is_stderr = event->event_case == OUTPUT_EVENT(STDERR);
    const Bothy__V1__OutputPart *part = is_stderr ? event->stderr : event->stdout;
    uint64_t *next = &told->offsets[is_stderr];
    require(!__builtin_add_overflow(*next, part->dropped_bytes, next) && *next == part->offset_bytes);
    require(!__builtin_add_overflow(*next, part->content.len, next));
}

static void require_believable_event(struct told *told, const ExecEvent *event) {
    require(!told->exited && told->started != (event->event_case == EXEC_EVENT(STARTED)));
    told->started = true;
    if (!(told->exited = event->event_case == EXEC_EVENT(EXITED))) return;
    require_describable(event->exited);
    require(!event->exited->interruption || !text_equal(event->exited->interruption->reason, "OUT_OF_MEMORY"));
}

static void require_asked_for(struct told *told, const DownloadResponse *response) {
    for (size_t i = 0; i < response->n_files; i++) {
        scoped(drop_mem) char *closed = mem_printf("%s/", response->files[i]->path);
        require(told->inside_file || (text_after(closed, ROOT "/") && !strstr(closed, "/../")));
        told->inside_file = response->files[i]->more;
    }
}

static void read_answers(struct call *call) {
    struct audit audit = { .method = call_method(call)->id, .root = ROOT, .follows = true };
    struct told told = { 0 };
    struct err err;
    enum call_event event;
    for (const void *response; (event = call_receive(call, &response, &err)) == CALL_MESSAGE;) {
        if (!succeeded(audit_response(&audit, response, &err), &err)) return;
        require_sound_message(response);
        if (audit.method == METHOD_PROCESS_EXEC) require_believable_event(&told, response);
        if (reads_output(audit.method)) require_in_order(&told, response);
        if (audit.method == METHOD_FILE_DOWNLOAD) require_asked_for(&told, response);
    }
    require(event != CALL_WAIT);
    if (event == CALL_FAILED) {
        Pressure pressure = PRESSURE_INIT;
        blame_error(&err, &pressure, &pressure);
        return require(err.reason != ERR_NONE && is_printable(err.text));
    }
    if (succeeded(audit_end(&audit, &err), &err))
        require(!told.inside_file && (audit.method != METHOD_PROCESS_EXEC || told.exited));
}

static int listener(void) {
    static int fd = -1;
    if (fd >= 0) return fd;
    struct link_address address;
    struct err err;
    require(link_address_parse(ADDRESS, &address, &err) == 0);
    (void)unlink(address.local.sun_path);
    fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    require(fd >= 0 && bind(fd, &address.any, address.len) == 0 && listen(fd, 1) == 0);
    return fd;
}

void fuzz(struct slice input) {
    const struct method *method = take_method(&input);
    if (!method || method->owner != OWNER_WORKSPACE_NODE) return;
    int listener_fd = listener();
    struct link_client_options options = { ADDRESS, "init", .idle_max = 1, .response_bytes_max = RESPONSE_BYTES_MAX };
    struct link_client *link = link_client_new(fuzz_loop(), &options);
    struct call *call = link_client_call(link, method->id, NULL);
    call_finish(call);
    scoped(drop_fd) int fd = accept4(listener_fd, NULL, NULL, SOCK_CLOEXEC);
    require(fd >= 0);
    while (input.len && !call_peer_closed(call)) {
        struct slice piece = take_piece(&input, false);
        require(send(fd, piece.ptr, piece.len, MSG_NOSIGNAL) == (ssize_t)piece.len);
        fuzz_settle();
    }
    drop_fd(&fd);
    fuzz_settle();
    read_answers(call);
    call_close(call, NULL);
    link_client_free(link);
    fuzz_settle();
}
