/* The places for the index at the front of the spool's file. Two are written in turn and never synced, so a write that
 * is cut short leaves the one before. The third is written and synced when the workspace stops, so a power cut that
 * tears both of the others still leaves what there was then. Start with { .fd = ... }. */
#pragma once

#include "nodelet/init/spool.h"

#define SLOTS_FORMAT_VERSION 1
#define SLOTS_COUNT 3
#define SLOTS_CONTENT_BYTES_MAX (SPOOL_FRONT_BYTES / SLOTS_COUNT - 4 * KIB)

struct slots {
    int fd;
    uint64_t sequence; /* Private: of the newest. */
};

/* Appends the newest content that is whole and of this version. False if there is none. */
bool slots_read(struct slots *slots, struct buf *out);
/* A durable write syncs the whole file. Returns -1 with errno set. */
int slots_write(struct slots *slots, struct slice content, bool durably);
