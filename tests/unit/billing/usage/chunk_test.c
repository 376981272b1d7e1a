#include "common/base/mem.h"
#include "tests/unit/billing/usage/fixture.h"

static struct test_life test;
static struct chunk_context context;
static struct err err;

static void put_heading(struct buf *chunk) {
    test_life_init(&test);
    chunk_put_heading(chunk, &context, NOON_HOUR, &test.life);
}

static uint64_t random_number(void) { return random_below(3) ? (uint64_t)mrand48() >> random_below(64) : 0; }

/* Fills the hour, and returns how many samples that took. */
static size_t put_random_samples(struct buf *chunk, struct sample *samples) {
    size_t count = 0;
    for (uint64_t second = random_below(100); second < SECONDS_PER_HOUR - 200; count++) {
        if (count == 0 || random_below(20) == 0) put_heading(chunk);
        samples[count] = (struct sample){ .second = NOON_S + second,
                                          .seconds = random_below(2) ? 1 : 1 + random_below(200),
                                          .duration_us = random_below(2) ? US_PER_S : random_below(US_PER_S),
                                          .totals = { random_number(), random_number(), random_number() },
                                          .memory_bytes = random_number(),
                                          .disk_bytes = random_number(),
                                          .estimated = random_below(2) };
        chunk_put_sample(chunk, &context, &samples[count]);
        second += samples[count].seconds + random_below(2) * random_below(50);
    }
    return count;
}

/* Returns what ended the reading. */
static int read_all(struct slice chunk) {
    scoped(chunk_reader_free) struct chunk_reader reader = { .rest = chunk, .hour = NOON_HOUR };
    struct sample sample;
    int found;
    while ((found = chunk_read(&reader, &sample, &err)) > 0)
        assert_true(sample.second >= NOON_S && sample.second + sample.seconds <= NOON_S + SECONDS_PER_HOUR);
    return found;
}

static void any_samples_come_back_as_they_went_in(void **state) {
    static struct sample samples[SECONDS_PER_HOUR];
    for (long seed = 0; seed < 200; seed++) {
        srand48(seed);
        scoped(buf_free) struct buf chunk = { 0 };
        size_t count = put_random_samples(&chunk, samples);
        scoped(chunk_reader_free) struct chunk_reader reader = { .rest = buf_slice(&chunk), .hour = NOON_HOUR };
        struct sample sample;
        for (size_t i = 0; i < count; i++) {
            assert_int_equal(chunk_read(&reader, &sample, &err), 1);
            assert_memory_equal(&sample, &samples[i], offsetof(struct sample, estimated) + sizeof(bool));
            assert_string_equal(reader.life->placement->name, "web");
        }
        assert_int_equal(chunk_read(&reader, &sample, &err), 0);
    }
}

/* Stored data outlives the program, so these bytes must not change without CHUNK_VERSION. */
static void the_stored_form_is_fixed(void **state) {
    scoped(buf_free) struct buf chunk = { 0 };
    put_heading(&chunk);
    assert_int_equal(chunk.ptr[0], 0x81);
    assert_int_equal(chunk.ptr[1], chunk.len - 2);
    buf_consume(&chunk, chunk.len);
    const struct sample samples[] = {
        { NOON_S + 5, 1, 100, { 300, 1, 2 }, 3, 4, false },
        { NOON_S + 6, 1, US_PER_S, { 0 }, 3, 4, false },
        { NOON_S + 7, 9, US_PER_S, { 8 }, 2, 4, true },
    };
    for (size_t i = 0; i < COUNT_OF(samples); i++) chunk_put_sample(&chunk, &context, &samples[i]);
    const uint8_t expected[] = { 0x3d, 0xac, 0x02, 5, 100, 6, 8, 1, 2, /* idle */ 0, 0, /* run */ 0x4a, 8, 9, 1 };
    assert_int_equal(chunk.len, sizeof expected);
    assert_memory_equal(chunk.ptr, expected, sizeof expected);
}

static void another_version_is_refused(void **state) {
    scoped(buf_free) struct buf chunk = { 0 };
    put_heading(&chunk);
    chunk.ptr[0]++;
    assert_int_equal(read_all(buf_slice(&chunk)), -1);
    assert_err(&err, ERR_UNSUPPORTED_VERSION, "format 2");
}

static void a_sample_without_a_heading_or_past_its_hour_is_damage(void **state) {
    assert_int_equal(read_all(slice_of("\0\0", 2)), -1);
    scoped(buf_free) struct buf chunk = { 0 };
    put_heading(&chunk);
    chunk_put_sample(&chunk, &context, &(struct sample){ .second = NOON_S + SECONDS_PER_HOUR - 1, .seconds = 1 });
    assert_int_equal(read_all(buf_slice(&chunk)), 0);
    chunk_put_sample(&chunk, &context, &(struct sample){ .second = NOON_S + SECONDS_PER_HOUR, .seconds = 1 });
    assert_int_equal(read_all(buf_slice(&chunk)), -1);
    assert_err(&err, ERR_DATA_LOSS, "damaged");
}

static void no_damage_takes_a_sample_out_of_its_hour(void **state) {
    static struct sample samples[SECONDS_PER_HOUR];
    for (long seed = 0; seed < 1000; seed++) {
        srand48(seed);
        scoped(buf_free) struct buf chunk = { 0 };
        put_random_samples(&chunk, samples);
        size_t len = 1 + random_below(chunk.len);
        scoped(drop_mem) uint8_t *cut = mem_copy(chunk.ptr, len);
        cut[random_below(len)] = (uint8_t)random_below(256);
        read_all(slice_of(cut, len));
    }
}

static void a_name_that_could_be_two_parts_of_a_key_is_not_valid(void **state) {
    test_life_init(&test);
    assert_true(life_is_valid(&test.life));
    test.placement.tenant = "acme:web";
    assert_false(life_is_valid(&test.life));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_samples_come_back_as_they_went_in),
        cmocka_unit_test(the_stored_form_is_fixed),
        cmocka_unit_test(another_version_is_refused),
        cmocka_unit_test(a_sample_without_a_heading_or_past_its_hour_is_damage),
        cmocka_unit_test(no_damage_takes_a_sample_out_of_its_hour),
        cmocka_unit_test(a_name_that_could_be_two_parts_of_a_key_is_not_valid),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
