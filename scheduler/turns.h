/* Turns: no tenant's calls take more than a share of the scheduler's one thread. A call is carried out at once unless
 * its tenant has used up its share. Then it waits behind that tenant's other calls, and delays nobody else's. */
#pragma once

#include "proto/call.h"

struct turns;
struct turns *turns_new(struct loop *loop, call_handler_fn *handler, void *ctx);
void turns_free(struct turns *turns);  /* Refuses the calls that wait. */
call_handler_fn turns_take;            /* Its context is the turns. */
void turns_sweep(struct turns *turns); /* Forgets the tenants that are idle and owe nothing. */
