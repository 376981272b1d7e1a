/* `bothy share` and `bothy open`. */
#include "common/base/clock.h"
#include "tools/cli/remote/commands.h"
#include "tools/cli/remote/opener.h"
#include "tools/cli/remote/session.h"
#include "tools/cli/remote/values.h"

#define OPEN_LIFETIME_MS (12 * 3600 * (uint64_t)1000)

/* clang-format off */
#define LINK_OPTIONS(lifetime) \
    { "lifetime", "TIME", "how long the link works, up to 90d (default " lifetime ")", 0 }, \
    { "path", "PATH", "the page that it leads to (default /)", 0 }
/* clang-format on */
#define ROUTE_HELP "Give a route's name in place of PORT for that route. A port that has no route gets a private one.\n"

static const struct bothy_share *make_link(struct session *session, const struct args *args, uint64_t lifetime_ms,
                                           const char *note) {
    const char *workspace = args->words[0], *route = args->words[1];
    bool is_port = !route[strspn(route, "0123456789")];
    uint32_t port = 0;
    struct bothy_share_options options = { .size = sizeof options,
                                           .route = is_port ? NULL : route,
                                           .path = args_value(args, "path", NULL),
                                           .note = note,
                                           .lifetime_ms = lifetime_ms };
    if ((is_port && port_parse(route, &port, session->err) < 0) ||
        duration_from_args(args, "lifetime", &options.lifetime_ms, session->err) < 0)
        return NULL;
    const struct bothy_share *share = ASK(session, bothy_share_create, workspace, port, &options);
    if (share || !is_port || session->err->reason != ERR_ROUTE_NOT_FOUND) return share;
    return ASK(session, bothy_route_create, workspace, port, NULL)
               ? ASK(session, bothy_share_create, workspace, port, &options)
               : NULL;
}

static void print_url(const void *share) { output_line("%s", ((const struct bothy_share *)share)->url); }

static int share(struct session *session, const struct args *args) {
    return session_show(session, make_link(session, args, 0, args_value(args, "note", NULL)), print_url);
}

#define SHARE_COMMAND(its_name, is_hidden) \
    { \
        .name = (its_name), \
        .summary = "print a link that lets whoever has it use a private route", \
        .details = "  bothy share dev 5173 --lifetime 7d --note 'for the review'\n\n" ROUTE_HELP \
                   "The link ends with your token, if that ends first.\n", \
        .options = share_options, \
        TWO_WORDS("NAME PORT"), \
        .hidden = (is_hidden), \
        .call = share, \
        .audience = FOR_A_TENANT, \
    }

static const struct command_option share_options[] = { LINK_OPTIONS("24h"),
                                                       { "note", "TEXT", "what it is for", 0 },
                                                       { 0 } };
const struct command share_command = SHARE_COMMAND("share", false);
/* For a workspace that is named ls or rm. */
const struct command share_create_command = SHARE_COMMAND("share create", true);

static void add_share(struct table *table, const void *item) {
    const struct bothy_share *link = item;
    table_add(table, "%s", link->id);
    table_add(table, "%s", link->url);
    table_add(table, "%s", link->principal);
    table_add(table, "%s", expiry_text(link->expire_time_us, clock_wall_us()).text);
    table_add(table, "%s", link->note);
}

static int list(struct session *session, const struct args *args) {
    return session_list(session, ASK(session, bothy_share_list, args->words[0]), "ID ROUTE PRINCIPAL EXPIRES NOTE",
                        add_share);
}

const struct command share_ls_command = {
    .name = "share ls",
    .summary = "list a workspace's share links",
    ONE_WORD("NAME"),
    .call = list,
    .audience = FOR_A_TENANT,
};

static int revoke_one(struct session *session, const struct args *args, const char *link) {
    return session_revoked(session, ASK(session, bothy_share_revoke, link));
}

static int revoke_all(struct session *session, const struct args *args) {
    return session_each(session, args, args->words, ERR_SHARE_NOT_FOUND, revoke_one);
}

const struct command share_rm_command = {
    .name = "share rm",
    .words = "ID...",
    .summary = "revoke share links, by their ids or by the links themselves",
    .words_min = 1,
    .words_max = SIZE_MAX,
    .call = revoke_all,
    .audience = FOR_A_TENANT,
};

static int open_in_browser(struct session *session, const struct args *args) {
    const struct bothy_share *link = make_link(session, args, OPEN_LIFETIME_MS, "bothy open");
    if (session_show(session, link, print_url) < 0) return -1;
    opener_open(link->url);
    return 0;
}

const struct command open_command = {
    .name = "open",
    .summary = "open a workspace's port in a browser, signed in",
    .details =
        "Makes a share link, prints it, and gives it to the program that BROWSER names, or to xdg-open.\n" ROUTE_HELP,
    .options = (const struct command_option[]){ LINK_OPTIONS("12h"), { 0 } },
    TWO_WORDS("NAME PORT"),
    .call = open_in_browser,
    .audience = FOR_A_TENANT,
};
