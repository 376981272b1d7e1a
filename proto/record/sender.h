/* A sender delivers a journal of Records to billing: only those that are synced, in order, from billing's cursor, and
 * from that cursor again after any break. It is the journal's reader, and releases what billing lets it.
 * Borrows: the journal and the client, which outlive it. */
#pragma once

#include "common/journal/journal.h"
#include "proto/bus/bus.h"

struct record_sender;
/* `lost` runs when some records will never reach billing, so that the writer can repeat what later ones rely on. */
struct record_sender *record_sender_new(struct journal *journal, struct bus_client *billing, loop_fn *lost, void *ctx);
void record_sender_free(struct record_sender *sender); /* Accepts NULL. */
