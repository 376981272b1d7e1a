/* `bothy billing invoice`, `summary` and `verify`. */
#include "tools/cli/remote/billing.h"
#include "tools/cli/remote/commands.h"
#include "tools/cli/remote/values.h"

void print_lines(const struct bothy_invoice_line *const *lines) {
    struct table table = { .columns = 7 };
    table_heading(&table, "LINE PLAN DESCRIPTION QUANTITY UNIT PRICE AMOUNT");
    for (size_t i = 0; lines[i]; i++) {
        table_add(&table, "%zu", i + 1);
        table_add(&table, "%s", lines[i]->plan);
        table_add(&table, "%s", lines[i]->description);
        table_add(&table, "%s", lines[i]->quantity);
        table_add(&table, "%s", lines[i]->unit);
        table_add(&table, "%s", lines[i]->unit_price);
        table_add(&table, "%s", lines[i]->amount);
    }
    table_print(&table);
}

void print_document(const void *result) {
    const struct bothy_document *document = result;
    output_text(document->text, strlen(document->text));
}

static void add_row(struct table *table, const void *item) {
    const struct bothy_invoice *invoice = item;
    table_add(table, "%s", invoice->tenant);
    table_add(table, "%s", invoice->number);
    table_add(table, "%s", invoice->month);
    table_add(table, "%s %s", invoice->total, invoice->currency);
    table_add(table, "%s", time_text(invoice->issue_time_us).text);
    table_add(table, "%s", invoice->credited_invoice);
}

static int ls(struct session *session, const struct args *args) {
    return session_list(session, ASK(session, bothy_invoice_list, args->words[0]),
                        "TENANT NUMBER MONTH TOTAL ISSUED MENDS", add_row);
}

const struct command invoice_ls_command = {
    .name = "billing invoice ls",
    .words = "[MONTH]",
    .summary = "list the invoices and credit notes",
    .words_max = 1,
    .call = ls,
    .audience = FOR_ANY_TENANT,
};

static void print_invoice(const void *result) {
    const struct bothy_invoice *invoice = result;
    output_field("number", "%s", invoice->number);
    output_field("mends", "%s", invoice->credited_invoice);
    output_field("tenant", "%s", invoice->tenant);
    output_field("legal name", "%s", invoice->customer->legal_name);
    output_field("month", "%s in %s", invoice->month, invoice->time_zone);
    output_field("issued", "%s", time_text(invoice->issue_time_us).text);
    output_field("total", "%s %s, tax %s", invoice->total, invoice->currency, invoice->tax);
    output_line("%s", "");
    print_lines(invoice->lines);
}

static int get(struct session *session, const struct args *args) {
    if (args_flag(args, "html"))
        return session_show(session, ASK(session, bothy_invoice_render, args->words[0]), print_document);
    return session_show(session, ASK(session, bothy_invoice_get, args->words[0]), print_invoice);
}

const struct command invoice_get_command = {
    .name = "billing invoice get",
    .summary = "show an invoice or a credit note",
    .details = "`bothy usage export --invoice NUMBER --line N` gives the seconds behind a line.\n",
    .options = (const struct command_option[]){ { "html", NULL, "as a page to print", 0 }, { 0 } },
    ONE_WORD("NUMBER"),
    .call = get,
    .audience = FOR_ANY_TENANT,
};

static int credit(struct session *session, const struct args *args) {
    return session_show(session,
                        ASK(session, bothy_invoice_credit, args->words[0], args_value(args, "amount", NULL),
                            args_value(args, "reason", NULL)),
                        print_invoice);
}

const struct command invoice_credit_command = {
    .name = "billing invoice credit",
    .summary = "issue a credit note against an invoice",
    .details = "  bothy billing invoice credit INV-000042 --amount 12.50 --reason \"Outage on 3 December\"\n",
    .options =
        (const struct command_option[]){ { "amount", "AMOUNT", "in its currency (default all that is left of it)", 0 },
                                         { "reason", "TEXT", "for the customer to read; required", 0 },
                                         { 0 } },
    ONE_WORD("NUMBER"),
    .call = credit,
    .audience = FOR_THE_OPERATOR,
};

static int summary(struct session *session, const struct args *args) {
    return session_show(session, ASK(session, bothy_invoice_summarize, args->words[0]), print_document);
}

const struct command billing_summary_command = {
    .name = "billing summary",
    .summary = "print a month's invoices as CSV, with a total for each currency",
    ONE_WORD("MONTH"),
    .call = summary,
    .audience = FOR_ANY_TENANT,
};

static void print_verdict(const void *result) {
    const struct bothy_verification *verdict = result;
    for (const char *const *sentence = verdict->differences; *sentence; sentence++) output_line("%s", *sentence);
    output_line("%s %s: its %ju seconds of usage come to %s %s, and it says %s", verdict->invoice,
                verdict->matches ? "is right" : "DOES NOT MATCH", (uintmax_t)verdict->seconds,
                verdict->recomputed_total, verdict->currency, verdict->total);
}

static int verify(struct session *session, const struct args *args) {
    const struct bothy_verification *verdict = ASK(session, bothy_invoice_verify, args->words[0]);
    return session_show(session, verdict, print_verdict) < 0 ? -1 : !verdict->matches;
}

const struct command billing_verify_command = {
    .name = "billing verify",
    .summary = "work an invoice out again from its seconds",
    .details = "It exits with 1, and names the lines, if the two differ.\n",
    ONE_WORD("NUMBER"),
    .call = verify,
    .audience = FOR_ANY_TENANT,
};
