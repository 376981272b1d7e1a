/* UsageService. */
#include "tools/sdk/c/calls/request.h"

static int ask(struct bothy *client, const struct bothy_usage_query *given, struct err *err) {
    scoped(pool_free) struct pool pool = { 0 };
    Bothy__V1__UsageServiceExportRequest request = BOTHY__V1__USAGE_SERVICE_EXPORT_REQUEST__INIT;
    struct bothy_usage_query query;
    if (options_read(&query, given, err) < 0 || request_set_word(&request, "period", query.period, err) < 0 ||
        request_set_word(&request, "format", query.format, err) < 0)
        return -1;
    request.workspace = (char *)query.workspace;
    request.project = (char *)query.project;
    request.start_time = request_time(&pool, query.start_time_us);
    request.end_time = request_time(&pool, query.end_time_us);
    if (client_begin(client, METHOD_USAGE_EXPORT, &request, err) < 0) return -1;
    call_finish(client_call(client));
    return 0;
}

static int pass_on(struct bothy *client, bothy_write_fn *write, void *context, struct err *err) {
    const Bothy__V1__UsageServiceExportResponse *response;
    int got;
    while ((got = client_receive(client, &response, err)) > 0)
        if (response->data.len && write(context, response->data.data, response->data.len) != 0)
            return err_set(err, ERR_CANCELED, 0, "the program's callback cancelled the export");
    return got;
}

int bothy_usage_export(struct bothy *client, const struct bothy_usage_query *query, bothy_write_fn *write,
                       void *context, struct bothy_error *error) {
    struct err err;
    int rc = ask(client, query, &err) < 0 ? -1 : pass_on(client, write, context, &err);
    return client_end(client, rc, &err, error);
}
