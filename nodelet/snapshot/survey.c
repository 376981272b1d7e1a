/* Surveys: one family at a time, on a pool thread, with rests that keep them to a twentieth of a core. They only read,
 * so they take no turn among a shelf's errands; whatever changes beneath one asks for another. */
#include "common/base/clock.h"
#include "common/base/log.h"
#include "nodelet/container/host/gauge.h"
#include "nodelet/container/host/overlap.h"
#include "nodelet/container/host/subvolume.h"
#include "nodelet/snapshot/shelf.h"

#include <inttypes.h>
#include <linux/btrfs.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/param.h>

#define REST_FACTOR 19
/* Families that share blocks are looked at this often, since a write can end the sharing. */
#define ROUND_MS 10000
/* So that the forks of one call, or a snapshot and the one that it replaces, share a survey. */
#define GATHER_MS 100

struct member {
    char id[CONTAINER_ID_MAX + 1];
    uint64_t disk_bytes, shared_bytes, snapshot_bytes;
};

struct subject {
    struct pool_path path;
    size_t member;
    uint64_t charged_bytes; /* Of a snapshot. */
};

struct survey {
    struct snapshots *set;
    const struct pool *pool;
    char family_id[CONTAINER_ID_MAX + 1];
    struct buf members, subjects; /* Arrays. The disks come first among the subjects. */
    uint64_t signature, took_us;
    bool unchanged;
    atomic_bool cancelled;
    struct err failure;
};

static struct member *members_of(const struct survey *survey) { return (struct member *)survey->members.ptr; }
static size_t count_members(const struct survey *survey) { return survey->members.len / sizeof(struct member); }
static struct subject *subjects_of(const struct survey *survey) { return (struct subject *)survey->subjects.ptr; }
static size_t count_subjects(const struct survey *survey) { return survey->subjects.len / sizeof(struct subject); }

/* ---- On the pool thread ---- */

static int sign(const struct survey *survey, uint64_t *ret_signature, struct err *err) {
    uint64_t signature = 0, id;
    for (size_t i = 0; i < count_subjects(survey); i++) {
        const char *path = subjects_of(survey)[i].path.text;
        for (const char *at = path; *at; at++) signature = signature * 31 + (uint8_t)*at;
        if (i >= count_members(survey)) continue; /* A snapshot never changes. */
        scoped(drop_fd) int fd = subvolume_open(survey->pool->root_fd, path, &id, err);
        struct btrfs_ioctl_get_subvol_info_args info = { 0 };
        if (fd < 0) return -1;
        (void)ioctl(fd, BTRFS_IOC_GET_SUBVOL_INFO, &info);
        signature = (signature * 31 + id) * 1000003 + info.generation;
    }
    *ret_signature = signature;
    return 0;
}

static int measure(struct survey *survey, size_t index, struct overlap *overlap, struct err *err) {
    struct subject *subject = &subjects_of(survey)[index];
    struct member *member = &members_of(survey)[subject->member];
    uint64_t id, bytes, shared_bytes = 0;
    scoped(drop_fd) int fd = subvolume_open(survey->pool->root_fd, subject->path.text, &id, err);
    if (fd < 0 || pool_read_size(survey->pool, id, &bytes, err) < 0 ||
        (count_subjects(survey) > 1 && overlap_add(overlap, fd, bytes, &shared_bytes, err) < 0))
        return -1;
    if (index >= count_members(survey)) {
        member->snapshot_bytes += subject->charged_bytes = bytes - MIN(shared_bytes, bytes);
        return 0;
    }
    member->shared_bytes = shared_bytes;
    scoped(drop_fd) int usage_fd = pool_open_usage(survey->pool, id, err);
    return usage_fd < 0 ? -1 : pool_read_usage(survey->pool, id, usage_fd, &member->disk_bytes, err);
}

static void work(void *ctx) {
    struct survey *survey = ctx;
    struct err *err = &survey->failure;
    uint64_t start_us = clock_monotonic_us(), signature = 0;
    scoped(overlap_free) struct overlap overlap = { .cancelled = &survey->cancelled };
    int rc = gauge_check_settled(survey->pool, err) < 0 ? -1 : sign(survey, &signature, err);
    survey->unchanged = count_subjects(survey) > 1 && signature == survey->signature;
    survey->signature = signature;
    for (size_t i = 0; rc == 0 && !survey->unchanged && i < count_subjects(survey); i++)
        rc = measure(survey, i, &overlap, err);
    survey->took_us = clock_monotonic_us() - start_us;
}

/* ---- On the loop ---- */

static void plan(struct surveyor *surveyor, uint64_t after_ms) {
    uint64_t now_ms = clock_monotonic_ms();
    if (surveyor->next && !surveyor->running)
        timer_start(surveyor->next, MAX(surveyor->not_before_ms, now_ms + after_ms) - now_ms);
}

static void take_results(struct survey *survey) {
    struct surveyor *surveyor = &survey->set->surveyor;
    for (const struct subject *subject = subjects_of(survey) + count_members(survey);
         subject < subjects_of(survey) + count_subjects(survey); subject++) {
        const struct shelf *shelf = map_get(&survey->set->shelves, members_of(survey)[subject->member].id);
        struct item *item = shelf ? shelf_find(shelf, strrchr(subject->path.text, '/') + 1, &(struct err){ 0 }) : NULL;
        if (item) item->charged_bytes = subject->charged_bytes;
    }
    for (const struct member *member = members_of(survey); member < members_of(survey) + count_members(survey);
         member++) {
        struct shelf *shelf = map_get(&survey->set->shelves, member->id);
        if (!shelf) continue;
        struct holdings *holdings = &shelf->holdings;
        holdings->surveyed = true;
        holdings->disk_bytes = member->disk_bytes;
        holdings->shared_bytes = member->shared_bytes;
        holdings->snapshot_bytes = member->snapshot_bytes;
        holdings->signature = survey->signature;
        surveyor->surveyed(surveyor->ctx, member->id);
    }
}

static void on_done(void *ctx) {
    scoped(drop_mem) struct survey *survey = ctx;
    struct surveyor *surveyor = &survey->set->surveyor;
    enum err_reason failure = survey->failure.reason;
    surveyor->running = NULL;
    if (failure == ERR_INTERNAL)
        log_warn("cannot survey %s and its forks: %s", survey->family_id, survey->failure.text);
    if (!failure && !survey->unchanged && !survey->cancelled) take_results(survey);
    surveyor->not_before_ms = clock_monotonic_ms() + survey->took_us * REST_FACTOR / 1000;
    plan(surveyor, 0);
    buf_free(&survey->members);
    buf_free(&survey->subjects);
}

static void add_subject(struct survey *survey, struct pool_path path, size_t member) {
    buf_append(&survey->subjects, slice_of(&(struct subject){ path, member }, sizeof(struct subject)));
}

static void on_next(void *ctx) {
    struct snapshots *set = ctx;
    struct surveyor *surveyor = &set->surveyor;
    const struct map_entry *due = map_next(&surveyor->due, "", surveyor->last) ?: map_next(&surveyor->due, "", NULL);
    if (!due) return;
    struct survey *survey = surveyor->running = mem_new(struct survey);
    survey->set = set;
    survey->pool = work_pool(set->runtime);
    text_copy(survey->family_id, due->key);
    text_copy(surveyor->last, due->key);
    map_remove(&surveyor->due, survey->family_id);
    scoped(drop_mem) char *prefix = mem_printf("%s/", survey->family_id);
    MAP_FOREACH_PREFIX(entry, &surveyor->members, prefix) {
        const struct shelf *shelf = entry->value;
        struct member member = { 0 };
        text_copy(member.id, shelf->id);
        survey->signature = shelf->holdings.signature;
        add_subject(survey, pool_path(POOL_DISKS, shelf->id), count_members(survey));
        buf_append(&survey->members, slice_of(&member, sizeof member));
    }
    size_t index = 0;
    MAP_FOREACH_PREFIX(entry, &surveyor->members, prefix) {
        const struct item *item;
        TAILQ_FOREACH(item, &((struct shelf *)entry->value)->items, link)
            if (item->listed && !item_is_absent(item)) add_subject(survey, item_path(item), index);
        index++;
    }
    loop_work(set->loop, work, on_done, survey);
}

void survey_ask(struct shelf *shelf) {
    struct surveyor *surveyor = &shelf->set->surveyor;
    if (!shelf->holdings.key[0]) return;
    if (surveyor->due.count == 0) plan(surveyor, GATHER_MS);
    map_put(&surveyor->due, shelf->holdings.family_id, surveyor);
}

static bool has_snapshots(const struct shelf *shelf) {
    const struct item *item;
    TAILQ_FOREACH(item, &shelf->items, link)
        if (item->listed) return true;
    return false;
}

static void on_round(void *ctx) {
    struct snapshots *set = ctx;
    MAP_FOREACH(entry, &set->shelves) {
        struct shelf *shelf = entry->value;
        if (shelf->origin || !shelf->holdings.surveyed || has_snapshots(shelf)) survey_ask(shelf);
    }
}

void survey_enrol(struct shelf *shelf, const Bothy__Internal__V1__Placement *placement) {
    struct holdings *holdings = &shelf->holdings;
    if (holdings->key[0] || shelf->deleted) return;
    const Bothy__Internal__V1__Origin *origin = placement->origin;
    text_copy(holdings->family_id, origin && origin->family_id[0] ? origin->family_id : shelf->id);
    /* The first ancestor comes first whatever the clock said. */
    (void)snprintf(holdings->key, sizeof holdings->key, "%s/%016" PRIx64 "/%s", holdings->family_id,
                   origin ? (uint64_t)placement->create_time_us : 0, shelf->id);
    map_put(&shelf->set->surveyor.members, holdings->key, shelf);
    survey_ask(shelf);
}

void survey_withdraw(struct shelf *shelf) {
    survey_ask(shelf);
    map_remove(&shelf->set->surveyor.members, shelf->holdings.key);
    shelf->holdings.key[0] = '\0';
}

void snapshots_ask_for_survey(struct snapshots *snapshots, const char *id) {
    struct shelf *shelf = map_get(&snapshots->shelves, id);
    if (shelf) survey_ask(shelf);
}

void snapshots_watch_surveys(struct snapshots *snapshots, snapshots_surveyed_fn *surveyed, void *ctx) {
    struct surveyor *surveyor = &snapshots->surveyor;
    timer_free(take_ptr(&surveyor->next));
    timer_free(take_ptr(&surveyor->round));
    if (surveyor->running) surveyor->running->cancelled = true;
    while (surveyor->running) loop_turn(snapshots->loop);
    surveyor->surveyed = surveyed;
    surveyor->ctx = ctx;
    if (!surveyed) return;
    surveyor->next = timer_new(snapshots->loop, on_next, snapshots);
    surveyor->round = timer_new(snapshots->loop, on_round, snapshots);
    timer_repeat(surveyor->round, ROUND_MS);
    plan(surveyor, 0);
}

bool snapshots_exist(const struct snapshots *snapshots, const char *id) {
    const struct shelf *shelf = map_get(&snapshots->shelves, id);
    return shelf && has_snapshots(shelf);
}

bool snapshots_charge_disk(struct snapshots *snapshots, const char *id, const uint64_t *used_bytes,
                           uint64_t *ret_bytes) {
    struct shelf *shelf = map_get(&snapshots->shelves, id);
    if (!shelf) return false;
    struct holdings *holdings = &shelf->holdings;
    if (ward_is_absent(shelf->ward)) {
        *ret_bytes = ward_receipt(shelf->ward)->head->charged_bytes;
        return true;
    }
    if (used_bytes) holdings->disk_bytes = *used_bytes;
    if (!holdings->surveyed && (shelf->origin || !holdings->disk_bytes)) return false;
    *ret_bytes = holdings->disk_bytes - MIN(holdings->shared_bytes, holdings->disk_bytes);
    return true;
}

bool snapshots_charge_snapshots(const struct snapshots *snapshots, const char *id, uint64_t *ret_bytes) {
    const struct shelf *shelf = map_get(&snapshots->shelves, id);
    if (!shelf || !shelf->holdings.surveyed) return false;
    const struct item *item;
    *ret_bytes = shelf->holdings.snapshot_bytes;
    TAILQ_FOREACH(item, &shelf->items, link)
        if (item->listed && item_is_absent(item)) *ret_bytes += item->record->charged_bytes;
    return true;
}
