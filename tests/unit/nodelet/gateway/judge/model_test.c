#include "common/base/mem.h"
#include "nodelet/gateway/judge/model.h"
#include "tests/unit/unit.h"

#define JSON "application/json"
#define STREAM "text/event-stream; charset=utf-8"

/* "MODEL INPUT OUTPUT CACHED", which must be the same however the bytes are split. */
static void assert_reads(const char *type, const char *reply, const char *expected) {
    for (size_t step = 1; step <= strlen(reply); step *= 3) {
        scoped(model_reader_free) struct model_reader reader = { 0 };
        assert_true(model_reader_begin(&reader, type));
        for (size_t at = 0; at < strlen(reply); at += step)
            model_reader_feed(&reader, slice_of(reply + at, strnlen(reply + at, step)));
        scoped(drop_mem) char *found = reader.has_usage ? mem_printf("%s %d %d %d", reader.model, (int)reader.input,
                                                                     (int)reader.output, (int)reader.cached)
                                                        : mem_strdup("none");
        assert_string_equal(found, expected);
    }
}

static void cached_tokens_are_apart_from_the_input_in_both_styles(void **state) {
    assert_reads(JSON,
                 "{\"model\":\"a\",\"usage\":{\"prompt_tokens\":9,\"completion_tokens\":2,\"prompt_tokens_details\":{"
                 "\"cached_tokens\":4}}}",
                 "a 5 2 4");
    assert_reads(JSON,
                 "{\"usage\":{\"input_tokens\":3,\"cache_creation_input_tokens\":2,\"cache_read_input_tokens\":4,"
                 "\"output_tokens\":2},\"model\":\"b\"}",
                 "b 5 2 4");
}

static void a_streams_counts_are_running_totals(void **state) {
    assert_reads(STREAM,
                 "event: message_start\r\ndata: {\"message\":{\"model\":\"m\",\r\ndata: "
                 "\"usage\":{\"input_tokens\":7,\"output_tokens\":1}}}\r\n\r\n"
                 ": {\"usage\":{\"output_tokens\":99}}\n\n"
                 "data: {\"broken\":[[\"\n\n"
                 "data: {\"usage\":{\"output_tokens\":5}}\n\ndata: {\"usage\":{\"output_tokens\":6}}\n\n",
                 "m 7 6 0");
}

static void only_the_replys_own_usage_counts(void **state) {
    assert_reads(JSON, "{\"text\":\"\\\\\\\"},\\\"usage\\\":{\\\"input_tokens\\\":9}\"}", "none");
    assert_reads(JSON, "{\"content\":[{\"input\":{\"usage\":{\"input_tokens\":9}}}]}", "none");
    assert_reads(JSON, "{\"message\":{\"usage\":{\"input_tokens\":9}}}", "none");
    assert_reads(STREAM, "data: {\"delta\":{\"usage\":{\"input_tokens\":9}}}\n\n", "none");
}

static void a_count_that_cannot_be_right_is_bounded(void **state) {
    assert_reads(JSON, "{\"usage\":{\"input_tokens\":-5,\"output_tokens\":1e30}}", " 0 1000000000 0");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(cached_tokens_are_apart_from_the_input_in_both_styles),
        cmocka_unit_test(a_streams_counts_are_running_totals),
        cmocka_unit_test(only_the_replys_own_usage_counts),
        cmocka_unit_test(a_count_that_cannot_be_right_is_bounded),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
