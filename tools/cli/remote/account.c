/* `bothy billing account` and `bothy billing stripe`. */
#include "tools/cli/remote/billing.h"
#include "tools/cli/remote/commands.h"
#include "tools/cli/remote/values.h"

static void print_account(const void *result) {
    const struct bothy_account *account = result;
    scoped(drop_mem) char *address = mem_strdup(account->address);
    output_field("tenant", "%s", account->tenant);
    output_field("legal name", "%s", account->legal_name);
    for (char *rest = address, *line; (line = strsep(&rest, "\n"));) output_field("address", "%s", line);
    output_field("tax id", "%s", account->tax_id);
    output_field("stripe", "%s", account->stripe_customer_id);
    output_field("time zone", "%s", account->time_zone);
    output_field("plan", "%s, in %s", account->plan, account->currency);
    for (const struct bothy_assignment *const *at = account->assignments; *at; at++)
        output_field("assigned", "%s from %s", (*at)->plan[0] ? (*at)->plan : "the default", (*at)->start);
    for (const struct bothy_credit *const *at = account->credits; *at; at++)
        output_field("credit", "%s: %s of %s %s left%s%s", (*at)->name, (*at)->remaining, (*at)->amount,
                     (*at)->currency, (*at)->last_month[0] ? ", through " : "", (*at)->last_month);
}

static int get(struct session *session, const struct args *args) {
    return session_show(session, ASK(session, bothy_account_get), print_account);
}

const struct command account_get_command = {
    .name = "billing account get",
    .summary = "show how the tenant is billed",
    .call = get,
    .audience = FOR_A_TENANT,
};

static int update(struct session *session, const struct args *args) {
    scoped(drop_mem) const char **lines = args_values(args, "address");
    scoped(drop_mem) char *address = lines[0] ? output_join(lines, "\n") : NULL, *joined = NULL;
    scoped(drop_mem) const char **cleared = args_list(args, "clear", &joined);
    struct bothy_account_changes changes = { sizeof changes,
                                             args_value(args, "legal-name", NULL),
                                             address,
                                             args_value(args, "tax-id", NULL),
                                             args_value(args, "stripe-customer", NULL),
                                             args_value(args, "time-zone", NULL) };
    const struct {
        const char *option, **value;
    } details[] = { { "legal-name", &changes.legal_name },
                    { "address", &changes.address },
                    { "tax-id", &changes.tax_id },
                    { "stripe-customer", &changes.stripe_customer_id },
                    { "time-zone", &changes.time_zone } };
    for (const char **name = cleared; *name; name++) {
        size_t i = 0;
        while (i < COUNT_OF(details) && !text_equal(details[i].option, *name)) i++;
        if (i == COUNT_OF(details) || args_flag(args, *name))
            return err_set(session->err, ERR_INVALID_ARGUMENT, 0,
                           "--clear takes the name of another option that is not given, such as tax-id");
        *details[i].value = "";
    }
    return session_show(session, ASK(session, bothy_account_update, args->words[0], &changes), print_account);
}

const struct command account_update_command = {
    .name = "billing account update",
    .summary = "set a tenant's legal details, time zone or Stripe customer",
    .details = "Those that are not given stay. Invoices that have been issued do not change.\n",
    .options =
        (const struct command_option[]){
            { "legal-name", "TEXT", "whom its invoices are made out to", 0 },
            { "address", "LINE", "a line of its address; may be repeated", 0 },
            { "tax-id", "TEXT", "such as a VAT number", 0 },
            { "stripe-customer", "ID", "send its usage to Stripe, for this customer", 0 },
            { "time-zone", "ZONE", "where its days and months end, such as Europe/Berlin (default UTC)", 0 },
            { "clear", "LIST", "empty the details that these options set, with commas between", 0 },
            { 0 },
        },
    ONE_WORD("TENANT"),
    .call = update,
    .audience = FOR_THE_OPERATOR,
};

static int assign(struct session *session, const struct args *args) {
    return session_show(
        session,
        ASK(session, bothy_account_assign_plan, args->words[0], args->words[1], args_value(args, "from", NULL)),
        print_account);
}

const struct command account_assign_command = {
    .name = "billing account assign",
    .summary = "put a tenant on a plan",
    .details = "  bothy billing account assign acme active --from 2027-01\n\n"
               "It may start in the past, back to the last closed month, and replaces any that starts later.\n",
    .options =
        (const struct command_option[]){
            { "from", "TIME", "a month or a date in its billing time zone, or RFC 3339 (default now)", 0 }, { 0 } },
    TWO_WORDS("TENANT PLAN"),
    .call = assign,
    .audience = FOR_THE_OPERATOR,
};

static int credit(struct session *session, const struct args *args) {
    const char *const *words = args->words;
    return session_show(
        session,
        ASK(session, bothy_account_grant_credit, words[0], words[1], words[2], args_value(args, "through", NULL)),
        print_account);
}

const struct command account_credit_command = {
    .name = "billing account credit",
    .words = "TENANT CREDIT AMOUNT",
    .summary = "give a tenant credit for its next invoices",
    .details = "  bothy billing account credit acme welcome 100 --through 2027-03\n\n"
               "CREDIT is its name. AMOUNT is in the currency of the tenant's plan.\n",
    .options =
        (const struct command_option[]){ { "through", "MONTH", "the last month that may use it (default any)", 0 },
                                         { 0 } },
    .words_min = 3,
    .words_max = 3,
    .call = credit,
    .audience = FOR_THE_OPERATOR,
};

static void print_event_page(struct session *session, const struct bothy_meter_event_page *page, bool is_first) {
    struct table table = session_table(session, "TENANT HOUR METER VALUE STATE IDENTIFIER MESSAGE");
    table.hide_heading = !is_first;
    for (size_t i = 0; i < page->count; i++) {
        const struct bothy_meter_event *event = page->items[i];
        table_add(&table, "%s", event->tenant);
        table_add(&table, "%s", time_text(event->time_us).text);
        table_add(&table, "%s", event->meter);
        table_add(&table, "%ju", (uintmax_t)event->value);
        table_add(&table, "%s", event->state);
        table_add(&table, "%s", event->identifier);
        table_add(&table, "%s", event->message);
    }
    table_print(&table);
}

static void print_event_lines(const struct bothy_meter_event_page *page) {
    json_auto_t *whole = result_json(page);
    for (size_t i = 0; i < page->count; i++)
        output_json(json_incref(json_array_get(json_object_get(whole, "events"), i)));
}

static int stripe(struct session *session, const struct args *args) {
    struct bothy_stripe_query query = { sizeof query, args->words[0], NULL, args_flag(args, "unsent") };
    scoped(drop_mem) char *token = NULL;
    do {
        const struct bothy_meter_event_page *page = bothy_stripe_list(session->client, &query, &session->error);
        if (!page) return session_fail(session);
        args->json ? print_event_lines(page) : print_event_page(session, page, !token);
        free(token);
        query.page_token = token = mem_strdup(page->next_page_token);
        bothy_free(page);
    } while (token[0] && !ferror(stdout));
    return 0;
}

const struct command billing_stripe_command = {
    .name = "billing stripe",
    .words = "[MONTH]",
    .summary = "list the meter events made for Stripe, and what became of each",
    .details = "By default, those of this month in UTC. With --json, each is one line.\n",
    .options = (const struct command_option[]){ { "unsent", NULL, "leave out those that Stripe has", 0 }, { 0 } },
    .words_max = 1,
    .call = stripe,
    .audience = FOR_ANY_TENANT,
};
