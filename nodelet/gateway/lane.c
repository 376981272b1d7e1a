#include "nodelet/gateway/lane.h"

#include "common/base/clock.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <unistd.h>

#define COPY_BYTES (32 * KIB)
#define SPLICE_BYTES_MIN (4 * KIB)
#define PIPE_BYTES (512 * KIB) /* All of them together stay within the kernel's default allowance for one user. */
#define ROUNDS_MAX 8           /* Before others have their turn. */

static void close_pipe(struct pipe *pipe) {
    drop_fd(&pipe->read_fd);
    drop_fd(&pipe->write_fd);
}

void pipes_free(struct pipes *pipes) {
    while (pipes->idle_count) close_pipe(&pipes->idle[--pipes->idle_count]);
}

static bool take_pipe(struct pipes *pipes, struct pipe *ret_pipe) {
    int fds[2];
    if (pipes->idle_count) {
        *ret_pipe = pipes->idle[--pipes->idle_count];
        return true;
    }
    if (pipes->count == PIPES_MAX || pipe2(fds, O_NONBLOCK | O_CLOEXEC) < 0) return false;
    (void)fcntl(fds[0], F_SETPIPE_SZ, (int)PIPE_BYTES);
    *ret_pipe = (struct pipe){ fds[0], fds[1] };
    pipes->count++;
    return true;
}

static void return_pipe(struct lane *lane) { lane->pipes->idle[lane->pipes->idle_count++] = lane->pipe; }

void lane_free(struct lane *lane) {
    buf_free(&lane->copied);
    if (!lane->piped_bytes) return;
    close_pipe(&lane->pipe);
    lane->pipes->count--;
    lane->piped_bytes = 0;
}

/* Returns how many of `len` were written. */
static size_t note_write(struct lane *lane, ssize_t result, size_t len) {
    lane->cannot_write = result < 0 && errno != EAGAIN;
    size_t written = (size_t)MAX(result, 0);
    if (written < len) lane->to->writable = false;
    lane->moved_bytes += written;
    return written;
}

static size_t write_bytes(struct lane *lane, struct slice bytes) {
    return note_write(lane, send(lane->to->fd, bytes.ptr, bytes.len, MSG_NOSIGNAL), bytes.len);
}

/* True if nothing is left. */
static bool flush(struct lane *lane) {
    if (lane->piped_bytes && lane->to->writable) {
        ssize_t result = splice(lane->pipe.read_fd, NULL, lane->to->fd, NULL, lane->piped_bytes, SPLICE_F_NONBLOCK);
        lane->piped_bytes -= note_write(lane, result, lane->piped_bytes);
        if (!lane->piped_bytes) return_pipe(lane);
    } else if (lane->copied.len && lane->to->writable) {
        buf_consume(&lane->copied, write_bytes(lane, buf_slice(&lane->copied)));
        if (!lane->copied.len) buf_free(&lane->copied);
    }
    return !lane->piped_bytes && !lane->copied.len;
}

static enum lane_state note_read(struct lane *lane, ssize_t len) {
    if (len < 0 && errno != EAGAIN) return LANE_BROKEN;
    if (len < 0) lane->from->readable = false;
    if (len > 0) bucket_spend(lane->bucket, (size_t)len);
    lane->has_read_all = len == 0;
    return LANE_WAITING;
}

static enum lane_state copy_some(struct lane *lane, size_t wanted) {
    uint8_t bytes[COPY_BYTES];
    wanted = MIN(wanted, sizeof bytes);
    ssize_t len = recv(lane->from->fd, bytes, wanted, 0);
    enum lane_state state = note_read(lane, len);
    if (len <= 0) return state;
    lane->is_bulk = len == sizeof bytes;
    /* A short read has emptied the socket, which saves asking again. */
    if ((size_t)len < wanted && !lane->from->hung_up && !lane->from->failed) lane->from->readable = false;
    if (lane->inspector && !inspect(lane->inspector, slice_of(bytes, (size_t)len))) return LANE_REFUSED;
    size_t written = write_bytes(lane, slice_of(bytes, (size_t)len));
    if (written < (size_t)len) buf_append(&lane->copied, slice_of(bytes + written, (size_t)len - written));
    return LANE_WAITING;
}

static enum lane_state splice_some(struct lane *lane, size_t wanted) {
    ssize_t len = splice(lane->from->fd, NULL, lane->pipe.write_fd, NULL, wanted, SPLICE_F_NONBLOCK);
    lane->piped_bytes = (size_t)MAX(len, 0);
    if (len > 0) {
        lane->is_bulk = lane->piped_bytes >= SPLICE_BYTES_MIN;
        return note_read(lane, len);
    }
    return_pipe(lane);
    /* Splicing stops at urgent data, which a plain read steps over. So only that may say that nothing is left. */
    return len == 0 || errno == EAGAIN ? copy_some(lane, wanted) : LANE_BROKEN;
}

enum lane_state lane_move(struct lane *lane) {
    for (int round = 0;; round++) {
        bool flushed = !lane->cannot_write && flush(lane);
        if (lane->cannot_write || (flushed && lane->has_read_all)) return LANE_ENDED;
        if (!flushed || !lane->from->readable) return LANE_WAITING;
        if (round == ROUNDS_MAX) {
            port_wake_again(lane->from);
            return LANE_WAITING;
        }
        size_t wanted =
            bucket_offer(lane->bucket, PIPE_BYTES, lane->bucket->bytes_per_second ? clock_monotonic_us() : 0);
        if (wanted == 0) return LANE_THROTTLED;
        bool splices = lane->is_bulk && (!lane->inspector || inspector_is_done(lane->inspector)) &&
                       take_pipe(lane->pipes, &lane->pipe);
        enum lane_state state = splices ? splice_some(lane, wanted) : copy_some(lane, wanted);
        if (state != LANE_WAITING) return state;
    }
}
