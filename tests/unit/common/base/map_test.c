#include "common/base/map.h"
#include "common/base/text.h"
#include "tests/unit/unit.h"

#include <stdio.h>
#include <stdlib.h>

enum { KEYS = 1000 };

static struct short_text key_of(int i) {
    struct short_text key;
    (void)snprintf(key.text, sizeof key.text, "%04d", i);
    return key;
}

static void it_agrees_with_an_array_under_random_changes(void **state) {
    static bool present[KEYS];
    struct map map = { 0 };
    unsigned seed = 1;
    for (int step = 0; step < 50000; step++) {
        int i = rand_r(&seed) % KEYS;
        bool add = rand_r(&seed) % 2;
        void *old = add ? map_put(&map, key_of(i).text, &present[i]) : map_remove(&map, key_of(i).text);
        assert_ptr_equal(old, present[i] ? &present[i] : NULL);
        present[i] = add;
    }
    struct map_entry *entry = map_next(&map, "", NULL);
    for (int i = 0; i < KEYS; i++) {
        if (!present[i]) continue;
        assert_non_null(entry);
        assert_ptr_equal(entry->value, &present[i]);
        entry = map_next(&map, "", entry->key);
    }
    assert_null(entry);
    map_clear(&map, NULL);
}

static void sorted_keys_leave_it_shallow(void **state) {
    struct map map = { 0 };
    for (int i = 0; i < KEYS; i++) map_put(&map, key_of(i).text, &map);
    assert_in_range(map.root->height, 10, 14);
    map_clear(&map, NULL);
}

static void a_prefix_can_be_removed_while_it_is_walked(void **state) {
    struct map map = { 0 };
    for (int i = 0; i < KEYS; i++) map_put(&map, key_of(i).text, &map);
    MAP_FOREACH_PREFIX(entry, &map, "05") map_remove(&map, entry->key);
    assert_int_equal(map.count, KEYS - 100);
    assert_string_equal(map_next(&map, "", "0499")->key, "0600");
    map_clear(&map, NULL);
}

static void a_buffer_used_as_a_queue_stays_small(void **state) {
    struct buf buf = { 0 };
    buf_printf(&buf, "%0200d", 0);
    for (int i = 0; i < 10000; i++) {
        buf_append(&buf, slice_str(key_of(i).text));
        buf_consume(&buf, 4);
    }
    assert_in_range(buf.cap, 200, 400);
    assert_string_equal(buf_cstr(&buf) + 192, "99989999");
    buf_free(&buf);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_agrees_with_an_array_under_random_changes),
        cmocka_unit_test(sorted_keys_leave_it_shallow),
        cmocka_unit_test(a_prefix_can_be_removed_while_it_is_walked),
        cmocka_unit_test(a_buffer_used_as_a_queue_stays_small),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
