#include "billing/usage/volume.h"
#include "tests/unit/billing/usage/fixture.h"

#define SAMPLE_BYTES (offsetof(struct sample, estimated) + sizeof(bool))

static struct err err;
static struct sample put[SECONDS_PER_HOUR], taken[SECONDS_PER_HOUR];
static size_t taken_count;

static uint64_t random_number(void) { return random_below(3) ? (uint64_t)mrand48() >> random_below(64) : 0; }

/* Fills the hour, and returns how many samples that took. */
static size_t put_random_samples(struct buf *chunk) {
    struct chunk_context context = chunk_start(NOON_HOUR);
    size_t count = 0;
    for (uint64_t second = random_below(100); second < SECONDS_PER_HOUR - 200; count++) {
        put[count] = (struct sample){ .second = NOON_S + second,
                                      .seconds = random_below(2) ? 1 : 1 + random_below(200),
                                      .duration_us = random_below(2) ? US_PER_S : random_below(US_PER_S),
                                      .totals = { random_number(), random_number(), random_number(), random_below(2) },
                                      .memory_bytes = random_number(),
                                      .disk_bytes = random_number(),
                                      .estimated = random_below(2) };
        chunk_put_sample(chunk, &context, &put[count]);
        second += put[count].seconds + random_below(2) * random_below(50);
    }
    return count;
}

static void take(void *ctx, const struct sample *sample) {
    assert_true(sample->second >= NOON_S && sample->second + sample->seconds <= NOON_S + SECONDS_PER_HOUR);
    taken[taken_count++] = *sample;
}

static int read_all(struct slice chunk) {
    taken_count = 0;
    return chunk_read(chunk, NOON_HOUR, take, NULL, &err);
}

static void any_samples_come_back_as_they_went_in(void **state) {
    for (long seed = 0; seed < 200; seed++) {
        srand48(seed);
        scoped(buf_free) struct buf chunk = { 0 };
        size_t count = put_random_samples(&chunk);
        assert_ok(read_all(buf_slice(&chunk)), &err);
        assert_int_equal(taken_count, count);
        for (size_t i = 0; i < count; i++) assert_memory_equal(&taken[i], &put[i], SAMPLE_BYTES);
    }
}

/* Stored data outlives the program, so these bytes must not change without a new VOLUME_STAMP and KEYS_VERSION. */
static void the_stored_form_is_fixed(void **state) {
    const struct sample samples[] = {
        { NOON_S + 5, 1, 100, { 300, 1, 2, 1 }, 3, 4, false },
        { NOON_S + 6, 1, US_PER_S, { 0 }, 3, 4, false },
        { NOON_S + 7, 9, US_PER_S, { 8 }, 2, 4, true },
    };
    scoped(buf_free) struct buf chunk = { 0 }, bytes = { 0 };
    struct chunk_context context = chunk_start(NOON_HOUR);
    struct entry entry = { { "k" }, slice_str("L") };
    for (size_t i = 0; i < COUNT_OF(samples); i++) {
        chunk_put_sample(&chunk, &context, &samples[i]);
        rollup_add(&entry.rollup, &samples[i]);
    }
    entry.rollup.chunk_bytes = chunk.len;
    scoped(volume_free) struct volume volume = { 0 };
    volume_add(&volume, entry, buf_slice(&chunk));
    volume_pack(&volume, true, &bytes);
    const char table[] =
        "\1k\1L"
        /* The rollup: */ "\x18\5\x10\x64\x0f\xe4\xad\xe2\4\1\xb4\2\1\2\1\xec\xe0\x81\x0a\0\x90\xb7\x89\x13\0"
        /* The chunk: */ "\x0f\xbd\xac\2\5\x64\6\x08\1\2\0\0\x4a\x08\x09\1"
        "\0\0";
    assert_memory_equal(bytes.ptr, "bothy-usage 1\n\x2f\0\0\0", 18);
    assert_int_equal(bytes.len, VOLUME_HEAD_BYTES + sizeof table - 1);
    assert_memory_equal(bytes.ptr + VOLUME_HEAD_BYTES, table, sizeof table - 1);

    struct volume_head head;
    bytes.ptr[strlen("bothy-usage ")]++;
    assert_int_equal(volume_read_head(buf_slice(&bytes), &head, &err), -1);
    assert_err(&err, ERR_UNSUPPORTED_VERSION, "later format");
}

static void a_sample_past_its_hour_is_damage(void **state) {
    scoped(buf_free) struct buf chunk = { 0 };
    struct chunk_context context = chunk_start(NOON_HOUR);
    chunk_put_sample(&chunk, &context, &(struct sample){ .second = NOON_S + SECONDS_PER_HOUR - 1, .seconds = 1 });
    assert_int_equal(read_all(buf_slice(&chunk)), 0);
    chunk_put_sample(&chunk, &context, &(struct sample){ .second = NOON_S + SECONDS_PER_HOUR, .seconds = 1 });
    assert_int_equal(read_all(buf_slice(&chunk)), -1);
    assert_err(&err, ERR_DATA_LOSS, "damaged");
}

static void no_damage_takes_a_sample_out_of_its_hour(void **state) {
    for (long seed = 0; seed < 1000; seed++) {
        srand48(seed);
        scoped(buf_free) struct buf chunk = { 0 };
        put_random_samples(&chunk);
        size_t len = 1 + random_below(chunk.len);
        scoped(drop_mem) uint8_t *cut = mem_copy(chunk.ptr, len);
        cut[random_below(len)] = (uint8_t)random_below(256);
        read_all(slice_of(cut, len));
    }
}

static void a_spans_rollup_gives_back_each_of_its_seconds(void **state) {
    const struct sample samples[] = { { NOON_S + 7, 1, 250, .disk_bytes = 1ULL << 50 },
                                      { NOON_S + 8, 3000, US_PER_S, .disk_bytes = 1ULL << 50 },
                                      { NOON_S + 3008, 1, 9, .disk_bytes = 1ULL << 50 } };
    struct rollup rollup = { 0 };
    for (size_t i = 0; i < COUNT_OF(samples); i++) {
        struct sample grown = samples[i];
        grown.disk_bytes++;
        assert_true(!i || (rollup_extends(&rollup, &samples[i]) && !rollup_extends(&rollup, &grown)));
        rollup_add(&rollup, &samples[i]);
    }
    assert_false(rollup_extends(&rollup, &(struct sample){ NOON_S + 3009, 1, US_PER_S, .disk_bytes = 1ULL << 50 }));
    scoped(buf_free) struct buf chunk = { 0 };
    rollup_unroll(&rollup, NOON_HOUR, &chunk);
    assert_ok(read_all(buf_slice(&chunk)), &err);
    assert_int_equal(taken_count, COUNT_OF(samples));
    for (size_t i = 0; i < COUNT_OF(samples); i++) assert_memory_equal(&taken[i], &samples[i], SAMPLE_BYTES);
}

static void a_name_that_could_be_two_parts_of_a_key_or_a_path_is_not_valid(void **state) {
    struct test_life test;
    test_life_init(&test);
    assert_true(life_is_valid(&test.life));
    test.placement.tenant = "acme:web";
    assert_false(life_is_valid(&test.life));
    test.placement.tenant = "..";
    assert_false(life_is_valid(&test.life));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_samples_come_back_as_they_went_in),
        cmocka_unit_test(the_stored_form_is_fixed),
        cmocka_unit_test(a_sample_past_its_hour_is_damage),
        cmocka_unit_test(no_damage_takes_a_sample_out_of_its_hour),
        cmocka_unit_test(a_spans_rollup_gives_back_each_of_its_seconds),
        cmocka_unit_test(a_name_that_could_be_two_parts_of_a_key_or_a_path_is_not_valid),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
