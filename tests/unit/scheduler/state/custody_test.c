#include "proto/tree/chunk.h"
#include "scheduler/state/custody.h"
#include "scheduler/state/move.h"
#include "tests/unit/scheduler/state/world.h"

static const Placement *placement(void) { return state_workspace(&state, "a")->stored->placement; }

static int commit(const struct node *node, Subject subject, uint64_t number, bool is_replaced) {
    struct chunk chunk = { .stored_bytes = 1, .offset = (uint32_t)subject.generation };
    Commit made = BOTHY__INTERNAL__V1__COMMIT__INIT;
    Bothy__Internal__V1__TreeServiceCommitRequest request = BOTHY__INTERNAL__V1__TREE_SERVICE_COMMIT_REQUEST__INIT;
    made.head = request.tree = bytes_of_slice(chunk_slice(&chunk));
    made.generation = subject.generation;
    made.number = number;
    request.subject = &subject;
    request.commit = &made;
    request.replaced = is_replaced;
    return custody_commit(&state, node, &request, "spare", &err);
}

static Subject subject_of(Bothy__Internal__V1__SubjectKind kind, char *id, uint64_t generation) {
    Subject subject = BOTHY__INTERNAL__V1__SUBJECT__INIT;
    subject.kind = kind;
    subject.id = id;
    subject.generation = generation;
    return subject;
}

static Subject start_on_first(struct node *first) {
    assert_string_equal(create("a", 1, GIB), "first");
    assert_ok(report(first, "a", RUNNING, NULL), &err);
    return subject_of(SUBJECT_KIND(WORKSPACE), "a", placement()->generation);
}

static void a_node_reads_and_writes_only_what_was_placed_on_it(void **unused) {
    struct node *first = attach("first", 4, 4 * GIB);
    Subject subject = start_on_first(first);
    struct node *other = attach("other", 4, 4 * GIB);
    struct sight sight;
    assert_int_equal(custody_look(&state, other, &subject, &sight, &err), -1);
    assert_err(&err, ERR_PERMISSION_DENIED, "a was not placed on other");
    assert_int_equal(commit(other, subject, 1, false), -1);
    assert_int_equal(commit(other, subject_of(SUBJECT_KIND(IMAGE), "sha256:2", 0), 1, false), -1);
    assert_err(&err, ERR_PERMISSION_DENIED, "nobody asked");
    (void)report(other, "a", FAILED, NULL);
    assert_int_equal(state_workspace(&state, "a")->status->state, RUNNING);
    assert_ok(custody_look(&state, first, &subject, &sight, &err), &err);
    assert_string_equal(sight.owner, "acme");
}

static void a_replaced_generation_leaves_one_recovered_snapshot_and_never_the_disk(void **unused) {
    struct node *first = attach("first", 4, 4 * GIB);
    Subject old = start_on_first(first);
    assert_ok(commit(first, old, 1, false), &err);
    assert_int_equal(commit(first, old, 3, false), -1);
    StoredImage image = BOTHY__INTERNAL__V1__STORED_IMAGE__INIT;
    image.name = "sha256:1";
    state_put(&state, KIND_IMAGE, &image);
    attach("second", 4, 4 * GIB);
    first->ready = false;
    state.node_loss_delay_ms = 1000;
    moves_tick(&state, (struct moment){ 5000, now_us });
    moves_tick(&state, (struct moment){ 5999, now_us });
    assert_string_equal(placement()->node, "first");
    moves_tick(&state, (struct moment){ 6000, now_us });
    assert_string_equal(placement()->node, "second");

    assert_int_equal(commit(first, old, 2, false), -1);
    assert_err(&err, ERR_WORKSPACE_MOVING, "another node");
    for (int i = 0; i < 2; i++) assert_int_equal(commit(first, old, 2, true), 0);
    assert_int_equal(placement()->n_recovered, 1);
    assert_int_equal(state_workspace(&state, "a")->stored->custody->commit->number, 1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        test(a_node_reads_and_writes_only_what_was_placed_on_it),
        test(a_replaced_generation_leaves_one_recovered_snapshot_and_never_the_disk),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
