/* Putting a backup's records back. Nothing is deleted. What tenants and operators have set goes back to what it was; a
 * workspace, volume, node or image that exists is newer than any backup of it, and stays. */
#pragma once

#include "scheduler/state/state.h"

/* All of them, or after a failure none. */
int restore_state(struct state *state, Bothy__Internal__V1__Change *const *records, size_t count,
                  uint64_t *ret_restored, struct err *err);
