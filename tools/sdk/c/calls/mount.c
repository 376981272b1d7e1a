#include "tools/sdk/c/calls/mount.h"

#include "tools/sdk/c/calls/request.h"
#include "tools/sdk/c/core/member.h"

Bothy__V1__Mount *mount_request(struct pool *pool, const struct bothy_mount *given, struct err *err) {
    struct bothy_mount mount;
    if (options_read(&mount, given, err) < 0) return NULL;
    Bothy__V1__Mount *message = request_message(pool, &bothy__v1__mount__descriptor);
    message->path = request_text(pool, mount.path);
    message->volume = request_text(pool, mount.volume);
    message->cache = request_text(pool, mount.cache);
    message->read_only = mount.read_only;
    return message;
}

int mounts_set(struct pool *pool, void *request, const struct bothy_mount *const *mounts, struct err *err) {
    size_t count = 0;
    while (mounts && mounts[count]) count++;
    Bothy__V1__Mount **messages = pool_alloc(pool, count + 1, sizeof *messages);
    for (size_t i = 0; i < count; i++)
        if (!(messages[i] = mount_request(pool, mounts[i], err))) return -1;
    member_set_list(request, "mounts", messages, count);
    return 0;
}

const struct bothy_mount *const *mounts_describe(struct pool *pool, Bothy__V1__Mount *const *mounts, size_t count) {
    const struct bothy_mount **list = pool_alloc(pool, count + 1, sizeof *list);
    struct bothy_mount *items = pool_alloc(pool, count + 1, sizeof *items);
    for (size_t i = 0; i < count; i++) {
        const Bothy__V1__Mount *from = mounts[i];
        items[i] = (struct bothy_mount){ sizeof *items, result_os_text(pool, from->path), from->volume, from->cache,
                                         from->read_only };
        list[i] = &items[i];
    }
    return list;
}
