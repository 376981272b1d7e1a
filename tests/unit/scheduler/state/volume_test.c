#include "scheduler/state/mounting.h"
#include "scheduler/state/volume.h"
#include "tests/unit/scheduler/state/world.h"

static struct mounting mounting;

static Volume volume_of(char *name, bool cache) {
    Volume volume = BOTHY__V1__VOLUME__INIT;
    volume.id = volume.name = name;
    volume.tenant = "acme";
    volume.project = "default";
    volume.cache = cache;
    assert_ok(volume_complete(&volume, &err), &err);
    return volume;
}

static void add_volume(char *name, bool cache) {
    Volume volume = volume_of(name, cache);
    volume_create(&state, &volume);
}

static const StoredVolume *stored(const char *id) { return state_get(&state, KIND_VOLUME, id); }

static int add(const Placement *holder, char *path, char *volume, char *cache, bool read_only) {
    Mount mount = { PROTOBUF_C_MESSAGE_INIT(&bothy__v1__mount__descriptor), path, volume, cache, read_only };
    return mounting_add(&mounting, &state, holder, &mount, "spare", &err);
}

/* Makes a workspace that has the volume at /data. */
static int hold(char *id, char *volume, bool read_only, const struct node *node) {
    Placement draft = draft_of(id, 1, GIB);
    mounting = (struct mounting){ .now = timestamp_from_us(now_us) };
    if (add(&draft, "/data", volume, "", read_only) < 0 ||
        !place(&state, &draft, mounting.required ?: node, NULL, &err))
        return -1;
    mounting_commit(&mounting, &state, &draft);
    lifecycle_create(&state, &draft);
    return 0;
}

static int tell(struct node *node, char *id, Volume *volume) {
    VolumeStatus status = BOTHY__INTERNAL__V1__VOLUME_STATUS__INIT;
    status.id = id;
    status.volume = volume;
    return volume_report(&state, node, &status, &err);
}

static void count_order(void *count, const struct node *node, const char *id) { ++*(int *)count; }

static int orders(void) {
    int count = 0;
    volume_take_orders(&state, count_order, &count);
    return count;
}

static void a_mounts_path_is_tidied_or_refused(void **unused) {
    Placement draft = draft_of("a", 1, GIB);
    char *const bad[] = { "", "data", "/", "//", "/a/../proc", "/a/./b", "/proc", "//sys/fs", "/dev/shm/" };
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        mounting = (struct mounting){ 0 };
        assert_int_equal(add(&draft, bad[i], "", "c", false), -1);
        assert_int_equal(err.reason, ERR_INVALID_ARGUMENT);
    }
    assert_ok(add(&draft, "//device/...//x/", "", "c", false), &err);
    assert_ok(add(&draft, "/device", "", "d", false), &err);
    assert_string_equal(mounting.list[0]->mount->path, "/device");
    assert_string_equal(mounting.list[1]->mount->path, "/device/.../x");
    assert_int_equal(add(&draft, "/device/", "", "e", false), -1);
    assert_int_equal(add(&draft, "/twice", "", "c", false), -1);
    assert_int_equal(state.tables[KIND_VOLUME].count, 0);
}

static void a_volume_is_no_cache_and_is_not_found_from_another_project(void **unused) {
    add_volume("v", false);
    add_volume("c", true);
    Placement draft = draft_of("a", 1, GIB);
    mounting = (struct mounting){ 0 };
    assert_int_equal(add(&draft, "/data", "", "v", false), -1);
    assert_int_equal(add(&draft, "/data", "c", "", false), -1);
    assert_int_equal(add(&draft, "/data", "v", "c", false), -1);
    draft.project = "other";
    assert_int_equal(add(&draft, "/data", "v", "", false), -1);
    assert_int_equal(err.reason, ERR_VOLUME_NOT_FOUND);
}

static void readers_follow_a_volume_to_its_node(void **unused) {
    struct node *n1 = attach("n1", 100, 100 * GIB), *n2 = attach("n2", 100, 100 * GIB);
    add_volume("v", false);
    add_volume("w", false);
    assert_ok(hold("a", "v", true, n2), &err);
    assert_ok(hold("b", "v", true, NULL), &err);
    assert_ptr_equal(state_workspace(&state, "b")->node, n2);
    assert_ok(hold("c", "w", true, n1), &err);
    mounting = (struct mounting){ 0 };
    assert_int_equal(add(state_workspace(&state, "c")->stored->placement, "/more", "v", "", true), -1);
    assert_non_null(strstr(err.text, "is on the node n2, and the workspace is on n1"));
}

static void a_volume_is_free_only_once_its_node_has_detached_it(void **unused) {
    struct node *node = attach("n1", 100, 100 * GIB);
    add_volume("v", false);
    assert_ok(hold("a", "v", false, NULL), &err);
    assert_ok(report(node, "a", RUNNING, NULL), &err);
    struct workspace *workspace = state_workspace(&state, "a");
    Placement revised = *workspace->stored->placement;
    revised.n_attachments = 0;
    lifecycle_revise(&state, workspace, revised);
    assert_int_equal(hold("b", "v", false, NULL), -1);
    assert_int_equal(err.reason, ERR_VOLUME_IN_USE);
    assert_ok(report(node, "a", RUNNING, NULL), &err);
    assert_ok(hold("b", "v", false, NULL), &err);
}

static void a_deletion_is_ordered_once_it_is_durable_and_until_it_is_confirmed(void **unused) {
    struct node *node = attach("n1", 100, 100 * GIB);
    Volume listed = volume_of("v", false);
    assert_int_equal(tell(node, "v", &listed), 0);
    assert_int_equal(tell(node, "v", NULL), 0);
    assert_true(stored("v")->made); /* Absence deletes nothing. */
    assert_int_equal(tenancy_used(&state, "acme").disk_bytes, VOLUME_SIZE_DEFAULT_BYTES);
    volume_delete(&state, stored("v"));
    assert_int_equal(tenancy_used(&state, "acme").disk_bytes, 0);
    assert_int_equal(orders(), 0);
    state.saved_number = state.change_number;
    assert_int_equal(orders(), 1);
    assert_int_equal(orders(), 0);
    attach("n1", 100, 100 * GIB);
    assert_int_equal(tell(node, "v", &listed), 0);
    assert_int_equal(orders(), 1);
    assert_int_equal(tell(attach("n2", 100, 100 * GIB), "v", NULL), 0);
    assert_non_null(stored("v"));
    assert_int_equal(tell(node, "v", NULL), 0);
    assert_null(stored("v"));
}

static void every_copy_of_a_deleted_cache_goes(void **unused) {
    struct node *n1 = attach("n1", 100, 100 * GIB), *away = attach("n2", 100, 100 * GIB);
    attach("n3", 100, 100 * GIB);
    Volume listed = volume_of("c", true);
    volume_settle_on(&state, volume_create(&state, &listed), n1->name);
    assert_int_equal(tell(away, "c", &listed), 0);
    lifecycle_detach(away);
    volume_delete(&state, stored("c"));
    state.saved_number = state.change_number;
    assert_int_equal(orders(), 2);
    assert_null(stored("c"));
    assert_int_equal(tell(away, "c", &listed), 1);
}

static void a_node_cannot_claim_anothers_volume(void **unused) {
    Volume listed = volume_of("v", false);
    assert_int_equal(tell(attach("n1", 100, 100 * GIB), "v", &listed), 0);
    assert_int_equal(tell(attach("n2", 100, 100 * GIB), "v", &listed), 0);
    assert_string_equal(stored("v")->volume->node, "n1");
    assert_non_null(map_get(&state_node(&state, "n2")->formers, "v")); /* So its copy is dismissed. */
    listed.tenant = "other";
    assert_int_equal(tell(attach("n3", 100, 100 * GIB), "v", &listed), -1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        test(a_mounts_path_is_tidied_or_refused),
        test(a_volume_is_no_cache_and_is_not_found_from_another_project),
        test(readers_follow_a_volume_to_its_node),
        test(a_volume_is_free_only_once_its_node_has_detached_it),
        test(a_deletion_is_ordered_once_it_is_durable_and_until_it_is_confirmed),
        test(every_copy_of_a_deleted_cache_goes),
        test(a_node_cannot_claim_anothers_volume),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
