#include "nodelet/questions.h"

#include "bothy/internal/v1/result.pb-c.h"
#include "common/base/text.h"
#include "proto/link_tls.h"
#include "proto/pump.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/queue.h>
#include <sys/socket.h>

/* The gateway keeps each workspace within its limit of connections, which bounds these. */
struct questions {
    struct loop *loop;
    struct questions_options options;
    struct link_tls *tls;
    struct map links; /* By address. */
    LIST_HEAD(, question) open;
};

struct question {
    LIST_ENTRY(question) link;
    struct questions *questions;
    uint64_t number;
    char *tenant;
    uint32_t port;
    struct call *call; /* To the scheduler, and then to the peer. */
    int fd;
    struct pump *pump; /* Once it has been answered with a connection. */
};

static void question_free(struct question *question) {
    pump_free(question->pump);
    call_close(question->call, NULL);
    drop_fd(&question->fd);
    LIST_REMOVE(question, link);
    free(question->tenant);
    free(question);
}

static void answer(struct question *question, const void *identity, int fd, const struct err *err) {
    Bothy__Internal__V1__CallResult result = call_result_from_err(err);
    Bothy__Internal__V1__Answer message = BOTHY__INTERNAL__V1__ANSWER__INIT;
    message.number = question->number;
    message.result = &result;
    message.identity = (void *)identity;
    egress_answer(question->questions->options.egress, &message, fd);
    if (!question->pump) question_free(question);
}

static void on_signed(void *question, const void *response, const struct err *err) {
    answer(question, response, -1, err);
}

static void on_pumped(void *question, const struct err *err) { question_free(question); }

static int start_pump(struct question *question, struct err *err) {
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, pair) < 0)
        return err_set(err, ERR_UNAVAILABLE, errno, "the node cannot make a socket");
    scoped(drop_fd) int gateways_fd = pair[0];
    question->fd = pair[1];
    struct pump_events events = { .ended = on_pumped, .ctx = question };
    return (question->pump = pump_new(question->call, PUMP_CLIENT, question->fd, events, err)) ? take_fd(&gateways_fd)
                                                                                               : -1;
}

/* The first response says that the connection is made. */
static void on_forwarded(void *ctx) {
    struct question *question = ctx;
    struct err err = { ERR_UNAVAILABLE, "the workspace closed the connection" };
    enum call_event event = call_receive_bytes(question->call, &(struct slice){ 0 }, &err);
    if (event == CALL_WAIT) return;
    int fd = event == CALL_MESSAGE ? start_pump(question, &err) : -1;
    answer(question, NULL, fd, fd < 0 ? &err : NULL);
}

static struct link_client *link_to(struct questions *questions, const char *node, const char *address) {
    struct link_client *link = map_get(&questions->links, address);
    if (link) return link;
    scoped(drop_mem) char *name = mem_printf("node %s", node);
    struct link_client_options options = {
        .address = address, .peer_name = name, .idle_max = 4, .response_bytes_max = MIB, .tls = questions->tls
    };
    map_put(&questions->links, address, link = link_client_new(questions->loop, &options));
    return link;
}

static void on_found(void *ctx, const void *response, const struct err *err) {
    struct question *question = ctx;
    struct questions *questions = question->questions;
    const Bothy__Internal__V1__CharterServiceFindPeerResponse *peer = response;
    if (err) return answer(question, NULL, -1, err);
    CallHeader header = CALL_HEADER_INIT;
    header.tenant = question->tenant;
    header.workspace_id = peer->workspace_id;
    header.peer_ticket = peer->ticket;
    struct call *server, *client = call_open(questions->loop, METHOD_PORT_FORWARD, &header, &server);
    if (text_equal(peer->node, questions->options.node_name))
        questions->options.serve(questions->options.ctx, server);
    else
        link_client_carry(link_to(questions, peer->node, peer->node_address), server);
    call_close(question->call, NULL);
    question->call = client;
    Bothy__V1__PortServiceForwardRequest request = BOTHY__V1__PORT_SERVICE_FORWARD_REQUEST__INIT;
    request.port = question->port;
    call_send(client, &request);
    call_watch(client, on_forwarded, question);
}

static void on_asked(void *ctx, const Bothy__Internal__V1__Placement *who, const Bothy__Internal__V1__Question *asked) {
    struct questions *questions = ctx;
    struct question *question = mem_new(struct question);
    *question = (struct question){ .questions = questions,
                                   .number = asked->number,
                                   .tenant = mem_strdup(who->tenant),
                                   .port = asked->port,
                                   .fd = -1 };
    LIST_INSERT_HEAD(&questions->open, question, link);
    CallHeader header = CALL_HEADER_INIT;
    header.workspace_id = who->id;
    bool signs = asked->audience[0];
    question->call =
        bus_client_call(questions->options.scheduler, signs ? METHOD_CHARTER_SIGN : METHOD_CHARTER_FIND_PEER, &header);
    Bothy__Internal__V1__CharterServiceSignRequest sign = BOTHY__INTERNAL__V1__CHARTER_SERVICE_SIGN_REQUEST__INIT;
    Bothy__Internal__V1__CharterServiceFindPeerRequest find =
        BOTHY__INTERNAL__V1__CHARTER_SERVICE_FIND_PEER_REQUEST__INIT;
    sign.audience = asked->audience;
    find.workspace = asked->peer;
    signs ? call_ask(question->call, &sign, on_signed, question) : call_ask(question->call, &find, on_found, question);
}

static void drop_all(void *ctx) {
    for (struct question *question = LIST_FIRST(&((struct questions *)ctx)->open), *next; question; question = next) {
        next = LIST_NEXT(question, link);
        question_free(question);
    }
}

struct questions *questions_new(struct loop *loop, const struct questions_options *options, struct err *err) {
    struct link_tls *tls = link_tls_new(options->secret_key, NULL, err);
    if (!tls) return NULL;
    struct questions *questions = mem_new(struct questions);
    *questions = (struct questions){ .loop = loop, .options = *options, .tls = tls };
    egress_hear_questions(options->egress, (struct egress_asker){ on_asked, drop_all, questions });
    return questions;
}

static void free_link(void *link) { link_client_free(link); }

void questions_free(struct questions *questions) {
    if (!questions) return;
    egress_hear_questions(questions->options.egress, (struct egress_asker){ 0 });
    drop_all(questions);
    map_clear(&questions->links, free_link);
    link_tls_free(questions->tls);
    free(questions);
}
