#include "billing/invoice/paper.h"

#include "billing/export/cell.h"
#include "billing/price/rating.h"
#include "billing/price/zone.h"
#include "common/base/mem.h"

typedef Bothy__V1__Invoice Invoice;

static const char style[] =
    "@page{size:auto;margin:18mm}"
    "body{font:10.5pt/1.45 system-ui,sans-serif;color:#111;background:#fff;max-width:180mm;margin:2em auto;padding:0 "
    "1em}"
    "h1{font-size:20pt;margin:0 0 .8em}h2{font-size:8.5pt;margin:0 0 .2em;color:#555;text-transform:uppercase}"
    "header{display:flex;gap:2em;margin-bottom:2em}header div{flex:1;white-space:pre-line;overflow-wrap:anywhere}"
    "table{width:100%;border-collapse:collapse}tr{break-inside:avoid}"
    "th,td{padding:.35em .5em;text-align:left;vertical-align:top;border-bottom:1px solid #ddd;overflow-wrap:anywhere}"
    "thead th{border-bottom:2px solid #111;white-space:nowrap}"
    ".n{text-align:right;white-space:nowrap;font-variant-numeric:tabular-nums}.u{white-space:nowrap}"
    ".part{break-after:avoid}.part th{padding-top:1em;font-size:9pt;color:#555}"
    ".total td{font-weight:700;border-top:2px solid "
    "#111;border-bottom:0}footer{margin-top:2em;font-size:8.5pt;color:#555}"
    "@media print{body{margin:0;padding:0;max-width:none}}";

static void put_text(struct buf *out, const char *text) {
    for (; *text; text++)
        strchr("<>&\"'", *text) ? buf_printf(out, "&#%d;", *text) : buf_append(out, slice_of(text, 1));
}

static void put_element(struct buf *out, const char *start, const char *text, const char *end) {
    buf_append(out, slice_str(start));
    put_text(out, text);
    buf_append(out, slice_str(end));
}

static void put_party(struct buf *out, const char *heading, const Bothy__V1__Party *party, const char *fallback) {
    buf_printf(out, "<div><h2>%s</h2>", heading);
    put_element(out, "<b>", party->legal_name[0] ? party->legal_name : fallback, "</b>");
    if (party->address[0]) put_element(out, "\n", party->address, "");
    if (party->tax_id[0]) put_element(out, "\nTax id: ", party->tax_id, "");
    buf_printf(out, "</div>\n");
}

static struct short_text day_of(const Invoice *invoice, int64_t second) {
    return date_text(zone_date(invoice->time_zone, second));
}

static void put_details(struct buf *out, const Invoice *invoice) {
    put_element(out, "<div><h2>Details</h2>Issued: ", day_of(invoice, invoice->issue_time->seconds).text, "");
    put_element(out, "\nMonth: ", invoice->month, "");
    put_element(out, "\nTime zone: ", invoice->time_zone, "");
    put_element(out, "\nTenant: ", invoice->tenant, "");
    if (invoice->credited_invoice[0]) put_element(out, "\nAgainst invoice: ", invoice->credited_invoice, "");
    buf_printf(out, "</div>\n");
}

static bool shares_heading(const InvoiceLine *a, const InvoiceLine *b) {
    return text_equal(a->plan, b->plan) && (!a->plan[0] || a->start_time->seconds == b->start_time->seconds);
}

static void put_heading(struct buf *out, const Invoice *invoice, const InvoiceLine *line) {
    buf_printf(out, "<tr class=part><th colspan=6>");
    if (line->plan[0]) {
        put_element(out, "Plan ", line->plan, "");
        buf_printf(out, ", version %u: %s to %s", line->plan_version, day_of(invoice, line->start_time->seconds).text,
                   day_of(invoice, line->end_time->seconds - 1).text);
    } else {
        buf_printf(out, "Credits");
    }
    buf_printf(out, "</th></tr>\n");
}

static void put_lines(struct buf *out, const Invoice *invoice) {
    put_element(out,
                "<table><thead><tr><th class=n>#<th>Description<th class=n>Quantity<th>Unit<th class=n>Unit price<th "
                "class=n>Amount (",
                invoice->currency, ")</thead>\n<tbody>\n");
    for (size_t i = 0; i < invoice->n_lines; i++) {
        const InvoiceLine *line = invoice->lines[i];
        if (i == 0 || !shares_heading(invoice->lines[i - 1], line)) put_heading(out, invoice, line);
        buf_printf(out, "<tr><td class=n>%zu", i + 1);
        put_element(out, "<td>", line->description, "");
        put_element(out, "<td class=n>", line->quantity, "");
        put_element(out, "<td class=u>", line->unit, "");
        put_element(out, "<td class=n>", line->unit_price, "");
        put_element(out, "<td class=n>", line->amount, "</tr>\n");
    }
    put_element(out, "<tr class=total><td><td colspan=4>Total, tax ", invoice->tax, "");
    put_element(out, "<td class=n>", invoice->total, " ");
    put_element(out, "", invoice->currency, "</tr>\n</tbody></table>\n");
}

void paper_put_html(struct buf *out, const Invoice *invoice) {
    const char *title = invoice->credited_invoice[0] ? "Credit note" : "Invoice";
    buf_printf(out,
               "<!doctype html>\n<html lang=en>\n<meta charset=utf-8>\n"
               "<meta name=viewport content=\"width=device-width\">\n<title>%s ",
               title);
    put_element(out, "", invoice->number, "</title>\n");
    buf_printf(out, "<style>%s</style>\n<h1>%s ", style, title);
    put_element(out, "", invoice->number, "</h1>\n<header>\n");
    put_party(out, "From", invoice->issuer, "");
    put_party(out, "To", invoice->customer, invoice->tenant);
    put_details(out, invoice);
    buf_printf(out, "</header>\n");
    put_lines(out, invoice);
    buf_printf(out, "<footer>All amounts exclude tax.");
    if (!invoice->credited_invoice[0]) {
        buf_printf(out,
                   " This covers %s up to %s. Each amount is its quantity times its unit price, rounded half away from "
                   "zero. A GiB is 2<sup>30</sup> bytes, and a month in a unit is %d hours.",
                   clock_format(timestamp_us(invoice->start_time)).text,
                   clock_format(timestamp_us(invoice->end_time)).text, HOURS_PER_MONTH);
        put_element(out, " For the seconds behind a line: <code>bothy usage export --invoice ", invoice->number,
                    " --line N</code>");
    }
    buf_printf(out, "</footer>\n</html>\n");
}

void paper_put_summary(struct buf *out, const Invoice *const *invoices, size_t count) {
    scoped(bills_free) struct bills totals = { 0 };
    buf_printf(out, "kind,number,month,tenant,legal_name,tax_id,credited_invoice,currency,total_excluding_tax\n");
    for (size_t i = 0; i < count; i++) {
        const Invoice *invoice = invoices[i];
        const char *const cells[] = { invoice->credited_invoice[0] ? "credit_note" : "invoice",
                                      invoice->number,
                                      invoice->month,
                                      invoice->tenant,
                                      invoice->customer->legal_name,
                                      invoice->customer->tax_id,
                                      invoice->credited_invoice,
                                      invoice->currency };
        for (size_t k = 0; k < COUNT_OF(cells); k++) {
            cell_put_csv(out, cells[k]);
            buf_append(out, slice_str(","));
        }
        buf_printf(out, "%s\n", invoice->total);
        bills_get(&totals, invoice->currency)->total += money_read(invoice->total);
    }
    for (const struct bill *bill = totals.items; bill < totals.items + totals.count; bill++)
        buf_printf(out, "total,,%s,,,,,%s,%s\n", invoices[0]->month, bill->currency,
                   money_text(bill->total, bill->currency).text);
}
