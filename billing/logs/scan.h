/* One bounded read of a log for a call, and the filters of that call's request. */
#pragma once

#include "billing/billing.h"
#include "billing/page.h"
#include "common/base/clock.h"

enum log_kind scan_kind(const struct call *call);
int scan_span(const struct billing *billing, const struct call *call, const void *request, struct span *span,
              struct err *err);
/* Asks for one more entry than the lister reads, to tell whether there are others. `after` is an entry's id, or "". */
void scan_start(struct lister *lister, struct span span, const char *after, bool newest_first, redis_reply_fn *found,
                void *ctx);
bool scan_wants(const struct lister *lister, struct span span, const void *line);
