/* Delivers usage to Stripe as meter events: one for each meter of each page, once that is in the store and can no
 * longer change. A page waits in the outbox until each of its events has an end, and the record of them stays for good.
 */
#pragma once

#include "billing/job.h"

struct stripe *stripe_new(struct billing *billing, struct err *err);
void stripe_free(struct stripe *stripe); /* After the jobs have stopped. Accepts NULL, as does the next. */
void stripe_wake(struct stripe *stripe); /* The outbox may have grown. */

/* For a job: puts the page in the outbox, if Stripe is set up and the tenant has a customer's id. */
int stripe_queue(struct billing *billing, const char *tenant, struct page page, struct err *err);

job_fn api_stripe_list;
