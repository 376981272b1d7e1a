/* `bothy billing close`. */
#include "common/base/date.h"
#include "common/base/fs.h"
#include "tools/cli/remote/billing.h"
#include "tools/cli/remote/commands.h"
#include "tools/cli/remote/values.h"

#include <errno.h>

/* Keeps the API's JSON of each. */
static int collect(void *invoices, const struct bothy_invoice *invoice) {
    return json_array_append_new(invoices, result_json(invoice));
}

static const char *field_of(const json_t *invoice, const char *name) {
    return json_string_value(json_object_get(invoice, name)) ?: "";
}

static void print_invoices(const json_t *invoices, bool is_dry_run) {
    struct table table = { .columns = 4, .hide_first = is_dry_run };
    table_heading(&table, "NUMBER TENANT LINES TOTAL");
    for (size_t i = 0; i < json_array_size(invoices); i++) {
        const json_t *invoice = json_array_get(invoices, i);
        table_add(&table, "%s", field_of(invoice, "number"));
        table_add(&table, "%s", field_of(invoice, "tenant"));
        table_add(&table, "%zu", json_array_size(json_object_get(invoice, "lines")));
        table_add(&table, "%s %s", field_of(invoice, "total"), field_of(invoice, "currency"));
    }
    table_print(&table);
}

static void warn_of_late_nodes(const struct bothy_closing *closing) {
    for (const struct bothy_late_node *const *at = closing->late_nodes; *at; at++)
        output_note("bothy: the node %s has delivered no usage%s%s; what it has for this month will be a correction in "
                    "the next",
                    (*at)->node, (*at)->delivered_time_us ? " since " : "",
                    (*at)->delivered_time_us ? time_text((*at)->delivered_time_us).text : "");
}

/* They can be had again, so nothing is synced. */
static int write_file(const char *dir, const char *name, const char *suffix, const char *text, struct err *err) {
    if (!name[0] || name[strspn(name, "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-")])
        return err_set(err, ERR_MALFORMED, 0, "the cluster sent \"%.60s\" for an invoice's number", name);
    scoped(drop_mem) char *path = mem_printf("%s/%s.%s", dir, name, suffix);
    scoped(drop_fd) int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0666);
    return fd >= 0 && fs_write_all(fd, slice_str(text)) == 0
               ? 0
               : err_set(err, ERR_INTERNAL, errno, "cannot write %s", path);
}

static int write_document(struct session *session, const struct bothy_document *document, const char *dir,
                          const char *name, const char *suffix) {
    int rc = document ? write_file(dir, name, suffix, document->text, session->err) : session_fail(session);
    bothy_free(document);
    return rc;
}

static int write_files(struct session *session, const json_t *invoices, const char *month, const char *dir) {
    if (fs_make_dirs(AT_FDCWD, dir, 0777, session->err) < 0) return -1;
    for (size_t i = 0; i < json_array_size(invoices); i++) {
        const json_t *invoice = json_array_get(invoices, i);
        const char *number = field_of(invoice, "number");
        scoped(drop_mem) char *json = json_dumps(invoice, JSON_INDENT(2)), *text = mem_printf("%s\n", json);
        if (write_file(dir, number, "json", text, session->err) < 0 ||
            write_document(session, bothy_invoice_render(session->client, number, &session->error), dir, number,
                           "html") < 0)
            return -1;
    }
    return write_document(session, bothy_invoice_summarize(session->client, month, &session->error), dir, "summary",
                          "csv");
}

static int close_month(struct session *session, const struct args *args) {
    struct bothy_close_options options = { sizeof options, args_flag(args, "dry-run") };
    uint32_t month;
    if (month_parse(args->words[0], &month, session->err) < 0) return -1;
    if (options.dry_run && args_flag(args, "output"))
        return err_set(session->err, ERR_INVALID_ARGUMENT, 0,
                       "a dry run writes no files; --json prints its invoices whole");
    scoped(drop_mem) char *default_dir = mem_printf("invoices-%s", month_text(month).text);
    const char *dir = args_value(args, "output", default_dir);
    json_auto_t *invoices = json_array();
    const struct bothy_closing *closing =
        ASK(session, bothy_invoice_close, args->words[0], &options, collect, invoices);
    if (!closing) return -1;
    if (!options.dry_run && write_files(session, invoices, args->words[0], dir) < 0)
        return err_wrap(session->err, "the month is closed, but its files are not all written, so run this again");
    if (args->json) {
        json_auto_t *first = result_json(closing);
        output_json(json_pack("{sOsO}", "invoices", invoices, "lateNodes", json_object_get(first, "lateNodes")));
        return 0;
    }
    print_invoices(invoices, options.dry_run);
    warn_of_late_nodes(closing);
    options.dry_run
        ? output_note("bothy: this was a dry run, and nothing was issued")
        : output_note("bothy: %s is closed; its invoices and summary.csv are in %s", month_text(month).text, dir);
    return 0;
}

const struct command billing_close_command = {
    .name = "billing close",
    .summary = "issue a month's invoices, and write them out",
    .details = "  bothy billing close 2026-12 --dry-run\n"
               "  bothy billing close 2026-12\n\n"
               "It writes each invoice as JSON and HTML, and summary.csv. Invoices never change. Run it again after a\n"
               "failure, or to get the files again: it issues only what is missing. Months are closed in order.\n",
    .options =
        (const struct command_option[]){
            { "dry-run", NULL, "only show what each tenant would get, and which nodes have undelivered usage", 0 },
            { "output", "DIR", "where the files go (default invoices-MONTH)", 'o' },
            { 0 },
        },
    ONE_WORD("MONTH"),
    .call = close_month,
    .audience = FOR_THE_OPERATOR,
};
