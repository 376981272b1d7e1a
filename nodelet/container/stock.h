/* Blank containers, made ahead for the sandboxes that are likely to come.
 *
 * A shape is a tenant, an image and limits. One that has been asked for twice gets a blank container, and one more each
 * time that none is ready. So a blank is in its tenant's cgroups from the start, has run nothing but init, and serves
 * one sandbox. The shapes that were used last have the room, and one that is not used for a while loses its blanks. */
#pragma once

#include "nodelet/container/container.h"

struct stock;

struct stock *stock_new(struct runtime *runtime, uint64_t most, uint64_t lifetime_ms);
void stock_free(struct stock *stock); /* Removes its containers. Accepts NULL. */

/* Notes the demand, and gives up a container that fits, if it has one. That may still be starting. */
struct container *stock_take(struct stock *stock, const struct container_spec *spec);
/* A sandbox has ended, so to make another now delays nobody. */
void stock_hurry(struct stock *stock);
