/* What the commands about money share. */
#pragma once

#include "tools/cli/remote/session.h"

/* clang-format off */
#define SELECTION_OPTIONS \
    { "workspace", "NAME", "only workspaces that have had this name or id, deleted ones too", 0 }, \
    { "project", "NAME", "only this project", 0 }, \
    { "label", "KEY=VALUE", "only what had this label at the time; may be repeated", 0 }, \
    { "api-key", "ID", "only what this API key, or a token minted from it, made", 0 }, \
    { "month", "MONTH", "a whole month, such as 2026-12", 0 }
/* clang-format on */
#define DATES_HELP \
    "TIME is a month (2026-12) or a date (2026-12-01), meaning its start in the tenant's billing time zone; or\n" \
    "RFC 3339 with an offset, an age such as 10m or 2d, or `now`.\n"

/* With SELECTION_OPTIONS, --from and --to read. Free its `labels`, even after a failure. */
int usage_query_from_args(const struct args *args, struct bothy_usage_query *query, struct err *err);

/* An amount that is not rounded, cut short for people: "12.3456 USD", or "<0.0001 USD". */
struct short_text cost_text(const char *amount, const char *currency);
void print_lines(const struct bothy_invoice_line *const *lines);
void print_document(const void *document); /* A struct bothy_document. */
