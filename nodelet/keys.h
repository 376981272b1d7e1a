/* The keys that a node keeps in files: its own next one, and the edges'. Every call blocks for a moment. */
#pragma once

#include "bothy/internal/v1/charter.pb-c.h"
#include "common/base/map.h"
#include "proto/bus/key.h"

/* It waits in FILE.next, and is the same until it is used. */
int keys_make_next(const char *secret_key_file, struct bus_key_pair *ret_pair, struct err *err);
int keys_use_next(const char *secret_key_file, const char *public_key, struct err *err);

/* The scheduler says which edges there are. They are kept, so that a nodelet that starts without it can serve.
 * Each of these refills `edges` with those, and with the configured ones. Its values are for free(). */
void keys_load_edges(const char *state_dir, const struct map *configured, struct map *edges);
void keys_take_edges(const char *state_dir, const struct map *configured, const Bothy__Internal__V1__Cluster *cluster,
                     struct map *edges);
