#include "billing/price/rating.h"

#include "common/base/mem.h"

struct draft {
    Bothy__V1__InvoiceLineKind kind;
    const char *description;
    struct interval time;
    const struct plan *plan;   /* May be NULL. */
    const struct price *price; /* If not NULL, the next two make the amount. */
    nano quantity, unit_price;
    money amount;
};

static money add_line(struct bill *bill, struct draft draft) {
    money amount =
        money_round(draft.price ? money_times(draft.quantity, draft.unit_price) : draft.amount, bill->currency);
    if (draft.price ? draft.quantity <= 0 : !amount) return 0;
    Google__Protobuf__Timestamp start = timestamp_of_second(draft.time.start),
                                end = timestamp_of_second(draft.time.end);
    struct decimal quantity = nano_text(draft.quantity), unit_price = nano_text(draft.unit_price),
                   amount_text = money_text(amount, bill->currency);
    InvoiceLine line = BOTHY__V1__INVOICE_LINE__INIT;
    line.kind = draft.kind;
    line.description = (char *)draft.description;
    line.start_time = &start;
    line.end_time = &end;
    line.amount = amount_text.text;
    if (draft.plan) {
        line.plan = (char *)draft.plan->name;
        line.plan_version = draft.plan->version;
    }
    if (draft.price) {
        line.meter = (char *)meters[draft.price->meter].name;
        line.unit = (char *)draft.price->unit.name;
        line.quantity = quantity.text;
        line.unit_price = unit_price.text;
    }
    bill->lines = mem_resize(bill->lines, bill->line_count + 1, sizeof *bill->lines);
    bill->lines[bill->line_count++] = message_clone(&line);
    bill->total += amount;
    return amount;
}

money bill_add(struct bill *bill, Bothy__V1__InvoiceLineKind kind, const char *description, struct interval time,
               money amount) {
    return add_line(bill, (struct draft){ kind, description, time, .amount = amount });
}

/* Of a quantity, or of money. */
static __int128 prorate(__int128 monthly, const struct stretch *stretch) {
    return monthly * (stretch->time.end - stretch->time.start) /
           (stretch->whole_month.end - stretch->whole_month.start);
}

static void rate_meter(struct bill *bill, const struct stretch *stretch, const struct price *price, nano quantity) {
    const char *title = meters[price->meter].title;
    struct draft draft = { LINE_KIND(USAGE), title, stretch->time, stretch->plan, price, quantity, price->price };
    add_line(bill, draft);

    nano allowed = MIN(quantity, prorate(price->allowance, stretch));
    scoped(drop_mem) char *allowance = mem_printf("%s: allowance", title);
    draft.kind = LINE_KIND(ALLOWANCE);
    draft.description = allowance;
    draft.quantity = allowed;
    draft.unit_price = -price->price;
    add_line(bill, draft);

    for (size_t i = 0; i < price->tier_count; i++) {
        nano above = prorate(price->tiers[i].above, stretch);
        nano top = i + 1 < price->tier_count ? MIN(quantity, prorate(price->tiers[i + 1].above, stretch)) : quantity;
        scoped(drop_mem) char *tier =
            mem_printf("%s: above %s, at %s", title, nano_text(above).text, nano_text(price->tiers[i].price).text);
        draft.kind = LINE_KIND(TIER);
        draft.description = tier;
        draft.quantity = top - MAX(above, allowed);
        draft.unit_price = price->tiers[i].price - price->price;
        add_line(bill, draft);
    }
}

void bill_rate(struct bill *bill, const struct stretch *stretch, const struct quantities *quantities) {
    const struct plan *plan = stretch->plan;
    money before = bill->total;
    if (!stretch->is_assigned && quantities_are_empty(quantities)) return;
    for (const struct price *price = plan->prices; price < plan->prices + plan->price_count; price++)
        rate_meter(bill, stretch, price, price_count(price, quantities));
    money credit = MIN(prorate(plan->credit, stretch), MAX(bill->total - before, 0));
    add_line(bill, (struct draft){ LINE_KIND(CREDIT), "Credit included in the plan", stretch->time, plan,
                                   .amount = -credit });
    money shortfall = money_round(prorate(plan->minimum, stretch), bill->currency) - (bill->total - before);
    add_line(bill, (struct draft){ LINE_KIND(MINIMUM), "Top-up to the plan's minimum", stretch->time, plan,
                                   .amount = MAX(shortfall, 0) });
    bill->above_minimum += MAX(-shortfall, 0);
}

static money total_for(const struct stretch *stretch, const struct quantities *quantities) {
    scoped(bill_free) struct bill bill = { 0 };
    text_copy(bill.currency, stretch->plan->currency);
    bill_rate(&bill, stretch, quantities);
    return bill.total;
}

void bill_correct(struct bill *bill, const struct stretch *stretch, const struct quantities *before,
                  const struct quantities *late) {
    const struct plan *plan = stretch->plan;
    struct short_text month = month_text(stretch->month);
    struct quantities all = *before;
    for (enum meter meter = 0; meter < METER_COUNT; meter++) all.raw[meter] += late->raw[meter];
    money due = total_for(stretch, &all) - total_for(stretch, before);
    for (const struct price *price = plan->prices; price < plan->prices + plan->price_count; price++) {
        scoped(drop_mem) char *title = mem_printf("%s: late usage of %s", meters[price->meter].title, month.text);
        due -= add_line(bill, (struct draft){ LINE_KIND(CORRECTION), title, stretch->time, plan, price,
                                              price_count(price, late), price->price });
    }
    scoped(drop_mem) char *title =
        mem_printf("Allowances, tiers, credit and minimum of %s, with its late usage", month.text);
    add_line(bill, (struct draft){ LINE_KIND(ADJUSTMENT), title, stretch->time, plan, .amount = due });
}

void bill_free(struct bill *bill) {
    while (bill->line_count) message_free(bill->lines[--bill->line_count]);
    free(take_ptr(&bill->lines));
}

struct bill *bills_get(struct bills *bills, const char *currency) {
    for (size_t i = 0; i < bills->count; i++)
        if (text_equal(bills->items[i].currency, currency)) return &bills->items[i];
    bills->items = mem_resize(bills->items, bills->count + 1, sizeof *bills->items);
    struct bill *bill = &bills->items[bills->count++];
    *bill = (struct bill){ 0 };
    text_copy(bill->currency, currency);
    return bill;
}

void bills_free(struct bills *bills) {
    while (bills->count) bill_free(&bills->items[--bills->count]);
    free(take_ptr(&bills->items));
}
