#include "nodelet/workspace/placement.h"

#include "common/base/mem.h"
#include "common/base/text.h"

static const uint8_t record_version = 1;

int placement_check_id(const char *id, struct err *err) {
    size_t len = strspn(id, "abcdefghijklmnopqrstuvwxyz0123456789-");
    if (len > 0 && len <= CONTAINER_ID_MAX && !id[len]) return 0;
    return err_set(err, ERR_MALFORMED, 0, "\"%s\" is not a workspace's id", id);
}

int placement_check(const Placement *placement, bool sandbox, struct err *err) {
    if (placement_check_id(placement->id, err) < 0) return -1;
    bool whole = placement->resources;
    for (size_t i = 0; i < placement->n_attachments; i++)
        whole = whole && placement->attachments[i]->mount && placement->attachments[i]->volume;
    if (whole && (bool)placement->sandbox == sandbox) return 0;
    return err_set(err, ERR_MALFORMED, 0, "the placement of %s does not describe a %s", placement->id,
                   sandbox ? "sandbox" : "workspace");
}

/* `fresh` and the volume's description may change without anything to mount. */
bool placement_same_attachments(const Placement *a, const Placement *b) {
    if (a->n_attachments != b->n_attachments) return false;
    for (size_t i = 0; i < a->n_attachments; i++) {
        const Bothy__Internal__V1__Attachment *one = a->attachments[i], *other = b->attachments[i];
        if (!message_equal(one->mount, other->mount) || !text_equal(one->volume->id, other->volume->id)) return false;
    }
    return true;
}

struct container_limits placement_limits(const Placement *placement) {
    const Bothy__V1__Resources *resources = placement->resources;
    return (struct container_limits){ .cpu_millicores = resources->cpu_millicores,
                                      .pids = resources->processes,
                                      .memory_bytes = resources->memory_bytes,
                                      .shm_bytes = resources->shm_bytes ?: resources->memory_bytes / 2,
                                      .disk_bytes = resources->disk_bytes,
                                      .output_bytes = resources->output_bytes };
}

Pressure placement_pressure(const Placement *placement, uint64_t monotonic_us, struct container_pressure counted) {
    Pressure pressure = PRESSURE_INIT;
    pressure.monotonic_us = monotonic_us;
    for (size_t i = 0; i < placement->n_attachments; i++)
        if (!placement->attachments[i]->mount->read_only) pressure.can_write_volume = true;
    const Bothy__V1__Resources *limits = placement->resources;
    pressure.cpu_millicores = limits->cpu_millicores;
    pressure.memory_limit_bytes = limits->memory_bytes;
    pressure.process_limit = limits->processes;
    pressure.disk_limit_bytes = limits->disk_bytes;
    pressure.shm_limit_bytes = limits->shm_bytes;
    pressure.output_limit_bytes = limits->output_bytes;
    pressure.memory_peak_bytes = counted.memory_peak_bytes;
    pressure.oom_kills = counted.oom_kills;
    pressure.process_count = counted.pids_current;
    pressure.refused_forks = counted.pids_limit_hits;
    pressure.disk_full = counted.disk_full;
    pressure.shm_full = counted.shm_full;
    return pressure;
}

char *placement_hostname(const Placement *placement) {
    char *hostname = mem_strdup(placement->name[0] ? placement->name : placement->id);
    for (char *underscore; (underscore = strchr(hostname, '_'));) *underscore = '-'; /* RFC 1123 has none. */
    return hostname;
}

void placement_record_pack(const Placement *placement, struct buf *out) {
    buf_append(out, slice_of(&record_version, 1));
    message_pack(placement, out);
}

Placement *placement_record_unpack(struct slice record, struct err *err) {
    struct slice version;
    if (!slice_take(&record, 1, &version) || version.ptr[0] == 0) {
        err_set(err, ERR_MALFORMED, 0, "its record is blank");
        return NULL;
    }
    if (version.ptr[0] != record_version) {
        err_set(err, ERR_UNSUPPORTED_VERSION, 0,
                "its record has format %d, and this nodelet reads format %d; run the release that wrote it",
                version.ptr[0], record_version);
        return NULL;
    }
    Placement *placement = message_unpack(&bothy__internal__v1__placement__descriptor, record, err);
    if (placement && placement->resources) return placement;
    message_free(placement);
    err_set(err, ERR_MALFORMED, 0, "its record is damaged");
    return NULL;
}
