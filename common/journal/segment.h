/* The files of a journal. A segment is named "v1-<journal id>-<first sequence>.journal": with the version and the id
 * in the name there is no header to tear. It holds records back to back, each after a head of 20 bytes: the first 8
 * bytes of the SHA-256 of all that follows them, the sequence (8 bytes) and the length (4 bytes), big-endian. */
#pragma once

#include "common/crypto.h"
#include "common/journal/journal.h"

#define SEGMENT_HEAD_BYTES 20

struct segment_name {
    char text[64];
};
struct segment_name segment_name(const char *journal_id, uint64_t first_sequence);
/* 1 for a segment's name, 0 for any other file's, or -1 for a segment of another version. */
int segment_parse_name(const char *name, char ret_id[ID_CHARS + 1], uint64_t *ret_first_sequence, struct err *err);

/* Replaces the contents of `out`. */
void segment_encode(struct journal_record record, struct buf *out);
/* 1 with the record at that offset, which borrows `scratch`; 0 if no whole and sound one is there; or -1 with errno. */
int segment_read(int fd, size_t offset, struct buf *scratch, struct journal_record *ret_record);
