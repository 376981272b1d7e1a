/* `bothy forward`. The SDK's calls block, so each connection gets a process and a client of its own. */
#include "common/base/fs.h"
#include "common/net/socket.h"
#include "tools/cli/remote/commands.h"
#include "tools/cli/remote/session.h"
#include "tools/cli/remote/values.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#define FORWARD_PORTS_MAX 16
#define FORWARD_CONNECTIONS_MAX 256
#define REAP_MS 1000

struct listeners {
    size_t count;
    struct pollfd fds[FORWARD_PORTS_MAX * SOCKET_ADDRESSES_MAX];
    uint32_t ports[FORWARD_PORTS_MAX * SOCKET_ADDRESSES_MAX]; /* The workspace's, for each. */
};

static void listeners_close(struct listeners *listeners) {
    while (listeners->count) drop_fd(&listeners->fds[--listeners->count].fd);
}

static int listen_for(struct session *session, const struct args *args, const char *word, struct listeners *listeners) {
    const char *colon = strchr(word, ':'), *host = args_value(args, "address", "localhost");
    scoped(drop_mem) char *local = mem_copy(word, strcspn(word, ":"));
    uint32_t port, local_port = 0;
    if (port_parse(colon ? colon + 1 : word, &port, session->err) < 0 ||
        (!text_equal(local, "0") && port_parse(local, &local_port, session->err) < 0))
        return -1;
    scoped(drop_mem) char *address = mem_printf(strchr(host, ':') ? "[%s]:%u" : "%s:%u", host, local_port);
    int fds[SOCKET_ADDRESSES_MAX], bound = socket_listen(address, false, fds, session->err);
    if (bound < 0 && session->err->reason == ERR_ADDRESS_IN_USE)
        return err_set(session->err, ERR_ADDRESS_IN_USE, 0, "%s is in use here; write 0:%u for any free port", address,
                       port);
    if (bound < 0) return -1;
    for (size_t i = 0; i < COUNT_OF(fds) && fds[i] >= 0; i++) {
        listeners->ports[listeners->count] = port;
        listeners->fds[listeners->count++] = (struct pollfd){ .fd = fds[i], .events = POLLIN };
    }
    if (session->json)
        output_json(json_pack("{ss si si}", "address", host, "localPort", bound, "port", (int)port));
    else
        output_line("%.*s:%d -> %s:%u", (int)(strrchr(address, ':') - address), address, bound, args->words[0], port);
    return 0;
}

static int serve(const struct args *args, uint32_t port, int fd) {
    fs_reset_at_close(fd, true); /* So that what is cut short by Ctrl-C does not look whole. */
    struct bothy_error error;
    struct bothy *client = session_open_client(args, &error);
    socket_no_delay(fd);
    int rc = client ? bothy_port_forward(client, args->words[0], port, fd, &error) : -1;
    fs_reset_at_close(fd, rc < 0);
    struct err err;
    if (rc < 0 && err_from_sdk(&err, &error)) output_error(&err, args->json);
    bothy_close(client);
    return rc < 0;
}

static bool accept_one(const struct args *args, struct listeners *listeners, size_t which) {
    scoped(drop_fd) int fd = accept4(listeners->fds[which].fd, NULL, NULL, SOCK_CLOEXEC);
    pid_t parent = getpid(), child = fd < 0 ? -1 : fork();
    if (child != 0) return child > 0;
    uint32_t port = listeners->ports[which];
    listeners_close(listeners);
    _exit(prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != parent || serve(args, port, fd));
}

static int forward(struct session *session, const struct args *args) {
    /* So that a mistyped name shows now. A token may be able to forward and yet not to look. */
    if (!ASK(session, bothy_workspace_get, args->words[0]) && session->err->reason != ERR_PERMISSION_DENIED) return -1;
    scoped(listeners_close) struct listeners listeners = { 0 };
    for (size_t i = 1; i < args->word_count; i++)
        if (listen_for(session, args, args->words[i], &listeners) < 0) return -1;
    if (session_flush(session) < 0) return session_fail(session);
    session_end_at_signals();
    for (unsigned children = 0;;) {
        while (children && waitpid(-1, NULL, children < FORWARD_CONNECTIONS_MAX ? WNOHANG : 0) > 0) children--;
        if (poll(listeners.fds, listeners.count, children ? REAP_MS : -1) < 0 && errno != EINTR)
            return err_set(session->err, ERR_INTERNAL, errno, "cannot wait for connections");
        for (size_t i = 0; i < listeners.count; i++)
            if (listeners.fds[i].revents) children += accept_one(args, &listeners, i);
    }
}

const struct command forward_command = {
    .name = "forward",
    .words = "NAME [LOCAL:]PORT...",
    .summary = "make ports of this machine lead to a workspace's, for any TCP protocol",
    .details = "  bothy forward dev 5432\n"
               "  bothy forward dev 8080:3000 0:6379\n\n"
               "LOCAL is PORT by default, and 0 is any that is free. It runs until Ctrl-C, which ends its\n"
               "connections. Whoever can reach the local port uses your token.\n",
    .options = (const struct command_option[]){ { "address", "IP", "listen there (default localhost)", 0 }, { 0 } },
    .words_min = 2,
    .words_max = 1 + FORWARD_PORTS_MAX,
    .call = forward,
    .audience = FOR_A_TENANT,
};
