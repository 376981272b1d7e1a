/* `bothy token` and `bothy whoami`, and the same under `bothy admin` for the operator's own keys. */
#include "common/base/clock.h"
#include "tools/cli/remote/commands.h"
#include "tools/cli/remote/session.h"
#include "tools/cli/remote/values.h"

#define SECRET_HELP "Only the secret goes to stdout, and it cannot be shown again.\n"
/* clang-format off */
#define NAME_OPTION { "name", "TEXT", "what it is for", 0 }
#define KEY_OPTIONS(first_principal) \
    { "principal", "NAME", "whom it speaks for (default " first_principal ")", 0 }, \
    NAME_OPTION, \
    { "lifetime", "TIME", "how long it lasts, such as 90d (default for ever)", 0 }
#define MINT_OPTIONS \
    NAME_OPTION, \
    { "lifetime", "TIME", "how long it lasts (default 15m, at most 24h)", 0 }, \
    { "method", "METHOD", "only this: ProcessService/Run, 'FileService/*', preview; may be repeated", 0 }
/* clang-format on */

static const struct command_option list_options[] = {
    { "prefix", "TEXT", "only those whose secret, or id, starts like this", 0 },
    { "principal", "NAME", "only this principal's", 0 },
    { 0 },
};

static void print_secret(const void *token) { output_line("%s", ((const struct bothy_token *)token)->secret); }

static int make_key(struct session *session, const struct args *args, struct bothy_token_options options) {
    options.size = sizeof options;
    options.name = args_value(args, "name", NULL);
    options.principal = args_value(args, "principal", NULL);
    if (duration_from_args(args, "lifetime", &options.lifetime_ms, session->err) < 0) return -1;
    return session_show(session, ASK(session, bothy_token_create, &options), print_secret);
}

static int create(struct session *session, const struct args *args) {
    return make_key(session, args, (struct bothy_token_options){ 0 });
}

static int admin_create(struct session *session, const struct args *args) {
    struct bothy_token_options options = { .tenant = args_value(args, "tenant", NULL),
                                           .operator_key = args_flag(args, "operator") };
    if (options.operator_key == (options.tenant != NULL))
        return err_set(session->err, ERR_INVALID_ARGUMENT, 0,
                       "a key is a tenant's or the operator's; give either --tenant NAME or --operator");
    return make_key(session, args, options);
}

static int mint(struct session *session, const struct args *args) {
    scoped(drop_mem) const char **methods = args_values(args, "method");
    struct bothy_mint_options options = { .size = sizeof options,
                                          .name = args_value(args, "name", NULL),
                                          .methods = methods[0] ? methods : NULL };
    if (args->command->audience == FOR_A_TENANT) {
        options.project = args_value(args, "project", NULL);
        options.workspace = args_value(args, "workspace", NULL);
        options.lasting = args_flag(args, "lasting");
    }
    if (duration_from_args(args, "lifetime", &options.lifetime_ms, session->err) < 0) return -1;
    return session_show(session, ASK(session, bothy_token_mint, &options), print_secret);
}

static void add_row(struct table *table, const void *item) {
    const struct bothy_token *token = item;
    int64_t now_us = clock_wall_us();
    table_add(table, "%s", token->tenant);
    table_add(table, "%s", token->prefix);
    table_add(table, "%s", token->parent_id[0] ? "minted" : "key");
    table_add(table, "%s%s", token->by_operator ? OPERATOR_MARK : "", token->principal);
    table_add(table, "%s", token->role);
    table_add(table, "%s", age_text(token->create_time_us, now_us).text);
    table_add(table, "%s", expiry_text(token->expire_time_us, now_us).text);
    table_add(table, "%s", token->name);
}

static const struct bothy_token_list *ask_list(struct session *session, const struct args *args) {
    struct bothy_token_filter filter = { .size = sizeof filter,
                                         .principal = args_value(args, "principal", NULL),
                                         .prefix = args_value(args, "prefix", NULL) };
    return ASK(session, bothy_token_list, &filter);
}

#define HEADING "TENANT PREFIX KIND PRINCIPAL ROLE AGE EXPIRES NAME"

static int ls(struct session *session, const struct args *args) {
    return session_list(session, ask_list(session, args), HEADING, add_row);
}

/* The API gives every tenant's too. */
static int admin_ls(struct session *session, const struct args *args) {
    const struct bothy_token_list *all = ask_list(session, args);
    if (!all) return -1;
    json_auto_t *answer = result_json(all);
    json_t *every = json_object_get(answer, "tokens"), *own = json_array();
    scoped(drop_mem) const struct bothy_token **items = mem_alloc(all->count + 1, sizeof *items);
    struct bothy_token_list list = { .items = items };
    for (size_t i = 0; i < all->count; i++) {
        if (!all->items[i]->by_operator) continue;
        items[list.count++] = all->items[i];
        json_array_append(own, json_array_get(every, i));
    }
    json_object_set_new(answer, "tokens", own);
    session->across_tenants = true; /* One that was minted for a tenant names it. */
    if (!session->json) return session_list(session, &list, HEADING, add_row);
    output_json(take_ptr(&answer));
    return 0;
}

static int revoke_token(struct session *session, const struct args *args) {
    const struct bothy_revocation *revocation = ASK(session, bothy_token_revoke, args->words[0]);
    if (revocation && !session->json)
        output_line("revoked %u token%s", revocation->revoked_count, revocation->revoked_count == 1 ? "" : "s");
    return session_revoked(session, revocation);
}

static void print_token(const void *result) {
    const struct bothy_token *token = result;
    output_field("tenant", "%s", token->tenant[0] ? token->tenant : "any, as this is an operator's token");
    output_field("principal", "%s%s", token->by_operator ? OPERATOR_MARK : "", token->principal);
    output_field("role", "%s", token->role);
    output_field("token", "%s", token->prefix);
    output_field("name", "%s", token->name);
    output_field("expires", "%s", token->expire_time_us ? time_text(token->expire_time_us).text : "never");
    output_field("minted from", "%s", token->parent_id);
    output_field("project", "%s", token->project);
    output_field("workspace", "%s", token->workspace_id);
    for (const char *const *method = token->methods; *method; method++) output_field("method", "%s", *method);
}

static int whoami(struct session *session, const struct args *args) {
    return session_show(session, ASK(session, bothy_token_identify), print_token);
}

const struct command token_create_command = {
    .name = "token create",
    .summary = "make an API key, and print it",
    .details = SECRET_HELP,
    .options = (const struct command_option[]){ KEY_OPTIONS("`admin`"), { 0 } },
    .call = create,
    .audience = FOR_A_TENANT,
};

const struct command token_mint_command = {
    .name = "token mint",
    .summary = "make a narrower, short-lived token from yours, and print it",
    .details = "  bothy token mint --workspace dev --method 'ProcessService/*' --lifetime 1h\n\n"
               "It can do no more than your token, cannot manage principals or keys, and ends when yours does.\n"
               "`bothy run` and `bothy exec` call the Exec methods; `preview` is for private routes.\n" SECRET_HELP,
    .options =
        (const struct command_option[]){
            MINT_OPTIONS,
            { "project", "NAME", "only this project", 0 },
            { "workspace", "NAME", "only this workspace", 0 },
            { "lasting", NULL, "instead of --lifetime: for as long as that workspace is there", 0 },
            { 0 },
        },
    .call = mint,
    .audience = FOR_A_TENANT,
};

const struct command token_ls_command = {
    .name = "token ls",
    .summary = "list the API keys and minted tokens",
    .options = list_options,
    .call = ls,
    .audience = FOR_ANY_TENANT,
};

const struct command token_revoke_command = {
    .name = "token revoke",
    .summary = "end a token, those minted from it, and their open calls",
    .details = "TOKEN is its prefix, as `bothy token ls` shows it, its id or the whole secret.\n",
    ONE_WORD("TOKEN"),
    .call = revoke_token,
    .audience = FOR_A_TENANT,
};

const struct command whoami_command = {
    .name = "whoami",
    .summary = "show whom your token speaks for, and its limits",
    .call = whoami,
    .audience = FOR_A_TENANT,
};

const struct command admin_token_create_command = {
    .name = "admin token create",
    .summary = "make an API key for a tenant or for the operator, and print it",
    .details = SECRET_HELP,
    .options =
        (const struct command_option[]){
            { "tenant", "NAME", "make this tenant's key", 0 },
            { "operator", NULL, "make an operator's key, which can act for any tenant", 0 },
            KEY_OPTIONS("`admin`, or `operator`"),
            { 0 },
        },
    .call = admin_create,
    .audience = FOR_THE_OPERATOR,
};

const struct command admin_token_mint_command = {
    .name = "admin token mint",
    .summary = "make a narrower, short-lived operator's token, and print it",
    .details = "For one that reaches a single tenant, use `bothy token mint --tenant NAME`.\n" SECRET_HELP,
    .options = (const struct command_option[]){ MINT_OPTIONS, { 0 } },
    .call = mint,
    .audience = FOR_THE_OPERATOR,
};

const struct command admin_token_ls_command = {
    .name = "admin token ls",
    .summary = "list the operator's keys, and the tokens minted from them",
    .details = "`bothy token ls --all-tenants` lists the tenants' too.\n",
    .options = list_options,
    .call = admin_ls,
    .audience = FOR_THE_OPERATOR,
};

const struct command admin_token_revoke_command = {
    .name = "admin token revoke",
    .summary = "end any token, the operator's or a tenant's",
    .details = "TOKEN is its prefix, its id or the whole secret.\n",
    ONE_WORD("TOKEN"),
    .call = revoke_token,
    .audience = FOR_THE_OPERATOR,
};

const struct command admin_whoami_command = {
    .name = "admin whoami",
    .summary = "show whom your operator's key speaks for",
    .call = whoami,
    .audience = FOR_THE_OPERATOR,
};
