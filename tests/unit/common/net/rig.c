#include "tests/unit/common/net/rig.h"

#include "common/base/fs.h"

#include <netinet/in.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>
#include <sys/socket.h>

#define FILL_BYTES_MAX (64 * MIB)

struct rig rig;
static struct buf body;

static void nothing(void *ctx) {}

void rig_make_certificate(const char *certificate_file, const char *key_file) {
    EVP_PKEY *key = EVP_EC_gen("P-256");
    X509 *certificate = X509_new();
    X509_set_version(certificate, X509_VERSION_3);
    X509_gmtime_adj(X509_getm_notBefore(certificate), -3600);
    X509_gmtime_adj(X509_getm_notAfter(certificate), 3600);
    X509_NAME *name = X509_get_subject_name(certificate);
    X509_NAME_add_entry_by_txt(name, "CN", MBSTRING_ASC, (const uint8_t *)"other.localhost", -1, -1, 0);
    X509_set_issuer_name(certificate, name);
    X509_set_pubkey(certificate, key);
    X509_EXTENSION *names = X509V3_EXT_conf_nid(NULL, NULL, NID_subject_alt_name, "DNS:localhost,IP:127.0.0.1");
    X509_add_ext(certificate, names, -1);
    assert_true(X509_sign(certificate, key, EVP_sha256()) > 0);
    BIO *certificate_out = BIO_new_file(certificate_file, "w"), *key_out = BIO_new_file(key_file, "w");
    assert_true(PEM_write_bio_X509(certificate_out, certificate));
    assert_true(PEM_write_bio_PrivateKey(key_out, key, NULL, NULL, 0, NULL, NULL));
    BIO_free(certificate_out);
    BIO_free(key_out);
    X509_EXTENSION_free(names);
    X509_free(certificate);
    EVP_PKEY_free(key);
}

static struct identity identity;
static struct identity choose_identity(void *ctx, const char *name, bool for_acme) { return identity_share(&identity); }

int rig_setup(void **state) {
    struct err err;
    rig = (struct rig){ .loop = loop_new(&err), .dir = "/tmp/bothy-net-XXXXXX", .raw = STREAM_UNOPENED };
    rig.tick = timer_new(rig.loop, nothing, NULL);
    timer_repeat(rig.tick, 1);
    assert_non_null(mkdtemp(rig.dir));
    rig.certificate_file = mem_printf("%s/certificate.pem", rig.dir);
    rig.key_file = mem_printf("%s/key.pem", rig.dir);
    rig_make_certificate(rig.certificate_file, rig.key_file);
    assert_ok(identity_load(rig.certificate_file, rig.key_file, &identity, &err), &err);
    rig.server_tls = tls_server_new(choose_identity, NULL, &err);
    rig.client_tls = tls_client_new(rig.certificate_file, &err);
    return rig.server_tls && rig.client_tls ? 0 : -1;
}

int rig_teardown(void **state) {
    while (rig.taken < rig.arrived) http_close(rig_next_request());
    raw_close(false);
    http_client_free(rig.client);
    http_server_free(rig.server);
    timer_free(rig.tick);
    loop_free(rig.loop);
    tls_free(rig.server_tls);
    tls_free(rig.client_tls);
    identity_free(&identity);
    free(rig.certificate_file);
    free(rig.key_file);
    buf_free(&body);
    struct err err;
    return fs_remove_tree(rig.dir, &err);
}

void rig_pass_ms(uint64_t ms) {
    uint64_t end_ms = clock_monotonic_ms() + ms;
    /* Turns are counted too, since a busy machine may spend all the time in one. */
    for (uint64_t turns = 0; turns < ms / 2 || clock_monotonic_ms() < end_ms; turns++) loop_turn(rig.loop);
}

static void on_request(void *ctx, struct http_exchange *exchange) {
    assert_true(rig.arrived - rig.taken < RIG_REQUESTS_MAX);
    rig.requests[rig.arrived++ % RIG_REQUESTS_MAX] = exchange;
}

void rig_serve(bool tls, struct http_limits limits) {
    struct http_server_options options = { .tls = tls ? rig.server_tls : NULL, .handle = on_request, .limits = limits };
    rig.server = http_server_new(rig.loop, &options);
    struct err err;
    int port = http_server_listen(rig.server, "localhost:0", &err);
    assert_ok(port, &err);
    rig.port = (uint16_t)port;
}

int rig_connect(void) {
    struct sockaddr_in address = { AF_INET, htons(rig.port), { htonl(INADDR_LOOPBACK) }, { 0 } };
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    assert_true(fd >= 0);
    assert_int_equal(connect(fd, (struct sockaddr *)&address, sizeof address), 0);
    return fd;
}

struct http_exchange *rig_next_request(void) {
    UNTIL(rig.taken < rig.arrived);
    return take_ptr(&rig.requests[rig.taken++ % RIG_REQUESTS_MAX]);
}

void rig_count_wake(void *counter) { ++*(int *)counter; }

static enum http_event gather(struct http_exchange *exchange, struct err *err) {
    struct slice bytes;
    enum http_event event = http_peek(exchange, &bytes, err);
    if (event != HTTP_BYTES) return event;
    buf_append(&body, bytes);
    http_consume(exchange, bytes.len);
    return http_peek(exchange, &bytes, err);
}

static enum http_event gather_all(struct http_exchange *exchange, struct err *err) {
    body.len = 0;
    UNTIL(gather(exchange, err) != HTTP_WAIT);
    return gather(exchange, err);
}

const char *rig_body(struct http_exchange *exchange) {
    struct err err;
    assert_ok(gather_all(exchange, &err) == HTTP_DONE ? 0 : -1, &err);
    return buf_cstr(&body);
}

struct err rig_failure(struct http_exchange *exchange) {
    struct err err = { 0 };
    assert_int_equal(gather_all(exchange, &err), HTTP_FAILED);
    return err;
}

const struct http_head *rig_head(struct http_exchange *exchange) {
    UNTIL(http_head(exchange));
    return http_head(exchange);
}

void rig_expect_bytes(struct http_exchange *exchange, const char *text) {
    struct err err;
    body.len = 0;
    UNTIL(gather(exchange, &err) != HTTP_WAIT || body.len >= strlen(text));
    assert_string_equal(buf_cstr(&body), text);
}

size_t rig_fill(struct http_exchange *exchange) {
    static uint8_t block[16 * KIB];
    memset(block, 'x', sizeof block);
    size_t sent = 0;
    while (http_has_room(exchange)) {
        assert_true(sent < FILL_BYTES_MAX);
        http_send(exchange, slice_of(block, sizeof block));
        sent += sizeof block;
        for (int turns = 0; turns < 60 && !http_has_room(exchange); turns++) loop_turn(rig.loop);
    }
    return sent;
}

size_t rig_overfill(struct http_exchange *exchange) {
    size_t len = rig_fill(exchange);
    scoped(drop_mem) void *more = memset(mem_alloc(len, 1), 'x', len);
    http_send(exchange, slice_of(more, len));
    http_finish(exchange, HTTP_NO_FIELDS);
    http_close(exchange);
    return 2 * len;
}

/* ---- The raw peer. It reads only when a test listens. ---- */

static void on_raw_ready(void *ctx, unsigned events) {}

void raw_open(int fd) {
    struct err err;
    raw_close(false);
    assert_ok(stream_open(&rig.raw, rig.loop, fd, on_raw_ready, NULL, &err), &err);
}

static bool raw_shake_hands(void) {
    struct err err;
    stream_ready(&rig.raw, WATCH_READ);
    int rc = stream_handshake(&rig.raw, &err);
    assert_ok(rc, &err);
    stream_flush(&rig.raw);
    return rc == 1;
}

void raw_open_http2(void) {
    static const char preface[] = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\4\0\0\0\0\0";
    struct err err;
    raw_open(rig_connect());
    assert_ok(stream_start_tls(&rig.raw, rig.client_tls, "localhost", &err), &err);
    UNTIL(raw_shake_hands());
    raw_send_bytes(slice_of(preface, sizeof preface - 1));
}

void raw_close(bool reset) {
    stream_close(&rig.raw, reset);
    rig.raw = STREAM_UNOPENED;
    rig.raw_failed = false;
    buf_free(&rig.heard);
}

static bool raw_flushed(void) {
    stream_flush(&rig.raw);
    return stream_backlog(&rig.raw) == 0;
}

void raw_send_bytes(struct slice bytes) {
    buf_append(&rig.raw.out, bytes);
    UNTIL(raw_flushed());
}

bool raw_listen(void) {
    struct err err;
    stream_ready(&rig.raw, WATCH_READ);
    for (ssize_t n = 1; n > 0 && !rig.raw_failed;) {
        n = stream_read(&rig.raw, buf_reserve(&rig.heard, 256 * KIB), 256 * KIB, &err);
        rig.raw_failed = n < 0;
        if (n > 0) rig.heard.len += (size_t)n;
    }
    return rig.raw_failed || rig.raw.ended;
}

static bool heard_without_dates(size_t len) {
    bool over = raw_listen();
    for (char *date; (date = strstr(buf_cstr(&rig.heard), "date: ")) && strchr(date, '\n');) {
        char *next = strchr(date, '\n') + 1;
        memmove(date, next, strlen(next) + 1);
        rig.heard.len -= (size_t)(next - date);
    }
    return over || rig.heard.len >= len;
}

void raw_expect(const char *text) {
    size_t len = strlen(text);
    UNTIL(heard_without_dates(len));
    if (strncmp(buf_cstr(&rig.heard), text, len) != 0) fail_msg("heard \"%s\", not \"%s\"", buf_cstr(&rig.heard), text);
    buf_consume(&rig.heard, len);
}

const char *raw_rest(void) {
    UNTIL(heard_without_dates(SIZE_MAX));
    return buf_cstr(&rig.heard);
}
