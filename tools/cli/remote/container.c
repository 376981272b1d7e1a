#include "tools/cli/remote/container.h"

#include "common/base/mem.h"
#include "tools/cli/frame/output.h"

int limits_from_args(const struct args *args, struct bothy_container *options, struct err *err) {
    options->size = sizeof *options;
    const char *cpu = args_value(args, "cpu", NULL);
    if (cpu && text_parse_cores(cpu, &options->cpu_millicores, err) < 0) return err_wrap(err, "--cpu");
    if (cpu && options->cpu_millicores == 0) return refuse_zero("cpu", err);
    if (size_from_args(args, "memory", &options->memory_bytes, err) < 0 ||
        size_from_args(args, "disk", &options->disk_bytes, err) < 0 ||
        size_from_args(args, "shm", &options->shm_bytes, err) < 0 ||
        size_from_args(args, "keep-output", &options->output_bytes, err) < 0)
        return -1;
    return args_number(args, "processes", 1, UINT32_MAX, &options->processes, err);
}

static int retention_from_args(const struct args *args, struct bothy_retention *retention, struct err *err) {
    retention->size = sizeof *retention;
    if (duration_or_never_from_args(args, "snapshots-expire-after", &retention->max_age_ms, err) < 0) return -1;
    if (retention->max_age_ms == BOTHY_NEVER) retention->max_age_ms = 0;
    if (text_equal(args_value(args, "keep-snapshots", ""), "all")) return 0;
    return args_number(args, "keep-snapshots", 1, UINT32_MAX, &retention->max_count, err);
}

int time_limit_from_args(const struct args *args, struct bothy_time_limit *limit, struct err *err) {
    *limit = (struct bothy_time_limit){ sizeof *limit, .step = args_value(args, "at-limit", NULL) };
    if (duration_or_never_from_args(args, "time-limit", &limit->after_ms, err) < 0) return -1;
    if (limit->step && !limit->after_ms)
        return err_set(err, ERR_INVALID_ARGUMENT, 0, "--at-limit needs --time-limit; add that");
    return limit->after_ms != 0;
}

int policy_from_args(const struct args *args, struct container *container, struct err *err) {
    struct bothy_idle_policy *idle = &container->idle;
    idle->size = sizeof *idle;
    if (duration_or_never_from_args(args, "idle", &idle->sleep_after_ms, err) < 0 ||
        duration_or_never_from_args(args, "stop-after", &idle->stop_after_ms, err) < 0 ||
        duration_or_never_from_args(args, "expire-after", &idle->expire_after_ms, err) < 0 ||
        retention_from_args(args, &container->retention, err) < 0)
        return -1;
    if (idle->sleep_after_ms || idle->stop_after_ms || idle->expire_after_ms) container->options.idle = idle;
    if (args_flag(args, "keep-snapshots") || args_flag(args, "snapshots-expire-after"))
        container->options.retention = &container->retention;
    int limits = time_limit_from_args(args, &container->time_limit, err);
    if (limits > 0) container->options.time_limit = &container->time_limit;
    return limits < 0 ? -1 : 0;
}

struct bothy_mount *mount_parse(const char *text, bool is_cache, struct err *err) {
    const char *after = remote_path(text);
    if (!after || after[0] != '/') {
        err_set(err, ERR_INVALID_ARGUMENT, 0, "\"%.100s\" is not a %s's name and an absolute path; write it like %s",
                text, is_cache ? "cache" : "volume",
                is_cache ? "pip:/home/user/.cache/pip" : "data:/data or data:/data:ro");
        return NULL;
    }
    struct bothy_mount *mount = mem_alloc(1, sizeof *mount + strlen(text) + 1);
    char *name = memcpy(mount + 1, text, strlen(text) + 1), *path = name + (after - text), *suffix = strrchr(path, ':');
    path[-1] = '\0';
    *mount = (struct bothy_mount){ sizeof *mount, path, is_cache ? NULL : name, is_cache ? name : NULL,
                                   suffix && text_equal(suffix, ":ro") };
    if (suffix && (mount->read_only || text_equal(suffix, ":rw"))) *suffix = '\0';
    return mount;
}

static int mounts_from_args(const struct args *args, struct container *container, struct err *err) {
    struct bothy_mount **next = container->mounts = mem_alloc(args->given_count + 1, sizeof *next);
    container->options.mounts = (const struct bothy_mount *const *)container->mounts;
    for (int is_cache = 0; is_cache <= 1; is_cache++) {
        scoped(drop_mem) const char **texts = args_values(args, is_cache ? "cache" : "volume");
        for (const char **text = texts; *text; text++)
            if (!(*next++ = mount_parse(*text, is_cache, err))) return -1;
    }
    return 0;
}

const char **words_split(const char *const *words) {
    scoped(drop_mem) char *joined = output_join(words, ",");
    size_t len = strlen(joined), slots = len + 2, count = 0;
    const char **list = mem_alloc(1, slots * sizeof *list + len + 1);
    char *rest = memcpy(list + slots, joined, len + 1);
    while (words[0] && rest) list[count++] = strsep(&rest, ",");
    return list;
}

const char **list_from_args(const struct args *args, const char *name) {
    scoped(drop_mem) const char **values = args_values(args, name);
    return words_split(values);
}

int egress_limits_from_args(const struct args *args, uint64_t *ret_bytes_per_second, uint32_t *ret_connections,
                            struct err *err) {
    if (size_from_args(args, "bandwidth", ret_bytes_per_second, err) < 0) return -1;
    return args_number(args, "connections", 1, UINT32_MAX, ret_connections, err);
}

int egress_from_args(const struct args *args, struct bothy_egress_policy *policy, struct err *err) {
    *policy = (struct bothy_egress_policy){ .size = sizeof *policy,
                                            .allow = list_from_args(args, "allow"),
                                            .deny = list_from_args(args, "deny"),
                                            .secrets = list_from_args(args, "secret"),
                                            .identity_hosts = list_from_args(args, "identity") };
    return egress_limits_from_args(args, &policy->bytes_per_second, &policy->connections, err);
}

void egress_free(struct bothy_egress_policy *policy) {
    free((void *)policy->allow);
    free((void *)policy->deny);
    free((void *)policy->secrets);
    free((void *)policy->identity_hosts);
}

int container_from_args(const struct args *args, struct container *container, struct err *err) {
    struct bothy_container *options = &container->options;
    options->image = args_value(args, "image", NULL);
    options->project = args_value(args, "project", NULL);
    options->env = args_values(args, "env");
    options->labels = args_values(args, "label");
    options->egress = &container->egress;
    options->scheduling = &container->scheduling;
    container->scheduling = (struct bothy_scheduling){ sizeof container->scheduling, args_values(args, "node-label") };
    if (egress_from_args(args, &container->egress, err) < 0 ||
        duration_or_never_from_args(args, "queue", &container->scheduling.queue_timeout_ms, err) < 0)
        return -1;
    return mounts_from_args(args, container, err) < 0 ? -1 : limits_from_args(args, options, err);
}

void container_free(struct container *container) {
    free((void *)container->options.env);
    free((void *)container->options.labels);
    for (struct bothy_mount **mount = container->mounts; mount && *mount; mount++) free(*mount);
    free(container->mounts);
    free((void *)container->scheduling.node_labels);
    egress_free(&container->egress);
}
