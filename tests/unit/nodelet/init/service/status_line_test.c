#include "nodelet/init/service/status_line.h"
#include "tests/unit/unit.h"

static int parse(const char *text) { return status_line_parse(slice_str(text)); }

static void status_is_given_only_once_it_is_whole(void **state) {
    const char *response = "HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\nHTTP/1.1 204\r";
    for (size_t len = 0; len < strlen(response); len++) assert_int_equal(status_line_parse(slice_of(response, len)), 0);
    assert_int_equal(parse(response), 204);
    assert_int_equal(parse("HTTP/1.0 503 Busy\r\n"), 503);
}

static void other_protocols_are_refused_at_once(void **state) {
    const char *others[] = { "S", "-ERR unknown", "HTTP/2 200 ", "HTTP/1.1 2000 ", "HTTP/1.1 20 ", "HTTP/1.1 099 " };
    for (size_t i = 0; i < sizeof others / sizeof *others; i++) assert_int_equal(parse(others[i]), -1);
}

static void interim_responses_cannot_go_on_for_ever(void **state) {
    struct buf response = { 0 };
    while (response.len < STATUS_LINE_BYTES_MAX) {
        assert_int_equal(status_line_parse(buf_slice(&response)), 0);
        buf_printf(&response, "HTTP/1.1 100 Continue\r\n\r\n");
    }
    assert_int_equal(status_line_parse(buf_slice(&response)), -1);
    buf_free(&response);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(status_is_given_only_once_it_is_whole),
        cmocka_unit_test(other_protocols_are_refused_at_once),
        cmocka_unit_test(interim_responses_cannot_go_on_for_ever),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
