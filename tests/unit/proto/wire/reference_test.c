#include "common/base/mem.h"
#include "proto/wire/reference.h"
#include "tests/unit/unit.h"

#define DIGEST "sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"

static void a_reference_gets_dockers_defaults(void **state) {
    static const char *const cases[][3] = {
        { "node", "docker.io/library/node:latest", "node" },
        { "node:22-slim", "docker.io/library/node:22-slim", "node:22-slim" },
        { "index.docker.io/library/node:latest", "docker.io/library/node:latest", "node" },
        { "team/a__b.c--d", "docker.io/team/a__b.c--d:latest", "team/a__b.c--d" },
        { "localhost/app", "localhost/app:latest", "localhost/app" },
        { "Host:5000/a/b:V1", "host:5000/a/b:V1", "host:5000/a/b:V1" },
        { "[2001:db8::1]:5000/app", "[2001:db8::1]:5000/app:latest", "[2001:db8::1]:5000/app" },
        { "ghcr.io/a@" DIGEST, "ghcr.io/a@" DIGEST, "ghcr.io/a@" DIGEST },
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct reference reference;
        struct err err;
        assert_ok(reference_parse(cases[i][0], &reference, &err), &err);
        assert_string_equal(reference_full(&reference).text, cases[i][1]);
        assert_string_equal(reference_short(&reference).text, cases[i][2]);
    }
}

static void what_the_grammar_lacks_is_refused(void **state) {
    static const char *const cases[] = { "",      "Node",        "a//b",    "a/../b",
                                         "a___b", "a:",          "a:-x",    "-a",
                                         "a b",   "a@sha256:12", "a.b:x/c", "https://ghcr.io/a",
                                         "a?b",   "u@host.io/a", "Acme/app" };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        if (reference_parse(cases[i], &(struct reference){ 0 }, &(struct err){ 0 }) == 0)
            fail_msg("%s passed", cases[i]);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_reference_gets_dockers_defaults),
        cmocka_unit_test(what_the_grammar_lacks_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
