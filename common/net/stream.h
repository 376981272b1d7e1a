/* A connected socket, plain or with TLS, that never blocks and raises no SIGPIPE. Private to this folder.
 * Writes gather in `out` until stream_flush. Empty buffers are freed, so that a quiet stream holds none. */
#pragma once

#include "common/base/buf.h"
#include "common/loop.h"
#include "common/net/tls.h"

#include <openssl/ssl.h>
#include <sys/types.h>

struct tls {
    SSL_CTX *context;
    BIO_METHOD *transport;
    tls_choose_fn *choose;
    void *ctx;
};

/* Starts as STREAM_UNOPENED, and may be written to before it is opened. */
struct stream {
    int fd;
    SSL *ssl;
    struct watch *watch;
    struct buf out;      /* Append here. */
    struct buf records;  /* Encrypted, and not yet taken by the kernel. */
    unsigned reads_left; /* Before other connections have their turn. */
    bool drained;        /* stream_read has nothing until the socket is ready again. */
    bool hung_up;        /* The peer has stopped sending, though its last bytes may be unread. */
    bool ended;          /* All of them are read. */
    bool finishing;      /* Our side ends after the backlog. */
    bool finished;
    int read_errno;
    int write_errno; /* Once it is set, output is dropped. */
    uint8_t first_byte;
    uint64_t sent_bytes, received_bytes;
};
#define STREAM_UNOPENED ((struct stream){ .fd = -1, .drained = true })

/* Takes the socket, even if it fails. `ready` must pass its events to stream_ready. */
int stream_open(struct stream *stream, struct loop *loop, int fd, watch_fn *ready, void *ctx, struct err *err);
/* With `reset` the peer gets an error rather than an end. The byte counts remain. May be repeated. */
void stream_close(struct stream *stream, bool reset);
void stream_ready(struct stream *stream, unsigned events);
/* Asks to hear of what can be acted on: input if `reading`, a hang-up, and room for the backlog. */
void stream_wait(struct stream *stream, bool reading);

/* Returns the number of bytes; 0 if there are none for now, or for good (`ended`); -1 if the stream has failed, as it
 * has if TLS is cut short. */
ssize_t stream_read(struct stream *stream, uint8_t *into, size_t size, struct err *err);
void stream_flush(struct stream *stream);
static inline size_t stream_backlog(const struct stream *stream) { return stream->out.len + stream->records.len; }

bool stream_is_delivered(const struct stream *stream); /* The peer's kernel has all that was written. */

/* ---- TLS ---- */

BIO_METHOD *stream_new_transport(void); /* For struct tls. */
/* `host` is the name that a client expects; NULL for a server. */
int stream_start_tls(struct stream *stream, struct tls *tls, const char *host, struct err *err);
void stream_ask_for_http1(struct stream *stream); /* For a client, before the handshake. */
/* Returns 1 when it is complete, 0 to wait, or -1. */
int stream_handshake(struct stream *stream, struct err *err);
bool stream_chose_http2(const struct stream *stream);
/* After a failed handshake: if the peer seems to speak plain HTTP, makes the stream plain and returns true. */
bool stream_fall_back_to_plain(struct stream *stream);
/* The text of OpenSSL's oldest error on this thread. Clears them all. */
const char *tls_take_error(void);
