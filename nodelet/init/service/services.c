#include "nodelet/init/init.h"
#include "nodelet/init/service/change.h"
#include "nodelet/init/service/roster.h"

struct services *services_new(struct processes *processes) {
    struct services *services = mem_new(struct services);
    services->setting.processes = processes;
    return services;
}

struct service *services_add(struct services *services, const char *name, struct err *err) {
    if (services->by_name.count == SERVICES_MAX) {
        err_set(err, ERR_RESOURCE_EXHAUSTED, 0, "the workspace has %d services, which is its limit; delete one",
                SERVICES_MAX);
        return NULL;
    }
    struct service *service = service_new(services->setting.processes, name);
    map_put(&services->by_name, name, service);
    return service;
}

int services_load(struct services *services, struct err *err) {
    if (services->loaded) return 0;
    struct map names = { 0 };
    if (store_list(&names, err) < 0) return -1;
    MAP_FOREACH(name, &names) {
        struct service *service = services_add(services, name->key, err);
        if (!service) break;
        service->spec = store_read(service->name, &service->enabled, &service->why);
        if (service->spec) continue;
        service->state = SERVICE_STATE(FAILED);
        service->enabled = false;
    }
    map_clear(&names, NULL);
    services->loaded = true;
    return 0;
}

struct service *services_find(struct services *services, const char *name, struct err *err) {
    if (services_load(services, err) < 0) return NULL;
    struct service *service = map_get(&services->by_name, name);
    if (service && service_exists(service)) return service;
    err_set(err, ERR_SERVICE_NOT_FOUND, 0, "there is no service \"%.80s\"; `bothy service ls` lists those that exist",
            name);
    return NULL;
}

void services_watch(struct services *services, struct poller *poller) {
    MAP_FOREACH(entry, &services->by_name) {
        struct service *service = entry->value;
        service_watch(service, poller);
        if (service->change) change_watch(service->change, poller);
    }
}

void services_step(struct services *services) {
    MAP_FOREACH(entry, &services->by_name) {
        struct service *service = entry->value;
        service_step(service, services->setting);
        if (!service->change || change_step(service, services->setting)) continue;
        processes_remove_log(services->setting.processes, service->name);
        service_free(map_remove(&services->by_name, service->name));
    }
}

/* A restore can take a service away, and so can `rm`. */
static void remove_stray_logs(struct services *services) {
    struct processes *processes = services->setting.processes;
    MAP_FOREACH(log, &processes->logs) {
        scoped(drop_mem) char *name = mem_strdup(log->key);
        if (!map_get(&services->by_name, name)) processes_remove_log(processes, name);
    }
}

static bool is_wanted(const struct service *service) {
    return service->run || service->state == SERVICE_STATE(RESTARTING);
}

static int boot(struct init *init, struct call *call, struct err *err) {
    struct services *services = init->services;
    if (services_load(services, err) < 0) return -1;
    bool is_first = !services->setting.defaults;
    message_free((void *)services->setting.defaults);
    services->setting.defaults = message_clone(call->request);
    if (is_first) remove_stray_logs(services);

    uint32_t ports[SERVICES_MAX];
    Bothy__Internal__V1__InitServiceBootResponse response = BOTHY__INTERNAL__V1__INIT_SERVICE_BOOT_RESPONSE__INIT;
    response.ports = ports;
    MAP_FOREACH(entry, &services->by_name) {
        struct service *service = entry->value;
        if (!service->spec) continue;
        if (is_first && service->enabled) service_start(service, services->setting);
        if (!is_wanted(service)) continue;
        response.service_count++;
        const Readiness *readiness = service->spec->readiness;
        if (readiness && readiness->port) ports[response.n_ports++] = readiness->port;
    }
    return call_reply(call, &response);
}

const struct handler service_boot_handler = { .begin = boot };
