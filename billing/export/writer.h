/* Turns groups into the lines of an export, and prices them. Pure. */
#pragma once

#include "billing/export/cell.h"
#include "billing/export/sheet.h"

/* What the rows of one stretch are charged as. */
struct charge {
    const struct terms *terms;
    struct stretch stretch;
    const Bothy__V1__Invoice *invoice; /* The one that bills them, if that is known. */
    bool is_correction;
    bool has_only_meter;
    enum meter only_meter;
    /* So that a stretch's rows add up to the very quantities of its invoice lines: see unit_count. */
    wide carries[METER_COUNT];
};

struct writer {
    const struct query *query;
    const char *issuer_name;
    struct charge charge;
    struct buf out;
    struct buf before, after; /* What the present group's lines have around their numbers. */
    struct time_writer start, end;
};

struct format {
    void (*put_header)(struct writer *writer);
    void (*begin_group)(struct writer *writer, const Life *life);
    void (*put_row)(struct writer *writer, struct interval period, const struct row *row);
};
extern const struct format table_format; /* CSV and JSON Lines. */
extern const struct format focus_format;

/* The quantity of one of the plan's prices in that row. */
static inline nano charge_count(struct charge *charge, const struct price *price, const struct row *row) {
    wide raw = row->quantities.raw[price->meter];
    if (!raw || (charge->has_only_meter && price->meter != charge->only_meter)) return 0;
    return unit_count(&price->unit, raw, &charge->carries[price->meter]);
}

/* What an invoice or a credit note has beside usage at list prices, its rounding included. Uses the charge's terms. */
void focus_put_invoice(struct writer *writer, const Bothy__V1__Invoice *invoice);
