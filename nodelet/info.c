#include "nodelet/info.h"

#include "common/base/log.h"

#include <stdlib.h>

#include <sched.h>

typedef Bothy__Internal__V1__NodeInfo__ImagesEntry ImageName;

static uint32_t count_cores(void) {
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) return (uint32_t)CPU_COUNT(&allowed);
    return (uint32_t)sysconf(_SC_NPROCESSORS_ONLN); /* More cores than a cpu_set_t holds. */
}

static Bothy__V1__ImageConfig *config_of(const struct image *image) {
    Bothy__V1__ImageConfig config = BOTHY__V1__IMAGE_CONFIG__INIT;
    scoped(drop_mem) char **env = config.env = mem_alloc(image->env.count + 1, sizeof *env);
    MAP_FOREACH(entry, &image->env) env[config.n_env++] = mem_printf("%s=%s", entry->key, (char *)entry->value);
    config.user = image->user;
    config.workdir = image->workdir;
    Bothy__V1__ImageConfig *copy = message_clone(&config);
    while (config.n_env) free(env[--config.n_env]);
    return copy;
}

void info_pack(const struct attach_options *options, const char *refusal, struct buf *out) {
    struct map names = { 0 };
    images_list(options->images, &names);
    scoped(drop_mem) ImageName *entries = mem_alloc(names.count, sizeof *entries);
    scoped(drop_mem) ImageName **pointers = mem_alloc(names.count, sizeof *pointers);
    Bothy__Internal__V1__NodeInfo info = BOTHY__INTERNAL__V1__NODE_INFO__INIT;
    info.address = (char *)options->address;
    info.ticket_key = (char *)options->ticket_key;
    info.cpu_millicores = count_cores() * 1000;
    info.memory_bytes = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
    info.refusal = (char *)refusal;
    info.version = BOTHY_VERSION;
    info.containers_max = options->containers_max;
    scoped(map_drop) struct map digests = { 0 };
    images_list_digests(options->images, &digests);
    scoped(drop_mem) char **digest_list = info.image_digests = mem_alloc(digests.count + 1, sizeof *digest_list);
    scoped(drop_mem) Bothy__V1__ImageConfig **configs = info.image_configs =
        mem_alloc(digests.count + 1, sizeof *configs);
    MAP_FOREACH(digest, &digests) {
        digest_list[info.n_image_digests++] = digest->key;
        configs[info.n_image_configs++] = config_of(digest->value);
    }
    info.images = pointers;
    MAP_FOREACH(name, &names) {
        if (info.n_images == MESSAGE_MAP_ENTRIES_MAX) {
            log_warn("only the first %d images are offered; remove some names", MESSAGE_MAP_ENTRIES_MAX);
            break;
        }
        ImageName *entry = &entries[info.n_images];
        bothy__internal__v1__node_info__images_entry__init(entry);
        entry->key = name->key;
        entry->value = name->value;
        pointers[info.n_images++] = entry;
    }
    Bothy__Internal__V1__PlacementServiceAttachRequest opening =
        BOTHY__INTERNAL__V1__PLACEMENT_SERVICE_ATTACH_REQUEST__INIT;
    opening.info = &info;
    message_pack(&opening, out);
    map_clear(&names, free);
    for (size_t i = 0; i < digests.count; i++) message_free(configs[i]);
}
