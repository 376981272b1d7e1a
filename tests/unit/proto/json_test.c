#include "proto/json.h"
#include "proto/wire/method.h"
#include "tests/unit/unit.h"

static const ProtobufCMessageDescriptor *const run = &bothy__v1__sandbox_service_run_request__descriptor;

static void *parse(const ProtobufCMessageDescriptor *descriptor, const char *text, struct err *err) {
    scoped(buf_free) struct buf packed = { 0 };
    if (json_to_protobuf(descriptor, slice_str(text), &packed, err) < 0) return NULL;
    return message_unpack(descriptor, buf_slice(&packed), err);
}

static void assert_written(const void *message, const char *part) {
    scoped(buf_free) struct buf text = { 0 };
    json_append(&text, json_from_message(message));
    assert_contains(buf_cstr(&text), part);
}

static void every_spelling_of_a_request_is_read(void **state) {
    struct err err;
    scoped(drop_message) Bothy__V1__SandboxServiceRunRequest *request = parse(
        run,
        "\xEF\xBB\xBF{\"argv\":[\"a\",\"\"],\"env\":{\"K\":\"v\"},\"timeout\":\"1.5s\",\"stdin\":\"-_8\",\"image\":"
        "null,\r\n"
        "\"resources\":{\"memory_bytes\":\"18446744073709551615\",\"diskBytes\":1e9,\"processes\":8},"
        "\"inputs\":[{\"type\":\"FILE_TYPE_SYMLINK\",\"modifyTime\":\"1970-01-01T01:00:01+01:00\"},{\"type\":2}]}",
        &err);
    assert_non_null(request);
    assert_int_equal(request->n_argv, 2);
    assert_string_equal(request->env[0]->value, "v");
    assert_int_equal(request->timeout->nanos, 500000000);
    assert_true(slice_equal(slice_of_bytes(request->stdin), slice_str("\xFB\xFF")));
    assert_int_equal(request->resources->memory_bytes, UINT64_MAX);
    assert_int_equal(request->resources->disk_bytes, 1000000000);
    assert_int_equal(request->inputs[0]->modify_time->seconds, 1);
    assert_written(request,
                   "\"env\":{\"K\":\"v\"},\"cwd\":\"\",\"user\":\"\",\"timeout\":\"1.500s\",\"stdin\":\"+/8=\"");
    assert_written(request, "\"memoryBytes\":\"18446744073709551615\",\"diskBytes\":\"1000000000\",\"processes\":8,");
    assert_written(request, "\"type\":\"FILE_TYPE_DIRECTORY\"");
    assert_written(request, "\"modifyTime\":\"1970-01-01T00:00:01Z\"");
}

static void a_mistake_names_the_field(void **state) {
    const char *cases[][2] = {
        { "{\"args\":[]}", "no field `args`; it has argv, env" },
        { "{\"argv\":\"ls\"}", "`argv` must be an array" },
        { "{\"argv\":[1]}", "`argv` must be a string" },
        { "{\"argv\":[\"a\\u0000\"]}", "NUL" },
        { "{\"stdin\":\"hello world\"}", "`stdin` must be bytes in base64" },
        { "{\"timeout\":30}", "like \"30s\"" },
        { "{\"env\":{\"A\":1}}", "`env` must be an object of strings" },
        { "{\"resources\":{\"processes\":-1}}", "`processes` must be larger" },
        { "{\"resources\":{\"processes\":4294967296}}", "`processes` must be smaller" },
        { "{\"resources\":{\"memoryBytes\":\"512M\"}}", "`memoryBytes` must be a whole number" },
        { "{\"resources\":{\"diskBytes\":1,\"disk_bytes\":2}}", "are one field" },
        { "{\"inputs\":[{\"type\":\"DIR\"}]}", "one of FILE_TYPE_REGULAR" },
        { "{\"cwd\":\"a\",\"cwd\":\"b\"}", "duplicate" },
        { "{\"argv\":", "not JSON" },
        { "[]", "must be a JSON object" },
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct err err = { 0 };
        assert_null(parse(run, cases[i][0], &err));
        assert_contains(err.text, cases[i][1]);
        assert_int_equal(err_code(err.reason), CODE_INVALID_ARGUMENT);
    }
}

static void a_flood_of_values_is_refused_before_it_is_parsed(void **state) {
    scoped(buf_free) struct buf text = { 0 };
    buf_printf(&text, "{\"inputs\":[");
    while (text.len < MIB) buf_printf(&text, "{},");
    struct err err;
    assert_null(parse(run, buf_cstr(&text), &err));
    assert_int_equal(err.reason, ERR_TOO_BIG);
}

static void nesting_is_bounded_but_brackets_in_a_string_are_text(void **state) {
    const char *brackets = "[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[";
    struct err err;
    assert_null(parse(run, brackets, &err));
    assert_err(&err, ERR_TOO_BIG, "over 32 deep");
    assert_null(parse(run, brackets + 1, &err));
    assert_err(&err, ERR_MALFORMED, "not JSON");
    scoped(drop_mem) char *quoted = mem_printf("{\"user\":\"\\\"%s\"}", brackets);
    scoped(drop_message) void *request = parse(run, quoted, &err);
    assert_non_null(request);
}

static void only_the_chosen_member_of_a_oneof_is_written(void **state) {
    Bothy__V1__Exited exited = BOTHY__V1__EXITED__INIT;
    Bothy__V1__ProcessServiceExecResponse event = BOTHY__V1__PROCESS_SERVICE_EXEC_RESPONSE__INIT;
    event.event_case = BOTHY__V1__PROCESS_SERVICE_EXEC_RESPONSE__EVENT_EXITED;
    event.exited = &exited;
    assert_written(&event, "{\"exited\":{\"exitCode\":0,\"denials\":[],\"hosts\":[]}}");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_spelling_of_a_request_is_read),
        cmocka_unit_test(a_mistake_names_the_field),
        cmocka_unit_test(a_flood_of_values_is_refused_before_it_is_parsed),
        cmocka_unit_test(nesting_is_bounded_but_brackets_in_a_string_are_text),
        cmocka_unit_test(only_the_chosen_member_of_a_oneof_is_written),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
