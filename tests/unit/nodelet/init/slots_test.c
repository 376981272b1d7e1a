#include "nodelet/init/slots.h"

#include "tests/unit/unit.h"

#include <sys/mman.h>

#define SLOT_BYTES (SPOOL_FRONT_BYTES / SLOTS_COUNT)
#define VERSION_OFFSET 8
#define CONTENT_OFFSET 32

static void put(struct slots *slots, const char *text, bool durably) {
    assert_int_equal(slots_write(slots, slice_str(text), durably), 0);
}

static void assert_newest(int fd, const char *text) {
    scoped(buf_free) struct buf found = { 0 };
    assert_int_equal(slots_read(&(struct slots){ .fd = fd }, &found), text != NULL);
    assert_string_equal(buf_cstr(&found), text ?: "");
}

static void damage(int fd, size_t slot, size_t offset) {
    assert_int_equal(pwrite(fd, "\x7f", 1, (off_t)(slot * SLOT_BYTES + offset)), 1);
}

static void torn_writes_leave_the_one_before_and_then_the_durable_one(void **state) {
    scoped(drop_fd) int fd = memfd_create("spool", MFD_CLOEXEC);
    struct slots slots = { .fd = fd };
    assert_newest(fd, NULL);
    put(&slots, "stopped", true);
    put(&slots, "older", false);
    put(&slots, "newer", false);
    assert_newest(fd, "newer");
    damage(fd, 1, CONTENT_OFFSET);
    assert_newest(fd, "older");
    damage(fd, 0, CONTENT_OFFSET);
    assert_newest(fd, "stopped");
    damage(fd, 2, VERSION_OFFSET);
    assert_newest(fd, NULL);
}

static void next_writer_goes_on_from_the_newest(void **state) {
    scoped(drop_fd) int fd = memfd_create("spool", MFD_CLOEXEC);
    struct slots first = { .fd = fd }, second = { .fd = fd };
    put(&first, "a", false);
    put(&first, "b", true);
    scoped(buf_free) struct buf found = { 0 };
    assert_true(slots_read(&second, &found));
    put(&second, "c", false);
    assert_newest(fd, "c");
}

static void content_that_would_reach_the_next_slot_is_refused(void **state) {
    scoped(drop_fd) int fd = memfd_create("spool", MFD_CLOEXEC);
    struct slots slots = { .fd = fd };
    scoped(drop_mem) uint8_t *large = mem_alloc(SLOTS_CONTENT_BYTES_MAX + 1, 1);
    assert_int_equal(slots_write(&slots, slice_of(large, SLOTS_CONTENT_BYTES_MAX), true), 0);
    assert_true(lseek(fd, 0, SEEK_END) <= (off_t)SPOOL_FRONT_BYTES);
    assert_int_equal(slots_write(&slots, slice_of(large, SLOTS_CONTENT_BYTES_MAX + 1), true), -1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(torn_writes_leave_the_one_before_and_then_the_durable_one),
        cmocka_unit_test(next_writer_goes_on_from_the_newest),
        cmocka_unit_test(content_that_would_reach_the_next_slot_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
