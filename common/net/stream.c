#include "common/net/stream.h"

#include "common/base/fs.h"
#include "common/base/mem.h"

#include <errno.h>
#include <linux/sockios.h>
#include <openssl/err.h>
#include <openssl/x509v3.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#define READS_PER_TURN_MAX 8
#define ENCRYPT_AHEAD_BYTES (128 * KIB)

int stream_open(struct stream *stream, struct loop *loop, int fd, watch_fn *ready, void *ctx, struct err *err) {
    stream->fd = fd;
    stream->watch = watch_new(loop, fd, ready, ctx, err);
    return stream->watch ? 0 : -1;
}

void stream_close(struct stream *stream, bool reset) {
    watch_free(take_ptr(&stream->watch));
    if (reset && stream->fd >= 0) fs_reset_at_close(stream->fd, true);
    drop_fd(&stream->fd);
    SSL_free(take_ptr(&stream->ssl));
    buf_free(&stream->out);
    buf_free(&stream->records);
}

void stream_ready(struct stream *stream, unsigned events) {
    if (events & WATCH_HANGUP) stream->hung_up = true;
    if (!(events & (WATCH_READ | WATCH_HANGUP))) return;
    stream->reads_left = READS_PER_TURN_MAX;
    stream->drained = stream->ended;
}

void stream_wait(struct stream *stream, bool reading) {
    if (!stream->watch) return;
    bool writing = stream->ssl ? stream->records.len : stream->out.len;
    watch_set(stream->watch, (reading && !stream->ended ? WATCH_READ : 0) | (writing ? WATCH_WRITE : 0) |
                                 (stream->hung_up || stream->ended ? 0 : WATCH_HANGUP));
}

/* ---- Reading ---- */

/* Returns 0 at the end, and -1 if there is nothing now or read_errno is set. */
static ssize_t receive(struct stream *stream, void *into, size_t size) {
    if (stream->reads_left == 0) return -1;
    ssize_t n = recv(stream->fd, into, size, 0);
    stream->reads_left--;
    /* A short read has emptied the socket, so asking again would waste a system call. */
    if (n < 0 || ((size_t)n < size && !stream->hung_up)) stream->reads_left = 0;
    if (n < 0 && errno != EAGAIN && errno != EINTR) stream->read_errno = errno;
    /* The kernel reports a reset once. If a write took that report, this only looks like a proper end. */
    if (n == 0 && stream->write_errno && stream->write_errno != EPIPE) stream->read_errno = stream->write_errno;
    if (stream->read_errno) return -1;
    if (n > 0 && stream->received_bytes == 0) stream->first_byte = *(uint8_t *)into;
    if (n > 0) stream->received_bytes += (size_t)n;
    return n;
}

static int lost(const struct stream *stream, struct err *err) {
    return err_set(err, ERR_UNAVAILABLE, stream->read_errno, "the connection was lost");
}

const char *tls_take_error(void) {
    unsigned long code = ERR_peek_error();
    ERR_clear_error();
    const char *text = ERR_SYSTEM_ERROR(code) ? strerror(ERR_GET_REASON(code)) : ERR_reason_error_string(code);
    return text ? text : "unknown error";
}

/* SSL_get_error would mistake another caller's leftover for ours. Looking is much cheaper than clearing. */
static void forget_old_errors(void) {
    if (ERR_peek_error()) ERR_clear_error();
}

static int tls_failed(const struct stream *stream, struct err *err) {
    if (!ERR_peek_error()) return lost(stream, err);
    return err_set(err, ERR_UNAVAILABLE, 0, "TLS failed (%s)", tls_take_error());
}

static ssize_t read_tls(struct stream *stream, uint8_t *into, size_t size, struct err *err) {
    if (stream->reads_left == 0 && !SSL_has_pending(stream->ssl)) return 0;
    forget_old_errors();
    int n = SSL_read(stream->ssl, into, (int)size);
    if (n > 0) return n;
    int why = SSL_get_error(stream->ssl, n);
    stream->ended = why == SSL_ERROR_ZERO_RETURN;
    return stream->ended || why == SSL_ERROR_WANT_READ ? 0 : tls_failed(stream, err);
}

static ssize_t read_plain(struct stream *stream, uint8_t *into, size_t size, struct err *err) {
    ssize_t n = receive(stream, into, size);
    stream->ended = n == 0;
    if (stream->read_errno) return lost(stream, err);
    return n < 0 ? 0 : n;
}

ssize_t stream_read(struct stream *stream, uint8_t *into, size_t size, struct err *err) {
    if (stream->drained) return 0;
    ssize_t n = stream->ssl ? read_tls(stream, into, size, err) : read_plain(stream, into, size, err);
    stream->drained = n <= 0;
    return n;
}

/* ---- Writing ---- */

/* Returns whether all of it went. */
static bool transmit(struct stream *stream, struct buf *bytes) {
    if (bytes->len == 0) return true;
    ssize_t n = send(stream->fd, bytes->ptr, bytes->len, MSG_NOSIGNAL);
    if (n < 0 && errno != EAGAIN && errno != EINTR) stream->write_errno = errno;
    if (n <= 0) return false;
    stream->sent_bytes += (size_t)n;
    buf_consume(bytes, (size_t)n);
    return bytes->len == 0;
}

/* Returns whether more may follow once `records` is sent. */
static bool encrypt_some(struct stream *stream) {
    if (!SSL_is_init_finished(stream->ssl)) return false;
    size_t len = stream->out.len < ENCRYPT_AHEAD_BYTES ? stream->out.len : ENCRYPT_AHEAD_BYTES;
    if (len && stream->records.len < ENCRYPT_AHEAD_BYTES) {
        buf_reserve(&stream->records, len + len / 256 + 64); /* With each record's overhead, so that it grows once. */
        if (SSL_write(stream->ssl, stream->out.ptr, (int)len) != (int)len) stream->write_errno = EPROTO;
        buf_consume(&stream->out, len);
    }
    if (stream->finishing && stream->out.len == 0 && !(SSL_get_shutdown(stream->ssl) & SSL_SENT_SHUTDOWN))
        (void)SSL_shutdown(stream->ssl);
    return stream->out.len > 0;
}

void stream_flush(struct stream *stream) {
    if (!stream->watch) return;
    for (bool more = !stream->finished; more && !stream->write_errno;) {
        more = stream->ssl && encrypt_some(stream);
        if (!transmit(stream, stream->ssl ? &stream->records : &stream->out)) break;
    }
    if (stream->write_errno == EPROTO) ERR_clear_error();
    bool useless = stream->write_errno || stream->finished;
    if (useless || stream->out.len == 0) buf_free(&stream->out);
    if (useless || stream->records.len == 0) buf_free(&stream->records);
    if (stream->finishing && !stream->finished && stream_backlog(stream) == 0) {
        (void)shutdown(stream->fd, SHUT_WR);
        stream->finished = true;
    }
}

bool stream_is_delivered(const struct stream *stream) {
    int queued = 0;
    return stream_backlog(stream) == 0 && (ioctl(stream->fd, SIOCOUTQ, &queued) < 0 || queued == 0);
}

/* ---- TLS. OpenSSL's own socket BIO raises SIGPIPE, and makes a system call for each record. ---- */

static int transport_read(BIO *bio, char *into, int size) {
    struct stream *stream = BIO_get_data(bio);
    ssize_t n = receive(stream, into, (size_t)size);
    BIO_clear_retry_flags(bio);
    if (n < 0 && !stream->read_errno) BIO_set_retry_read(bio);
    return (int)n;
}

static int transport_write(BIO *bio, const char *bytes, int len) {
    struct stream *stream = BIO_get_data(bio);
    buf_append(&stream->records, slice_of(bytes, (size_t)len));
    return len;
}

static long transport_control(BIO *bio, int command, long number, void *pointer) { return command == BIO_CTRL_FLUSH; }

BIO_METHOD *stream_new_transport(void) {
    BIO_METHOD *method = BIO_meth_new(BIO_TYPE_SOURCE_SINK, "bothy stream");
    if (!method) return NULL;
    BIO_meth_set_read(method, transport_read);
    BIO_meth_set_write(method, transport_write);
    BIO_meth_set_ctrl(method, transport_control);
    return method;
}

static bool expect_host(SSL *ssl, const char *host) {
    if (X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(ssl), host) == 1) return true;
    ERR_clear_error();
    SSL_set_hostflags(ssl, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS | X509_CHECK_FLAG_NEVER_CHECK_SUBJECT);
    /* To OpenSSL an empty name means any, and one that starts with a dot any beneath it. */
    return host[0] && host[0] != '.' && SSL_set1_host(ssl, host) == 1 && SSL_set_tlsext_host_name(ssl, host) == 1;
}

int stream_start_tls(struct stream *stream, struct tls *tls, const char *host, struct err *err) {
    stream->ssl = SSL_new(tls->context);
    BIO *bio = stream->ssl ? BIO_new(tls->transport) : NULL;
    if (!bio) return err_set(err, ERR_INTERNAL, 0, "cannot start TLS (%s)", tls_take_error());
    BIO_set_data(bio, stream);
    BIO_set_init(bio, 1);
    SSL_set_bio(stream->ssl, bio, bio);
    if (!host) {
        SSL_set_accept_state(stream->ssl);
        return 0;
    }
    SSL_set_connect_state(stream->ssl);
    if (expect_host(stream->ssl, host)) return 0;
    ERR_clear_error();
    return err_set(err, ERR_INVALID_ARGUMENT, 0, "\"%s\" is not a host name; check the address", host);
}

static int untrusted(const struct stream *stream, long verdict, struct err *err) {
    ERR_clear_error();
    if (verdict == X509_V_ERR_HOSTNAME_MISMATCH || verdict == X509_V_ERR_IP_ADDRESS_MISMATCH) {
        const char *host = X509_VERIFY_PARAM_get0_host(SSL_get0_param(stream->ssl), 0);
        return err_set(err, ERR_UNTRUSTED_CERTIFICATE, 0, "the server's certificate is not for %s",
                       host ? host : "that IP address");
    }
    return err_set(err, ERR_UNTRUSTED_CERTIFICATE, 0, "the server's certificate is not trusted (%s)",
                   X509_verify_cert_error_string(verdict));
}

void stream_ask_for_http1(struct stream *stream) {
    static const uint8_t protocols[] = "\x08http/1.1";
    (void)SSL_set_alpn_protos(stream->ssl, protocols, sizeof protocols - 1);
}

int stream_handshake(struct stream *stream, struct err *err) {
    forget_old_errors();
    int rc = SSL_do_handshake(stream->ssl);
    stream->drained = rc != 1;
    if (rc == 1) return 1;
    if (SSL_get_error(stream->ssl, rc) == SSL_ERROR_WANT_READ) return 0;
    long verdict = SSL_get_verify_result(stream->ssl);
    return verdict == X509_V_OK ? tls_failed(stream, err) : untrusted(stream, verdict, err);
}

bool stream_chose_http2(const struct stream *stream) {
    const uint8_t *name = NULL;
    unsigned len = 0;
    if (stream->ssl) SSL_get0_alpn_selected(stream->ssl, &name, &len);
    return slice_equal(slice_of(name, len), slice_str("h2"));
}

bool stream_fall_back_to_plain(struct stream *stream) {
    if (stream->first_byte < 'A' || stream->first_byte > 'Z') return false;
    SSL_free(take_ptr(&stream->ssl));
    buf_free(&stream->records);
    return true;
}
