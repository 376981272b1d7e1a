#include "nodelet/container/host/registry.h"

#include "common/base/fs.h"
#include "common/base/mem.h"
#include "common/base/text.h"
#include "common/crypto.h"
#include "nodelet/container/host/kernel.h"
#include "nodelet/container/host/stamp.h"

#include <errno.h>
#include <stdio.h>
#include <sys/socket.h>

#define ENTRY_KIND "bothy-container"
#define ENTRY_SUFFIX ".entry"
#define BOOTED_SUFFIX ".booted"

_Static_assert(sizeof(REGISTRY_DIR "//.sock") + REGISTRY_KEY_CHARS + CONTAINER_ID_MAX <=
                   sizeof(((struct sockaddr_un *)0)->sun_path),
               "every socket's path fits an address");

bool registry_is_name(const char *name) {
    size_t length = strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789-");
    return length > 0 && length <= CONTAINER_ID_MAX && name[length] == '\0';
}

void registry_encode(const struct entry *entry, struct buf *out) {
    const char *kind = entry->blank ? "blank" : entry->sandbox ? "sandbox" : "workspace";
    buf_printf(out, "%s %s %s %u %jd", kind, entry->tenant, entry->disk, entry->first_uid,
               (intmax_t)entry->start_time_us);
    if (!text_equal(entry->id, entry->name)) buf_printf(out, " %s %ju", entry->id, (uintmax_t)entry->earlier_cpu_us);
    buf_append(out, slice_str("\n"));
    buf_append(out, buf_slice(&entry->record));
}

bool registry_decode(struct slice content, struct entry *entry) {
    const uint8_t *end = content.len > 0 ? memchr(content.ptr, '\n', content.len) : NULL;
    struct slice first_line;
    if (!end || !slice_take(&content, (size_t)(end + 1 - content.ptr), &first_line)) return false;
    scoped(drop_mem) char *line = mem_copy(first_line.ptr, first_line.len - 1);
    char *rest = line, *words[5];
    for (size_t i = 0; i < COUNT_OF(words); i++)
        if (!(words[i] = strsep(&rest, " "))) return false;
    const char *id = strsep(&rest, " ");
    if (id && !(registry_is_name(id) && rest && text_parse_u64(rest, &entry->earlier_cpu_us))) return false;
    uint64_t first_uid, start_time_us;
    if (!registry_is_name(words[1]) || !text_parse_u64(words[3], &first_uid) || first_uid > UINT32_MAX ||
        !text_parse_u64(words[4], &start_time_us))
        return false;
    entry->blank = text_equal(words[0], "blank");
    entry->sandbox = entry->blank || text_equal(words[0], "sandbox");
    if (id) text_copy(entry->id, id);
    text_copy(entry->tenant, words[1]);
    text_copy(entry->disk, words[2]);
    entry->first_uid = (uint32_t)first_uid;
    entry->start_time_us = (int64_t)start_time_us;
    buf_append(&entry->record, content);
    return true;
}

int registry_open(struct registry *registry, const char *node_dir, struct err *err) {
    *registry = (struct registry){ .all_fd = -1, .own_fd = -1 };
    text_copy(registry->key, crypto_sha256_hex(slice_str(node_dir)).text);
    /* Nodes start at different ranges, so that they seldom meet each other's claims. */
    crypto_random(&registry->next_range, sizeof registry->next_range);
    scoped(drop_mem) char *own = mem_printf(REGISTRY_DIR "/%s", registry->key);
    if (fs_make_dirs(AT_FDCWD, own, 0700, err) < 0) return -1;
    if ((registry->all_fd = open(REGISTRY_DIR, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0 ||
        (registry->own_fd = open(own, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0)
        return err_set(err, ERR_INTERNAL, errno, "cannot open %s", own);
    return 0;
}

void registry_close(struct registry *registry) {
    drop_fd(&registry->all_fd);
    drop_fd(&registry->own_fd);
}

static struct short_text claim_name(uint32_t first_uid) {
    struct short_text name;
    snprintf(name.text, sizeof name.text, "uid-%u", first_uid);
    return name;
}

/* A link is made whole or not at all, and only if its name is free. */
static int claim(struct registry *registry, struct entry *entry, struct err *err) {
    scoped(drop_mem) char *holder = mem_printf("%s/%s", registry->key, entry->name);
    for (uint32_t tried = 0; tried < REGISTRY_UID_RANGES; tried++) {
        registry->next_range = (registry->next_range + 1) % REGISTRY_UID_RANGES;
        entry->first_uid = REGISTRY_UID_FIRST + registry->next_range * SPAWN_UID_COUNT;
        if (symlinkat(holder, registry->all_fd, claim_name(entry->first_uid).text) == 0) return 0;
        if (errno != EEXIST) return err_set(err, ERR_INTERNAL, errno, "cannot claim a uid range in " REGISTRY_DIR);
    }
    return err_set(err, ERR_NO_CAPACITY, 0, "this machine runs its most containers, %u; delete some, or add a machine",
                   REGISTRY_UID_RANGES);
}

/* In one write, which the nodelet's death cannot cut short. Sets *ret_opened if there is a file, whole or not. */
static int write_entry(const struct registry *registry, const struct entry *entry, int flags, bool *ret_opened) {
    scoped(buf_free) struct buf content = { 0 };
    stamp_put(&content, ENTRY_KIND);
    registry_encode(entry, &content);
    scoped(drop_mem) char *name = mem_printf("%s" ENTRY_SUFFIX, entry->name);
    scoped(drop_fd) int fd = openat(registry->own_fd, name, O_WRONLY | O_CLOEXEC | flags, 0600);
    *ret_opened = fd >= 0;
    return fd < 0 ? -1 : fs_write_all(fd, buf_slice(&content));
}

int registry_amend(const struct registry *registry, const struct entry *entry, struct err *err) {
    if (write_entry(registry, entry, 0, &(bool){ false }) == 0) return 0;
    return err_set(err, ERR_INTERNAL, errno, "cannot write to " REGISTRY_DIR);
}

int registry_add(struct registry *registry, struct entry *entry, struct err *err) {
    bool is_made;
    if (claim(registry, entry, err) < 0) return -1;
    if (write_entry(registry, entry, O_CREAT | O_EXCL, &is_made) == 0) return 0;
    if (errno == EEXIST)
        err_set(err, ERR_UNAVAILABLE, 0, "its last container could not be removed; see the nodelet's log");
    else
        err_set(err, ERR_INTERNAL, errno, "cannot write to " REGISTRY_DIR);
    scoped(drop_mem) char *name = mem_printf("%s" ENTRY_SUFFIX, entry->name);
    if (is_made) (void)unlinkat(registry->own_fd, name, 0);
    (void)unlinkat(registry->all_fd, claim_name(entry->first_uid).text, 0);
    return -1;
}

struct sockaddr_un registry_address(const struct registry *registry, const char *name) {
    struct sockaddr_un address = { .sun_family = AF_UNIX };
    snprintf(address.sun_path, sizeof address.sun_path, REGISTRY_DIR "/%s/%s.sock", registry->key, name);
    return address;
}

int registry_mark_booted(const struct registry *registry, const char *id, struct err *err) {
    scoped(drop_mem) char *name = mem_printf("%s" BOOTED_SUFFIX, id);
    scoped(drop_fd) int fd = openat(registry->own_fd, name, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    return fd < 0 ? err_set(err, ERR_INTERNAL, errno, "cannot write to " REGISTRY_DIR) : 0;
}

bool registry_is_booted(const struct registry *registry, const char *id) {
    scoped(drop_mem) char *name = mem_printf("%s" BOOTED_SUFFIX, id);
    return faccessat(registry->own_fd, name, F_OK, 0) == 0 || errno != ENOENT;
}

void registry_remove(const struct registry *registry, const struct entry *entry) {
    scoped(drop_mem) char *name = mem_printf("%s" ENTRY_SUFFIX, entry->name);
    struct sockaddr_un address = registry_address(registry, entry->name);
    (void)unlink(address.sun_path);
    scoped(drop_mem) char *booted = mem_printf("%s" BOOTED_SUFFIX, entry->id);
    if (!entry->sandbox) (void)unlinkat(registry->own_fd, booted, 0);
    /* The claim goes last: an entry without one would later release a range that is somebody else's. */
    if (unlinkat(registry->own_fd, name, 0) == 0)
        (void)unlinkat(registry->all_fd, claim_name(entry->first_uid).text, 0);
}

static int drop_orphaned_claim(void *ctx, const char *name, struct err *err) {
    const struct registry *registry = ctx;
    char holder[REGISTRY_KEY_CHARS + CONTAINER_ID_MAX + 3] = "";
    if (readlinkat(registry->all_fd, name, holder, sizeof holder - 1) < 0 || !text_after(holder, registry->key))
        return 0;
    scoped(drop_mem) char *entry = mem_printf("%s" ENTRY_SUFFIX, holder);
    if (faccessat(registry->all_fd, entry, F_OK, 0) == 0 || unlinkat(registry->all_fd, name, 0) == 0) return 0;
    return err_set(err, ERR_INTERNAL, errno, "cannot remove " REGISTRY_DIR "/%s", name);
}

struct recovery {
    const struct registry *registry;
    registry_found_fn *found;
    void *ctx;
};

static int recover_entry(void *ctx, const char *name, struct err *err) {
    const struct recovery *recovery = ctx;
    const char *suffix = strrchr(name, '.');
    if (!suffix || !text_equal(suffix, ENTRY_SUFFIX)) return 0;
    struct entry entry = { 0 };
    snprintf(entry.name, sizeof entry.name, "%.*s", (int)(suffix - name), name);
    text_copy(entry.id, entry.name);
    scoped(drop_mem) char *path = mem_printf(REGISTRY_DIR "/%s/%s", recovery->registry->key, name);
    scoped(buf_free) struct buf content = { 0 };
    bool stamped = stamp_read(AT_FDCWD, path, ENTRY_KIND, &content, err) == 0;
    if (!stamped && err->reason != ERR_MALFORMED) return -1;
    if (stamped && registry_decode(buf_slice(&content), &entry)) return recovery->found(recovery->ctx, &entry, err);
    /* An entry is written before anything else is made, so one that was cut short stands for nothing. */
    return unlink(path) < 0 ? err_set(err, ERR_INTERNAL, errno, "cannot remove %s", path) : 0;
}

int registry_recover(const struct registry *registry, registry_found_fn *found, void *ctx, struct err *err) {
    if (kernel_each_entry(registry->own_fd, ".", recover_entry, &(struct recovery){ registry, found, ctx }, err) < 0)
        return -1;
    return kernel_each_entry(registry->all_fd, ".", drop_orphaned_claim, (void *)registry, err);
}

int registry_destroy(const struct registry *registry, struct err *err) {
    scoped(drop_mem) char *own = mem_printf(REGISTRY_DIR "/%s", registry->key);
    if (fs_remove_tree(own, err) < 0) return -1;
    return kernel_each_entry(registry->all_fd, ".", drop_orphaned_claim, (void *)registry, err);
}
