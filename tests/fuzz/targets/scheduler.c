/* The scheduler's handlers, with their checks of names, cursors and page tokens, on a state with two tenants. Redis,
 * the store, DNS, edges and nodes are cut away. Input: pairs of lines, a method and its request in JSON. The calls are
 * the first tenant's, except those that only an operator may make. */
#include "scheduler/scheduler.h"

#include "common/base/fs.h"
#include "common/crypto.h"
#include "proto/json.h"
#include "scheduler/api/api.h"
#include "scheduler/api/proof.h"
#include "scheduler/api/waiter.h"
#include "scheduler/events.h"
#include "scheduler/state/access.h"
#include "scheduler/state/egress.h"
#include "scheduler/state/lifecycle.h"
#include "scheduler/state/member.h"
#include "scheduler/state/spec.h"
#include "scheduler/state/tenancy.h"
#include "scheduler/vault.h"
#include "tests/fuzz/support/schema.h"
#include <sys/mman.h>

/* In all that is the neighbour's, and in no input. */
#define SECRET "only-theirs"
#define NEIGHBOUR "acme2"

void __wrap_directory_publish(struct directory *directory, enum kind kind, const char *key);
void __wrap_saver_add_event(struct saver *saver, Event *event);
const char *__wrap_saver_trouble(const struct saver *saver);
void __wrap_saver_note(struct saver *saver, enum kind kind, const char *key);
void __wrap_waiter_add(struct scheduler *scheduler, struct call *call, const char *id, waiter_fn *answer, void *memo,
                       const char *overdue);
void __wrap_waiter_reply_when_saved(struct scheduler *scheduler, struct call *call, const void *response);
void __wrap_waiter_reply_when_settled(struct scheduler *scheduler, struct call *call, const void *response);
void __wrap_waiter_reply_unconfirmed(struct scheduler *scheduler, struct call *call, const void *response);
void __wrap_proof_look_up(struct scheduler *scheduler, struct call *call, const void *request, const char *domain,
                          proof_fn *done);

static const CallHeader *calling;

void __wrap_directory_publish(struct directory *directory, enum kind kind, const char *key) {}

void __wrap_saver_add_event(struct saver *saver, Event *event) { message_free(event); }

const char *__wrap_saver_trouble(const struct saver *saver) { return NULL; }

/* Keys are joined with slashes, and become parts of Redis's keys and of paths. */
void __wrap_saver_note(struct saver *saver, enum kind kind, const char *key) {
    static const size_t slashes[KIND_COUNT] = {
        [KIND_PROJECT] = 1,     [KIND_PRINCIPAL] = 1, [KIND_TOKEN] = 2,  [KIND_BOUND] = 1,
        [KIND_SECRET] = 2,      [KIND_WEBHOOK] = 1,   [KIND_BUILD] = 1,  [KIND_TRIGGER] = 2,
        [KIND_ENVIRONMENT] = 2, [KIND_TASK] = 1,      [KIND_COMMENT] = 2
    };
    const char *own_name = strchr(key, ':');
    if (kind != KIND_BOUND || !own_name ||
        !(text_equal(own_name, BOUND_OPERATOR) || text_equal(own_name, BOUND_TENANT)))
        own_name = NULL;
    size_t count = 0;
    for (const char *at = key; *at; at++) {
        require(*at > ' ' && *at < 0x7F && (*at != ':' || at == own_name) &&
                (*at != '.' || (at > key && at[-1] != '/')));
        count += *at == '/';
    }
    require(count == slashes[kind]);
    if (calling && !calling->by_operator && kind != KIND_NAME)
        require(slashes[kind] || kind == KIND_TENANT
                    ? text_after(key, "acme/") && !text_equal(own_name ?: "", BOUND_OPERATOR)
                    : !text_after(key, NEIGHBOUR));
}

void __wrap_waiter_add(struct scheduler *scheduler, struct call *call, const char *id, waiter_fn *answer, void *memo,
                       const char *overdue) {
    if (!answer(scheduler, call, state_workspace(&scheduler->state, id), memo))
        call_refuse(call, ERR_ABORTED, "%s", overdue);
    free(memo);
}

void __wrap_waiter_reply_when_saved(struct scheduler *scheduler, struct call *call, const void *response) {
    call_reply(call, response);
}

void __wrap_waiter_reply_when_settled(struct scheduler *scheduler, struct call *call, const void *response) {
    call_reply(call, response);
}

void __wrap_waiter_reply_unconfirmed(struct scheduler *scheduler, struct call *call, const void *response) {
    call_reply(call, response);
}

void __wrap_proof_look_up(struct scheduler *scheduler, struct call *call, const void *request, const char *domain,
                          proof_fn *done) {
    done(scheduler, call, request, (struct proofs){ .ours = domain[0] == 'a' }, NULL);
}

static void add_node(struct state *state) {
    Bothy__Internal__V1__NodeInfo__ImagesEntry image = BOTHY__INTERNAL__V1__NODE_INFO__IMAGES_ENTRY__INIT;
    image.key = "default";
    image.value = "sha256:1";
    Bothy__Internal__V1__NodeInfo info = BOTHY__INTERNAL__V1__NODE_INFO__INIT;
    info.cpu_millicores = 64000;
    info.memory_bytes = 64 * GIB;
    info.n_images = 1;
    info.images = (__typeof__(image) *[]){ &image };
    scoped(map_drop) struct map keys = { 0 };
    map_put(&keys, "n1", "00");
    member_configure(state, &keys);
    lifecycle_attach(state_node(state, "n1"), &info);
    state_node(state, "n1")->ready = true;
}

/* With a key whose id is the tenant's name, and a workspace whose id starts with it. */
static void add_tenant(struct state *state, char *name, char *word) {
    struct err err;
    bool created;
    Bothy__V1__TenantServiceCreateRequest request = BOTHY__V1__TENANT_SERVICE_CREATE_REQUEST__INIT;
    request.name = name;
    request.external_id = word;
    require(tenancy_create(state, &request, "", FUZZ_NOW_US, &created, &err));
    Token token = BOTHY__V1__TOKEN__INIT;
    token.tenant = name;
    token.name = word;
    token.principal = FIRST_ADMIN_NAME;
    require(access_add_token(state, token, name, name, FUZZ_NOW_US, 0, &err));
    scoped(drop_mem) char *id = mem_printf("%s%0*d", name, ID_CHARS - (int)strlen(name), 0);
    Placement draft = BOTHY__INTERNAL__V1__PLACEMENT__INIT;
    draft.id = id;
    draft.tenant = name;
    draft.name = draft.project = word;
    Bothy__V1__Resources resources;
    require(spec_complete(&draft, &resources, &err) == 0 && place(state, &draft, NULL, NULL, &err) &&
            tenancy_admit(state, &draft, 1, 0, 0, &err) == 0);
    lifecycle_create(state, &draft);
}

static void make_call(struct scheduler *scheduler, const struct method *method, const void *request) {
    CallHeader header = CALL_HEADER_INIT;
    header.by_operator = method->scope == SCOPE_OPERATE;
    header.token_id = header.by_operator ? OPERATOR_NAME : "acme";
    header.tenant = "acme";
    header.scopes = header.by_operator ? ~0U : ~(unsigned)SCOPE_OPERATE;
    struct call *server, *client = call_open(fuzz_loop(), method->id, &header, &server);
    calling = &header;
    scheduler_handle(scheduler, server, request);
    scheduler_flush(scheduler);
    events_free(scheduler);
    api_empty_queue(scheduler);
    calling = NULL;

    struct slice response;
    struct err err;
    enum call_event event;
    while ((event = call_receive_bytes(client, &response, &err)) == CALL_MESSAGE) {
        scoped(drop_message) void *message = unpack_or_null(method_response(method), response);
        require(message);
        require(header.by_operator || !response.len || !memmem(response.ptr, response.len, SECRET, strlen(SECRET)));
    }
    require(event != CALL_WAIT);
    call_close(client, NULL);
    if (event == CALL_DONE) return;
    require_sentence(&err);
    require(err.reason != ERR_INTERNAL && (header.by_operator || !strstr(err.text, SECRET)));
}

static void take_call(struct scheduler *scheduler, struct slice *input) {
    const struct method *method = take_method(input);
    scoped(drop_mem) char *json = take_line(input);
    scoped(buf_free) struct buf packed = { 0 };
    struct err err;
    if (!method || method->owner != OWNER_SCHEDULER || method->id == METHOD_CLUSTER_COLLECT ||
        method->id == METHOD_CLUSTER_RESTORE || method->id == METHOD_CLUSTER_BACKUP ||
        method->id == METHOD_BLOB_CREATE || method->id == METHOD_BUILD_WATCH ||
        json_to_protobuf(method_request(method), slice_str(json), &packed, &err) < 0 ||
        (packed.len && memmem(packed.ptr, packed.len, SECRET, strlen(SECRET))))
        return;
    scoped(drop_message) void *request = unpack_or_null(method_request(method), buf_slice(&packed));
    if (request) make_call(scheduler, method, request);
}

static struct vault *the_vault(void) {
    static struct vault *vault;
    if (vault) return vault;
    scoped(drop_fd) int fd = memfd_create("key", 0);
    scoped(drop_mem) char *key = mem_printf("%064d", 0), *path = mem_printf("/proc/self/fd/%d", fd);
    struct err err;
    require(fs_write_all(fd, slice_str(key)) == 0 && (vault = vault_open(path, &err)));
    return vault;
}

void fuzz(struct slice input) {
    struct scheduler scheduler = {
        .loop = fuzz_loop(),
        .settings = &(struct settings){ .workspace_domain = "bothy.localhost" },
        .vault = the_vault(),
        .serve_queue = { .loop = fuzz_loop(), .run = api_serve_queue },
        .state = { .epoch = 1, .cpu_overcommit_permille = 1000, .memory_overcommit_permille = 1000 },
    };
    access_install_operator(&scheduler.state, "hash", FUZZ_NOW_US);
    add_node(&scheduler.state);
    add_tenant(&scheduler.state, "acme", "dev");
    add_tenant(&scheduler.state, NEIGHBOUR, SECRET);
    scheduler_flush(&scheduler);
    while (input.len) take_call(&scheduler, &input);
    task_cancel(&scheduler.serve_queue);
    state_free(&scheduler.state);
}
