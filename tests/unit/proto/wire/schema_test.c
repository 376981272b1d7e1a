/* The rules that the code relies on every method and message to keep. */
#include "common/base/text.h"
#include "proto/wire/frame.h"
#include "tests/unit/unit.h"

static void every_rpc_of_a_service_has_one_row(void **state) {
    for (enum method_id id = 0; id < METHOD_COUNT; id++) {
        const struct method *method = method_get(id);
        assert_ptr_equal(method_find(method_path(method).text), method);
        assert_non_null(protobuf_c_service_descriptor_get_method_by_name(method->service, method->rpc));
        assert_int_equal(method->scope != SCOPE_NONE, text_equal(method->service->package, "bothy.v1"));
        assert_in_range(method->request_bytes_max, 1, MESSAGE_BYTES_MAX / 2);
        for (unsigned i = 0; i < method->service->n_methods; i++) {
            scoped(drop_mem) char *path = mem_printf("/%s/%s", method->service->name, method->service->methods[i].name);
            assert_non_null(method_find(path));
        }
    }
    assert_null(method_find("/bothy.v1.SandboxService/Runs"));
    assert_null(method_find("/bothy.v1.SandboxService"));
}

static void a_request_has_the_fields_that_the_edge_routes_by(void **state) {
    for (enum method_id id = 0; id < METHOD_COUNT; id++) {
        const struct method *method = method_get(id);
        const char *for_workspace[] = { "workspace", NULL };
        const char *for_grant[] = { "project", "image", "resources", "labels", NULL };
        if (method->owner != OWNER_WORKSPACE_NODE && method->owner != OWNER_GRANTED_NODE) continue;
        for (const char **name = method->owner == OWNER_GRANTED_NODE ? for_grant : for_workspace; *name; name++)
            assert_non_null(protobuf_c_message_descriptor_get_field_by_name(method_request(method), *name));
    }
}

static void a_list_has_its_items_first_and_can_be_paged(void **state) {
    for (enum method_id id = 0; id < METHOD_COUNT; id++) {
        const struct method *method = method_get(id);
        if (!text_equal(method->rpc, "List")) continue;
        assert_int_equal(method_response(method)->fields[0].label, PROTOBUF_C_LABEL_REPEATED);
        assert_non_null(protobuf_c_message_descriptor_get_field_by_name(method_response(method), "next_page_token"));
        assert_non_null(protobuf_c_message_descriptor_get_field_by_name(method_request(method), "page_token"));
        assert_non_null(protobuf_c_message_descriptor_get_field_by_name(method_request(method), "page_size"));
    }
}

static void check_message(const ProtobufCMessageDescriptor *message, bool is_public, int depth) {
    if (depth > 8) fail_msg("%s contains itself, and protobuf-c would recurse without limit", message->name);
    for (const ProtobufCFieldDescriptor *field = message->fields; field != message->fields + message->n_fields;
         field++) {
        unsigned json_types = 1U << PROTOBUF_C_TYPE_INT32 | 1U << PROTOBUF_C_TYPE_UINT32 | 1U << PROTOBUF_C_TYPE_INT64 |
                              1U << PROTOBUF_C_TYPE_UINT64 | 1U << PROTOBUF_C_TYPE_BOOL | 1U << PROTOBUF_C_TYPE_ENUM |
                              1U << PROTOBUF_C_TYPE_STRING | 1U << PROTOBUF_C_TYPE_BYTES |
                              1U << PROTOBUF_C_TYPE_MESSAGE;
        if (is_public && !(json_types >> field->type & 1))
            fail_msg("JSON cannot carry %s.%s", message->name, field->name);
        if (field->type != PROTOBUF_C_TYPE_MESSAGE) continue;
        const ProtobufCMessageDescriptor *inner = field->descriptor;
        if (message_is_map(field)) {
            assert_int_equal(inner->n_fields, 2);
            assert_int_equal(inner->fields[0].type, PROTOBUF_C_TYPE_STRING);
            assert_int_equal(inner->fields[1].type, PROTOBUF_C_TYPE_STRING);
            assert_int_equal(inner->fields[1].offset, offsetof(struct message_pair, value));
        }
        check_message(inner, is_public, depth + 1);
    }
}

static void no_message_contains_itself_or_a_type_that_we_cannot_carry(void **state) {
    check_message(&bothy__internal__v1__bus_frame__descriptor, false, 0);
    for (enum method_id id = 0; id < METHOD_COUNT; id++) {
        check_message(method_request(method_get(id)), method_get(id)->scope != SCOPE_NONE, 0);
        check_message(method_response(method_get(id)), method_get(id)->scope != SCOPE_NONE, 0);
    }
}

#define BYTES(text) slice_of(text, sizeof(text) - 1)

static void unpack_refuses_what_protobuf_c_lets_through(void **state) {
    const ProtobufCMessageDescriptor *run = &bothy__v1__sandbox_service_run_request__descriptor;
    struct err err;
    assert_null(message_unpack(run,
                               BYTES("\x0A\x03"
                                     "a\0b"),
                               &err));
    assert_err(&err, ERR_MALFORMED, "`argv` holds a NUL");
    assert_null(message_unpack(run, BYTES("\x5A\x03\x0A\x01\xFF"), &err));
    assert_err(&err, ERR_MALFORMED, "`path` is not UTF-8");
    assert_null(message_unpack(run, BYTES("\x12\x03\x0A\x01K\x12\x03\x0A\x01K"), &err));
    assert_err(&err, ERR_MALFORMED, "the key \"K\" twice");
    assert_null(message_unpack(run,
                               BYTES("\x0A\x05"
                                     "a"),
                               &err));
    assert_err(&err, ERR_MALFORMED, "not a protobuf");

    scoped(buf_free) struct buf empties = { 0 };
    while (empties.len < MIB) buf_append(&empties, BYTES("\x5A\x00"));
    assert_null(message_unpack(run, buf_slice(&empties), &err));
    assert_err(&err, ERR_TOO_BIG, "too many parts");
}

static void an_unknown_field_is_kept_only_if_a_clone_could_read_it(void **state) {
    const ProtobufCMessageDescriptor *run = &bothy__v1__sandbox_service_run_request__descriptor;
    struct err err;
    assert_null(message_unpack(run, BYTES("\x12\x03\x80\x00\x01"), &err));
    assert_err(&err, ERR_MALFORMED, "numbered 0");
    assert_null(message_unpack(run, BYTES("\x80\x80\x80\x80\x10\x01"), &err));
    assert_err(&err, ERR_MALFORMED, "numbered 536870912");
    scoped(drop_message) void *last = message_unpack(run, BYTES("\xF8\xFF\xFF\xFF\x0F\x01"), &err);
    assert_non_null(last);
    scoped(drop_message) void *clone = message_clone(last);
    assert_true(message_equal(last, clone));
}

static void a_frame_is_judged_by_its_head(void **state) {
    struct frame frame = { 0 };
    struct err err;
    assert_int_equal(frame_parse(BYTES("\x02\0\0\0\x04"
                                       "abc"),
                                 4, &frame, &err),
                     0);
    assert_int_equal(frame_parse(BYTES("\x02\0\0\0\x04"
                                       "abcde"),
                                 4, &frame, &err),
                     1);
    assert_true(slice_equal(frame.body, slice_str("abcd")));
    assert_int_equal(frame_parse(BYTES("\x02\0\0\0\x05"), 4, &frame, &err), -1);
    assert_int_equal(err.reason, ERR_TOO_BIG);
    assert_int_equal(frame_parse(BYTES("\x09\0\0\0\0"), 4, &frame, &err), -1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_rpc_of_a_service_has_one_row),
        cmocka_unit_test(a_request_has_the_fields_that_the_edge_routes_by),
        cmocka_unit_test(a_list_has_its_items_first_and_can_be_paged),
        cmocka_unit_test(no_message_contains_itself_or_a_type_that_we_cannot_carry),
        cmocka_unit_test(unpack_refuses_what_protobuf_c_lets_through),
        cmocka_unit_test(an_unknown_field_is_kept_only_if_a_clone_could_read_it),
        cmocka_unit_test(a_frame_is_judged_by_its_head),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
