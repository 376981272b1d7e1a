#include "nodelet/calls/command.h"

#include "nodelet/calls/path.h"
#include "nodelet/egress/environment.h"

#include <stdlib.h>
#include <string.h>

typedef Bothy__V1__ProcessServiceExecRequest__EnvEntry EnvEntry;

int command_check(const ExecRequest *request, struct allowance *ret_allowance, struct err *err) {
    if (request->shell[0] && request->n_argv > 0)
        return err_set(err, ERR_INVALID_ARGUMENT, 0, "the command has both `argv` and `shell`; give one of them");
    if (!request->shell[0] && (request->n_argv == 0 || !request->argv[0][0]))
        return err_set(err, ERR_INVALID_ARGUMENT, 0,
                       "`argv` names no program; give the program and its arguments, or a command line in `shell`");
    for (size_t i = 0; i < request->n_env; i++) {
        const char *name = request->env[i]->key;
        if (!name[0] || strchr(name, '='))
            return err_set(
                err, ERR_INVALID_ARGUMENT, 0,
                "\"%.100s\" cannot name an environment variable; use a name that is not empty and has no =", name);
    }
    if (path_check("`cwd`", request->cwd, err) < 0) return -1;
    return allowance_read(request, ret_allowance, err);
}

/* With Start's own fields, which are unknown ones here. */
static ExecRequest command_alone(const ExecRequest *request) {
    ExecRequest alone = *request;
    alone.workspace = "";
    alone.stdin.len = 0;
    alone.close_stdin = false;
    alone.signal = 0;
    return alone;
}

static int compare_variables(const void *a, const void *b) {
    return strcmp((*(EnvEntry *const *)a)->key, (*(EnvEntry *const *)b)->key);
}

struct sha256_hex command_digest(const ExecRequest *request) {
    ExecRequest alone = command_alone(request);
    /* A client may send a map in any order. */
    scoped(drop_mem) EnvEntry **sorted = alone.env = mem_alloc(alone.n_env + 1, sizeof *sorted);
    for (size_t i = 0; i < alone.n_env; i++) sorted[i] = request->env[i];
    qsort(sorted, alone.n_env, sizeof *sorted, compare_variables);
    scoped(buf_free) struct buf packed = { 0 };
    message_pack(&alone, &packed);
    return crypto_sha256_hex(buf_slice(&packed));
}

int command_complete(const ExecRequest *request, const struct image *image,
                     const Bothy__Internal__V1__Placement *placement, const Bothy__Internal__V1__Charter *charter,
                     struct buf *out, struct err *err) {
    struct map env = { 0 };
    environment_fill(&env, &image->env, placement, charter);
    for (size_t i = 0; i < request->n_env; i++) map_put(&env, request->env[i]->key, request->env[i]->value);
    scoped(drop_mem) EnvEntry *entries = mem_alloc(env.count, sizeof *entries);
    scoped(drop_mem) EnvEntry **pointers = mem_alloc(env.count, sizeof *pointers);
    scoped(drop_mem) char *cwd = path_from(image->workdir, request->cwd);
    ExecRequest complete = command_alone(request);
    complete.cwd = cwd;
    complete.user = request->user[0] ? request->user : image->user;
    complete.env = pointers;
    complete.n_env = 0;
    MAP_FOREACH(variable, &env) {
        EnvEntry *entry = &entries[complete.n_env];
        bothy__v1__process_service_exec_request__env_entry__init(entry);
        entry->key = variable->key;
        entry->value = variable->value;
        pointers[complete.n_env++] = entry;
    }
    message_pack(&complete, out);
    map_clear(&env, NULL);
    if (complete.n_env <= MESSAGE_MAP_ENTRIES_MAX) return 0;
    return err_set(err, ERR_TOO_BIG, 0, "with those it inherits, the command has over %d variables; set %zu fewer",
                   MESSAGE_MAP_ENTRIES_MAX, complete.n_env - MESSAGE_MAP_ENTRIES_MAX);
}
