/* What a request may ask for, and what it gets by default. */
#pragma once

#include "scheduler/state/state.h"

int spec_check_principal_name(const char *name, struct err *err);
int spec_check_disk(const char *what, uint64_t size_bytes, struct err *err);

/* Keeps a request's project to the one that the caller's token is limited to, which is then its default. */
int spec_confine(char **project, const CallHeader *caller, struct err *err);
/* Checks the name, project, image, resources, env and labels of a draft, and fills in the defaults. Afterwards its
 * resources point to `*resources`. */
int spec_complete(Placement *draft, Bothy__V1__Resources *resources, struct err *err);

/* The old limits with those that are wanted, if any, in their place, checked. */
int spec_resize(const Bothy__V1__Resources *old, const Bothy__V1__Resources *wanted, Bothy__V1__Resources *ret_new,
                struct err *err);

bool spec_has_all(struct message_pair **have, size_t have_count, struct message_pair **want, size_t want_count);
/* The first thing that the draft, not yet completed, asks for and the workspace does not have; or NULL. */
const char *spec_difference(const Placement *draft, const Placement *existing);

/* Returns the entries of two maps, for free(), and sets *count. Where a key is in both, the added one wins. */
void *spec_merge(void *own_entries, size_t *count, void *added_entries, size_t added_count);
/* The labels that a request's `labels` and `remove_labels` leave of those. Returns their array, for free(), or NULL. */
void *spec_relabel(void *own_entries, size_t *count, const void *request, struct err *err);

/* Checks what is wanted, which may be NULL, and gives it to the draft without its `queue_timeout`. */
int spec_schedule(Placement *draft, const Scheduling *wanted, Scheduling *room, struct err *err);
