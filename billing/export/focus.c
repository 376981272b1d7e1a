/* FOCUS 1.2, with the two columns by which its successor names providers. A row is one meter of one resource in one
 * period. An empty cell is null. */
#include "billing/export/writer.h"
#include "billing/price/rating.h"

/* A line has these in three runs: what is the charge's own, then what is its resource's, and then its account's. */
#define CHARGE_COLUMNS \
    "ChargePeriodStart,ChargePeriodEnd,BilledCost,EffectiveCost,ContractedCost,ListCost,PricingQuantity," \
    "ConsumedQuantity," \
    "ListUnitPrice,ContractedUnitPrice,PricingUnit,ConsumedUnit,PricingCategory,SkuId,SkuPriceId,ChargeCategory," \
    "ChargeFrequency,ChargeDescription,ServiceCategory,x_Estimated"
#define RESOURCE_COLUMNS "ResourceId,ResourceName,ResourceType,SubAccountId,SubAccountName,Tags,x_State,x_ApiKey"
#define ACCOUNT_COLUMNS \
    "ChargeClass,BillingAccountId,BillingAccountName,BillingCurrency,BillingPeriodStart,BillingPeriodEnd,InvoiceId," \
    "InvoiceIssuerName,ProviderName,PublisherName,ServiceProviderName,HostProviderName,ServiceName"
#define ISSUER_COLUMNS 5

static void put_header(struct writer *writer) {
    buf_printf(&writer->out, CHARGE_COLUMNS "," RESOURCE_COLUMNS "," ACCOUNT_COLUMNS "\n");
}

static void put_cells(struct buf *out, const char *const *cells, size_t count) {
    for (size_t i = 0; i < count; i++) {
        buf_append(out, slice_str(","));
        cell_put_csv(out, cells[i]);
    }
}
#define PUT_CELLS(out, ...) put_cells(out, (const char *[]){ __VA_ARGS__ }, COUNT_OF(((const char *[]){ __VA_ARGS__ })))

static void put_account(const struct writer *writer, const Bothy__V1__Invoice *invoice, bool is_correction,
                        struct buf *out) {
    const struct charge *charge = &writer->charge;
    const Bothy__V1__Account *account = charge->terms->account->account;
    const char *name = invoice ? invoice->customer->legal_name : account->legal_name;
    const char *issuer = invoice ? invoice->issuer->legal_name : writer->issuer_name;
    struct short_text start = clock_format(invoice ? timestamp_us(invoice->start_time)
                                                   : (int64_t)charge->stretch.whole_month.start * US_PER_S);
    struct short_text end =
        clock_format(invoice ? timestamp_us(invoice->end_time) : (int64_t)charge->stretch.whole_month.end * US_PER_S);
    PUT_CELLS(out, is_correction ? "Correction" : "", account->tenant, name[0] ? name : account->tenant,
              invoice ? invoice->currency : charge->stretch.plan->currency, start.text, end.text,
              invoice ? invoice->number : "");
    for (int i = 0; i < ISSUER_COLUMNS; i++) PUT_CELLS(out, issuer);
    buf_printf(out, ",bothy\n");
}

static void begin_group(struct writer *writer, const Life *life) {
    const Placement *placement = life->placement;
    scoped(buf_free) struct buf tags = { 0 };
    if (placement->n_labels) cell_put_labels(&tags, placement);
    const char *type = life->kind == LIFE_KIND(SNAPSHOTS) ? "workspace" : life_kind_word(life);
    PUT_CELLS(&writer->after, placement->id, placement->name, type, placement->project, placement->project,
              buf_cstr(&tags), life_state_word(life), placement->api_key);
    put_account(writer, writer->charge.invoice, writer->charge.is_correction, &writer->after);
}

static void put_numbers(struct buf *out, int times, __int128 value, int places) {
    struct decimal number = { "," };
    struct slice cell = slice_of(number.text, (size_t)(decimal_put(number.text + 1, value, places, 0) - number.text));
    for (; times > 0; times--) buf_append(out, cell);
}

/* Its period, and the four costs, which are all the same. */
static void put_start(struct writer *writer, struct interval period, money cost) {
    buf_append(&writer->out, time_writer_format(&writer->start, period.start));
    buf_append(&writer->out, slice_str(","));
    buf_append(&writer->out, time_writer_format(&writer->end, period.end));
    put_numbers(&writer->out, 4, cost, MONEY_PLACES);
}

static const char *category_of(enum meter meter) {
    return meters[meter].is_storage ? "Storage" : meters[meter].measure == MEASURE_BYTES ? "Networking" : "Compute";
}

static void put_row(struct writer *writer, struct interval period, const struct row *row) {
    const struct plan *plan = writer->charge.stretch.plan;
    struct buf *out = &writer->out;
    for (const struct price *price = plan->prices; price < plan->prices + plan->price_count; price++) {
        nano quantity = charge_count(&writer->charge, price, row);
        if (!quantity) continue;
        const struct meter_facts *meter = &meters[price->meter];
        put_start(writer, interval_common(period, writer->charge.stretch.time), money_times(quantity, price->price));
        put_numbers(out, 2, quantity, NANO_PLACES);
        put_numbers(out, 2, price->price, NANO_PLACES);
        buf_printf(out, ",%s,%s,Standard,%s,%s:%u:%s,Usage,Usage-Based,%s,%s,%s", price->unit.name, price->unit.name,
                   meter->name, plan->name, plan->version, meter->name, meter->title, category_of(price->meter),
                   row->estimated ? "true" : "false");
        buf_append(out, buf_slice(&writer->after));
    }
}

const struct format focus_format = { put_header, begin_group, put_row };

static void put_other(struct writer *writer, const Bothy__V1__Invoice *invoice, const InvoiceLine *line, money amount) {
    bool is_credit =
        line->kind == LINE_KIND(CREDIT) || line->kind == LINE_KIND(ALLOWANCE) || line->kind == LINE_KIND(OVERSHOOT);
    put_start(writer, interval_between(line->start_time, line->end_time), amount);
    buf_printf(&writer->out, ",,,,,,,,,,%s,One-Time", is_credit ? "Credit" : "Adjustment");
    PUT_CELLS(&writer->out, line->description, "Compute", "", /* No resource: */ "", "", "", "", "", "", "", "");
    put_account(writer, invoice, line->kind == LINE_KIND(ADJUSTMENT) || invoice->credited_invoice[0], &writer->out);
}

void focus_put_invoice(struct writer *writer, const Bothy__V1__Invoice *invoice) {
    money rounding = 0;
    for (size_t i = 0; i < invoice->n_lines; i++) {
        const InvoiceLine *line = invoice->lines[i];
        if (line_is_of_usage(line))
            rounding += money_read(line->amount) -
                        money_times(money_read(line->quantity) / NANO_ONE, money_read(line->unit_price) / NANO_ONE);
        else
            put_other(writer, invoice, line, money_read(line->amount));
    }
    InvoiceLine line = { .description = "Rounding of the invoice's lines",
                         .start_time = invoice->start_time,
                         .end_time = invoice->end_time };
    if (rounding) put_other(writer, invoice, &line, rounding);
}
