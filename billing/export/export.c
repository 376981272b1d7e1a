/* One export: tenant by tenant, stretch by stretch and window by window. It holds one sheet, one table and one message,
 * however long the export is. */
#include "billing/books/api.h"
#include "billing/export/api.h"
#include "billing/export/writer.h"
#include "billing/invoice/drafting.h"

#include <zstd.h>

#define MESSAGE_BYTES (64 * KIB)
#define ZSTD_LEVEL 1

struct exporter {
    struct job *job;
    struct query query;
    const struct format *format;
    struct writer writer;
    ZSTD_CCtx *compressor; /* NULL unless it is asked for. */
    struct buf frame;
    /* The present tenant's, and window's. */
    struct terms terms;
    struct pages pages;
    struct sheet *sheet;
    struct interval window;
};

static void exporter_free(struct exporter *exporter) {
    ZSTD_freeCCtx(exporter->compressor);
    buf_free(&exporter->frame);
    buf_free(&exporter->writer.out);
    buf_free(&exporter->writer.before);
    buf_free(&exporter->writer.after);
    terms_free(&exporter->terms);
    pages_free(&exporter->pages);
}

static int send_if_over(struct exporter *exporter, size_t bytes, struct err *err) {
    struct buf *out = &exporter->writer.out;
    if (out->len <= bytes) return 0;
    Bothy__V1__UsageServiceExportResponse response = BOTHY__V1__USAGE_SERVICE_EXPORT_RESPONSE__INIT;
    response.data = bytes_of_slice(buf_slice(out));
    if (exporter->compressor) {
        size_t room = ZSTD_compressBound(out->len);
        response.data.data = buf_reserve(&exporter->frame, room);
        response.data.len =
            ZSTD_compressCCtx(exporter->compressor, response.data.data, room, out->ptr, out->len, ZSTD_LEVEL);
        if (ZSTD_isError(response.data.len))
            return err_set(err, ERR_INTERNAL, 0, "cannot compress the rows: %s", ZSTD_getErrorName(response.data.len));
    }
    int rc = job_send(exporter->job, &response, err);
    buf_consume(out, out->len);
    return rc;
}

/* ---- One window ---- */

static int add_part(void *ctx, struct part *part, struct err *err) {
    struct exporter *exporter = ctx;
    struct sheet *sheet = exporter->sheet;
    const char *key = part->entry.key.text;
    struct interval time = interval_common(exporter->window, part_time(part));
    if (sheet_is_past(sheet, key)) return 0;
    if (!query_reaches(&exporter->query, part->life) || !sheet_open(sheet, key, part->life, time)) return 1;
    struct usage usage;
    if (sheet->period_seconds < SECONDS_PER_HOUR) {
        if (part_read(part, time, sheet_add_sample, sheet, err) < 0) return -1;
    } else {
        if (part_sum(part, time, &usage, err) < 0) return -1;
        if (usage.duration_us || usage.totals[TOTAL_CPU_US]) sheet_add_usage(sheet, time.start, &usage);
    }
    sheet_close(sheet);
    return 1;
}

static int write_group(struct exporter *exporter, const struct group *group, struct err *err) {
    struct writer *writer = &exporter->writer;
    const struct sheet *sheet = exporter->sheet;
    buf_consume(&writer->before, writer->before.len);
    buf_consume(&writer->after, writer->after.len);
    exporter->format->begin_group(writer, group->life);
    for (size_t i = 0; i < group->count; i++) {
        const struct row *row = &group->rows[i];
        uint64_t start = sheet->start_second + (group->first + i) * sheet->period_seconds;
        if (!row->used || (writer->charge.has_only_meter && !row->quantities.raw[writer->charge.only_meter])) continue;
        exporter->format->put_row(writer, (struct interval){ start, start + sheet->period_seconds }, row);
        if (send_if_over(exporter, MESSAGE_BYTES, err) < 0) return -1;
    }
    return 0;
}

static struct interval window_at(const struct exporter *exporter, uint64_t second) {
    uint64_t hour_start = second - second % SECONDS_PER_HOUR;
    switch (exporter->query.period) {
    case USAGE_PERIOD(MONTH): return exporter->writer.charge.stretch.whole_month;
    case USAGE_PERIOD(DAY): return terms_day_at(&exporter->terms, second);
    default: return (struct interval){ hour_start, hour_start + SECONDS_PER_HOUR };
    }
}

/* Of the window in which the range starts. Leaves the part that it has covered in `window`. */
static int export_window(struct exporter *exporter, struct range range, struct err *err) {
    const struct query *query = &exporter->query;
    struct interval whole = window_at(exporter, range.time.start);
    uint64_t period_seconds = query->period == USAGE_PERIOD(SECOND)   ? 1
                              : query->period == USAGE_PERIOD(MINUTE) ? 60
                                                                      : whole.end - whole.start;
    scoped(sheet_free) struct sheet sheet = { query, whole.start, period_seconds };
    exporter->sheet = &sheet;
    exporter->window = range.time = interval_common(whole, range.time);
    int rc;
    do {
        scoped(drop_mem) char *first_key = sheet_first_key(&sheet);
        struct scan scan = { range, &query->selection, first_key };
        rc = ledger_scan(exporter->job->ledger, &exporter->pages, scan, add_part, exporter, err);
        MAP_FOREACH(entry, &sheet.groups) rc = rc ?: write_group(exporter, entry->value, err);
    } while (rc == 0 && sheet_turn(&sheet));
    exporter->sheet = NULL;
    return rc;
}

/* ---- One tenant ---- */

/* `charge` has all but the terms and the stretch. */
static int export_range(struct exporter *exporter, struct range range, struct charge charge, struct err *err) {
    pages_free(&exporter->pages);
    if (ledger_list(exporter->job->ledger, terms_tenant(&exporter->terms), range, &exporter->pages, err) < 0) return -1;
    struct charge *present = &exporter->writer.charge;
    *present = charge;
    for (; (range.time.start = pages_first_second(&exporter->pages, range)) < range.time.end;
         range.time.start = exporter->window.end) {
        if (range.time.start >= present->stretch.time.end) {
            *present = charge;
            present->terms = &exporter->terms;
            present->stretch = terms_stretch(&exporter->terms, range.time.start);
        }
        struct range within = range;
        within.time = interval_common(range.time, present->stretch.time);
        if (export_window(exporter, within, err) < 0) return -1;
    }
    return 0;
}

static int export_line(struct exporter *exporter, const Invoice *invoice, const InvoiceLine *line, struct err *err) {
    struct charge charge = { .invoice = invoice, .is_correction = line->kind == LINE_KIND(CORRECTION) };
    struct range range;
    if ((charge.has_only_meter = exporter->query.line) && meter_parse(line->meter, &charge.only_meter, err) < 0)
        return -1;
    if (drafting_range_of_line(&exporter->terms, invoice, line, &range, err) < 0) return -1;
    return export_range(exporter, range, charge, err);
}

/* Each stretch once, though it has a line for each meter; and in FOCUS what else the invoice has. */
static int export_invoice(struct exporter *exporter, const Invoice *invoice, struct err *err) {
    const InvoiceLine *last = NULL;
    for (size_t i = 0; i < invoice->n_lines; i++) {
        const InvoiceLine *line = invoice->lines[i];
        if (!line_is_of_usage(line) || (last && last->start_time->seconds == line->start_time->seconds)) continue;
        if (export_line(exporter, invoice, last = line, err) < 0) return -1;
    }
    exporter->writer.charge.terms = &exporter->terms;
    if (exporter->format == &focus_format && query_is_of_whole_tenants(&exporter->query))
        focus_put_invoice(&exporter->writer, invoice);
    return 0;
}

static int export_named_invoice(struct exporter *exporter, struct err *err) {
    struct books *books = exporter->job->billing->books;
    const struct query *query = &exporter->query;
    scoped(drop_message) StoredInvoice *stored = books_get_invoice(books, query->caller->tenant, query->invoice, err);
    if (!stored) return -1;
    const Invoice *invoice = stored->invoice;
    exporter->terms = books_terms(books, invoice->tenant);
    if (!query->line) return export_invoice(exporter, invoice, err);
    if (query->line > invoice->n_lines || !line_is_of_usage(invoice->lines[query->line - 1]))
        return err_set(err, ERR_INVALID_ARGUMENT, 0,
                       "line %u of %s is not one of usage; `bothy billing invoice get %s` numbers them", query->line,
                       invoice->number, invoice->number);
    return export_line(exporter, invoice, invoice->lines[query->line - 1], err);
}

/* FOCUS says what was billed. So a whole closed month is its invoices and credit notes, and a part of one leaves out
 * what came late, which belongs to a later month. */
static int export_closed_month(struct exporter *exporter, const struct closing *closing, struct interval time,
                               struct err *err) {
    struct books *books = exporter->job->billing->books;
    const char *tenant = terms_tenant(&exporter->terms);
    struct interval month = terms_month(&exporter->terms, closing->month);
    if (time.start > month.start || time.end < month.end || !closing->complete ||
        !(exporter->query.caller->scopes & SCOPE_BILLING))
        return export_range(exporter, (struct range){ interval_common(time, month), 0, closing->seal },
                            (struct charge){ 0 }, err);
    scoped(map_drop) struct map numbers = { 0 };
    drafting_list_issued(books, tenant, closing->month, &numbers);
    MAP_FOREACH(entry, &numbers) {
        scoped(drop_message) StoredInvoice *stored = books_get_invoice(books, tenant, entry->key, err);
        if (!stored || export_invoice(exporter, stored->invoice, err) < 0) return -1;
    }
    return 0;
}

static int export_tenant(struct exporter *exporter, const char *tenant, uint64_t end_second, struct err *err) {
    terms_free(&exporter->terms);
    exporter->terms = books_terms(exporter->job->billing->books, tenant);
    const struct terms *terms = &exporter->terms;
    struct interval time;
    if (query_time(&exporter->query, terms, (struct interval){ 0, end_second }, &time, err) < 0) return -1;
    if (exporter->format == &focus_format) {
        for (const struct closing *closing = terms->closings; closing < terms->closings + terms->closing_count;
             closing++) {
            struct interval common = interval_common(time, terms_month(terms, closing->month));
            if (common.start < common.end && export_closed_month(exporter, closing, time, err) < 0) return -1;
        }
        time = interval_common(time, (struct interval){ terms_open_from(terms), UINT64_MAX });
    }
    return export_range(exporter, (struct range){ time, 0, EVERY_PAGE }, (struct charge){ 0 }, err);
}

static int export_tenants(struct exporter *exporter, struct err *err) {
    struct job *job = exporter->job;
    uint64_t end_second = second_now() + 1;
    if (job->caller->tenant[0]) return export_tenant(exporter, job->caller->tenant, end_second, err);
    scoped(map_drop) struct map tenants = { 0 };
    if (drafting_list_tenants(job, &tenants, err) < 0) return -1;
    MAP_FOREACH(entry, &tenants)
        if (export_tenant(exporter, entry->key, end_second, err) < 0) return -1;
    return 0;
}

int api_usage_export(struct job *job, struct err *err) {
    scoped(exporter_free) struct exporter exporter = { job };
    if (query_read(job->request, job->caller, &exporter.query, err) < 0) return -1;
    const Bothy__V1__UsageServiceExportRequest *request = job->request;
    if (request->compress && !(exporter.compressor = ZSTD_createCCtx())) abort(); /* Out of memory. */
    exporter.format = exporter.query.format == USAGE_FORMAT(FOCUS) ? &focus_format : &table_format;
    exporter.writer = (struct writer){ &exporter.query, job->billing->settings->issuer_name };
    exporter.format->put_header(&exporter.writer);
    if ((exporter.query.invoice[0] ? export_named_invoice(&exporter, err) : export_tenants(&exporter, err)) < 0)
        return -1;
    return send_if_over(&exporter, 0, err);
}
