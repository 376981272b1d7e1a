/* The methods of InvoiceService that are about what has been issued. */
#include "billing/books/api.h"
#include "billing/invoice/api.h"
#include "billing/invoice/drafting.h"
#include "billing/invoice/paper.h"
#include "billing/page.h"
#include "common/crypto.h"
#include "proto/replay.h"

static StoredInvoice *named_invoice(const struct job *job, struct err *err) {
    return books_get_invoice(job->billing->books, job->caller->tenant, message_get_string(job->request, "invoice"),
                             err);
}

/* ---- Reading ---- */

struct gathering {
    struct short_text month; /* Empty for all. */
    size_t count_max, count;
    Invoice **invoices;
    bool has_more;
};

static void gathering_free(struct gathering *gathering) {
    while (gathering->count) message_free(gathering->invoices[--gathering->count]);
    free(gathering->invoices);
}

static bool gather(void *ctx, const StoredInvoice *stored) {
    struct gathering *gathering = ctx;
    if (gathering->month.text[0] && !text_equal(gathering->month.text, stored->invoice->month)) return true;
    if ((gathering->has_more = gathering->count == gathering->count_max)) return false;
    gathering->invoices = mem_resize(gathering->invoices, gathering->count + 1, sizeof(void *));
    gathering->invoices[gathering->count++] = message_clone(stored->invoice);
    return true;
}

static int read_month(const char *text, struct short_text *ret_month, struct err *err) {
    uint32_t month;
    if (month_parse(text, &month, err) < 0) return -1;
    *ret_month = month_text(month);
    return 0;
}

int api_invoice_list(struct job *job, struct err *err) {
    const Bothy__V1__InvoiceServiceListRequest *request = job->request;
    scoped(gathering_free) struct gathering page = { .count_max = page_size_of(request->page_size) };
    if (request->month[0] && read_month(request->month, &page.month, err) < 0) return -1;
    if (!books_each_invoice(job->billing->books, job->caller->tenant, request->page_token, gather, &page))
        return page_refuse_token(err);
    Bothy__V1__InvoiceServiceListResponse response = BOTHY__V1__INVOICE_SERVICE_LIST_RESPONSE__INIT;
    response.n_invoices = page.count;
    response.invoices = page.invoices;
    if (page.has_more && page.count) response.next_page_token = page.invoices[page.count - 1]->number;
    return job_send(job, &response, err);
}

int api_invoice_summarize(struct job *job, struct err *err) {
    const Bothy__V1__InvoiceServiceSummarizeRequest *request = job->request;
    scoped(gathering_free) struct gathering all = { .count_max = SIZE_MAX };
    if (read_month(request->month, &all.month, err) < 0) return -1;
    books_each_invoice(job->billing->books, job->caller->tenant, "", gather, &all);
    scoped(buf_free) struct buf text = { 0 };
    paper_put_summary(&text, (const Invoice *const *)all.invoices, all.count);
    if (text.len > MESSAGE_BYTES_MAX - KIB)
        return err_set(err, ERR_TOO_BIG, 0, "the summary is over %s; list the invoices instead",
                       text_size(MESSAGE_BYTES_MAX).text);
    Bothy__V1__InvoiceServiceSummarizeResponse response = BOTHY__V1__INVOICE_SERVICE_SUMMARIZE_RESPONSE__INIT;
    response.text = (char *)buf_cstr(&text);
    return job_send(job, &response, err);
}

int api_invoice_get(struct job *job, struct err *err) {
    scoped(drop_message) StoredInvoice *stored = named_invoice(job, err);
    if (!stored) return -1;
    Bothy__V1__InvoiceServiceGetResponse response = BOTHY__V1__INVOICE_SERVICE_GET_RESPONSE__INIT;
    response.invoice = stored->invoice;
    return job_send(job, &response, err);
}

int api_invoice_render(struct job *job, struct err *err) {
    scoped(drop_message) StoredInvoice *stored = named_invoice(job, err);
    if (!stored) return -1;
    scoped(buf_free) struct buf text = { 0 };
    paper_put_html(&text, stored->invoice);
    Bothy__V1__InvoiceServiceRenderResponse response = BOTHY__V1__INVOICE_SERVICE_RENDER_RESPONSE__INIT;
    response.text = (char *)buf_cstr(&text);
    return job_send(job, &response, err);
}

/* ---- Verifying ---- */

static char *describe_line(const InvoiceLine *line) {
    if (!line) return mem_strdup("nothing");
    if (!line->meter[0]) return mem_printf("\"%s\" for %s", line->description, line->amount);
    return mem_printf("\"%s\", %s %s at %s, for %s", line->description, line->quantity, line->unit, line->unit_price,
                      line->amount);
}

/* Its words may change between versions of bothy. */
static bool has_same_figures(const InvoiceLine *issued, const InvoiceLine *recomputed) {
    InvoiceLine reworded = *recomputed;
    reworded.description = issued->description;
    return message_equal(issued, &reworded);
}

static int send_verdict(struct job *job, const Invoice *invoice, const struct bill *bill, uint64_t second_count,
                        struct err *err) {
    size_t count = MAX(invoice->n_lines, bill->line_count);
    scoped(drop_mem) char **differences = mem_alloc(count + 1, sizeof *differences);
    struct decimal total = money_text(bill->total, bill->currency);
    Bothy__V1__Verification verdict = BOTHY__V1__VERIFICATION__INIT;
    for (size_t i = 0; i < count; i++) {
        const InvoiceLine *issued = i < invoice->n_lines ? invoice->lines[i] : NULL,
                          *recomputed = i < bill->line_count ? bill->lines[i] : NULL;
        if (issued && recomputed && has_same_figures(issued, recomputed)) continue;
        scoped(drop_mem) char *was = describe_line(issued), *is = describe_line(recomputed);
        differences[verdict.n_differences++] = mem_printf("line %zu has %s, but the seconds give %s", i + 1, was, is);
    }
    verdict.invoice = invoice->number;
    verdict.currency = invoice->currency;
    verdict.total = invoice->total;
    verdict.recomputed_total = total.text;
    verdict.seconds = second_count;
    verdict.differences = differences;
    verdict.matches = !verdict.n_differences && text_equal(invoice->total, total.text);
    Bothy__V1__InvoiceServiceVerifyResponse response = BOTHY__V1__INVOICE_SERVICE_VERIFY_RESPONSE__INIT;
    response.verification = &verdict;
    int rc = job_send(job, &response, err);
    while (verdict.n_differences) free(differences[--verdict.n_differences]);
    return rc;
}

static int refuse_credit_note(const Invoice *note, struct err *err) {
    return err_set(err, ERR_INVALID_ARGUMENT, 0,
                   "%s is a credit note; name an invoice, such as the one that it mends, %s", note->number,
                   note->credited_invoice);
}

int api_invoice_verify(struct job *job, struct err *err) {
    scoped(drop_message) StoredInvoice *stored = named_invoice(job, err);
    if (!stored) return -1;
    const Invoice *invoice = stored->invoice;
    if (invoice->credited_invoice[0]) return refuse_credit_note(invoice, err);
    scoped(terms_free) struct terms terms = books_terms(job->billing->books, invoice->tenant);
    uint64_t second_count = 0;
    struct drafting drafting = { job->ledger, &terms, 0, stored->caps, stored->n_caps, &second_count };
    scoped(bills_free) struct bills bills = { 0 };
    if (month_parse(invoice->month, &drafting.month, err) < 0 || drafting_run(&drafting, &bills, err) < 0) return -1;
    struct bill *bill = bills_get(&bills, invoice->currency);
    scoped(drop_mem) struct decimal *used = mem_alloc(stored->n_credits + 1, sizeof *used);
    drafting_use_credits(&drafting, bill, stored->credits, stored->n_credits, used);
    return send_verdict(job, invoice, bill, second_count, err);
}

/* ---- Credit notes ---- */

struct mending {
    const Invoice *invoice;
    struct sha256_hex call; /* Empty if it has no idempotency key. */
    money left;
    struct short_text repeated; /* The note that this very call has issued before. */
};

static bool count_note(void *ctx, const StoredInvoice *stored) {
    struct mending *mending = ctx;
    if (!text_equal(stored->invoice->credited_invoice, mending->invoice->number)) return true;
    mending->left += money_read(stored->invoice->total);
    if (mending->call.text[0] && text_equal(stored->call_sha256, mending->call.text))
        text_copy(mending->repeated.text, stored->invoice->number);
    return true;
}

static StoredInvoice *issue_note(struct books *books, const Bothy__V1__InvoiceServiceCreditRequest *request,
                                 const struct mending *mending, struct err *err) {
    Invoice note = *mending->invoice;
    money amount = mending->left;
    if (request->amount[0] && money_parse(request->amount, note.currency, &amount, err) < 0) return NULL;
    if (amount <= 0 || amount > mending->left) {
        err_set(err, ERR_INVALID_ARGUMENT, 0, "%s has %s %s left to credit; give an amount over 0, and up to that",
                note.number, money_text(mending->left, note.currency).text, note.currency);
        return NULL;
    }
    scoped(bill_free) struct bill bill = { 0 };
    text_copy(bill.currency, note.currency);
    bill_add(&bill, LINE_KIND(CREDIT), request->reason, interval_between(note.start_time, note.end_time), -amount);
    Google__Protobuf__Timestamp now = timestamp_of_second(second_now());
    note.credited_invoice = note.number;
    note.issue_time = &now;
    note.n_lines = bill.line_count;
    note.lines = bill.lines;
    note.total = bill.lines[0]->amount;
    StoredInvoice draft = BOTHY__INTERNAL__V1__STORED_INVOICE__INIT;
    draft.invoice = &note;
    draft.call_sha256 = (char *)mending->call.text;
    return books_issue(books, &draft, err);
}

int api_invoice_credit(struct job *job, struct err *err) {
    const Bothy__V1__InvoiceServiceCreditRequest *request = job->request;
    scoped(drop_message) StoredInvoice *stored = named_invoice(job, err);
    if (!stored || name_check_text("a credit note's reason", request->reason, err) < 0) return -1;
    if (stored->invoice->credited_invoice[0]) return refuse_credit_note(stored->invoice, err);
    if (!request->reason[0])
        return err_set(err, ERR_INVALID_ARGUMENT, 0, "a credit note says why it is issued; give a reason");
    /* Keys are otherwise forgotten at a restart, which is just when a caller tries again. */
    scoped(drop_mem) char *key = replay_key(job->caller);
    struct mending mending = { stored->invoice, .left = money_read(stored->invoice->total) };
    if (key) mending.call = crypto_sha256_hex(slice_str(key));
    scoped(books_drop_pen) struct books *books = books_take_pen(job->billing->books);
    books_each_invoice(books, stored->invoice->tenant, "", count_note, &mending);
    scoped(drop_message) StoredInvoice *note = mending.repeated.text[0]
                                                   ? books_get_invoice(books, "", mending.repeated.text, err)
                                                   : issue_note(books, request, &mending, err);
    if (!note) return -1;
    Bothy__V1__InvoiceServiceCreditResponse response = BOTHY__V1__INVOICE_SERVICE_CREDIT_RESPONSE__INIT;
    response.credit_note = note->invoice;
    return job_send(job, &response, err);
}
