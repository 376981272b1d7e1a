#include "edge/api/codec.h"
#include "edge/api/failure.h"
#include "edge/api/forward.h"
#include "edge/api/grpc.h"
#include "tests/unit/unit.h"

static const struct codec *codec_for(const char *content_type, enum method_id method) {
    struct err err;
    const struct format *format = format_choose(content_type, method_get(method), &err);
    if (!format) assert_contains(err.text, "Content-Type: application/json");
    return format ? format->codec : NULL;
}

static void content_type_and_shape_choose_the_codec(void **state) {
    assert_ptr_equal(codec_for("Application/JSON; charset=utf-8", METHOD_SANDBOX_RUN), &codec_connect_unary);
    assert_ptr_equal(codec_for("application/json", METHOD_SANDBOX_EXEC), &codec_ndjson);
    assert_ptr_equal(codec_for("application/connect+proto", METHOD_FILE_UPLOAD), &codec_connect_stream);
    assert_ptr_equal(codec_for("application/grpc+proto", METHOD_SANDBOX_RUN), &codec_grpc);
    assert_null(codec_for("application/connect+json", METHOD_SANDBOX_RUN));
    assert_null(codec_for("application/proto", METHOD_FILE_DOWNLOAD));
    assert_null(codec_for("application/grpc-web", METHOD_SANDBOX_RUN));
    assert_null(codec_for(NULL, METHOD_SANDBOX_RUN));
}

static int64_t timeout_ms(const struct codec *codec, const char *value) {
    uint64_t ms = 0;
    struct err err;
    const char *name = codec == &codec_grpc ? "grpc-timeout" : "connect-timeout-ms";
    return codec->read_head(HTTP_FIELDS({ name, value }), &ms, &err) < 0 ? -1 : (int64_t)ms;
}

static void grpc_timeout_has_units_and_rounds_up(void **state) {
    assert_int_equal(timeout_ms(&codec_grpc, "99999999H"), 99999999 * INT64_C(3600000));
    assert_int_equal(timeout_ms(&codec_grpc, "2M"), 120000);
    assert_int_equal(timeout_ms(&codec_grpc, "2S"), 2000);
    assert_int_equal(timeout_ms(&codec_grpc, "2m"), 2);
    assert_int_equal(timeout_ms(&codec_grpc, "1001u"), 2);
    assert_int_equal(timeout_ms(&codec_grpc, "1n"), 1);
    const char *bad[] = { "", "S", "5", "5s", "5SS", "-5S", "100000000S" };
    for (size_t i = 0; i < COUNT_OF(bad); i++) assert_int_equal(timeout_ms(&codec_grpc, bad[i]), -1);
}

static void connect_timeout_is_up_to_ten_digits(void **state) {
    assert_int_equal(timeout_ms(&codec_connect_unary, "9999999999"), 9999999999);
    const char *bad[] = { "", "10000000000", "5ms", "-1" };
    for (size_t i = 0; i < COUNT_OF(bad); i++) assert_int_equal(timeout_ms(&codec_connect_unary, bad[i]), -1);
}

static void grpc_message_is_percent_encoded(void **state) {
    scoped(buf_free) struct buf out = { 0 };
    grpc_encode_message(" 5% of \"caf\xc3\xa9\"~ ", &out);
    assert_string_equal(buf_cstr(&out), "%205%25 of \"caf%C3%A9\"~%20");
}

static void every_reason_has_a_connect_code_and_status(void **state) {
    for (enum err_reason reason = ERR_NONE + 1; reason < ERR_REASON_COUNT; reason++) {
        struct err err = { reason, "text" };
        json_t *json = failure_json(&err);
        assert_non_null(json_string_value(json_object_get(json, "code")));
        json_decref(json);
        assert_in_range(failure_status(&err), 400, 599);
    }
}

static void internal_methods_do_not_exist_publicly(void **state) {
    for (enum method_id id = 0; id < METHOD_COUNT; id++) {
        struct method_path path = method_path(method_get(id));
        struct err err;
        assert_ptr_equal(forward_find_method(path.text, &err), strstr(path.text, ".internal.") ? NULL : method_get(id));
    }
}

/* A grant's request borrows a sandbox's fields by name. */
static void forwarded_requests_have_the_fields_that_route_them(void **state) {
    for (enum method_id id = 0; id < METHOD_COUNT; id++) {
        const struct method *method = method_get(id);
        const char *field = method->owner == OWNER_GRANTED_NODE     ? "labels"
                            : method->owner == OWNER_WORKSPACE_NODE ? "workspace"
                                                                    : NULL;
        if (field) assert_non_null(protobuf_c_message_descriptor_get_field_by_name(method_request(method), field));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(content_type_and_shape_choose_the_codec),
        cmocka_unit_test(grpc_timeout_has_units_and_rounds_up),
        cmocka_unit_test(connect_timeout_is_up_to_ten_digits),
        cmocka_unit_test(grpc_message_is_percent_encoded),
        cmocka_unit_test(every_reason_has_a_connect_code_and_status),
        cmocka_unit_test(internal_methods_do_not_exist_publicly),
        cmocka_unit_test(forwarded_requests_have_the_fields_that_route_them),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
