/* `bothy expose` and `bothy unexpose`. */
#include "tools/cli/remote/commands.h"
#include "tools/cli/remote/session.h"
#include "tools/cli/remote/values.h"

static int expose(struct session *session, const struct args *args) {
    uint32_t port;
    if (port_parse(args->words[1], &port, session->err) < 0) return -1;
    struct bothy_route_options options = { .size = sizeof options, .is_public = args_flag(args, "public") };
    const struct bothy_route *route = ASK(session, bothy_route_create, args->words[0], port, &options);
    if (!route) return -1;
    args->json ? output_json(result_json(route)) : output_line("%s", route->url);
    if (!args->json && !route->is_public && isatty(STDOUT_FILENO))
        output_note("bothy: this URL is private, so requests need your token; add --public to let anyone in");
    return 0;
}

const struct command expose_command = {
    .name = "expose",
    .words = "NAME PORT",
    .summary = "give a workspace's port a URL, and print it",
    .details = "The URL is private: a request needs the header `Authorization: Bearer TOKEN`, with one of the\n"
               "tenant's tokens. Exposing a port again sets whether it is public.\n",
    .options = (const struct command_option[]){ { "public", NULL, "let anyone use it", 0 }, { 0 } },
    .words_min = 2,
    .words_max = 2,
    .call = expose,
    .audience = FOR_A_TENANT,
};

static int unexpose(struct session *session, const struct args *args) {
    uint32_t port;
    if (port_parse(args->words[1], &port, session->err) < 0) return -1;
    return session_done(session, bothy_route_delete(session->client, args->words[0], port, &session->error));
}

const struct command unexpose_command = {
    .name = "unexpose",
    .words = "NAME PORT",
    .summary = "withdraw the URL of a workspace's port",
    .words_min = 2,
    .words_max = 2,
    .call = unexpose,
    .audience = FOR_A_TENANT,
};
