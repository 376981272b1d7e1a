/* The job that moves sealed pages to the store. Every page is written, then the seal is recorded, and only then does
 * Redis let go. A crash at any point leaves work that the next round does again, with the same bytes. */
#pragma once

#include "billing/job.h"

#define SEAL_DOCUMENT "seal"
typedef Bothy__Internal__V1__StoredSeal StoredSeal;

struct move {
    StoredSeal *seal;
    struct seal earlier; /* The last that was recorded. Its pages are in the store, whatever Redis has of them. */
    bool is_recorded;    /* Set by the job. */
};
int move_pages(struct job *job, struct err *err); /* Its input is a struct move. */
