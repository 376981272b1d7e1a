/* `bothy console` and `bothy admin console`. */
#include "proto/wire/caller.h"
#include "tools/cli/remote/commands.h"
#include "tools/cli/remote/opener.h"
#include "tools/cli/remote/session.h"
#include "tools/cli/remote/values.h"

#define LIFETIME_MS (12 * 3600 * (uint64_t)1000)

static int open_console(struct session *session, const struct args *args) {
    struct bothy_mint_options options = { sizeof options, "bothy console", LIFETIME_MS };
    if (duration_from_args(args, "lifetime", &options.lifetime_ms, session->err) < 0) return -1;
    const struct bothy_token *token = ASK(session, bothy_token_mint, &options);
    if (!token) return -1;
    const char *base = bothy_get_settings(session->client)->url;
    size_t len = strlen(base);
    scoped(drop_mem) char *url =
        mem_printf("%.*s" CONSOLE_PATH "#token=%s", (int)(len - (base[len - 1] == '/')), base, token->secret);
    session->json ? output_json(json_pack("{ss}", "url", url)) : output_line("%s", url);
    if (!args_flag(args, "print")) opener_open(url);
    return 0;
}

static const struct command_option options[] = { { "print", NULL, "only print the link", 0 },
                                                 { "lifetime", "TIME", "how long it stays signed in (default 12h)", 0 },
                                                 { 0 } };

const struct command console_command = {
    .name = "console",
    .summary = "open the console in a browser, signed in",
    .details = "The link holds a token that is minted from yours. It goes to the program that BROWSER names, or "
               "to\nxdg-open.\n",
    .options = options,
    .call = open_console,
    .audience = FOR_A_TENANT,
};

const struct command admin_console_command = { .name = "admin console",
                                               .summary = "open the console as the operator, with every tenant",
                                               .options = options,
                                               .call = open_console,
                                               .audience = FOR_THE_OPERATOR };
