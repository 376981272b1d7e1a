#include "nodelet/init/service/launch.h"

#include "proto/tree/path.h"

static void overlay(struct map *env, struct message_pair **pairs, size_t count) {
    for (size_t i = 0; i < count; i++) map_put(env, pairs[i]->key, pairs[i]);
}

struct process *launch(struct processes *processes, const Bothy__Internal__V1__InitServiceBootRequest *defaults,
                       const char *name, const ServiceSpec *spec, struct err *err) {
    struct map by_name = { 0 };
    overlay(&by_name, MESSAGE_PAIRS(defaults->env), defaults->n_env);
    overlay(&by_name, MESSAGE_PAIRS(spec->env), spec->n_env);
    scoped(drop_mem) struct message_pair **env = mem_alloc(by_name.count, sizeof(void *));
    size_t env_count = 0;
    MAP_FOREACH(variable, &by_name) env[env_count++] = variable->value;
    map_clear(&by_name, NULL);

    scoped(drop_mem) char *cwd = tree_path_join(spec->cwd[0] == '/' ? "" : defaults->cwd, spec->cwd);
    struct process_spec run = {
        .kind = PROCESS_SERVICE,
        .spawn = { .argv = spec->argv,
                   .argc = spec->n_argv,
                   .shell = spec->shell,
                   .env = env,
                   .env_count = env_count,
                   .cwd = cwd,
                   .user = spec->user[0] ? spec->user : defaults->user },
        .allowance.grace_ms = definition_ms(spec->grace_period),
        .service = name,
        .log = processes_log(processes, name),
    };
    return processes_start(processes, &run, err);
}
