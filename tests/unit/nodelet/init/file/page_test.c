#include "common/base/mem.h"
#include "nodelet/init/file/page.h"
#include "tests/unit/unit.h"

#include <stdio.h>

/* A prime number of names, so that each stride offers them all in another order. */
#define NAMES 211

static void page_through(size_t size, unsigned stride) {
    char name[16];
    scoped(drop_mem) char *token = mem_strdup("");
    unsigned seen = 0;
    for (bool more = true; more;) {
        struct err err;
        scoped(file_page_free) struct file_page page = { 0 };
        assert_ok(file_page_begin(&page, size, token, &err), &err);
        for (unsigned i = 0; i < NAMES; i++) {
            (void)snprintf(name, sizeof name, "%c", 1 + i * stride % NAMES);
            file_page_offer(&page, name);
            assert_true(page.count < 2 * size);
        }
        file_page_finish(&page);
        for (size_t i = 0; i < page.count; i++) assert_int_equal((uint8_t)page.names[i][0], ++seen);
        more = page.more;
        assert_int_equal(more, seen < NAMES);
        assert_true(!more || page.count == size);
        free(token);
        token = file_page_token(page.names[page.count - 1]);
    }
}

static void pages_hold_each_name_once_in_the_order_of_its_bytes(void **state) {
    const size_t sizes[] = { 1, 2, 7, 105, 106, NAMES - 1, NAMES, NAMES + 1 };
    const unsigned strides[] = { 1, 37, NAMES - 1 };
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        for (size_t j = 0; j < COUNT_OF(strides); j++) page_through(sizes[i], strides[j]);
}

static void token_that_we_did_not_give_is_refused(void **state) {
    char longer[2 * NAME_MAX + 3] = "";
    memset(longer, '6', sizeof longer - 1);
    const char *tokens[] = { "6", "6g", "6100", longer };
    for (size_t i = 0; i < COUNT_OF(tokens); i++) {
        struct err err;
        scoped(file_page_free) struct file_page page = { 0 };
        assert_int_equal(file_page_begin(&page, 0, tokens[i], &err), -1);
        assert_err(&err, ERR_INVALID_ARGUMENT, "`page_token`");
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(pages_hold_each_name_once_in_the_order_of_its_bytes),
        cmocka_unit_test(token_that_we_did_not_give_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
