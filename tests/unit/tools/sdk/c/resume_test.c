#include "tests/unit/unit.h"
#include "tools/sdk/c/calls/resume.h"

static const struct err away = { ERR_UNAVAILABLE };

static void pauses_grow_until_the_patience_is_spent(void **state) {
    struct resume resume = { .patience_ms = 6000 };
    static const unsigned pauses_ms[] = { 50, 100, 200, 400, 800, 1600, 2000, 0 };
    uint64_t now_ms = 777;
    for (size_t i = 0; i < sizeof pauses_ms / sizeof *pauses_ms; now_ms += pauses_ms[i++])
        assert_int_equal(resume_after(&resume, &away, false, now_ms), pauses_ms[i]);
    assert_int_equal(resume_after(&resume, &away, true, now_ms + 100000), 50);
}

static void a_refusal_is_final_unless_it_is_for_rate(void **state) {
    struct resume resume = { .patience_ms = 6000 };
    assert_int_equal(resume_after(&resume, &(struct err){ ERR_TOKEN_REVOKED }, true, 0), 0);
    assert_int_equal(resume_after(&resume, &(struct err){ ERR_CURSOR_EXPIRED }, true, 0), 0);
    assert_int_equal(resume_after(&resume, &(struct err){ ERR_CANCELED }, true, 0), 0);
    assert_int_equal(resume_after(&resume, &(struct err){ ERR_RATE_LIMITED, "", 6000 }, true, 0), 6000);
    assert_int_equal(resume_after(&resume, &(struct err){ ERR_RATE_LIMITED, "", 6001 }, true, 0), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(pauses_grow_until_the_patience_is_spent),
        cmocka_unit_test(a_refusal_is_final_unless_it_is_for_rate),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
