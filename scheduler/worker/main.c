#include "common/base/fs.h"
#include "common/daemon/daemon.h"
#include "proto/egress/rule.h"
#include "scheduler/worker/worker.h"
#include "tools/sdk/c/core/settings.h"

#define JOBS_MAX 256
#define KEY(name, type, member, fallback) { name, CONFIG_##type, offsetof(struct worker_settings, member), fallback }

static const struct config_key keys[] = {
    KEY("scheduler", LIST, scheduler, NULL),
    KEY("scheduler_key", STRING, scheduler_key, NULL),
    KEY("secret_key_file", STRING, secret_key_file, NULL),
    KEY("api_url", STRING, api_url, NULL),
    KEY("api_ca_file", STRING, api_ca_file, ""),
    KEY("state_dir", STRING, state_dir, NULL),
    KEY("builds", NUMBER, capacity, "16"),
    KEY("build_space", SIZE, build_space_bytes, "32G"),
    KEY("registry_ca_file", STRING, registry_ca_file, ""),
    KEY("plain_http_registries", SET, plain_http_registries, NULL),
    KEY("open", SET, open, NULL),
    { 0 },
};

static int check(const void *loaded, struct err *err) {
    const struct worker_settings *settings = loaded;
    uint8_t key[BUS_KEY_BYTES];
    struct url url;
    if (bus_key_parse(settings->scheduler_key, key, err) < 0) return config_blame("scheduler_key", err);
    if (url_parse(settings->api_url, &url, err) < 0) return config_blame("api_url", err);
    if (settings->capacity < 1 || settings->capacity > JOBS_MAX)
        return config_refuse("builds", err, "it must be from 1 to 256");
    MAP_FOREACH(entry, &settings->open)
        if (rule_parse(entry->key, RULE_RANGE, &(struct rule){ 0 }, err) < 0) return config_blame("open", err);
    return 0;
}

static void *start(struct loop *loop, const void *loaded, struct err *err) {
    const struct worker_settings *settings = loaded;
    return fs_make_dirs(AT_FDCWD, settings->state_dir, 0700, err) < 0 ? NULL : worker_new(loop, settings, err);
}

static void stop(void *worker) { worker_free(worker); }

int main(int argc, char **argv) {
    static const struct daemon daemon = {
        .name = "worker",
        .summary = "Carries out builds: pipelines, images and the start of releases. It keeps nothing.",
        .keys = keys,
        .settings_size = sizeof(struct worker_settings),
        .check = check,
        .start = start,
        .stop = stop,
    };
    return daemon_main(&daemon, argc, argv);
}
