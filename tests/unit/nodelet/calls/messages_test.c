#include "nodelet/calls/messages.h"
#include "tests/unit/unit.h"

#define OPEN_STDIN_FIELD 20 /* Start's own, which passes through Exec's message as an unknown one. */

static void assert_reads_as(const ProtobufCMessageDescriptor *part, const ProtobufCMessageDescriptor *whole) {
    for (unsigned i = 0; i < part->n_fields; i++) {
        const ProtobufCFieldDescriptor *field = &part->fields[i];
        const ProtobufCFieldDescriptor *twin = protobuf_c_message_descriptor_get_field(whole, field->id);
        if (field->id == OPEN_STDIN_FIELD) continue;
        assert_non_null(twin);
        assert_string_equal(field->name, twin->name);
        assert_int_equal(field->type, twin->type);
        assert_int_equal(field->label, twin->label);
        if (field->type == PROTOBUF_C_TYPE_MESSAGE) assert_reads_as(field->descriptor, twin->descriptor);
    }
}

static void related_messages_share_their_field_numbers(void **state) {
    const struct method *run = method_get(METHOD_PROCESS_RUN), *exec = method_get(METHOD_PROCESS_EXEC);
    const struct method *sandbox_run = method_get(METHOD_SANDBOX_RUN), *sandbox_exec = method_get(METHOD_SANDBOX_EXEC);
    assert_reads_as(method_request(run), method_request(exec));
    assert_reads_as(method_request(method_get(METHOD_PROCESS_START)), method_request(exec));
    assert_null(protobuf_c_message_descriptor_get_field(method_request(exec), OPEN_STDIN_FIELD));
    assert_reads_as(method_request(sandbox_run), method_request(sandbox_exec));
    assert_reads_as(method_response(run), method_response(sandbox_run));
    assert_reads_as(method_response(exec), method_response(sandbox_exec));
}

static void answers_with_kept_output_share_their_layout(void **state) {
    const ProtobufCMessageDescriptor *whole = method_response(method_get(METHOD_PROCESS_ATTACH));
    for (enum method_id id = 0; id < METHOD_COUNT; id++) {
        if (!reads_output(id)) continue;
        const ProtobufCMessageDescriptor *part = method_response(method_get(id));
        assert_reads_as(part, whole);
        assert_int_equal(part->sizeof_message, whole->sizeof_message);
        for (unsigned i = 0; i < part->n_fields; i++) {
            assert_int_equal(part->fields[i].offset, whole->fields[i].offset);
            assert_int_equal(part->fields[i].quantifier_offset, whole->fields[i].quantifier_offset);
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(related_messages_share_their_field_numbers),
        cmocka_unit_test(answers_with_kept_output_share_their_layout),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
