#include "tools/sdk/c/core/client.h"

#include "common/base/text.h"
#include "tools/sdk/c/core/channel.h"
#include "tools/sdk/c/core/member.h"
#include "tools/sdk/c/core/profile.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/eventfd.h>
#include <sys/param.h>

#define DEFAULT_TIMEOUT_MS 120000
#define LONG_WORK_MS (UINT64_C(60) * 60 * 1000)
#define WAIT_MS_MAX (24 * LONG_WORK_MS)
#define SIGNAL_MAX 64
#define FROM_PROGRAM "the program"

struct credential {
    char *token;                   /* "" if there is none. */
    const char *variable, *source; /* What can set it, and what did; for errors. */
};

struct bothy {
    struct loop *loop;
    struct channel *channel;
    struct url url;
    struct bothy_settings shown; /* Its strings are ours. */
    struct credential tenant, admin;
    uint64_t timeout_ms;
    char *idempotency_key;
    char *acting_for; /* A tenant's name, or NULL. */
    bool as_operator;

    bothy_progress_fn *on_progress;
    void *progress_context;

    atomic_bool cancelled;
    atomic_ullong pending_signals; /* Bit N - 1 is signal N. */
    atomic_uint pending_size;      /* Columns in the upper half, rows in the lower. */
    int cancel_fd;
    struct watch *cancel_watch;

    /* The call in progress. */
    struct call *call;
    const struct credential *credential;
    bool sigpipe_was_blocked;
    struct timer *timer;
    uint64_t queue_ms; /* That the request has asked to wait for room. */
    uint64_t silence_ms_max;
    bool timing, timed_out;
};

static void on_timeout(void *ctx) { ((struct bothy *)ctx)->timed_out = true; }

static void on_cancel(void *ctx, unsigned events) { (void)eventfd_read(client_cancel_fd(ctx), &(eventfd_t){ 0 }); }

static struct credential credential_new(const char *token, const char *given, const char *variable) {
    const char *source = is_set(given)                     ? FROM_PROGRAM
                         : is_set(secure_getenv(variable)) ? variable
                                                           : "the saved profile";
    return (struct credential){ mem_strdup(token ?: ""), variable, source };
}

static int start(struct bothy *client, const struct bothy_settings *given, const struct bothy_settings *settings,
                 struct err *err) {
    if (url_parse(settings->url, &client->url, err) < 0) return -1;
    client->tenant = credential_new(settings->token, given->token, "BOTHY_TOKEN");
    client->admin = credential_new(settings->admin_token, given->admin_token, "BOTHY_ADMIN_TOKEN");
    client->timeout_ms = settings->timeout_ms ?: DEFAULT_TIMEOUT_MS;
    if (is_set(settings->tenant)) bothy_act_for(client, settings->tenant);
    if (!(client->loop = loop_new(err))) return -1;
    client->timer = timer_new(client->loop, on_timeout, client);
    client->cancel_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (client->cancel_fd < 0) return err_set(err, ERR_RESOURCE_EXHAUSTED, errno, "cannot make an eventfd");
    if (!(client->cancel_watch = watch_new(client->loop, client->cancel_fd, on_cancel, client, err))) return -1;
    watch_set(client->cancel_watch, WATCH_READ);
    client->channel = channel_new(client->loop, &client->url, settings->ca_file, err);
    return client->channel ? 0 : -1;
}

static int configure(struct bothy *client, const struct bothy_settings *options, struct err *err) {
    struct bothy_settings given;
    if (options_read(&given, options, err) < 0) return -1;
    struct bothy_settings settings = given;
    settings_fill(&settings, &(struct bothy_settings){ .url = secure_getenv("BOTHY_URL"),
                                                       .token = secure_getenv("BOTHY_TOKEN"),
                                                       .admin_token = secure_getenv("BOTHY_ADMIN_TOKEN"),
                                                       .ca_file = secure_getenv("BOTHY_CA") });
    /* A program that chose its token must not be switched to the operator's by a variable that it inherited. */
    if (!is_set(given.tenant) && !is_set(given.token)) settings.tenant = secure_getenv("BOTHY_TENANT");
    const struct bothy_settings *profile = profile_read(NULL, err);
    if (profile) settings_fill_from_profile(&settings, profile);
    /* A damaged profile stops only those who depend on it for the URL. */
    if (!is_set(settings.url) && err->reason != ERR_FILE_NOT_FOUND) return -1;
    if (!is_set(settings.url))
        return err_set(err, ERR_FAILED_PRECONDITION, 0,
                       "no cluster is chosen; start one with `sudo bothy up`, or set BOTHY_URL and BOTHY_TOKEN");
    client->shown = (struct bothy_settings){ sizeof settings,
                                             mem_strdup(settings.url),
                                             mem_strdup(settings.token ?: ""),
                                             "",
                                             mem_strdup(settings.ca_file ?: ""),
                                             .tenant = "" };
    int rc = start(client, &given, &settings, err);
    bothy_free(profile);
    return rc;
}

struct bothy *bothy_open(const struct bothy_settings *settings, struct bothy_error *error) {
    struct bothy *client = mem_new(struct bothy);
    client->cancel_fd = -1;
    struct err err = { 0 };
    if (configure(client, settings, &err) == 0) return client;
    bothy_close(client);
    error_publish(&err, error);
    return NULL;
}

void bothy_close(struct bothy *client) {
    if (!client) return;
    channel_free(client->channel);
    watch_free(client->cancel_watch);
    timer_free(client->timer);
    loop_free(client->loop);
    drop_fd(&client->cancel_fd);
    free(client->tenant.token);
    free(client->admin.token);
    free(client->idempotency_key);
    free(client->acting_for);
    free((void *)client->shown.url);
    free((void *)client->shown.token);
    free((void *)client->shown.ca_file);
    free(client);
}

const struct bothy_settings *bothy_get_settings(const struct bothy *client) { return &client->shown; }

void bothy_act_for(struct bothy *client, const char *tenant) {
    free(client->acting_for);
    client->acting_for = tenant ? mem_strdup(tenant) : NULL;
    client->as_operator = false;
}

void bothy_act_as_operator(struct bothy *client) {
    bothy_act_for(client, NULL);
    client->as_operator = true;
}

void bothy_use_token(struct bothy *client, const char *token) {
    bothy_act_for(client, NULL);
    free(client->tenant.token);
    client->tenant.token = mem_strdup(token ?: "");
    client->tenant.source = FROM_PROGRAM;
}

static void wake(struct bothy *client) {
    int saved = errno;
    (void)eventfd_write(client->cancel_fd, 1);
    errno = saved;
}

void bothy_cancel(struct bothy *client) {
    client->cancelled = true;
    wake(client);
}

void bothy_stream_signal(struct bothy *client, int signal) {
    if (signal < 1 || signal > SIGNAL_MAX) return;
    client->pending_signals |= 1ULL << (signal - 1);
    wake(client);
}

void bothy_stream_resize(struct bothy *client, uint32_t columns, uint32_t rows) {
    client->pending_size = MIN(columns, UINT16_MAX) << 16 | MIN(rows, UINT16_MAX);
    wake(client);
}

int client_take_signal(struct bothy *client) {
    int signal = __builtin_ffsll((long long)client->pending_signals);
    if (signal) client->pending_signals &= ~(1ULL << (signal - 1));
    return signal;
}

bool client_take_size(struct bothy *client, uint32_t *ret_columns, uint32_t *ret_rows) {
    unsigned size = atomic_exchange(&client->pending_size, 0);
    if (!size) return false;
    *ret_columns = size >> 16;
    *ret_rows = size & UINT16_MAX;
    return true;
}

void bothy_set_progress(struct bothy *client, bothy_progress_fn *on_progress, void *context) {
    client->on_progress = on_progress;
    client->progress_context = context;
}

bool client_wants_progress(const struct bothy *client) { return client->on_progress != NULL; }

void client_report_progress(struct bothy *client, uint64_t done_bytes, uint64_t total_bytes) {
    if (client->on_progress) client->on_progress(client->progress_context, done_bytes, total_bytes);
}

void bothy_set_idempotency_key(struct bothy *client, const char *key) {
    free(client->idempotency_key);
    client->idempotency_key = key ? mem_strdup(key) : NULL;
}

int client_cancel_fd(const struct bothy *client) { return client->cancel_fd; }

int client_check_cancel(struct bothy *client, struct err *err) {
    return atomic_exchange(&client->cancelled, false) ? err_set(err, ERR_CANCELED, 0, "the call was cancelled") : 0;
}

uint64_t client_timeout_ms(const struct bothy *client) { return client->timeout_ms; }

int client_pause(struct bothy *client, unsigned ms, struct err *err) {
    if (poll(&(struct pollfd){ .fd = client->cancel_fd, .events = POLLIN }, 1, (int)ms) > 0) on_cancel(client, 0);
    return client_check_cancel(client, err);
}

struct call *client_call(struct bothy *client) { return client->call; }

static sigset_t only_sigpipe(void) {
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGPIPE);
    return set;
}

/* A write to a closed pipe has no MSG_NOSIGNAL, and the signal's disposition is not a library's to change. */
static void hold_sigpipe(struct bothy *client) {
    sigset_t set = only_sigpipe(), before;
    pthread_sigmask(SIG_BLOCK, &set, &before);
    client->sigpipe_was_blocked = sigismember(&before, SIGPIPE);
}

static void release_sigpipe(const struct bothy *client) {
    if (client->sigpipe_was_blocked) return;
    sigset_t set = only_sigpipe();
    (void)sigtimedwait(&set, NULL, &(struct timespec){ 0 });
    pthread_sigmask(SIG_UNBLOCK, &set, NULL);
}

static int check_credential(const struct bothy *client, const struct credential *credential, struct err *err) {
    if (!credential->token[0])
        return err_set(
            err, ERR_UNAUTHENTICATED, 0, "there is no %s for https://%s; set %s, as `sudo bothy env` prints it",
            credential == &client->admin ? "operator's token" : "token", client->url.authority, credential->variable);
    if (!is_header_word(credential->token))
        return err_set(err, ERR_UNAUTHENTICATED, 0,
                       "the token from %s has a space, a line break or a non-ASCII character in it; copy it again",
                       credential->source);
    return 0;
}

/* Chooses the token, and the tenant for the header. A request that names its own tenant needs no header. */
static int choose_caller(struct bothy *client, enum method_id method, const void *request, CallHeader *header,
                         struct err *err) {
    bool names_tenant = message_get_string(request, "tenant")[0];
    if (client->as_operator || method_get(method)->scope & SCOPES_OF_THE_OPERATOR ||
        member_flag(request, "operator_key")) {
        client->credential = &client->admin;
        return 0;
    }
    /* `token` may be an operator's key too, or that very tenant's. The cluster refuses any other. */
    client->credential =
        (names_tenant || client->acting_for) && client->admin.token[0] ? &client->admin : &client->tenant;
    if (names_tenant || !client->acting_for) return 0;
    header->tenant = client->acting_for;
    if (header->tenant[0] && is_header_word(header->tenant)) return 0;
    return err_set(err, ERR_INVALID_ARGUMENT, 0, "\"%.80s\" is not a tenant's name; `bothy admin tenant ls` lists them",
                   header->tenant);
}

int client_get_caller(struct bothy *client, const char **ret_token, const char **ret_tenant, struct err *err) {
    CallHeader header = CALL_HEADER_INIT;
    Bothy__V1__TokenServiceIdentifyRequest request = BOTHY__V1__TOKEN_SERVICE_IDENTIFY_REQUEST__INIT;
    if (choose_caller(client, METHOD_TOKEN_IDENTIFY, &request, &header, err) < 0 ||
        check_credential(client, client->credential, err) < 0)
        return -1;
    *ret_token = client->credential->token;
    *ret_tenant = header.tenant;
    return 0;
}

/* How long the cluster may rightly say nothing, whatever the request. */
static uint64_t silent_work_ms(enum method_id method) {
    switch (method) {
    case METHOD_CODE_RUN:
    case METHOD_PROCESS_WAIT: return WAIT_MS_MAX;
    case METHOD_PROCESS_WRITE:
    case METHOD_SERVICE_CREATE:
    case METHOD_SERVICE_START:
    case METHOD_FILE_REMOVE:
    case METHOD_FILE_MOVE:
    case METHOD_FILE_SEARCH:
    case METHOD_SNAPSHOT_DIFF:
    case METHOD_SNAPSHOT_EXPORT:
    case METHOD_SNAPSHOT_IMPORT:
    case METHOD_SNAPSHOT_CREATE:
    case METHOD_SNAPSHOT_RESTORE:
    case METHOD_TASK_CREATE:
    case METHOD_TASK_WAIT:
    case METHOD_TASK_ROLLBACK:
    case METHOD_COMMENT_WAIT:
    case METHOD_BLOB_CREATE:
    case METHOD_BROWSER_SCREENSHOT:
    case METHOD_WORKSPACE_SAVE:
    case METHOD_CLUSTER_COLLECT:
    case METHOD_INVOICE_CLOSE:
    case METHOD_INVOICE_VERIFY:
    case METHOD_WORKSPACE_FORK: return LONG_WORK_MS;
    default: return 0;
    }
}

int client_begin(struct bothy *client, enum method_id method, const void *request, struct err *err) {
    CallHeader header = CALL_HEADER_INIT;
    if (client_check_cancel(client, err) < 0 || choose_caller(client, method, request, &header, err) < 0 ||
        check_credential(client, client->credential, err) < 0)
        return -1;
    const void *scheduling = message_get_message(request, "scheduling");
    client->queue_ms = scheduling ? result_duration_ms(message_get_message(scheduling, "queue_timeout")) : 0;
    header.idempotency_key = client->idempotency_key ?: "";
    if (!is_header_word(header.idempotency_key))
        return err_set(err, ERR_INVALID_ARGUMENT, 0, "the idempotency key must be ASCII without spaces; try a UUID");

    hold_sigpipe(client);
    struct call *server;
    client->call = call_open(client->loop, method, &header, &server);
    channel_carry(client->channel, server, client->credential->token);
    client_allow_usual(client);
    return client_send(client, request, err);
}

static void note_progress(struct bothy *client) {
    timer_stop(client->timer);
    client->timing = client->timed_out = false;
}

/* The cluster's refusal, if that is what *err is. For a bad token only we know which setting to correct. */
static void publish_refusal(const struct bothy *client, const struct err *err, struct bothy_error *error) {
    const struct bothy_error *refusal = channel_refusal(client->channel);
    if (!error || !refusal || !text_equal(refusal->message, err->text)) return;
    *error = *refusal;
    if (refusal->code != CODE_UNAUTHENTICATED || text_equal(client->credential->source, FROM_PROGRAM)) return;
    struct err longer;
    err_set(&longer, err->reason, 0,
            "%.*s (it came from %s); set %s to a valid one, from `bothy token create` or `sudo bothy env`",
            (int)strcspn(err->text, ";"), err->text, client->credential->source, client->credential->variable);
    text_copy(error->message, longer.text);
}

int client_end(struct bothy *client, int rc, const struct err *err, struct bothy_error *error) {
    bothy_set_idempotency_key(client, NULL);
    if (rc < 0) error_publish(err, error);
    if (client->call) {
        if (rc < 0) publish_refusal(client, err, error);
        client->timed_out ? channel_disconnect(client->channel) : channel_hang_up(client->channel);
        call_close(take_ptr(&client->call), NULL);
        note_progress(client);
        release_sigpipe(client);
    }
    return rc < 0 ? -1 : 0;
}

void *client_refuse(struct bothy *client, const struct err *err, struct bothy_error *error) {
    client_end(client, -1, err, error);
    return NULL;
}

void client_allow(struct bothy *client, uint64_t work_ms) {
    if (__builtin_add_overflow(work_ms, client->queue_ms, &work_ms) ||
        __builtin_add_overflow(work_ms, client->timeout_ms, &client->silence_ms_max))
        client->silence_ms_max = WORK_UNBOUNDED;
    note_progress(client);
}

void client_allow_usual(struct bothy *client) { client_allow(client, silent_work_ms(call_method(client->call)->id)); }

void client_hurry(struct bothy *client, uint64_t silence_ms_max) {
    client->silence_ms_max = silence_ms_max;
    note_progress(client);
}

bool client_was_refused(const struct bothy *client) { return channel_refusal(client->channel) != NULL; }

int client_wait(struct bothy *client, struct err *err) {
    if (client_check_cancel(client, err) < 0) return -1;
    if (client->timed_out)
        return err_set(err, ERR_DEADLINE_EXCEEDED, 0,
                       "https://%s gave no answer for %g s, so the call's outcome is unknown; check the cluster",
                       client->url.authority, (double)client->silence_ms_max / 1000);
    if (!client->timing && client->silence_ms_max != WORK_UNBOUNDED) timer_start(client->timer, client->silence_ms_max);
    client->timing = true;
    loop_turn(client->loop);
    return 0;
}

int client_send(struct bothy *client, const void *request, struct err *err) {
    size_t bytes_max = call_method(client->call)->request_bytes_max;
    if (protobuf_c_message_get_packed_size(request) > bytes_max)
        return err_set(err, ERR_TOO_BIG, 0, "the request is over this method's limit of %s; send less in one call",
                       text_size(bytes_max).text);
    call_send(client->call, request);
    note_progress(client);
    return 0;
}

enum call_event client_poll(struct bothy *client, void *ret_response, struct err *err) {
    enum call_event event = call_receive(client->call, ret_response, err);
    if (event == CALL_MESSAGE) note_progress(client);
    return event;
}

int client_receive(struct bothy *client, void *ret_response, struct err *err) {
    enum call_event event;
    while ((event = client_poll(client, ret_response, err)) == CALL_WAIT)
        if (client_wait(client, err) < 0) return -1;
    return event == CALL_FAILED ? -1 : event == CALL_MESSAGE;
}

int client_each(struct bothy *client, response_fn *handle, void *ctx, struct err *err) {
    call_finish(client->call);
    const void *response;
    int got;
    while ((got = client_receive(client, &response, err)) > 0)
        if (handle(ctx, response, err) < 0) return -1;
    return got;
}

int client_stream(struct bothy *client, enum method_id method, const void *request, response_fn *handle, void *ctx,
                  struct bothy_error *error) {
    struct err err;
    int rc = client_begin(client, method, request, &err) < 0 ? -1 : client_each(client, handle, ctx, &err);
    return client_end(client, rc, &err, error);
}
