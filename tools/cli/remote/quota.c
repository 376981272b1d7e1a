#include "tools/cli/remote/quota.h"

#include "common/base/mem.h"
#include "tools/cli/frame/output.h"
#include "tools/cli/remote/values.h"

#include <inttypes.h>

#define NO_LIMIT "unlimited"

struct short_text count_text(uint64_t count) {
    struct short_text out;
    (void)snprintf(out.text, sizeof out.text, "%" PRIu64, count);
    return out;
}

struct short_text share_text(struct short_text (*show)(uint64_t), uint64_t used, uint64_t limit) {
    struct short_text out = show(used);
    if (limit) (void)snprintf(out.text, sizeof out.text, "%s/%s", show(used).text, show(limit).text);
    return out;
}

static int parse_count(const char *text, uint64_t *ret_count, struct err *err) {
    if (text_parse_u64(text, ret_count) && *ret_count <= UINT32_MAX) return 0;
    return err_set(err, ERR_INVALID_ARGUMENT, 0, "\"%.60s\" is not a count; give a whole number, or `" NO_LIMIT "`",
                   text);
}

static int parse_cores(const char *text, uint64_t *ret_millicores, struct err *err) {
    if (text_parse_permille(text, ret_millicores)) return 0;
    return err_set(err, ERR_INVALID_ARGUMENT, 0, "\"%.60s\" is not a number of cores; give one like 0.5 or 16", text);
}

/* A count is 32 bits wide, and the others are 64. */
static const struct part {
    const char *name;
    size_t offset;
    int (*parse)(const char *text, uint64_t *ret, struct err *err);
    struct short_text (*show)(uint64_t amount);
    bool is_rate;
} parts[] = {
    { "workspaces", offsetof(struct bothy_quota, workspaces), parse_count, count_text },
    { "sandboxes", offsetof(struct bothy_quota, sandboxes), parse_count, count_text },
    { "cpu", offsetof(struct bothy_quota, cpu_millicores), parse_cores, cores_text },
    { "memory", offsetof(struct bothy_quota, memory_bytes), text_parse_size, text_size },
    { "disk", offsetof(struct bothy_quota, disk_bytes), text_parse_size, text_size },
    { "creates-per-second", offsetof(struct bothy_quota, creates_per_second), parse_count, count_text, true },
    { "requests-per-second", offsetof(struct bothy_quota, requests_per_second), parse_count, count_text, true },
};

static uint64_t part_get(const struct part *part, const struct bothy_quota *quota) {
    const void *member = (const char *)quota + part->offset;
    return part->parse == parse_count ? *(const uint32_t *)member : *(const uint64_t *)member;
}

static int part_set(const struct part *part, struct bothy_quota *quota, const char *text, struct err *err) {
    uint64_t amount = 0;
    if (!text_equal(text, NO_LIMIT)) {
        if (part->parse(text, &amount, err) < 0) return err_wrap(err, "--%s", part->name);
        /* To the API zero is no limit, the opposite of what someone who types it may mean. */
        if (amount == 0)
            return err_set(err, ERR_INVALID_ARGUMENT, 0,
                           "--%s is zero; write `" NO_LIMIT "` for no limit, or suspend the tenant to allow nothing",
                           part->name);
    }
    void *member = (char *)quota + part->offset;
    if (part->parse == parse_count)
        *(uint32_t *)member = (uint32_t)amount;
    else
        *(uint64_t *)member = amount;
    return 0;
}

int quota_from_args(const struct args *args, struct bothy_quota *quota, struct err *err) {
    int count = 0;
    quota->size = sizeof *quota;
    for (const struct part *part = parts; part < parts + COUNT_OF(parts); part++) {
        const char *text = args_value(args, part->name, NULL);
        if (text && part_set(part, quota, text, err) < 0) return -1;
        count += text != NULL;
    }
    return count;
}

void quota_print(const struct bothy_tenant *tenant) {
    struct table table = { .columns = 3 };
    table_heading(&table, "QUOTA USED LIMIT");
    for (const struct part *part = parts; part < parts + COUNT_OF(parts); part++) {
        uint64_t limit = part_get(part, tenant->quota);
        table_add(&table, "%s", part->name);
        table_add(&table, "%s", part->is_rate ? "" : part->show(part_get(part, tenant->used)).text);
        table_add(&table, "%s", limit ? part->show(limit).text : NO_LIMIT);
    }
    table_print(&table);
}
