#include "common/base/clock.h"
#include "common/base/mem.h"
#include "proto/peer_ticket.h"
#include "tests/unit/unit.h"

static void a_ticket_is_for_one_workspace_on_one_node_for_a_while(void **state) {
    const int64_t end_us = (int64_t)PEER_TICKET_LIFETIME_S * US_PER_S;
    scoped(drop_mem) char *ticket = peer_ticket_make("key", "one", 0), *longer = mem_printf("9%s", ticket);
    assert_true(peer_ticket_is_valid(ticket, "key", "one", end_us - 1));
    assert_false(peer_ticket_is_valid(ticket, "key", "one", end_us));
    assert_false(peer_ticket_is_valid(ticket, "key", "two", 0));
    assert_false(peer_ticket_is_valid(ticket, "other key", "one", 0));
    assert_false(peer_ticket_is_valid(longer, "key", "one", 0));
    assert_false(peer_ticket_is_valid("", "key", "one", -end_us));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_ticket_is_for_one_workspace_on_one_node_for_a_while),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
