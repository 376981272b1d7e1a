#include "nodelet/tree/run.h"

#include "common/base/clock.h"
#include "common/base/fs.h"
#include "common/base/log.h"
#include "nodelet/container/host/mounts.h"
#include "nodelet/container/host/tool.h"
#include "proto/link_socket.h"

#include <errno.h>
#include <sys/pidfd.h>
#include <sys/socket.h>
#include <sys/wait.h>

#define LOOKS_PER_STALL 8

struct tree_run {
    struct call *call;
    tree_done_fn *done;
    void *ctx;

    pid_t pid;
    int pidfd, control_fd;
    struct watch *exit_watch; /* NULL once the program has been reaped. */
    int wait_status;

    struct link_socket link;
    bool requests_ended, stream_ended;
    bool has_result; /* Otherwise, once the stream has ended, the wait status explains. */
    struct err result;

    struct timer *look;
    struct tree_job job;
    uint64_t stall_ms, lifetime_ms, started_ms;
    uint64_t moved_ms; /* When the client was last not the one to hold things up. */
};

static void free_run(struct tree_run *run) {
    link_socket_close(&run->link);
    drop_fd(&run->control_fd);
    watch_free(run->exit_watch);
    drop_fd(&run->pidfd);
    timer_free(run->look);
    free(run);
}

static void finish_if_over(struct tree_run *run) {
    if (run->exit_watch || run->link.fd >= 0) return;
    struct err result = run->result;
    if (!run->has_result) (void)tree_explain_silence(&run->job, run->wait_status, &result);
    tree_done_fn *done = run->done;
    void *ctx = run->ctx;
    call_watch(run->call, NULL, NULL);
    free_run(run);
    done(ctx, result.reason ? &result : NULL);
}

/* `result` is NULL where the program gave none. It is then dying, and closing its control socket could hide why. */
static void hang_up(struct tree_run *run, const struct err *result) {
    if (result && !run->has_result) {
        run->result = *result;
        run->has_result = true;
        drop_fd(&run->control_fd);
    }
    link_socket_close(&run->link);
}

/* Returns 1 when the frame was the last. */
static int take_frame(struct tree_run *run, struct frame frame, struct err *err) {
    const struct method *method = call_method(run->call);
    bool last = frame.type == FRAME_CLOSE;
    if (!last && (frame.type != FRAME_MESSAGE || !(method->shape & SHAPE_SERVER_STREAM)))
        return err_set(err, ERR_INTERNAL, 0, "bothy-tree sent a frame out of turn");
    scoped(drop_message) void *message =
        message_unpack(last ? &bothy__internal__v1__call_result__descriptor : method_response(method), frame.body, err);
    if (!message) return err_set(err, ERR_INTERNAL, 0, "bothy-tree sent a bad message: %s", err->text);
    if (last) return call_result_to_err(message, err) < 0 ? -1 : 1;
    call_send_bytes(run->call, frame.body);
    run->moved_ms = clock_monotonic_ms();
    return 0;
}

/* Returns 1 at the program's success. */
static int pass_responses(struct tree_run *run, struct err *err) {
    while (call_has_room(run->call)) {
        struct frame frame;
        int found = frame_parse(buf_slice(&run->link.in), TREE_MESSAGE_BYTES_MAX, &frame, err);
        if (found == 0 && run->stream_ended) hang_up(run, NULL);
        if (found <= 0) return found;
        int last = take_frame(run, frame, err);
        if (last != 0) return last;
        buf_consume(&run->link.in, FRAME_HEAD_BYTES + frame.body.len);
    }
    return 0;
}

static int pass_requests(struct tree_run *run, struct err *err) {
    if (call_peer_closed(run->call)) return err_set(err, ERR_CANCELED, 0, "the call was cancelled");
    if (call_unread_bytes(run->call) > 0) run->moved_ms = clock_monotonic_ms();
    enum call_event event = run->requests_ended ? CALL_WAIT : link_socket_drain(&run->link, run->call, err);
    if (event == CALL_DONE) {
        frame_append(&run->link.out, FRAME_FINISH, slice_of(NULL, 0));
        run->requests_ended = true;
    }
    link_socket_flush(&run->link);
    return event == CALL_FAILED ? -1 : 0;
}

static void pump(void *ctx) {
    struct tree_run *run = ctx;
    if (run->link.fd >= 0) {
        struct err err;
        int ended = pass_requests(run, &err) < 0 ? -1 : pass_responses(run, &err);
        if (ended != 0) hang_up(run, ended < 0 ? &err : &(struct err){ ERR_NONE });
    }
    if (run->link.fd < 0) return finish_if_over(run);
    link_socket_wait(&run->link, call_has_room(run->call) && !run->stream_ended ? WATCH_READ : 0);
}

static void on_stream(void *ctx, unsigned events) {
    struct tree_run *run = ctx;
    if (events & WATCH_READ) run->stream_ended = !link_socket_read(&run->link, NULL);
    pump(run);
}

static void on_exit_of_program(void *ctx, unsigned events) {
    struct tree_run *run = ctx;
    (void)TEMP_FAILURE_RETRY(waitpid(run->pid, &run->wait_status, 0));
    watch_free(take_ptr(&run->exit_watch));
    finish_if_over(run);
}

void tree_run_stop(struct tree_run *run, const struct err *why) {
    hang_up(run, why);
    call_watch(run->call, pump, run);
}

static bool waits_for_client(const struct tree_run *run) {
    if (call_method(run->call)->shape & SHAPE_SERVER_STREAM) return !call_has_room(run->call);
    return !run->requests_ended && run->link.out.len == 0;
}

static void on_look(void *ctx) {
    struct tree_run *run = ctx;
    uint64_t now_ms = clock_monotonic_ms();
    struct err err;
    if (run->link.fd < 0) return drop_fd(&run->control_fd); /* It hung up, and has not died after all. */
    if (!waits_for_client(run)) run->moved_ms = now_ms;
    if (now_ms - run->started_ms >= run->lifetime_ms)
        err_set(&err, ERR_DEADLINE_EXCEEDED, 0, "the call has taken over %ju seconds; use a faster connection",
                (uintmax_t)run->lifetime_ms / 1000);
    else if (now_ms - run->moved_ms >= run->stall_ms)
        err_set(&err, ERR_DEADLINE_EXCEEDED, 0, "the client has neither sent nor read for %ju seconds; try again",
                (uintmax_t)run->stall_ms / 1000);
    else
        return;
    tree_run_stop(run, &err);
}

static int launch(struct tree_run *run, const struct tree_spec *spec, struct err *err) {
    struct loop *loop = call_loop(run->call);
    struct tree_process process;
    if (tree_launch(spec, &process, err) < 0) return -1;
    run->pid = process.pid;
    run->control_fd = process.control_fd;
    if ((run->pidfd = pidfd_open(run->pid, 0)) < 0) {
        (void)close(process.stream_fd);
        err_set(err, ERR_INTERNAL, errno, "cannot watch bothy-tree");
    } else if (link_socket_init(&run->link, loop, process.stream_fd, on_stream, run, err) == 0 &&
               (run->exit_watch = watch_new(loop, run->pidfd, on_exit_of_program, run, err))) {
        return 0;
    }
    (void)tool_finish(run->pid, 0);
    return -1;
}

struct tree_run *tree_run_start(const struct tree_spec *spec, struct call *server, tree_done_fn *done, void *ctx,
                                struct err *err) {
    uint64_t now_ms = clock_monotonic_ms();
    struct tree_run *run = mem_new(struct tree_run);
    *run = (struct tree_run){ .call = server,
                              .done = done,
                              .ctx = ctx,
                              .pidfd = -1,
                              .control_fd = -1,
                              .link = { .fd = -1, .fd_to_send = -1 },
                              .job = spec->job,
                              .stall_ms = spec->stall_ms ?: TREE_STALL_MS_MAX,
                              .lifetime_ms = spec->lifetime_ms ?: TREE_RUN_MS_MAX,
                              .started_ms = now_ms,
                              .moved_ms = now_ms };
    if (launch(run, spec, err) < 0) {
        free_run(run);
        return NULL;
    }
    watch_set(run->exit_watch, WATCH_READ);
    run->look = timer_new(call_loop(server), on_look, run);
    timer_repeat(run->look, run->stall_ms / LOOKS_PER_STALL + 1);
    call_watch(server, pump, run);
    return run;
}
