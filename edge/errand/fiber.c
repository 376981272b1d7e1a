#include "edge/errand/fiber.h"

#include "common/base/mem.h"

#include <errno.h>
#include <sys/mman.h>
#include <ucontext.h>

#define STACK_BYTES (512 * KIB) /* Only the pages that are touched take memory. */
#define GUARD_BYTES (64 * KIB)

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/common_interface_defs.h>
#define before_switch __sanitizer_start_switch_fiber
#define after_switch __sanitizer_finish_switch_fiber
#else
static void before_switch(void **saved, const void *bottom, size_t size) {}
static void after_switch(void *saved, const void **ret_bottom, size_t *ret_size) {}
#endif

struct fiber {
    ucontext_t own, outer;
    loop_fn *run;
    void *ctx;
    uint8_t *stack;
    const void *outer_bottom;
    size_t outer_size;
    bool has_returned;
};

static _Thread_local struct fiber *entering;

static void enter(void) {
    struct fiber *fiber = entering;
    after_switch(NULL, &fiber->outer_bottom, &fiber->outer_size);
    fiber->run(fiber->ctx);
    fiber->has_returned = true;
    before_switch(NULL, fiber->outer_bottom, fiber->outer_size);
}

static void prepare(struct fiber *fiber) {
    (void)getcontext(&fiber->own);
    fiber->own.uc_stack = (stack_t){ .ss_sp = fiber->stack, .ss_size = STACK_BYTES };
    fiber->own.uc_link = &fiber->outer;
    makecontext(&fiber->own, enter, 0);
}

struct fiber *fiber_new(loop_fn *run, void *ctx, struct err *err) {
    void *stack =
        mmap(NULL, STACK_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK | MAP_NORESERVE, -1, 0);
    if (stack == MAP_FAILED || mprotect(stack, GUARD_BYTES, PROT_NONE) < 0) {
        err_set(err, ERR_UNAVAILABLE, errno, "the edge has no room for another request; try again");
        if (stack != MAP_FAILED) (void)munmap(stack, STACK_BYTES);
        return NULL;
    }
    struct fiber *fiber = mem_new(struct fiber);
    *fiber = (struct fiber){ .run = run, .ctx = ctx, .stack = stack };
    prepare(fiber);
    return fiber;
}

bool fiber_resume(struct fiber *fiber) {
    void *saved = NULL;
    entering = fiber;
    before_switch(&saved, fiber->stack, STACK_BYTES);
    (void)swapcontext(&fiber->outer, &fiber->own);
    after_switch(saved, NULL, NULL);
    if (!fiber->has_returned) return true;
    (void)munmap(fiber->stack, STACK_BYTES);
    free(fiber);
    return false;
}

void fiber_yield(struct fiber *fiber) {
    void *saved = NULL;
    before_switch(&saved, fiber->outer_bottom, fiber->outer_size);
    (void)swapcontext(&fiber->own, &fiber->outer);
    after_switch(saved, &fiber->outer_bottom, &fiber->outer_size);
}
