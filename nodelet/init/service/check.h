/* The readiness check of one run: its probes, and its time. Watch it before each wait, and step it after. */
#pragma once

#include "nodelet/init/process.h"
#include "nodelet/init/service/definition.h"

struct check;
struct check *check_new(const Readiness *readiness, struct err *err); /* Of a complete spec. Copies it. */

enum check_verdict {
    CHECK_PENDING,
    CHECK_PASSED,
    CHECK_FAILED,  /* *err says what was still lacking. */
    CHECK_TOO_LATE /* The run has ended, and not even its last output passes. */
};
enum check_verdict check_step(struct check *check, const struct process *run, struct err *err);
void check_watch(struct check *check, struct poller *poller);
void check_free(struct check *check); /* Accepts NULL. */
