/* `bothy budget`. */
#include "tools/cli/remote/billing.h"
#include "tools/cli/remote/commands.h"
#include "tools/cli/remote/values.h"

static const char *standing_of(const struct bothy_budget *budget, struct short_text *room) {
    uint32_t percent = 0;
    for (const struct bothy_budget_alert *const *alert = budget->alerts; *alert; alert++) percent = (*alert)->percent;
    (void)snprintf(room->text, sizeof room->text, "past %u%%", percent);
    return budget->holding ? "holding" : percent == 100 ? "exhausted" : percent ? room->text : "ok";
}

static char *scope_of(const struct bothy_budget *budget) {
    scoped(buf_free) struct buf text = { 0 };
    if (budget->project[0]) buf_printf(&text, ", project %s", budget->project);
    if (budget->workspace[0]) buf_printf(&text, ", workspace %s", budget->workspace);
    for (const char *const *pair = budget->labels; *pair; pair++) buf_printf(&text, ", %s", *pair);
    return mem_strdup(text.len ? buf_cstr(&text) + 2 : "the tenant");
}

static void add_row(struct table *table, const void *item) {
    const struct bothy_budget *budget = item;
    scoped(drop_mem) char *scope = scope_of(budget);
    struct short_text room;
    table_add(table, "%s", budget->name);
    table_add(table, "%s", budget->spent[0] ? cost_text(budget->spent, budget->currency).text : "counting");
    table_add(table, "%s %s", budget->amount, budget->currency);
    table_add(table, "%s", budget->period);
    table_add(table, "%s%s", budget->hard ? "hard" : "alerts", budget->by_operator ? " (operator's)" : "");
    table_add(table, "%s", standing_of(budget, &room));
    table_add(table, "%s", scope);
}

#define HEADING "NAME SPENT AMOUNT PERIOD KIND STATE COVERS"

/* Ends with 0. For free(). */
static uint32_t *percents_from_args(const struct args *args, struct err *err) {
    scoped(drop_mem) char *joined = NULL;
    scoped(drop_mem) const char **items = args_list(args, "alert", &joined);
    size_t count = 0;
    while (items[count]) count++;
    scoped(drop_mem) uint32_t *percents = mem_alloc(count + 1, sizeof *percents);
    for (size_t i = 0; i < count; i++) {
        size_t len = strlen(items[i]);
        scoped(drop_mem) char *digits = mem_copy(items[i], len - (items[i][len - 1] == '%'));
        uint64_t percent;
        if (!text_parse_u64(digits, &percent) || percent < 1 || percent > 100) {
            err_set(err, ERR_INVALID_ARGUMENT, 0, "--alert: \"%.40s\" is not a whole percentage from 1 to 100",
                    items[i]);
            return NULL;
        }
        percents[i] = (uint32_t)percent;
    }
    return take_ptr(&percents);
}

static int set(struct session *session, const struct args *args) {
    scoped(drop_mem) const char **labels = args_values(args, "label");
    scoped(drop_mem) uint32_t *percents = percents_from_args(args, session->err);
    if (!percents) return -1;
    struct bothy_budget_options options = { .size = sizeof options,
                                            .project = args_value(args, "project", NULL),
                                            .workspace = args_value(args, "workspace", NULL),
                                            .labels = labels,
                                            .period = args_value(args, "per", NULL),
                                            .alert_percents = percents,
                                            .hard = args_flag(args, "hard") };
    const struct bothy_budget *budget = ASK(session, bothy_budget_set, args->words[0], args->words[1], &options);
    if (!budget || args->json) return session_show(session, budget, NULL);
    struct table table = session_table(session, HEADING);
    add_row(&table, budget);
    table_print(&table);
    return 0;
}

const struct command budget_set_command = {
    .name = "budget set",
    .summary = "watch what the tenant or a part of it spends, or cap that",
    .details = "  bothy budget set all 500\n"
               "  bothy budget set agents 20 --label team=agents --per day --hard\n\n"
               "AMOUNT is in the currency of the tenant's plan, at list prices. It replaces the budget of that name\n"
               "whole, so give the other options again when you raise one. Alerts show in `bothy events`.\n",
    .options =
        (const struct command_option[]){
            { "hard", NULL, "once it is spent, workspaces sleep, sandboxes end and new ones are refused", 0 },
            { "project", "NAME", "cover only this project", 0 },
            { "workspace", "NAME", "cover only workspaces with this name or id", 0 },
            { "label", "KEY=VALUE", "cover only what has this label; may be repeated", 0 },
            { "per", "PERIOD", "month (the default), day, or total, which counts from now", 0 },
            { "alert", "LIST", "percentages to alert at, with commas between (default 50,80)", 0 },
            { 0 },
        },
    TWO_WORDS("BUDGET AMOUNT"),
    .call = set,
    .audience = FOR_A_TENANT,
};

static int ls(struct session *session, const struct args *args) {
    return session_list(session, ASK(session, bothy_budget_list), HEADING, add_row);
}

const struct command budget_ls_command = {
    .name = "budget ls",
    .summary = "list the budgets, with what has been spent",
    .call = ls,
    .audience = FOR_A_TENANT,
};

static int rm(struct session *session, const struct args *args) {
    return session_done(session, bothy_budget_delete(session->client, args->words[0], &session->error));
}

const struct command budget_rm_command = {
    .name = "budget rm",
    .summary = "delete a budget, and let go of what it holds",
    ONE_WORD("BUDGET"),
    .call = rm,
    .audience = FOR_A_TENANT,
};
