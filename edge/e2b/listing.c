/* Looking at sandboxes: one, a list, and metrics. */
#include "edge/e2b/ask.h"
#include "edge/e2b/metadata.h"
#include "edge/e2b/url.h"

#include <inttypes.h>
#include <sys/param.h>

#define PAGE_DEFAULT 100
#define PAGE_MAX 1000
#define METRICS_S_DEFAULT 600
#define METRICS_S_MAX 3600

typedef Bothy__V1__Workspace Workspace;

static json_t *describe(const Workspace *workspace) {
    json_t *mounts = json_array();
    for (size_t i = 0; i < workspace->n_mounts; i++)
        json_array_append_new(
            mounts, json_pack("{ss ss}", "name", workspace->mounts[i]->volume, "path", workspace->mounts[i]->path));
    const Bothy__V1__Resources *size = workspace->resources;
    const Google__Protobuf__Timestamp *end = workspace->limit_time
                                                 ?: workspace->activity ? workspace->activity->time
                                                                        : NULL;
    return json_pack("{ss so so ss so so so ss si sI sI ss so}", "sandboxID", workspace->id, "templateID",
                     template_of(workspace->image), "alias", template_of(workspace->image), "clientID", "bothy",
                     "metadata", metadata_of_labels(MESSAGE_PAIRS(workspace->labels), workspace->n_labels), "startedAt",
                     time_json(workspace->create_time), "endAt", time_json(end ?: workspace->create_time), "state",
                     sandbox_is_paused(workspace) ? "paused" : "running", "cpuCount",
                     (int)howmany(size->cpu_millicores, 1000), "memoryMB", (json_int_t)(size->memory_bytes / MIB),
                     "diskSizeMB", (json_int_t)(size->disk_bytes / MIB), "envdVersion", DAEMON_VERSION, "volumeMounts",
                     mounts);
}

static int get(struct ask *ask) {
    scoped(drop_message) Workspace *workspace = sandbox_get(ask, ask->words[0]);
    json_t *network = workspace ? sandbox_traffic(ask, workspace->id) : NULL;
    if (!network) return -1;
    network_describe(workspace->egress, network);
    const char *label = sandbox_label(workspace);
    json_t *info = describe(workspace);
    json_object_update_new(info, json_pack("{sb so s{ss sb} ss}", "allowInternetAccess",
                                           workspace->egress && workspace->egress->n_allow, "network", network,
                                           "lifecycle", "onTimeout", text_after(label, "expire") ? "kill" : "pause",
                                           "autoResume", strstr(label, SANDBOX_RESUMES) != NULL, "domain",
                                           errand_targets(ask->errand)->workspace_domain));
    return ask_reply(ask, 200, info);
}

/* ---- The list, which is by age where ours is by name ---- */

struct listing {
    struct ask *ask;
    json_t *wanted;     /* Metadata. */
    json_t *keys, *all; /* The first so far, and one more than a page of them, in order. */
    uint64_t limit;
    int64_t after_us;
    int direction;
};

static bool is_wanted(const struct listing *listing, const Workspace *workspace, const json_t *info) {
    const char *states = text_in(listing->ask->query, "state"), *template = text_in(listing->ask->query, "template"),
               *key;
    json_t *value;
    json_object_foreach(listing->wanted, key, value)
        if (!json_equal(value, json_object_get(json_object_get(info, "metadata"), key))) return false;
    return (!states[0] || strstr(states, text_in(info, "state"))) &&
           timestamp_us(workspace->create_time) >= listing->after_us &&
           (!template[0] || text_equal(template, text_in(info, "templateID")) ||
            text_equal(template, workspace->image));
}

static bool precedes(const struct listing *listing, const char *key, const char *other) {
    return listing->direction > 0 ? strcmp(key, other) < 0 : strcmp(key, other) > 0;
}

static int consider(void *ctx, const void *item, struct err *err) {
    struct listing *listing = ctx;
    const Workspace *workspace = item;
    if (!sandbox_label(workspace)) return 0;
    json_auto_t *key = json_sprintf("%020" PRId64 "%s", timestamp_us(workspace->create_time), workspace->id),
                *info = describe(workspace);
    const char *text = json_string_value(key), *token = text_in(listing->ask->query, "nextToken");
    if ((token[0] && !precedes(listing, token, text)) || !is_wanted(listing, workspace, info)) return 0;
    size_t at = json_array_size(listing->keys);
    while (at && precedes(listing, text, json_string_value(json_array_get(listing->keys, at - 1)))) at--;
    json_array_insert(listing->keys, at, key);
    json_array_insert(listing->all, at, info);
    json_array_remove(listing->keys, listing->limit + 1);
    json_array_remove(listing->all, listing->limit + 1);
    return 0;
}

/* The SDK encodes each key and value, then the whole as a query, and then that as the value of one. */
static json_t *read_wanted(const char *text) {
    json_auto_t *encoded = url_read_query(text), *wanted = json_object();
    const char *key;
    json_t *value;
    json_object_foreach(encoded, key, value) {
        scoped(drop_mem) char *plain_key = url_decode(slice_str(key), false),
                              *plain = url_decode(slice_str(json_string_value(value)), false);
        if (!plain_key || !plain) return NULL;
        json_object_set_new(wanted, plain_key, json_string(plain));
    }
    return encoded ? json_incref(wanted) : NULL;
}

static int list(struct ask *ask) {
    json_auto_t *wanted = read_wanted(text_in(ask->query, "metadata")), *keys = json_array(), *all = json_array();
    struct listing listing = { ask, wanted, keys, all,
                               .direction = text_equal(text_in(ask->query, "order"), "asc") ? 1 : -1 };
    const char *after = text_in(ask->query, "startedAfter");
    if (!wanted) return REFUSE(ask, INVALID_ARGUMENT, "the metadata to look for is not text in UTF-8");
    if (number_in(ask, ask->query, "limit", PAGE_MAX, &listing.limit) < 0 ||
        (after[0] && clock_parse(after, &listing.after_us, ask->err) < 0))
        return -1;
    listing.limit = listing.limit ?: PAGE_DEFAULT;
    if (ask_pages(ask, METHOD_WORKSPACE_LIST, json_pack("{ss}", "project", ask_project(ask)), "workspaces", consider,
                  &listing) < 0)
        return -1;
    if (json_array_remove(all, listing.limit) == 0)
        errand_add_field(ask->errand, "x-next-token", json_string_value(json_array_get(keys, listing.limit - 1)));
    return ask_reply(ask, 200, json_incref(all));
}

/* ---- Metrics, which are its metered seconds ---- */

struct samples {
    const Workspace *workspace;
    struct buf pending;
    json_t *all;
};

static double figure(const json_t *row, const char *name) { return json_number_value(json_object_get(row, name)); }

static json_t *sample_of(const json_t *row, const Workspace *workspace) {
    int64_t time_us = 0;
    (void)clock_parse(text_in(row, "time"), &time_us, &(struct err){ 0 });
    double millicores = figure(row, "cpu_reserved_millicores"),
           allowed_us = figure(row, "duration_us") * millicores / 1000;
    return json_pack("{ss sI si sf sO sO si sO sI}", "timestamp", text_in(row, "time"), "timestampUnix",
                     (json_int_t)(time_us / US_PER_S), "cpuCount",
                     (int)howmany(workspace->resources->cpu_millicores, 1000), "cpuUsedPct",
                     allowed_us > 0 ? MIN(100 * figure(row, "cpu_used_us") / allowed_us, 100) : 0.0, "memUsed",
                     json_object_get(row, "memory_used_bytes"), "memTotal",
                     json_object_get(row, "memory_reserved_bytes"), "memCache", 0, "diskUsed",
                     json_object_get(row, "disk_bytes"), "diskTotal", (json_int_t)workspace->resources->disk_bytes);
}

static int take_rows(void *ctx, const void *response, struct err *err) {
    struct samples *samples = ctx;
    struct buf *pending = &samples->pending;
    buf_append(pending, slice_of_bytes(((const Bothy__V1__UsageServiceExportResponse *)response)->data));
    for (const uint8_t *end; pending->len && (end = memchr(pending->ptr, '\n', pending->len));) {
        json_auto_t *row = json_parse_bounded(slice_of(pending->ptr, (size_t)(end - pending->ptr)), err);
        if (!row) return -1;
        if (text_equal(text_in(row, "state"), "running"))
            json_array_append_new(samples->all, sample_of(row, samples->workspace));
        buf_consume(pending, (size_t)(end - pending->ptr) + 1);
    }
    return 0;
}

static int metrics(struct ask *ask) {
    uint64_t start_s = 0, end_s = CLOCK_SECONDS_MAX - 1;
    if (number_in(ask, ask->query, "start", end_s, &start_s) < 0 ||
        number_in(ask, ask->query, "end", end_s, &end_s) < 0)
        return -1;
    scoped(drop_message) Workspace *workspace = sandbox_get(ask, ask->words[0]);
    if (!workspace) return -1;
    end_s = MIN(end_s, (uint64_t)(clock_wall_us() / US_PER_S)) + 1;
    start_s = MAX(start_s, end_s - MIN(end_s, start_s ? METRICS_S_MAX : METRICS_S_DEFAULT));
    json_auto_t *all = json_array();
    struct samples samples = { workspace, .all = all };
    int rc = start_s >= end_s
                 ? 0
                 : errand_call(ask->errand, METHOD_USAGE_EXPORT,
                               json_pack("{ss ss ss ss}", "workspace", workspace->id, "format", "USAGE_FORMAT_JSONL",
                                         "start_time", clock_format((int64_t)start_s * US_PER_S).text, "end_time",
                                         clock_format((int64_t)end_s * US_PER_S).text),
                               take_rows, &samples, ask->err);
    buf_free(&samples.pending);
    return rc < 0 ? -1 : ask_reply(ask, 200, json_incref(all));
}

const struct endpoint listing_endpoints[] = {
    { "GET", "/v2/sandboxes", list },
    { "GET", "/sandboxes/*", get },
    { "GET", "/sandboxes/*/metrics", metrics },
    { 0 },
};
