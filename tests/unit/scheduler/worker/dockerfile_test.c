#include "common/base/text.h"
#include "scheduler/worker/read/dockerfile.h"
#include "tests/unit/unit.h"

static const char *look_up(const void *ctx, const char *name) {
    return text_equal(name, "A") ? "x y" : text_equal(name, "E") ? "" : NULL;
}

static void quotes_escapes_and_variables_are_read_as_docker_reads_them(void **state) {
    static const char *const cases[][2] = {
        { "$A-${A}", "x y-x y" },     { "'$A'\"$A\"", "$Ax y" },
        { "\\$A\\ b", "$A b" },       { "${U:-${A}}", "x y" },
        { "${E:-d}${E-d}", "d" },     { "${A:+1}${E:+2}${E+3}${U+4}", "13" },
        { "\"a\\\"\\n\"", "a\"\\n" }, { "$", "$" },
    };
    scoped(pool_free) struct pool pool = { 0 };
    struct lexicon lexicon = { '\\', look_up };
    struct err err;
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_string_equal(words_expand(&pool, cases[i][0], &lexicon, &err) ?: err.text, cases[i][1]);
    assert_null(words_expand(&pool, "\"open", &lexicon, &err));
    assert_null(words_expand(&pool, "${U:?say it}", &lexicon, &err));
    assert_contains(err.text, "say it");
}

static void an_instruction_keeps_its_first_line_across_continuations(void **state) {
    struct err err;
    scoped(dockerfile_free) struct dockerfile *file =
        dockerfile_read("D",
                        slice_str("# escape=`\r\nfrom a AS B\r\n\r\nRUN one `\r\n# note\r\n\r\n two\r\nCMD [\"x\", "
                                  "\"y\"]\r\nENV K old style"),
                        &err);
    assert_non_null(file);
    assert_int_equal(file->count, 4);
    const struct instruction *all = file->instructions;
    assert_string_equal(all[0].words.items[1], "b");
    assert_string_equal(all[1].words.items[0], "one  two");
    assert_true(all[1].line == 4 && !all[1].is_list && all[2].line == 8 && all[2].is_list && all[2].words.count == 2);
    assert_string_equal(all[3].words.items[1], "old style");
}

static void what_cannot_be_carried_out_is_refused_with_its_line(void **state) {
    static const char *const lines[] = { "ONBUILD RUN x", "STOPSIGNAL 9", "RUN <<EOF", "RUN --network=host x",
                                         "COPY a",        "SHELL sh",     "ENV K",     "COPY --parents a b" };
    for (size_t i = 0; i < COUNT_OF(lines); i++) {
        scoped(drop_mem) char *text = mem_printf("FROM a\n%s\n", lines[i]);
        struct err err;
        if (dockerfile_read("D", slice_str(text), &err)) fail_msg("%s passed", lines[i]);
        assert_contains(err.text, "D:2: ");
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(quotes_escapes_and_variables_are_read_as_docker_reads_them),
        cmocka_unit_test(an_instruction_keeps_its_first_line_across_continuations),
        cmocka_unit_test(what_cannot_be_carried_out_is_refused_with_its_line),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
