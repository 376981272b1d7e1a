#include "tests/fuzz/support/fuzz.h"

#include <stdio.h>
#include <sys/param.h>

#define SETTLING_TURNS 3
#define PIECES_MAX 16

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
int64_t __wrap_clock_wall_us(void);
uint64_t __wrap_clock_monotonic_us(void);
int __wrap_RAND_bytes(uint8_t *out, int len);

static unsigned random_state;

int64_t __wrap_clock_wall_us(void) { return FUZZ_NOW_US; }

uint64_t __wrap_clock_monotonic_us(void) { return 1000000000; }

int __wrap_RAND_bytes(uint8_t *out, int len) {
    for (int i = 0; i < len; i++) out[i] = (uint8_t)rand_r(&random_state);
    return 1;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    random_state = 1;
    fuzz(slice_of(data, size));
    return 0;
}

void fuzz_fail(const char *file, int line, const char *condition) {
    (void)fprintf(stderr, "%s:%d: this does not hold: %s\n", file, line, condition);
    abort();
}

bool is_printable(const char *text) {
    for (const uint8_t *at = (const uint8_t *)text; *at; at++)
        if (*at < ' ' || *at == 0x7F || (at[0] == 0xC2 && at[1] < 0xA0)) return false;
    return text_is_utf8(slice_str(text));
}

void require_sentence(const struct err *err) {
    require(err->reason > ERR_NONE && err->reason < ERR_REASON_COUNT);
    require(err->text[0] && is_printable(err->text));
}

bool succeeded(int rc, const struct err *err) {
    if (rc < 0) require_sentence(err);
    return rc >= 0;
}

char *take_line(struct slice *input) {
    const uint8_t *end = memchr(input->ptr, '\n', input->len);
    struct slice line;
    slice_take(input, end ? (size_t)(end - input->ptr) : input->len, &line);
    slice_take(input, 1, &(struct slice){ 0 });
    return mem_copy(line.ptr, line.len);
}

struct slice take_piece(struct slice *input, bool whole) {
    struct slice piece;
    size_t len = 1 + input->ptr[0] % 11 + input->len / PIECES_MAX;
    slice_take(input, whole ? input->len : MIN(len, input->len), &piece);
    return piece;
}

struct loop *fuzz_loop(void) {
    static struct loop *loop;
    struct err err;
    if (!loop) loop = loop_new(&err);
    require(loop);
    return loop;
}

static void nothing(void *ctx) {}

void fuzz_settle(void) {
    for (int i = 0; i < SETTLING_TURNS; i++) {
        struct task task = { .loop = fuzz_loop(), .run = nothing };
        task_schedule(&task);
        loop_turn(task.loop);
        task_cancel(&task);
    }
}
