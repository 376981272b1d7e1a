/* The methods that a helper answers: an ordinary command in the workspace, which runs the programs in programs/ on the
 * image's own Python. They are sent with each call, so they work in any image that has Python, and are never older than
 * the edge. A helper is the tenant's code, and nothing that it says is trusted. */
#pragma once

#include "edge/errand/errand.h"

errand_fn *helper_of(enum method_id method); /* NULL for any other method. */

/* ---- For this folder ---- */

/* Takes each line that a helper writes, which is JSON. */
typedef int helper_line_fn(void *ctx, struct slice line, struct err *err);
/* Runs `module`.`action` on the errand's request and `more`, which it takes and which may be NULL. */
int helper_run(struct errand *errand, const char *module, const char *action, json_t *more, helper_line_fn *take,
               void *ctx, struct err *err);
/* The same, with the method's own name as the action, and its lines as the responses. */
int helper_answer(struct errand *errand, const char *module, json_t *more, struct err *err);

const char *programs_launcher(void);
json_t *programs_json(void); /* Their texts, by name. The caller owns it. */

errand_fn browser_open, browser_screenshot;
