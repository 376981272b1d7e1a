#include "common/base/fs.h"
#include "nodelet/tree/program/overlay/names.h"
#include "tests/unit/nodelet/tree/program/layers.h"

#include <stdio.h>

/* It shows: a/{low,over=2,top} hid/new swap/top link */
#define LOWER "a/ a/low=1 a/over=1 a/cut=1 hid/ hid/old=1 swap/ swap/low=1 link>a"
#define MIDDLE "swap=file"
#define UPPER "a/ a/top=1 a/over=2 -a/cut hid/! hid/new=1 swap/ swap/top=1"

static void check(const char *before, const char *after, const char *expected) {
    scoped(stack_close) struct stack image = { 0 };
    stack_add_image_layer(&image, layer_of(UPPER));
    stack_add_image_layer(&image, layer_of(MIDDLE));
    stack_add_image_layer(&image, layer_of(LOWER));
    scoped(drop_fd) int before_fd = layer_of(before), after_fd = layer_of(after);
    assert_diff(before_fd, after_fd, &image, expected);
}

static void deleted_directory_lists_only_what_the_layers_showed(void **state) {
    check("", "-a", "-a -a/low -a/over -a/top");
    check("", "-hid -swap", "-hid -hid/new -swap -swap/top");
    check("-a", "", "+a +a/low +a/over +a/top");
    check("-a", "-a", "");
}

static void file_is_compared_with_the_highest_layer_that_has_it(void **state) {
    check("", "a/ a/over=2 a/low=1", "");
    check("", "a/ a/over=1 a/cut=1 hid/ hid/old=1", "+a/cut ~a/over +hid/old");
    check("", "a/ -a/cut -a/never", "");
}

static void opaque_directory_hides_the_image_at_every_depth(void **state) {
    check("", "a/! a/top=1 a/own=1", "-a/low -a/over +a/own");
    check("a/! a/top=1", "a/! a/top=2", "~a/top");
    check("a/! a/low=1", "a/ -a/top", "+a/over");
}

static void link_is_never_followed(void **state) {
    check("", "link/ link/low=1", "~link +link/low");
    check("", "a>hid", "~a -a/low -a/over -a/top");
    check("x>a", "x>hid", "~x");
}

static void names_come_once_and_in_order_whatever_the_batch(void **state) {
    struct err err;
    scoped(drop_fd) int even_fd = layer_of(""), thirds_fd = layer_of("");
    char name[8];
    for (int step = 0; step < 200; step++) {
        int number = step * 37 % 200;
        (void)snprintf(name, sizeof name, "%03d", number);
        if (number % 2 == 0) assert_ok(fs_make_dirs(even_fd, name, 0755, &err), &err);
        if (number % 3 == 0) assert_ok(fs_make_dirs(thirds_fd, name, 0755, &err), &err);
    }
    for (size_t batch = 0; batch < 140; batch++) {
        scoped(names_free) struct names names = { .fds = (int[]){ even_fd, thirds_fd },
                                                  .fd_count = 2,
                                                  .batch_max = batch };
        const char *next;
        for (int number = 0; number < 200; number++) {
            if (number % 2 && number % 3) continue;
            (void)snprintf(name, sizeof name, "%03d", number);
            assert_int_equal(names_next(&names, &next), 1);
            assert_string_equal(next, name);
            assert_true(batch == 0 || names.count <= batch);
        }
        assert_int_equal(names_next(&names, &next), 0);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(deleted_directory_lists_only_what_the_layers_showed),
        cmocka_unit_test(file_is_compared_with_the_highest_layer_that_has_it),
        cmocka_unit_test(opaque_directory_hides_the_image_at_every_depth),
        cmocka_unit_test(link_is_never_followed),
        cmocka_unit_test(names_come_once_and_in_order_whatever_the_batch),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
