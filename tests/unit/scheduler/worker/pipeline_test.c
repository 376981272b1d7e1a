#include "scheduler/worker/read/pipeline.h"
#include "tests/unit/unit.h"

static void steps_come_after_those_that_they_need_and_the_release_last(void **state) {
    struct err err;
    scoped(pipeline_free) struct pipeline *pipeline =
        pipeline_read("p",
                      slice_str("release: {run: r, port: 1}\nimage: top\nenv: {A: 1, B: no}\nsteps:\n  b: {run: [x, "
                                "y], needs: a, env: {A: 2}}\n  a: {run: z, image: own}\n"),
                      &err);
    assert_non_null(pipeline);
    const struct step_spec *steps = pipeline->steps;
    assert_true(pipeline->count == 3 && steps[2].is_release && steps[1].need_indexes[0] == 0 &&
                steps[1].argv.count == 2);
    assert_string_equal(steps[0].image, "own");
    assert_string_equal(steps[1].image, "top");
    assert_string_equal(map_get(&steps[1].env, "A"), "2");
    assert_string_equal(map_get(&steps[1].env, "B"), "no");
}

static void a_mistake_is_refused_with_its_line(void **state) {
    static const char *const cases[][2] = {
        { "", "p:1: it has neither" },
        { "steps:\n  a: {run: x, needs: b}\n  b: {run: x, needs: a}\n", "needs itself" },
        { "steps:\n  a: {run: x}\n  a: {run: y}\n", "p:3: `a` is there twice" },
        { "steps:\n  a:\n    inputs: x\n", "p:2: a has no `run`" },
        { "steps:\n  a:\n    run: x\n    memory: lots\n", "p:4: " },
        { "steps:\n  a:\n    run: x\n    network:\n      - pypi\n      - a b\n", "p:6: " },
        { "steps:\n  a: {run: x, outputs: [d, d/e]}\n", "p:2: the output d holds d/e" },
        { "release: {run: x}\n", "p:1: the release has no `port`" },
        { "\nversion: 2\n", "p:2: this cluster reads only version 1" },
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct err err;
        assert_null(pipeline_read("p", slice_str(cases[i][0]), &err));
        assert_contains(err.text, cases[i][1]);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(steps_come_after_those_that_they_need_and_the_release_last),
        cmocka_unit_test(a_mistake_is_refused_with_its_line),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
