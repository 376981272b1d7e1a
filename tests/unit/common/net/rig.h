/* What the HTTP tests share: a loop, a server whose requests they answer by hand, and a peer that speaks raw bytes. */
#pragma once

#include "common/base/clock.h"
#include "common/base/mem.h"
#include "common/net/client.h"
#include "common/net/server.h"
#include "common/net/stream.h"
#include "tests/unit/unit.h"

#define RIG_PATIENCE_MS 20000
#define RIG_REQUESTS_MAX 64
#define STREAMED_OK (&(struct http_head){ .status = 200, .length = HTTP_LENGTH_UNKNOWN })

extern struct rig {
    struct loop *loop;
    struct timer *tick;
    char dir[32];
    char *certificate_file, *key_file; /* Self-signed, for localhost and 127.0.0.1. */
    struct tls *server_tls, *client_tls;
    struct http_server *server;
    uint16_t port;
    struct http_client *client;
    struct http_exchange *requests[RIG_REQUESTS_MAX];
    size_t arrived, taken;
    struct stream raw;
    struct buf heard; /* By the raw peer. */
    bool raw_failed;  /* Its input ended in an error. */
} rig;

int rig_setup(void **state);
int rig_teardown(void **state);
#define RIG_TEST(test) cmocka_unit_test_setup_teardown(test, rig_setup, rig_teardown)

#define UNTIL(condition) \
    for (uint64_t deadline_ms = clock_monotonic_ms() + RIG_PATIENCE_MS; !(condition); loop_turn(rig.loop)) \
    assert_true(clock_monotonic_ms() < deadline_ms)
void rig_pass_ms(uint64_t ms);

void rig_make_certificate(const char *certificate_file, const char *key_file);
void rig_serve(bool tls, struct http_limits limits); /* On a port of localhost. */
int rig_connect(void);                               /* To that port. */
struct http_exchange *rig_next_request(void);
void rig_count_wake(void *counter); /* An int. */

/* Receives to the end, and checks how that came. Returns the body, which lasts until the next call. */
const char *rig_body(struct http_exchange *exchange);
struct err rig_failure(struct http_exchange *exchange);
const struct http_head *rig_head(struct http_exchange *exchange);
void rig_expect_bytes(struct http_exchange *exchange, const char *text);
/* Sends until there is no room, and stays none. Returns how much that took. */
size_t rig_fill(struct http_exchange *exchange);
/* Sends more than the kernel can hold, finishes and closes. Returns how much. */
size_t rig_overfill(struct http_exchange *exchange);

void raw_open(int fd);
void raw_open_http2(void); /* Connects with TLS, and sends the preface and empty settings. */
void raw_close(bool reset);
void raw_send_bytes(struct slice bytes);
static inline void raw_send(const char *text) { raw_send_bytes(slice_str(text)); }
bool raw_listen(void); /* Adds to rig.heard what has come. Returns whether the input is over. */
/* Takes this text from the front of what is heard. A date field is skipped. */
void raw_expect(const char *text);
const char *raw_rest(void); /* All up to the end of the input. */
