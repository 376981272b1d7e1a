#include "common/base/mem.h"
#include "nodelet/init/mask.h"
#include "tests/unit/unit.h"

#include <string.h>
#include <sys/param.h>

static void expect(const char *text, const char *masked) {
    for (size_t piece = 1; piece <= strlen(text); piece++) {
        scoped(buf_free) struct buf queue = { 0 }, held = { 0 };
        for (size_t at = 0; at < strlen(text); at += piece) {
            size_t len = MIN(piece, strlen(text) - at);
            buf_append(&queue, slice_of(text + at, len));
            mask_output(&queue, len, &held);
            assert_memory_equal(queue.ptr, masked, queue.len); /* What is let out is never taken back. */
        }
        mask_release(&queue, &held);
        assert_string_equal(buf_cstr(&queue), masked);
    }
}

static void a_secret_is_masked_however_it_is_cut(void **state) {
    masks_add("abcabd");
    masks_add("bdxyz12");
    expect("abcabcabd abcab", "abc****** abcab");
    expect("-abcabdxyz12-abcabdxy", "-***********-******xy");
    masks_clear();
}

static void each_long_line_of_a_secret_is_masked_too(void **state) {
    masks_add("{\n\"key\": 1\r\n}");
    expect("{\r\n\"key\": 1\r\n}", "{\r\n********\r\n}");
    masks_clear();
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_secret_is_masked_however_it_is_cut),
        cmocka_unit_test(each_long_line_of_a_secret_is_masked_too),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
