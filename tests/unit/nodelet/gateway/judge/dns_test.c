#include "common/base/mem.h"
#include "nodelet/gateway/judge/dns.h"
#include "tests/unit/unit.h"

#define QUERY(name) slice_of("id\1\0\0\1\0\0\0\0\0\1" name "\0\0\1\0\1extra", sizeof(name) + 21)

static void an_answer_repeats_the_question_as_it_was_written(void **state) {
    struct dns_query query;
    assert_true(dns_parse(QUERY("\1X\4test"), &query));
    assert_string_equal(query.name, "x.test");
    uint8_t answer[DNS_PACKET_BYTES_MAX];
    struct address address = address_from_v4(0xc6120102);
    static const char expected[] =
        "id\x85\x80\0\1\0\1\0\0\0\0\1X\4test\0\0\1\0\1\xc0\x0c\0\1\0\1\0\0\0\5\0\4\xc6\x12\1\2";
    assert_int_equal(dns_answer(&query, &address, answer), sizeof expected - 1);
    assert_memory_equal(answer, expected, sizeof expected - 1);
    assert_int_equal(dns_answer(&query, NULL, answer), 24);
    assert_int_equal(answer[3], 0x83);
}

static void a_name_that_is_no_host_has_no_text(void **state) {
    const struct slice queries[] = { QUERY("\4x.yz\4test"), QUERY("\4$(x)\4test"), QUERY("\2-x\4test"),
                                     QUERY("\1x\4t\0st") };
    struct dns_query query;
    for (size_t i = 0; i < COUNT_OF(queries); i++) {
        assert_true(dns_parse(queries[i], &query));
        assert_string_equal(query.name, "");
    }
    assert_false(dns_parse(QUERY("\xc0\x0c"), &query));
}

static void stand_ins_are_distinct_and_the_one_in_use_outlasts_a_flood(void **state) {
    struct stand_ins stand_ins = { 0 };
    struct address used = stand_in_for(&stand_ins, "used.test"), idle = stand_in_for(&stand_ins, "idle.test");
    for (int i = 0; i < 20 * STAND_INS_MAX; i++) {
        scoped(drop_mem) char *name = mem_printf("n%d.test", i);
        struct address address = stand_in_for(&stand_ins, name);
        assert_true(address_is_stand_in(address));
        assert_string_equal(stand_in_name(&stand_ins, address), name);
        assert_string_equal(stand_in_name(&stand_ins, used), "used.test");
    }
    assert_int_equal(stand_ins.by_address.count, STAND_INS_MAX);
    assert_string_not_equal(stand_in_name(&stand_ins, idle) ?: "", "idle.test");
    stand_ins_free(&stand_ins);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_answer_repeats_the_question_as_it_was_written),
        cmocka_unit_test(a_name_that_is_no_host_has_no_text),
        cmocka_unit_test(stand_ins_are_distinct_and_the_one_in_use_outlasts_a_flood),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
