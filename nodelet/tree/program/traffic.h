/* TREE_STORE and TREE_FETCH, whose packs and memos pass through the nodelet as TreeTraffic. */
#pragma once

#include "nodelet/tree/program/cell.h"
#include "nodelet/tree/program/channel.h"

int traffic_store(const struct tree_job *job, const struct cell *cell, struct channel *channel, struct err *err);
int traffic_fetch(const struct tree_job *job, const struct cell *cell, struct channel *channel, struct err *err);
