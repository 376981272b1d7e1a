#include "scheduler/turns.h"
#include "tests/unit/proto/calls.h"

#include <time.h>

static struct turns *turns;
static char order[16];

/* A request is its name, one letter. A capital takes more CPU time than a tenant may have at once. */
static void handle(void *ctx, struct call *call, const void *request) {
    char name = *(const char *)request;
    order[strlen(order)] = name;
    for (clock_t start = clock(); name < 'a' && clock() - start < CLOCKS_PER_SEC / 5;) {
    }
    call_close(call, NULL);
}

static struct call *ask(char *tenant, bool by_operator, const char *name) {
    CallHeader header = CALL_HEADER_INIT;
    header.tenant = tenant;
    header.by_operator = by_operator;
    struct call *server, *client = call_open(loop, METHOD_TOKEN_LIST, &header, &server);
    turns_take(turns, server, name);
    return client;
}

static void a_tenant_past_its_share_waits_in_order_and_delays_no_other(void **state) {
    turns = turns_new(loop, handle, NULL);
    struct call *calls[6];
    calls[0] = ask("busy", false, "A");
    calls[1] = ask("busy", false, "b");
    call_close(ask("busy", false, "x"), NULL);
    calls[2] = ask("busy", false, "c");
    calls[3] = ask("calm", false, "d");
    calls[4] = ask("busy", true, "e");
    turns_sweep(turns);
    calls[5] = ask("busy", false, "f");
    for (size_t i = 0; i < COUNT_OF(calls); i++) {
        assert_ends(calls[i], ERR_NONE, "");
        call_close(calls[i], NULL);
    }
    assert_string_equal(order, "Adebcf");
    turns_free(turns);
}

int main(void) {
    const struct CMUnitTest tests[] = { cmocka_unit_test(a_tenant_past_its_share_waits_in_order_and_delays_no_other) };
    return cmocka_run_group_tests(tests, start_loop, stop_loop);
}
