#include "scheduler/worker/read/changes.h"

#include "common/base/text.h"
#include "proto/wire/message.h"

#define REPORT_PATH_BYTES (32 * KIB)
#define CHANGE(name) BOTHY__V1__FILE_CHANGE_TYPE__FILE_CHANGE_TYPE_##name
#define FILE_TYPE(name) BOTHY__V1__FILE_TYPE__FILE_TYPE_##name

static bool is_a(const Bothy__V1__FileVersion *version, Bothy__V1__FileType type) {
    return version && version->type == type;
}

bool change_may_have_patch(const FileChange *change) {
    return is_a(change->before, FILE_TYPE(REGULAR)) || is_a(change->after, FILE_TYPE(REGULAR));
}

static void count(struct changes *changes, const FileChange *change) {
    enum placing placing = scope_place(changes->scope, change->path);
    changes->service_count += placing == PLACING_IGNORED && text_after(change->path, SCOPE_SERVICES_DIR "/");
    if (placing == PLACING_IGNORED) return (void)changes->ignored_count++;
    changes->added_count += change->type == CHANGE(ADDED);
    changes->modified_count += change->type == CHANGE(MODIFIED);
    changes->deleted_count += change->type == CHANGE(DELETED);
    struct side *side = &changes->sides[placing];
    side->count++;
    if (side->listed.count >= CHANGES_LISTED_MAX || side->listed_bytes >= CHANGES_LIST_BYTES_MAX) return;
    FileChange listed = *change;
    if (change_may_have_patch(change)) listed.no_patch_reason = "TOO_MANY";
    side->listed_bytes += protobuf_c_message_get_packed_size(&listed.base);
    message_free(map_put(&side->listed, change->path, message_clone(&listed)));
}

void changes_end(struct changes *changes) {
    scoped(drop_message) FileChange *directory = take_ptr(&changes->directory);
    if (directory) count(changes, directory);
}

void changes_add(struct changes *changes, const FileChange *change) {
    const char *rest = changes->directory ? text_after(change->path, changes->directory->path) : NULL;
    rest && *rest == '/' ? message_free(take_ptr(&changes->directory)) : changes_end(changes);
    if (change->type != CHANGE(MODIFIED) && is_a(change->before ?: change->after, FILE_TYPE(DIRECTORY)))
        changes->directory = message_clone(change);
    else
        count(changes, change);
}

void changes_add_patch(struct changes *changes, const FileChange *change) {
    FileChange patched = *change;
    if (patched.patch.len > CHANGES_PATCH_BYTES_MAX) {
        patched.patch.len = 0;
        patched.no_patch_reason = "TOO_BIG";
    }
    for (struct side *side = changes->sides; side < changes->sides + COUNT_OF(changes->sides); side++) {
        if (!map_get(&side->listed, change->path) ||
            changes->patch_bytes + patched.patch.len > CHANGES_PATCHES_BYTES_MAX)
            continue;
        changes->patch_bytes += patched.patch.len;
        message_free(map_put(&side->listed, change->path, message_clone(&patched)));
    }
}

Bothy__V1__TaskReport *changes_report(const struct changes *changes) {
    Bothy__V1__TaskReport report = BOTHY__V1__TASK_REPORT__INIT;
    char *paths[REPORT_PATHS_MAX];
    size_t bytes = 0;
    report.added_count = changes->added_count;
    report.modified_count = changes->modified_count;
    report.deleted_count = changes->deleted_count;
    report.ignored_count = changes->ignored_count;
    report.outside_count = changes->sides[PLACING_OUTSIDE].count;
    report.outside_paths = paths;
    MAP_FOREACH(entry, &changes->sides[PLACING_OUTSIDE].listed) {
        if (report.n_outside_paths == REPORT_PATHS_MAX || bytes >= REPORT_PATH_BYTES) break;
        bytes += strlen(paths[report.n_outside_paths++] = entry->key);
    }
    return message_clone(&report);
}

/* Protobuf merges messages that follow each other. */
void changes_pack(const struct changes *changes, struct buf *out) {
    Bothy__V1__TaskChange change = BOTHY__V1__TASK_CHANGE__INIT, *list = &change;
    Bothy__V1__TaskServiceGetDiffResponse one = BOTHY__V1__TASK_SERVICE_GET_DIFF_RESPONSE__INIT, last = one;
    one.n_changes = 1;
    one.changes = &list;
    static const enum placing order[] = { PLACING_OUTSIDE, PLACING_INSIDE };
    for (size_t i = 0; i < COUNT_OF(order); i++) {
        const struct side *side = &changes->sides[order[i]];
        last.unlisted_count += side->count - side->listed.count;
        change.outside_scope = order[i] == PLACING_OUTSIDE;
        MAP_FOREACH(entry, &side->listed) {
            change.change = entry->value;
            message_pack(&one, out);
        }
    }
    message_pack(&last, out);
}

void changes_clear(struct changes *changes) {
    for (size_t i = 0; i < COUNT_OF(changes->sides); i++) map_clear(&changes->sides[i].listed, message_free);
    message_free(changes->directory);
    *changes = (struct changes){ changes->scope };
}
