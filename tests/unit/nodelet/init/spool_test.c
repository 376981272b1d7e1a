#include "nodelet/init/spool.h"

#include "tests/unit/unit.h"

#include <sys/mman.h>
#include <sys/stat.h>

#define BLOCK SPOOL_BLOCK_BYTES

static struct {
    struct spool spool;
    struct spool_stream streams[3];
} the;

static int set_up(void **state) {
    memset(&the, 0, sizeof the);
    the.spool.fd = memfd_create("spool", MFD_CLOEXEC);
    spool_set_limit(&the.spool, 4 * BLOCK);
    return the.spool.fd < 0;
}

static int tear_down(void **state) {
    for (size_t i = 0; i < COUNT_OF(the.streams); i++) spool_forget(&the.spool, &the.streams[i]);
    spool_free(&the.spool);
    drop_fd(&the.spool.fd);
    return 0;
}

static uint8_t byte_at(size_t stream, uint64_t offset) {
    return (uint8_t)(offset % 251 + offset / BLOCK + stream * 85);
}

static void put(size_t stream, size_t count) {
    scoped(drop_mem) uint8_t *bytes = mem_alloc(count + 1, 1);
    for (size_t i = 0; i < count; i++) bytes[i] = byte_at(stream, the.streams[stream].end + i);
    spool_append(&the.spool, &the.streams[stream], slice_of(bytes, count));
}

static void assert_keeps(size_t stream, uint64_t begin, uint64_t end) {
    assert_int_equal(the.streams[stream].begin, begin);
    assert_int_equal(the.streams[stream].end, end);
    scoped(buf_free) struct buf kept = { 0 };
    assert_true(spool_read(&the.spool, &the.streams[stream], begin, end, &kept));
    assert_int_equal(kept.len, end - begin);
    for (size_t i = 0; i < kept.len; i++)
        if (kept.ptr[i] != byte_at(stream, begin + i)) fail_msg("byte %ju is wrong", (uintmax_t)(begin + i));
}

static size_t space_taken(void) {
    struct stat status;
    assert_int_equal(fstat(the.spool.fd, &status), 0);
    return (size_t)status.st_blocks * 512;
}

static void all_is_kept_up_to_the_limit_and_then_the_oldest_goes(void **state) {
    put(0, 10);
    put(1, 3 * BLOCK);
    assert_keeps(0, 0, 10);
    assert_keeps(1, 0, 3 * BLOCK);
    put(1, 1);
    assert_keeps(0, 10, 10);
    assert_keeps(1, 0, 3 * BLOCK + 1);
    put(0, 5);
    assert_keeps(0, 10, 15);
    assert_keeps(1, BLOCK, 3 * BLOCK + 1);
}

static void lower_limit_keeps_the_newest_and_gives_space_back(void **state) {
    put(0, 7 * BLOCK);
    spool_set_limit(&the.spool, 2 * BLOCK);
    assert_keeps(0, 5 * BLOCK, 7 * BLOCK);
    assert_int_equal(space_taken(), 2 * BLOCK);
    spool_set_limit(&the.spool, 6 * BLOCK);
    put(0, 4 * BLOCK);
    assert_keeps(0, 5 * BLOCK, 11 * BLOCK);
}

static void bytes_that_cannot_be_written_are_counted_as_dropped(void **state) {
    put(0, 10);
    int fd = take_fd(&the.spool.fd);
    put(0, BLOCK);
    the.spool.fd = fd;
    put(0, 7);
    assert_keeps(0, BLOCK + 10, BLOCK + 17);
}

static void stream_with_a_limit_gives_up_its_own_oldest(void **state) {
    put(0, 10);
    the.streams[1].limit_bytes = 2 * BLOCK;
    put(1, 9 * BLOCK + 5);
    assert_keeps(0, 0, 10);
    assert_keeps(1, 7 * BLOCK, 9 * BLOCK + 5);
}

static void pinned_stream_outlasts_a_flood_with_up_to_half_of_the_spool(void **state) {
    put(0, 3 * BLOCK);
    spool_pin(&the.spool, &the.streams[0], true);
    put(1, 20 * BLOCK);
    assert_keeps(0, BLOCK, 3 * BLOCK);
    assert_keeps(1, 18 * BLOCK, 20 * BLOCK);
    spool_pin(&the.spool, &the.streams[0], false);
    put(1, 2 * BLOCK);
    assert_keeps(0, 3 * BLOCK, 3 * BLOCK);
}

struct listing {
    struct buf entries;
    struct spool_stream streams[COUNT_OF(the.streams)];
};

static struct listing list(void) {
    struct listing listing = { 0 };
    spool_list(&the.spool, &listing.entries);
    for (size_t i = 0; i < COUNT_OF(the.streams); i++)
        listing.streams[i] = (struct spool_stream){ the.streams[i].begin, the.streams[i].end };
    return listing;
}

static void restore(struct listing listing) {
    for (size_t i = 0; i < COUNT_OF(the.streams); i++) spool_forget(&the.spool, &the.streams[i]);
    spool_free(&the.spool);
    the.spool = (struct spool){ .fd = the.spool.fd };
    memcpy(the.streams, listing.streams, sizeof the.streams);
    struct spool_stream *streams[] = { &the.streams[0], &the.streams[1], &the.streams[2] };
    spool_restore(&the.spool, (struct spool_entry *)listing.entries.ptr,
                  listing.entries.len / sizeof(struct spool_entry), streams, COUNT_OF(streams));
    spool_set_limit(&the.spool, 4 * BLOCK);
    buf_free(&listing.entries);
}

static void restored_streams_go_on_where_they_were_and_keep_their_ages(void **state) {
    put(1, 100);
    put(0, BLOCK + 7);
    restore(list());
    put(0, 2 * BLOCK - 7);
    assert_keeps(0, 0, 3 * BLOCK);
    assert_keeps(1, 0, 100);
    put(2, 1);
    assert_keeps(0, 0, 3 * BLOCK);
    assert_keeps(1, 100, 100);
}

static void block_that_was_reused_after_the_list_is_dropped_and_never_returned(void **state) {
    put(0, 4 * BLOCK);
    struct listing old = list();
    put(1, 1);
    restore(old);
    scoped(buf_free) struct buf bytes = { 0 };
    assert_false(spool_read(&the.spool, &the.streams[0], 5, 2 * BLOCK, &bytes));
    assert_int_equal(bytes.len, 0);
    assert_keeps(0, BLOCK, 4 * BLOCK);
}

static void stream_that_the_list_does_not_fit_keeps_nothing(void **state) {
    put(0, 2 * BLOCK);
    put(1, 5);
    struct listing listing = list();
    listing.streams[0].end++;
    restore(listing);
    assert_keeps(0, 2 * BLOCK + 1, 2 * BLOCK + 1);
    assert_keeps(1, 0, 5);
}

static void no_mix_of_writes_and_limits_confuses_streams_or_passes_the_limit(void **state) {
    unsigned seed = 1;
    size_t limit = 4 * BLOCK;
    for (int step = 0; step < 1000; step++) {
        size_t stream = (size_t)rand_r(&seed) % COUNT_OF(the.streams), choice = (size_t)rand_r(&seed);
        if (choice % 23 == 0)
            spool_set_limit(&the.spool, limit = (choice / 23 % 8 + 1) * BLOCK);
        else if (choice % 23 == 1)
            spool_forget(&the.spool, &the.streams[stream]);
        else if (choice % 23 == 2)
            spool_pin(&the.spool, &the.streams[stream], choice / 23 % 2);
        else if (choice % 23 == 3)
            the.streams[stream].limit_bytes = choice / 23 % (3 * BLOCK);
        else
            put(stream, choice % (2 * BLOCK));
        for (size_t i = 0; i < COUNT_OF(the.streams); i++) assert_keeps(i, the.streams[i].begin, the.streams[i].end);
        assert_true(space_taken() <= limit);
    }
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(all_is_kept_up_to_the_limit_and_then_the_oldest_goes),
        TEST(lower_limit_keeps_the_newest_and_gives_space_back),
        TEST(bytes_that_cannot_be_written_are_counted_as_dropped),
        TEST(stream_with_a_limit_gives_up_its_own_oldest),
        TEST(pinned_stream_outlasts_a_flood_with_up_to_half_of_the_spool),
        TEST(restored_streams_go_on_where_they_were_and_keep_their_ages),
        TEST(block_that_was_reused_after_the_list_is_dropped_and_never_returned),
        TEST(stream_that_the_list_does_not_fit_keeps_nothing),
        TEST(no_mix_of_writes_and_limits_confuses_streams_or_passes_the_limit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
