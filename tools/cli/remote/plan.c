/* `bothy billing plan` and `bothy billing compare`. */
#include "common/base/fs.h"
#include "tools/cli/remote/billing.h"
#include "tools/cli/remote/commands.h"

#define PLAN_BYTES_MAX (16 * KIB - 8)

static void print_added(const void *result) {
    const struct bothy_plan *plan = result;
    output_line("%s version %u, in %s from %s", plan->name, plan->version, plan->currency, plan->effective);
    if (!plan->created) output_note("bothy: that version was there already");
}

static int add(struct session *session, const struct args *args) {
    const char *path = args->words[0];
    scoped(buf_free) struct buf yaml = { 0 };
    if (fs_read(AT_FDCWD, text_equal(path, "-") ? "/dev/stdin" : path, PLAN_BYTES_MAX, &yaml, session->err) < 0)
        return -1;
    if (strlen(buf_cstr(&yaml)) != yaml.len)
        return err_set(session->err, ERR_INVALID_ARGUMENT, 0,
                       "%s is not UTF-8 text, but perhaps UTF-16; save it as UTF-8", path);
    const struct bothy_plan *plan = ASK(session, bothy_plan_create, buf_cstr(&yaml));
    const char *line =
        plan ? NULL : text_after(session->err->text, "plan:"); /* The cluster has no name for the file. */
    if (line) return err_set(session->err, session->err->reason, 0, "%s:%s", path, line);
    return session_show(session, plan, print_added);
}

const struct command plan_add_command = {
    .name = "billing plan add",
    .summary = "add a price plan, or its next version, from YAML",
    .details = "FILE may be `-` for stdin. `bothy billing plan get reserved` prints one to start from.\n",
    ONE_WORD("FILE"),
    .call = add,
    .audience = FOR_THE_OPERATOR,
};

static void add_plan_row(struct table *table, const void *item) {
    const struct bothy_plan *plan = item;
    table_add(table, "%s%s", plan->name, plan->is_private ? " (private)" : "");
    table_add(table, "%u", plan->version);
    table_add(table, "%s", plan->effective);
    table_add(table, "%s", plan->currency);
    table_add(table, "%s", plan->description);
}

static int ls(struct session *session, const struct args *args) {
    return session_list(session, ASK(session, bothy_plan_list), "NAME VERSION EFFECTIVE CURRENCY DESCRIPTION",
                        add_plan_row);
}

const struct command plan_ls_command = {
    .name = "billing plan ls",
    .summary = "list every version of the price plans",
    .details = "With --all-tenants, the private ones too.\n",
    .call = ls,
    .audience = FOR_ANY_TENANT,
};

static int get(struct session *session, const struct args *args) {
    unsigned version = 0;
    if (args_number(args, "plan-version", 1, UINT32_MAX, &version, session->err) < 0) return -1;
    const struct bothy_plan_list *plans = ASK(session, bothy_plan_list);
    if (!plans) return -1;
    for (size_t i = plans->count; i-- > 0;) {
        const struct bothy_plan *plan = plans->items[i];
        if (!text_equal(plan->name, args->words[0]) || (version && plan->version != version)) continue;
        json_auto_t *all = args->json ? result_json(plans) : NULL;
        all ? output_json(json_pack("{sO}", "plan", json_array_get(json_object_get(all, "plans"), i)))
            : output_text(plan->source, strlen(plan->source));
        return 0;
    }
    return err_set(session->err, ERR_PLAN_NOT_FOUND, 0,
                   "there is no plan \"%.80s\"%s; `bothy billing plan ls` lists them", args->words[0],
                   version ? " with that version" : "");
}

const struct command plan_get_command = {
    .name = "billing plan get",
    .summary = "print a plan's YAML",
    .options =
        (const struct command_option[]){ { "plan-version", "N", "this version (default the newest)", 0 }, { 0 } },
    ONE_WORD("PLAN"),
    .call = get,
    .audience = FOR_ANY_TENANT,
};

static void add_quote_row(struct table *table, const void *item) {
    const struct bothy_quote *quote = item;
    table_add(table, "%s%s", quote->plan, quote->current ? " (current)" : "");
    table_add(table, "%s %s", quote->total, quote->currency);
}

static int compare(struct session *session, const struct args *args) {
    const struct bothy_quote_list *quotes = ASK(session, bothy_plan_compare, args->words[0]);
    if (session_list(session, quotes, "PLAN TOTAL", add_quote_row) < 0) return -1;
    for (size_t i = 0; !args->json && args_flag(args, "lines") && i < quotes->count; i++) {
        output_line("%s", "");
        output_line("Under %s:", quotes->items[i]->plan);
        print_lines(quotes->items[i]->lines);
    }
    return 0;
}

const struct command billing_compare_command = {
    .name = "billing compare",
    .words = "[MONTH]",
    .summary = "price a month of the tenant's real usage under every plan",
    .details = "By default, this month so far. Totals have allowances, tiers and minimums, and exclude tax.\n",
    .options = (const struct command_option[]){ { "lines", NULL, "show each plan's lines too", 0 }, { 0 } },
    .words_max = 1,
    .call = compare,
    .audience = FOR_A_TENANT,
};
