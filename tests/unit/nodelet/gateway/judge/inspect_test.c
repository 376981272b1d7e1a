#include "common/base/text.h"
#include "nodelet/gateway/judge/inspect.h"
#include "tests/unit/unit.h"

#include <sys/param.h>

static bool accepts(void *ctx, const char *name) { return text_equal(name, "a.test"); }

/* Whether all of it passes, which must not depend on how it is cut. */
static bool passes(struct slice bytes) {
    scoped(inspector_free) struct inspector whole = { accepts }, bytewise = { accepts };
    bool passed = true;
    for (size_t i = 0; passed && i < bytes.len; i++) passed = inspect(&bytewise, slice_of(bytes.ptr + i, 1));
    assert_int_equal(inspect(&whole, bytes), passed);
    return passed;
}

static void add_vector(struct buf *out, size_t size_bytes, struct buf *content) {
    while (size_bytes-- > 0) buf_append(out, slice_of(&(uint8_t){ (uint8_t)(content->len >> 8 * size_bytes) }, 1));
    buf_append(out, buf_slice(content));
    buf_free(content);
}

/* With those server names, in records of at most that size. */
static bool hello_passes(const char *const *names, size_t record_bytes) {
    scoped(buf_free) struct buf list = { 0 }, extension = { 0 }, extensions = { 0 }, body = { 0 }, message = { 0 },
                                part = { 0 }, records = { 0 };
    for (; *names; names++) {
        buf_append(&list, slice_of("", 1));
        buf_append(&part, slice_str(*names));
        add_vector(&list, 2, &part);
        add_vector(&extension, 2, &list);
        buf_append(&extensions, slice_of("\0", 2));
        add_vector(&extensions, 2, &extension);
    }
    buf_append(&body, slice_of((uint8_t[41]){ 3, 3, [36] = 2, 0x13, 1, 1 }, 41));
    add_vector(&body, 2, &extensions);
    buf_append(&message, slice_str("\1"));
    add_vector(&message, 3, &body);
    for (size_t at = 0; at < message.len; at += record_bytes) {
        buf_append(&records, slice_str("\x16\3\1"));
        buf_append(&part, slice_of(message.ptr + at, MIN(record_bytes, message.len - at)));
        add_vector(&records, 2, &part);
    }
    return passes(buf_slice(&records));
}

static void a_server_name_is_found_however_the_hello_is_split(void **state) {
    for (size_t size = 1; size < 100; size += 7) {
        assert_true(hello_passes((const char *[]){ "A.test.", NULL }, size));
        assert_true(hello_passes((const char *[]){ NULL }, size));
        assert_false(hello_passes((const char *[]){ "b.test", NULL }, size));
        assert_false(hello_passes((const char *[]){ "a.test", "b.test", NULL }, size));
    }
}

static void tls_that_hides_its_hello_is_refused(void **state) {
    assert_false(passes(slice_of("\x15\3\1\0\2\1\0", 7)));
    assert_false(passes(slice_of("\x16\3\1\0\5\1\0\0\1\0", 10)));
}

#define GOOD "GET / HTTP/1.1\r\nHost: a.test\r\n\r\n"
#define BAD "GET / HTTP/1.1\r\nHost: b.test\r\n\r\n"

/* NOLINTBEGIN(bugprone-suspicious-missing-comma): requests are joined on purpose. */
static void every_request_must_name_the_host(void **state) {
    static const char *const refused[] = {
        BAD,
        GOOD BAD,
        "\r\n" BAD,
        "GET / HTTP/1.1\r\nHost: a.test\r\nhOST: b.test\r\n\r\n",
        "GET / HTTP/1.1\r\nHost: a.test\r\n b.test\r\n\r\n",
        "GET / HTTP/1.1\r\nHost : b.test\r\n\r\n",
        "GET / HTTP/1.1\r\nHost: a.test:1@b.test\r\n\r\n",
        "GET / HTTP/1.1\nHost: b.test\n\n",
        "GET http://b.test/ HTTP/1.1\r\nHost: a.test\r\n\r\n",
        "GET http://a.test@b.test/ HTTP/1.1\r\nHost: a.test\r\n\r\n",
        "CONNECT b.test:443 HTTP/1.1\r\nHost: a.test\r\n\r\n",
        "BREW / HTTP/1.1\r\nHost: b.test\r\n\r\n",
        "_X / HTTP/1.1\r\nHost: b.test\r\n\r\n",
        "get / http/1.1\r\nHost: b.test\r\n\r\n",
        "PRI * HTTP/1.1\r\nHost: b.test\r\n\r\n",
        "GET / HTTP/2.0\r\nHost: b.test\r\n\r\n",
        "GET / HTTP/1.1\r\nHost: a.test\r\nConnection: upgrade\r\nUpgrade: x\r\n\r\n" BAD,
        "POST / HTTP/1.1\r\nHost: a.test\r\nContent-Length: 0\r\nTransfer-Encoding: chunked\r\n\r\n",
    };
    for (size_t i = 0; i < COUNT_OF(refused); i++)
        if (passes(slice_str(refused[i]))) fail_msg("this passed: %s", refused[i]);
}

static void bodies_and_other_protocols_are_not_read(void **state) {
    static const char *const passed[] = {
        GOOD "GET http://a.test:80/?x HTTP/1.1\r\nHost: A.TEST:80 \r\n\r\n",
        "GET / HTTP/1.0\r\n\r\n",
        "POST / HTTP/1.1\r\nHost: a.test\r\nContent-Length: 32\r\n\r\n" BAD GOOD,
        "GET / HTTP/1.1\r\nHost: a.test\r\nConnection: upgrade\r\nUpgrade: websocket\r\n\r\n\x81\x20" BAD,
        "GET key\r\n" BAD,
        "SSH-2.0-OpenSSH_9.2\r\n",
        "*1\r\n$4\r\nPING\r\n",
        "\x16 is not TLS",
    };
    for (size_t i = 0; i < COUNT_OF(passed); i++)
        if (!passes(slice_str(passed[i]))) fail_msg("this was refused: %s", passed[i]);
}
/* NOLINTEND(bugprone-suspicious-missing-comma) */

#define PREFACE "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
#define FRAME(len, type, flags) "\0\0" len type flags "\0\0\0\1"
#define AUTHORITY(letter) "\x41\6" letter ".test" /* It enters the table, where \xbe is the newest. */
#define HEADERS(letter) FRAME("\x8", "\1", "\4") AUTHORITY(letter)
#define HTTP2_PASSES(frames) passes(slice_of(PREFACE frames, sizeof(PREFACE frames) - 1))

static void every_stream_of_http2_must_name_the_host(void **state) {
    assert_true(HTTP2_PASSES(HEADERS("a") FRAME("\x11", "\0", "\0") HEADERS("b") FRAME("\1", "\1", "\4") "\xbe"));
    assert_true(HTTP2_PASSES(FRAME("\x10", "\1", "\x28") "\2....." AUTHORITY("a") ".." FRAME("\0", "\x9", "\4")));
    assert_true(HTTP2_PASSES(FRAME("\4", "\1", "\4") "\x3f\xe1\xff\x03" HEADERS("a"))); /* A table of 64 KiB. */
    assert_false(HTTP2_PASSES(HEADERS("a") HEADERS("b")));
    assert_false(HTTP2_PASSES(FRAME("\x10", "\1", "\x2c") "\2....." AUTHORITY("b") ".."));
    assert_false(HTTP2_PASSES(FRAME("\3", "\1", "\0") "\x41\6b" FRAME("\5", "\x9", "\4") ".test"));
    assert_false(HTTP2_PASSES(FRAME("\x15", "\1", "\4") AUTHORITY("a") "\0\4Host\6b.test"));
    /* Malformed: an entry that is not in the table, a block that ends in a field, and more padding than frame. */
    assert_false(HTTP2_PASSES(FRAME("\1", "\1", "\4") "\xbe"));
    assert_false(HTTP2_PASSES(FRAME("\3", "\1", "\4") "\x41\6a"));
    assert_false(HTTP2_PASSES(FRAME("\1", "\1", "\xc") "\1"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_server_name_is_found_however_the_hello_is_split),
        cmocka_unit_test(tls_that_hides_its_hello_is_refused),
        cmocka_unit_test(every_request_must_name_the_host),
        cmocka_unit_test(every_stream_of_http2_must_name_the_host),
        cmocka_unit_test(bodies_and_other_protocols_are_not_read),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
