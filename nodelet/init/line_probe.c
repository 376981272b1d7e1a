/* Init and the matcher exchange packets, whose first byte is an enum packet. */
#include "common/base/text.h"
#include "nodelet/init/child.h"
#include "nodelet/init/lines.h"
#include "nodelet/init/probe.h"

#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <regex.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>

#define PURPOSE "the search of the output"
#define PART_BYTES (32 * KIB)
#define PARTS_PER_TURN_MAX 4
#define COMPILE_MS_MAX 2000
#define MATCHER_MEMORY_BYTES_MAX (64 * MIB) /* Above what init had. */

enum packet {
    /* From init. The stream's number is added to the first two. */
    PACKET_BYTES = 0,
    PACKET_BYTES_AFTER_GAP = OUTPUT_STREAMS,
    PACKET_END = 2 * OUTPUT_STREAMS,
    /* From the matcher. */
    PACKET_COMPILED,
    PACKET_REFUSED, /* With the reason. */
    PACKET_FOUND,   /* With the line. */
    PACKET_NEVER,
};

struct line_probe {
    struct port port;
    pid_t pid;
    uint64_t next[OUTPUT_STREAMS];
    bool behind, sent_end;
    enum line_verdict verdict;
    struct buf answer;
};

static bool send_packet(int fd, int type, struct slice content) {
    uint8_t head = (uint8_t)type;
    struct iovec parts[] = { { &head, 1 }, { (void *)content.ptr, content.len } };
    return sendmsg(fd, &(struct msghdr){ .msg_iov = parts, .msg_iovlen = COUNT_OF(parts) }, MSG_NOSIGNAL) > 0;
}

/* Its type, or -1 with errno set, which is 0 at the end. */
static int receive_packet(int fd, struct buf *content) {
    buf_consume(content, content->len);
    uint8_t type;
    struct iovec parts[] = { { &type, 1 }, { buf_reserve(content, PROBE_LINE_BYTES_MAX), PROBE_LINE_BYTES_MAX } };
    errno = 0;
    ssize_t n = recvmsg(fd, &(struct msghdr){ .msg_iov = parts, .msg_iovlen = COUNT_OF(parts) }, 0);
    if (n <= 0) return -1;
    content->len = (size_t)n - 1;
    return type;
}

/* ---- The matcher ---- */

/* Stays until init hangs up: to close with packets unread would put an error in front of the answer. */
static _Noreturn void conclude(enum packet type, struct slice content) {
    (void)send_packet(CHILD_KEPT_FD, (int)type, content);
    for (uint8_t ignored; recv(CHILD_KEPT_FD, &ignored, 1, 0) > 0;) continue;
    _exit(0);
}

static void match(const regex_t *regex, struct buf *line) {
    regmatch_t whole = { .rm_eo = (regoff_t)line->len }; /* So that a NUL does not end it. */
    errno = 0;
    if (regexec(regex, buf_cstr(line), 0, &whole, REG_STARTEND) == 0) conclude(PACKET_FOUND, buf_slice(line));
    if (errno == ENOMEM) _exit(1); /* glibc reports that as no match. */
}

static void confine(void) {
    sigset_t all;
    (void)sigfillset(&all); /* A signal for everyone is not meant for us. */
    (void)sigprocmask(SIG_SETMASK, &all, NULL);
    (void)prctl(PR_SET_NAME, "bothy-match");
    child_offer_to_oom_killer();
    struct mallinfo2 inherited = mallinfo2();
    rlim_t bytes = inherited.arena + inherited.hblkhd + MATCHER_MEMORY_BYTES_MAX;
    (void)setrlimit(RLIMIT_DATA, &(struct rlimit){ bytes, bytes });
}

static _Noreturn void run_matcher(const char *text) {
    confine();
    regex_t regex;
    int rc = regcomp(&regex, text_to_os(text), REG_EXTENDED | REG_NOSUB);
    if (rc != 0) {
        char reason[128];
        (void)regerror(rc, &regex, reason, sizeof reason);
        conclude(PACKET_REFUSED, slice_str(reason));
    }
    (void)send_packet(CHILD_KEPT_FD, PACKET_COMPILED, slice_str(""));
    struct lines streams[OUTPUT_STREAMS] = { { .bytes_max = PROBE_LINE_BYTES_MAX },
                                             { .bytes_max = PROBE_LINE_BYTES_MAX } };
    struct buf content = { 0 };
    for (int type; (type = receive_packet(CHILD_KEPT_FD, &content)) != PACKET_END;) {
        if (type < 0) _exit(0);
        struct lines *lines = &streams[type % OUTPUT_STREAMS];
        if (type >= PACKET_BYTES_AFTER_GAP) lines_skip(lines);
        for (struct slice bytes = buf_slice(&content); lines_take(lines, &bytes);) match(&regex, &lines->line);
    }
    for (int i = 0; i < OUTPUT_STREAMS; i++)
        if (lines_finish(&streams[i])) match(&regex, &streams[i].line);
    conclude(PACKET_NEVER, slice_str(""));
}

/* ---- Init's side ---- */

/* It may be deep in one match. While it holds its end of the socket, the pid is still its own. */
static void dismiss(struct line_probe *probe) {
    struct pollfd state = { .fd = probe->port.fd };
    if (probe->port.fd >= 0 && probe->pid > 0 && poll(&state, 1, 0) == 0) (void)kill(probe->pid, SIGKILL);
    drop_fd(&probe->port.fd);
}

void line_probe_free(struct line_probe *probe) {
    if (!probe) return;
    dismiss(probe);
    buf_free(&probe->answer);
    free(probe);
}

/* The one place where init waits for a child. A pattern that anyone means takes a millisecond. */
static int await_compilation(struct line_probe *probe, const char *pattern, struct err *err) {
    (void)poll(&(struct pollfd){ .fd = probe->port.fd, .events = POLLIN }, 1, COMPILE_MS_MAX);
    int type = receive_packet(probe->port.fd, &probe->answer);
    if (type == PACKET_COMPILED) return 0;
    return err_set(err, ERR_INVALID_ARGUMENT, 0, "cannot use \"%.200s\" as a POSIX extended regular expression: %s",
                   pattern, type == PACKET_REFUSED ? buf_cstr(&probe->answer) : "it takes too much time or memory");
}

static int start_matcher(struct line_probe *probe, const char *pattern, struct err *err) {
    if (strlen(pattern) > PROBE_PATTERN_BYTES_MAX)
        return err_set(err, ERR_INVALID_ARGUMENT, 0, "`output_pattern` is over %zu bytes; give a shorter one",
                       PROBE_PATTERN_BYTES_MAX);
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0) return child_fail(err, errno, PURPOSE);
    probe->port.fd = ends[0];
    (void)fcntl(ends[0], F_SETFL, O_NONBLOCK);
    probe->pid = child_fork(NULL, ends[1], PURPOSE, err);
    if (probe->pid == 0) run_matcher(pattern);
    drop_fd(&ends[1]);
    return probe->pid < 0 ? -1 : await_compilation(probe, pattern, err);
}

struct line_probe *line_probe_new(const char *pattern, struct err *err) {
    struct line_probe *probe = mem_new(struct line_probe);
    probe->port.fd = -1;
    probe->behind = true;
    if (start_matcher(probe, pattern, err) == 0) return probe;
    line_probe_free(probe);
    return NULL;
}

/* False if the matcher has no room for it. */
static bool feed(struct line_probe *probe, const struct excerpt *excerpt, int stream) {
    scoped(buf_free) struct buf content = { 0 };
    uint64_t from = excerpt_read(excerpt, stream, probe->next[stream], excerpt->size[stream], PART_BYTES, &content);
    int type = (from == probe->next[stream] ? PACKET_BYTES : PACKET_BYTES_AFTER_GAP) + stream;
    if (!send_packet(probe->port.fd, type, buf_slice(&content))) return false;
    probe->next[stream] = from + content.len;
    return true;
}

static void feed_some(struct line_probe *probe, const struct excerpt *excerpt, bool complete) {
    probe->behind = false;
    for (int i = 0; i < OUTPUT_STREAMS && !probe->sent_end; i++) {
        for (int parts = 0; parts < PARTS_PER_TURN_MAX && probe->next[i] < excerpt->size[i]; parts++)
            if (!feed(probe, excerpt, i)) break;
        probe->behind |= probe->next[i] < excerpt->size[i];
    }
    if (!complete || probe->behind || probe->sent_end) return;
    probe->sent_end = send_packet(probe->port.fd, PACKET_END, slice_str(""));
    probe->behind = !probe->sent_end;
}

static enum line_verdict hear(struct line_probe *probe) {
    int type = receive_packet(probe->port.fd, &probe->answer);
    if (type < 0 && errno == EAGAIN) return LINE_NOT_YET;
    dismiss(probe);
    return type == PACKET_FOUND ? LINE_FOUND : type == PACKET_NEVER ? LINE_NEVER : LINE_FAILED;
}

enum line_verdict line_probe_step(struct line_probe *probe, struct excerpt excerpt, bool complete, struct err *err) {
    if (probe->verdict == LINE_NOT_YET && port_take_ready(&probe->port) & ~POLLOUT) probe->verdict = hear(probe);
    if (probe->verdict == LINE_NOT_YET) feed_some(probe, &excerpt, complete);
    if (probe->verdict == LINE_FAILED)
        err_set(err, ERR_ABORTED, 0,
                "the search of the output was killed, or its pattern needs too much memory; try again, or give a "
                "simpler one");
    return probe->verdict;
}

struct slice line_probe_line(const struct line_probe *probe) { return buf_slice(&probe->answer); }

void line_probe_watch(struct line_probe *probe, struct poller *poller) {
    poller_watch(poller, &probe->port, (short)(POLLIN | (probe->behind ? POLLOUT : 0)));
}
