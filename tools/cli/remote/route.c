/* `bothy expose`, `unexpose`, `routes` and `domain-proof`. */
#include "tools/cli/remote/commands.h"
#include "tools/cli/remote/session.h"
#include "tools/cli/remote/values.h"

/* clang-format off */
#define NAME_OPTIONS(help) \
    { "name", "NAME", help, 0 }, \
    { "domain", "DOMAIN", "the same for a domain of your own", 0 }
/* clang-format on */

static int name_from_args(const struct args *args, const char **ret_name, struct err *err) {
    const char *domain = args_value(args, "domain", NULL);
    *ret_name = args_value(args, "name", domain);
    if (domain && args_flag(args, "name"))
        return err_set(err, ERR_INVALID_ARGUMENT, 0, "a route has one name; leave out --name or --domain");
    if (domain && !strchr(domain, '.'))
        return err_set(err, ERR_INVALID_ARGUMENT, 0, "\"%s\" is no domain; write it like app.example.com", domain);
    return 0;
}

static int ports_parse(const char *text, uint32_t *ret_port, struct err *err) {
    *ret_port = BOTHY_EVERY_PORT;
    return text_equal(text, "all") ? 0 : port_parse(text, ret_port, err);
}

static int expose(struct session *session, const struct args *args) {
    uint32_t port;
    struct bothy_route_options options = { .size = sizeof options,
                                           .is_public = args_flag(args, "public"),
                                           .host_header = args_value(args, "host-header", NULL),
                                           .protocol = args_value(args, "protocol", NULL) };
    if (ports_parse(args->words[1], &port, session->err) < 0 || name_from_args(args, &options.name, session->err) < 0)
        return -1;
    const struct bothy_route *route = ASK(session, bothy_route_create, args->words[0], port, &options);
    if (!route) return -1;
    args->json ? output_json(result_json(route)) : output_line("%s", route->url);
    warn_of_edges(route->unconfirmed_edges);
    if (!args->json && !route->is_public && isatty(STDOUT_FILENO))
        output_note("bothy: this URL is private; `bothy open %s %s` signs a browser in, and --public lets anyone in",
                    args->words[0], route->name[0] ? route->name : args->words[1]);
    return 0;
}

const struct command expose_command = {
    .name = "expose",
    .summary = "give a workspace's port a URL, and print it",
    .details = "  bothy expose dev 5173\n"
               "  bothy expose dev 3000 --name shop --public\n"
               "  bothy expose dev all      # every port that has no route of its own\n\n"
               "The URL is private: a request needs a share link, or the header `Authorization: Bearer TOKEN` with\n"
               "one of the tenant's tokens. Exposing it again replaces all its settings, and moves a name from any\n"
               "other workspace of yours. A domain first needs the DNS record that `bothy domain-proof` prints.\n",
    .options =
        (const struct command_option[]){
            { "public", NULL, "let anyone use it", 0 },
            NAME_OPTIONS("put this in the URL, in place of the port and the workspace's id"),
            { "host-header", "WHICH", "the Host that the app sees: `local` (the default) or `public`", 0 },
            { "protocol", "WHICH", "`http1`, `http2`, or `auto` (the default), which is http2 only for gRPC", 0 },
            { 0 },
        },
    TWO_WORDS("NAME PORT"),
    .call = expose,
    .audience = FOR_A_TENANT,
};

static int unexpose(struct session *session, const struct args *args) {
    const char *name;
    uint32_t port;
    bool release = args_flag(args, "release");
    if (name_from_args(args, &name, session->err) < 0) return -1;
    if (args->word_count != (name ? 0 : 2) || (release && !name))
        return err_set(session->err, ERR_INVALID_ARGUMENT, 0,
                       "say which route: `bothy unexpose NAME PORT`, or `bothy unexpose --name NAME [--release]`");
    if (name) return session_revoked(session, ASK(session, bothy_route_delete_name, name, release));
    if (ports_parse(args->words[1], &port, session->err) < 0) return -1;
    return session_revoked(session, ASK(session, bothy_route_delete, args->words[0], port));
}

const struct command unexpose_command = {
    .name = "unexpose",
    .words = "[NAME PORT]",
    .summary = "withdraw a URL, with its share links",
    .details = "A name stays yours, to be used again.\n",
    .options =
        (const struct command_option[]){
            NAME_OPTIONS("the route with this name, rather than that of a workspace's port"),
            { "release", NULL, "give the name up, so that another tenant may take it", 0 },
            { 0 },
        },
    .words_max = 2,
    .call = unexpose,
    .audience = FOR_A_TENANT,
};

static void add_route(struct table *table, const void *item) {
    const struct bothy_route *route = item;
    bool leads = route->port;
    table_add(table, "%s", route->url);
    table_add(table, "%s", route->workspace);
    leads && route->port != BOTHY_EVERY_PORT ? table_add(table, "%u", route->port)
                                             : table_add(table, "%s", leads ? "all" : "");
    table_add(table, "%s", !leads ? "" : route->is_public ? "public" : "private");
    table_add(table, "%s", leads ? route->host_header : "");
    table_add(table, "%s", leads ? route->protocol : "");
}

static int routes(struct session *session, const struct args *args) {
    if (refuse_empty_words(args, session->err) < 0) return -1;
    return session_list(session, ASK(session, bothy_route_list, args->words[0]),
                        "URL WORKSPACE PORT ACCESS HOST-HEADER PROTOCOL", add_route);
}

const struct command routes_command = {
    .name = "routes",
    .words = "[NAME]",
    .summary = "list a workspace's routes, or all your names and domains",
    .words_max = 1,
    .call = routes,
    .audience = FOR_A_TENANT,
};

static void print_proof(const void *result) {
    const struct bothy_proof *proof = result;
    output_line("%s. TXT \"%s\"", proof->record_name, proof->record_value);
}

static int domain_proof(struct session *session, const struct args *args) {
    return session_show(session, ASK(session, bothy_route_get_proof, args->words[0]), print_proof);
}

const struct command domain_proof_command = {
    .name = "domain-proof",
    .summary = "print the DNS record that shows a domain to be yours",
    ONE_WORD("DOMAIN"),
    .call = domain_proof,
    .audience = FOR_A_TENANT,
};
