/* How the nodelet reads a command and places a sandbox's inputs. Input: a SandboxServiceExecRequest. */
#include "nodelet/calls/command.h"
#include "nodelet/calls/inputs.h"
#include "tests/fuzz/support/schema.h"

static void try_command(const ExecRequest *request) {
    struct allowance allowance = { 0 };
    struct err err;
    if (!succeeded(command_check(request, &allowance, &err), &err)) return;
    require(allowance.grace_ms <= GRACE_MAX_MS);
    Bothy__Internal__V1__Placement placement = BOTHY__INTERNAL__V1__PLACEMENT__INIT;
    struct image image = { .user = "user", .workdir = "/workspace" };
    scoped(buf_free) struct buf packed = { 0 };
    if (!succeeded(command_complete(request, &image, &placement, NULL, &packed, &err), &err)) return;
    scoped(drop_message) ExecRequest *complete = unpack_or_null(request->base.descriptor, buf_slice(&packed));
    require(complete && complete->n_argv == request->n_argv && (complete->shell[0] || complete->argv[0][0]));
    require(complete->cwd[0] == '/' && complete->user[0] && complete->n_env == request->n_env);
    for (size_t i = 0; i < complete->n_env; i++)
        require(complete->env[i]->key[0] && !strchr(complete->env[i]->key, '='));
}

/* Making the roots read-only must cover every input. */
static bool is_covered(const struct inputs *inputs, const char *path) {
    MAP_FOREACH(root, &inputs->roots) {
        const char *rest = text_after(path, root->key);
        if (rest && (!*rest || *rest == '/')) return true;
    }
    return false;
}

static void try_inputs(const SandboxRequest *request) {
    scoped(inputs_free) struct inputs inputs = { 0 };
    struct err err;
    for (size_t i = 0; i < request->n_inputs; i++) {
        scoped(drop_mem) char *path = inputs_place(&inputs, "/workspace", request->inputs[i], &err);
        if (!path) return require_sentence(&err);
        require(!path[0] == (i > 0 && request->inputs[i - 1]->more));
        if (!path[0]) continue;
        scoped(drop_mem) char *closed = mem_printf("%s/", path);
        require(path[0] == '/' && !strstr(closed, "//") && !strstr(closed, "/./") && !strstr(closed, "/../"));
        require(is_covered(&inputs, path));
    }
}

void fuzz(struct slice input) {
    scoped(drop_message) void *command = unpack_or_null(method_request(method_get(METHOD_PROCESS_EXEC)), input);
    scoped(drop_message) void *sandbox = unpack_or_null(method_request(method_get(METHOD_SANDBOX_EXEC)), input);
    if (command) try_command(command);
    if (sandbox) try_inputs(sandbox);
}
