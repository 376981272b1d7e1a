/* InvoiceService. */
#include "tools/sdk/c/calls/invoice.h"

#include "tools/sdk/c/calls/request.h"

static void describe_invoice_line(struct pool *pool, const void *message, const void *response, void *item) {
    const Bothy__V1__InvoiceLine *from = message;
    *(struct bothy_invoice_line *)item = (struct bothy_invoice_line){
        .description = from->description,
        .plan = from->plan,
        .meter = from->meter,
        .quantity = from->quantity,
        .unit = from->unit,
        .unit_price = from->unit_price,
        .amount = from->amount,
        .plan_version = from->plan_version,
        .start_time_us = result_time_us(from->start_time),
        .end_time_us = result_time_us(from->end_time),
        .kind = result_word(pool, &bothy__v1__invoice_line_kind__descriptor, (int)from->kind),
    };
}

const struct result_type invoice_line_type = { sizeof(struct bothy_invoice_line), describe_invoice_line };

static void describe_party(struct pool *pool, const void *message, const void *response, void *item) {
    const Bothy__V1__Party *from = message;
    *(struct bothy_party *)item = (struct bothy_party){
        .legal_name = from->legal_name,
        .address = from->address,
        .tax_id = from->tax_id,
    };
}

static const struct result_type party_type = { sizeof(struct bothy_party), describe_party };

static const Bothy__V1__Party nobody = BOTHY__V1__PARTY__INIT;

static void describe_invoice(struct pool *pool, const void *message, const void *response, void *item) {
    const Bothy__V1__Invoice *from = message;
    *(struct bothy_invoice *)item = (struct bothy_invoice){
        .number = from->number,
        .tenant = from->tenant,
        .month = from->month,
        .time_zone = from->time_zone,
        .currency = from->currency,
        .total = from->total,
        .tax = from->tax,
        .credited_invoice = from->credited_invoice,
        .start_time_us = result_time_us(from->start_time),
        .end_time_us = result_time_us(from->end_time),
        .issue_time_us = result_time_us(from->issue_time),
        .issuer = result_member(pool, from->issuer ?: &nobody, &party_type),
        .customer = result_member(pool, from->customer ?: &nobody, &party_type),
        .lines = result_members(pool, from, "lines", &invoice_line_type),
    };
}

static const struct result_type invoice_type = { sizeof(struct bothy_invoice), describe_invoice };

static void describe_late_node(struct pool *pool, const void *message, const void *response, void *item) {
    const Bothy__V1__LateNode *from = message;
    *(struct bothy_late_node *)item = (struct bothy_late_node){
        .node = from->node,
        .delivered_time_us = result_time_us(from->delivered_time),
    };
}

static const struct result_type late_node_type = { sizeof(struct bothy_late_node), describe_late_node };

static void describe_closing(struct pool *pool, const void *message, const void *response, void *item) {
    const Bothy__V1__InvoiceServiceCloseResponse *from = message;
    *(struct bothy_closing *)item = (struct bothy_closing){
        .late_nodes = result_members(pool, from, "late_nodes", &late_node_type),
    };
}

static const struct result_type closing_type = { sizeof(struct bothy_closing), describe_closing };

struct closer {
    bothy_invoice_fn *on_invoice;
    void *context;
    const struct bothy_closing *closing;
};

static int take_response(void *ctx, const void *message, struct err *err) {
    struct closer *closer = ctx;
    const Bothy__V1__InvoiceServiceCloseResponse *response = message;
    if (!closer->closing) closer->closing = result_part(response, &closing_type);
    if (!response->invoice || !closer->on_invoice) return 0;
    const struct bothy_invoice *invoice = result_part(response->invoice, &invoice_type);
    return result_handed(invoice, closer->on_invoice(closer->context, invoice), err);
}

const struct bothy_closing *bothy_invoice_close(struct bothy *client, const char *month,
                                                const struct bothy_close_options *given, bothy_invoice_fn *on_invoice,
                                                void *context, struct bothy_error *error) {
    scoped(pool_free) struct pool pool = { 0 };
    Bothy__V1__InvoiceServiceCloseRequest request = BOTHY__V1__INVOICE_SERVICE_CLOSE_REQUEST__INIT;
    struct bothy_close_options options;
    struct err err;
    if (options_read(&options, given, &err) < 0) return client_refuse(client, &err, error);
    request.month = request_text(&pool, month);
    request.dry_run = options.dry_run;
    struct closer closer = { on_invoice, context };
    if (client_stream(client, METHOD_INVOICE_CLOSE, &request, take_response, &closer, error) < 0) {
        bothy_free(closer.closing);
        return NULL;
    }
    err_set(&err, ERR_MALFORMED, 0, "the cluster sent no answer");
    return closer.closing ?: client_refuse(client, &err, error);
}

const struct bothy_invoice_list *bothy_invoice_list(struct bothy *client, const char *month,
                                                    struct bothy_error *error) {
    scoped(pool_free) struct pool pool = { 0 };
    Bothy__V1__InvoiceServiceListRequest request = BOTHY__V1__INVOICE_SERVICE_LIST_REQUEST__INIT;
    request.month = request_text(&pool, month);
    return client_list(client, METHOD_INVOICE_LIST, &request, &invoice_type, error);
}

const struct bothy_invoice *bothy_invoice_get(struct bothy *client, const char *invoice, struct bothy_error *error) {
    scoped(pool_free) struct pool pool = { 0 };
    Bothy__V1__InvoiceServiceGetRequest request = BOTHY__V1__INVOICE_SERVICE_GET_REQUEST__INIT;
    request.invoice = request_text(&pool, invoice);
    return client_get(client, METHOD_INVOICE_GET, &request, &invoice_type, error);
}

static void describe_document(struct pool *pool, const void *message, const void *response, void *item) {
    *(struct bothy_document *)item = (struct bothy_document){ message_get_string(message, "text") };
}

static const struct result_type document_type = { sizeof(struct bothy_document), describe_document };

const struct bothy_document *bothy_invoice_render(struct bothy *client, const char *invoice,
                                                  struct bothy_error *error) {
    scoped(pool_free) struct pool pool = { 0 };
    Bothy__V1__InvoiceServiceRenderRequest request = BOTHY__V1__INVOICE_SERVICE_RENDER_REQUEST__INIT;
    request.invoice = request_text(&pool, invoice);
    return client_get(client, METHOD_INVOICE_RENDER, &request, &document_type, error);
}

const struct bothy_document *bothy_invoice_summarize(struct bothy *client, const char *month,
                                                     struct bothy_error *error) {
    scoped(pool_free) struct pool pool = { 0 };
    Bothy__V1__InvoiceServiceSummarizeRequest request = BOTHY__V1__INVOICE_SERVICE_SUMMARIZE_REQUEST__INIT;
    request.month = request_text(&pool, month);
    return client_get(client, METHOD_INVOICE_SUMMARIZE, &request, &document_type, error);
}

static void describe_verification(struct pool *pool, const void *message, const void *response, void *item) {
    const Bothy__V1__Verification *from = message;
    *(struct bothy_verification *)item = (struct bothy_verification){
        .invoice = from->invoice,
        .currency = from->currency,
        .total = from->total,
        .recomputed_total = from->recomputed_total,
        .seconds = from->seconds,
        .matches = from->matches,
        .differences = result_strings(pool, from->differences, from->n_differences),
    };
}

static const struct result_type verification_type = { sizeof(struct bothy_verification), describe_verification };

const struct bothy_verification *bothy_invoice_verify(struct bothy *client, const char *invoice,
                                                      struct bothy_error *error) {
    scoped(pool_free) struct pool pool = { 0 };
    Bothy__V1__InvoiceServiceVerifyRequest request = BOTHY__V1__INVOICE_SERVICE_VERIFY_REQUEST__INIT;
    request.invoice = request_text(&pool, invoice);
    return client_get(client, METHOD_INVOICE_VERIFY, &request, &verification_type, error);
}

const struct bothy_invoice *bothy_invoice_credit(struct bothy *client, const char *invoice, const char *amount,
                                                 const char *reason, struct bothy_error *error) {
    scoped(pool_free) struct pool pool = { 0 };
    Bothy__V1__InvoiceServiceCreditRequest request = BOTHY__V1__INVOICE_SERVICE_CREDIT_REQUEST__INIT;
    request.invoice = request_text(&pool, invoice);
    request.amount = request_text(&pool, amount);
    request.reason = request_text(&pool, reason);
    return client_get(client, METHOD_INVOICE_CREDIT, &request, &invoice_type, error);
}
