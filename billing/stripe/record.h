/* Where a page's meter events are in the store, and bringing them to an end. */
#pragma once

#include "billing/job.h"
#include "billing/stripe/post.h"

#define OUTBOX_FOLDER "stripe/outbox" /* An empty object for each page, by its name. */
#define RECORDS_FOLDER "stripe/sent"  /* "<tenant>/<month in UTC>/<page's name>" */

typedef Bothy__Internal__V1__StoredMeterEvents StoredMeterEvents;

/* For a page in the outbox, by its name. It fails if Stripe should be left alone for a while. */
int record_deliver(struct job *job, struct poster *poster, const char *name, struct err *err);
