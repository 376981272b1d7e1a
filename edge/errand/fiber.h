/* A fiber runs a function on a stack of its own, in the loop's thread, so that it can wait in the middle. */
#pragma once

#include "common/loop.h"

struct fiber;
struct fiber *fiber_new(loop_fn *run, void *ctx, struct err *err);
bool fiber_resume(struct fiber *fiber); /* Until it next yields. Once it has returned, frees it and gives false. */
void fiber_yield(struct fiber *fiber);  /* From inside it. */
