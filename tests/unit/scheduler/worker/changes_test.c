#include "proto/wire/message.h"
#include "scheduler/worker/read/changes.h"
#include "tests/unit/unit.h"

/* Of one pattern, as it is typed, with the usual ignores. */
static struct task_scope scope_of(const char *typed) {
    struct task_scope scope = { 0 };
    struct err err;
    scoped(drop_mem) char *kept = scope_spell(typed, &err);
    const char *ignores[SCOPE_DEFAULTS_MAX];
    assert_non_null(kept);
    assert_ok(scope_add(&scope.allowed, &kept, 1, &err), &err);
    assert_ok(scope_add(&scope.ignored, (char **)ignores, scope_default_ignores(&kept, 1, ignores), &err), &err);
    return scope;
}

static void a_path_is_inside_outside_or_ignored(void **state) {
    static const struct {
        const char *scope, *path;
        enum placing placing;
    } cases[] = {
        { "./src/", "/workspace/src/a/b", PLACING_INSIDE },
        { "src", "/workspace/src2", PLACING_OUTSIDE },
        { "**.md", "/workspace/a/b.md", PLACING_INSIDE },
        { "**.md", "/etc/b.md", PLACING_OUTSIDE },
        { "/", "/etc/passwd", PLACING_INSIDE },
        { "src", "/tmp/a", PLACING_IGNORED },
        { "/tmp/out", "/tmp/a", PLACING_OUTSIDE },
        { "src", "/workspace/.git/objects/a", PLACING_IGNORED },
        { "src", "/workspace/.git/hooks/pre-push", PLACING_OUTSIDE },
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        scoped(scope_free) struct task_scope scope = scope_of(cases[i].scope);
        if (scope_place(&scope, cases[i].path) != cases[i].placing) fail_msg("%s in %s", cases[i].path, cases[i].scope);
    }
}

static void add(struct changes *changes, const char *path, Bothy__V1__FileType type) {
    Bothy__V1__FileVersion after = BOTHY__V1__FILE_VERSION__INIT;
    FileChange change = BOTHY__V1__FILE_CHANGE__INIT;
    after.type = type;
    change.path = (char *)path;
    change.type = BOTHY__V1__FILE_CHANGE_TYPE__FILE_CHANGE_TYPE_ADDED;
    change.after = &after;
    changes_add(changes, &change);
}

static void a_flood_inside_the_scope_hides_nothing_outside_it(void **state) {
    scoped(scope_free) struct task_scope scope = scope_of("a/b");
    scoped(changes_clear) struct changes changes = { &scope };
    add(&changes, "/workspace/a", BOTHY__V1__FILE_TYPE__FILE_TYPE_DIRECTORY); /* Only the way to the scope. */
    for (int i = 0; i < CHANGES_LISTED_MAX + 5; i++) {
        scoped(drop_mem) char *path = mem_printf("/workspace/a/b/%d", i);
        add(&changes, path, BOTHY__V1__FILE_TYPE__FILE_TYPE_REGULAR);
    }
    add(&changes, "/workspace/z", BOTHY__V1__FILE_TYPE__FILE_TYPE_DIRECTORY);
    changes_end(&changes);
    scoped(buf_free) struct buf packed = { 0 };
    changes_pack(&changes, &packed);
    scoped(drop_message) Bothy__V1__TaskServiceGetDiffResponse *diff =
        message_unpack(&bothy__v1__task_service_get_diff_response__descriptor, buf_slice(&packed), &(struct err){ 0 });
    assert_true(diff->unlisted_count == 5 && diff->changes[0]->outside_scope && !diff->changes[1]->outside_scope);
    assert_string_equal(diff->changes[0]->change->path, "/workspace/z");
    assert_int_equal(changes.added_count, CHANGES_LISTED_MAX + 6);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_path_is_inside_outside_or_ignored),
        cmocka_unit_test(a_flood_inside_the_scope_hides_nothing_outside_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
