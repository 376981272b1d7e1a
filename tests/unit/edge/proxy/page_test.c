#include "common/base/mem.h"
#include "edge/proxy/page.h"
#include "tests/unit/unit.h"

static void assert_page(const char *template, const char *onward_url, const char *expected) {
    struct err err;
    err_set(&err, ERR_ROUTE_NOT_FOUND, 0, "no <b>{{host}}; run `bothy \"x\"`");
    scoped(buf_free) struct buf out = { 0 };
    page_write(template, &(struct page){ 404, &err, "<i>'", onward_url }, &out);
    assert_string_equal(buf_cstr(&out), expected);
}

static void what_fills_a_slot_stays_text(void **state) {
    assert_page("{{ status }} {{reason}} {{host}}|{{message}}", NULL,
                "404 ROUTE_NOT_FOUND &#60;i&#62;&#39;|No &#60;b&#62;{{host}}; run <code>bothy &#34;x&#34;</code>.");
    assert_page("a{{{title}}}{{", NULL, "a{There is no such route}{{");
}

static void the_way_onward_is_there_even_without_its_slot(void **state) {
    assert_page("{{link}}!", "/\"", "<a href=\"/&#34;\">Continue</a>!");
    assert_page("!", "/", "!<a href=\"/\">Continue</a>");
}

static void a_template_is_checked_before_any_visitor_sees_it(void **state) {
    struct err err;
    assert_ok(page_check_template("f", slice_str("@media{a{b:c}} {{1:2}} {{message}}"), &err), &err);
    assert_int_equal(page_check_template("f", slice_str("{{message}}\r\n{{mesage}}"), &err), -1);
    assert_err(&err, ERR_INVALID_ARGUMENT, "f:2: there is no {{mesage}}");
    assert_int_equal(page_check_template("f", (struct slice){ 0 }, &err), -1);
    assert_err(&err, ERR_INVALID_ARGUMENT, "add {{message}}");
    assert_int_equal(page_check_template("f", slice_of("\xff\xfe{\0", 4), &err), -1);
    assert_err(&err, ERR_INVALID_ARGUMENT, "not UTF-8");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(what_fills_a_slot_stays_text),
        cmocka_unit_test(the_way_onward_is_there_even_without_its_slot),
        cmocka_unit_test(a_template_is_checked_before_any_visitor_sees_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
