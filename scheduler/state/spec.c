#include "scheduler/state/spec.h"

#include "common/base/mem.h"

#include "proto/wire/field.h"
#include <inttypes.h>

int spec_check_principal_name(const char *name, struct err *err) {
    return name_check_with_marks("a principal's name", name, "._-+@", err);
}

int spec_check_disk(const char *what, uint64_t size_bytes, struct err *err) {
    if (size_bytes >= 16 * MIB && size_bytes <= 65536 * GIB) return 0;
    return err_set(err, ERR_INVALID_ARGUMENT, 0, "%s cannot be %s; ask for between 16M and 64T", what,
                   text_size(size_bytes).text);
}

static int complete_resources(Bothy__V1__Resources *resources, struct err *err) {
    resources->cpu_millicores = resources->cpu_millicores ?: 1000;
    resources->memory_bytes = resources->memory_bytes ?: 512 * MIB;
    resources->disk_bytes = resources->disk_bytes ?: 4 * GIB;
    resources->processes = resources->processes ?: 1024;
    resources->shm_bytes = resources->shm_bytes ?: resources->memory_bytes / 2;
    resources->output_bytes = resources->output_bytes ?: 64 * MIB;
    /* The kernel's smallest quota is 1 ms in a period of 100. Below the others init itself has no room. */
    if (resources->cpu_millicores < 10)
        return err_set(err, ERR_INVALID_ARGUMENT, 0, "%" PRIu32 " millicores is too little CPU; ask for at least 10",
                       resources->cpu_millicores);
    if (resources->memory_bytes < 16 * MIB)
        return err_set(err, ERR_INVALID_ARGUMENT, 0, "%s is too little memory; ask for at least 16M",
                       text_size(resources->memory_bytes).text);
    if (spec_check_disk("a disk", resources->disk_bytes, err) < 0) return -1;
    if (resources->processes < 8 || resources->processes > 32768)
        return err_set(err, ERR_INVALID_ARGUMENT, 0, "the limit on processes must be between 8 and 32768, not %" PRIu32,
                       resources->processes);
    if (resources->shm_bytes < 64 * KIB || resources->shm_bytes > resources->memory_bytes)
        return err_set(err, ERR_INVALID_ARGUMENT, 0, "/dev/shm cannot be %s; ask for between 64K and the memory, %s",
                       text_size(resources->shm_bytes).text, text_size(resources->memory_bytes).text);
    if (resources->output_bytes < MIB || resources->output_bytes > GIB)
        return err_set(err, ERR_INVALID_ARGUMENT, 0, "the kept output cannot be %s; ask for between 1M and 1G",
                       text_size(resources->output_bytes).text);
    return 0;
}

int spec_resize(const Bothy__V1__Resources *old, const Bothy__V1__Resources *wanted, Bothy__V1__Resources *ret_new,
                struct err *err) {
    wanted = wanted ?: old;
    *ret_new = (Bothy__V1__Resources)BOTHY__V1__RESOURCES__INIT;
    ret_new->cpu_millicores = wanted->cpu_millicores ?: old->cpu_millicores;
    ret_new->memory_bytes = wanted->memory_bytes ?: old->memory_bytes;
    ret_new->disk_bytes = wanted->disk_bytes ?: old->disk_bytes;
    ret_new->processes = wanted->processes ?: old->processes;
    ret_new->shm_bytes = wanted->shm_bytes ?: old->shm_bytes == old->memory_bytes / 2 ? 0 : old->shm_bytes;
    ret_new->output_bytes = wanted->output_bytes ?: old->output_bytes;
    return complete_resources(ret_new, err);
}

static int check_maps(const Placement *draft, struct err *err) {
    for (size_t i = 0; i < draft->n_env; i++)
        if (!draft->env[i]->key[0] || strchr(draft->env[i]->key, '='))
            return err_set(err, ERR_INVALID_ARGUMENT, 0,
                           "\"%.80s\" cannot name an environment variable; use a name with no = in it",
                           draft->env[i]->key);
    return name_check_labels(MESSAGE_PAIRS(draft->labels), draft->n_labels, err);
}

int spec_confine(char **project, const CallHeader *caller, struct err *err) {
    if (!**project) *project = caller->only_project;
    if (!caller->only_project[0] || text_equal(*project, caller->only_project)) return 0;
    return err_set(err, ERR_PERMISSION_DENIED, 0, "this token is limited to the project %s; name that one, or none",
                   caller->only_project);
}

int spec_complete(Placement *draft, Bothy__V1__Resources *resources, struct err *err) {
    *resources = draft->resources ? *draft->resources : (Bothy__V1__Resources)BOTHY__V1__RESOURCES__INIT;
    resources->base.n_unknown_fields = 0;
    draft->resources = resources;
    if (!draft->name[0]) draft->name = draft->id;
    if (!draft->project[0]) draft->project = "default";
    if (!draft->image[0]) draft->image = "default";
    if (name_check("a workspace's name", draft->name, err) < 0 ||
        name_check("a project's name", draft->project, err) < 0 || check_maps(draft, err) < 0)
        return -1;
    return complete_resources(resources, err);
}

bool spec_has_all(struct message_pair **have, size_t have_count, struct message_pair **want, size_t want_count) {
    for (size_t i = 0; i < want_count; i++) {
        const char *value = message_pairs_get(have, have_count, want[i]->key);
        if (!value || !text_equal(value, want[i]->value)) return false;
    }
    return true;
}

static bool has_scheduling(const Scheduling *have, const Scheduling *want) {
    return (!want->spread[0] || text_equal(want->spread, have->spread)) &&
           (!want->on_node_loss || want->on_node_loss == have->on_node_loss) &&
           spec_has_all(MESSAGE_PAIRS(have->node_labels), have->n_node_labels, MESSAGE_PAIRS(want->node_labels),
                        want->n_node_labels);
}

const char *spec_difference(const Placement *draft, const Placement *existing) {
    const Bothy__V1__Resources *want = draft->resources, *have = existing->resources;
    if (draft->project[0] && !text_equal(draft->project, existing->project)) return "project";
    if (draft->image[0] && !text_equal(draft->image, existing->image)) return "image";
    if (want && want->cpu_millicores && want->cpu_millicores != have->cpu_millicores) return "CPU limit";
    if (want && want->memory_bytes && want->memory_bytes != have->memory_bytes) return "memory limit";
    if (want && want->disk_bytes && want->disk_bytes != have->disk_bytes) return "disk size";
    if (want && want->processes && want->processes != have->processes) return "limit on processes";
    if (want && want->shm_bytes && want->shm_bytes != have->shm_bytes) return "size of /dev/shm";
    if (want && want->output_bytes && want->output_bytes != have->output_bytes) return "limit on kept output";
    if (!spec_has_all(MESSAGE_PAIRS(existing->env), existing->n_env, MESSAGE_PAIRS(draft->env), draft->n_env))
        return "environment";
    if (!spec_has_all(MESSAGE_PAIRS(existing->labels), existing->n_labels, MESSAGE_PAIRS(draft->labels),
                      draft->n_labels))
        return "set of labels";
    if (draft->scheduling && (!existing->scheduling || !has_scheduling(existing->scheduling, draft->scheduling)))
        return "scheduling";
    return NULL;
}

void *spec_merge(void *own_entries, size_t *count, void *added_entries, size_t added_count) {
    struct message_pair **own = own_entries, **added = added_entries;
    struct message_pair **merged = mem_alloc(*count + added_count + 1, sizeof *merged);
    size_t kept = 0;
    for (size_t i = 0; i < *count; i++)
        if (!message_pairs_get(added, added_count, own[i]->key)) merged[kept++] = own[i];
    for (size_t i = 0; i < added_count; i++) merged[kept++] = added[i];
    *count = kept;
    return merged;
}

static struct field_values values_of(const ProtobufCMessage *message, const char *name) {
    return field_values(message, protobuf_c_message_descriptor_get_field_by_name(message->descriptor, name));
}

void *spec_relabel(void *own_entries, size_t *count, const void *request, struct err *err) {
    struct field_values added = values_of(request, "labels"), removed = values_of(request, "remove_labels");
    scoped(drop_mem) struct message_pair **labels = spec_merge(own_entries, count, added.first, added.count);
    size_t kept = 0;
    for (size_t i = 0; i < *count; i++) {
        bool goes = false;
        for (size_t k = 0; k < removed.count; k++) goes |= text_equal(((char **)removed.first)[k], labels[i]->key);
        if (!goes) labels[kept++] = labels[i];
    }
    return name_check_labels(labels, *count = kept, err) < 0 ? NULL : take_ptr(&labels);
}

int spec_schedule(Placement *draft, const Scheduling *wanted, Scheduling *room, struct err *err) {
    if (!wanted) return 0;
    if (name_check_labels(MESSAGE_PAIRS(wanted->node_labels), wanted->n_node_labels, err) < 0 ||
        (wanted->spread[0] && name_check("a spread's name", wanted->spread, err) < 0))
        return -1;
    if (!protobuf_c_enum_descriptor_get_value(&bothy__v1__node_loss__descriptor, (int)wanted->on_node_loss))
        return err_set(err, ERR_INVALID_ARGUMENT, 0, "`on_node_loss` must be RESTART or WAIT");
    *room = *wanted;
    room->base.n_unknown_fields = 0;
    room->queue_timeout = NULL;
    draft->scheduling = protobuf_c_message_get_packed_size(&room->base) ? room : NULL;
    return 0;
}
