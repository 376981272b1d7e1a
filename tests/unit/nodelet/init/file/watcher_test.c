/* The watcher reads only when told to, so these tests decide how far it lags behind the changes. */
#include "common/base/buf.h"
#include "common/base/mem.h"
#include "nodelet/init/file/watcher.h"
#include "tests/unit/nodelet/init/file/scratch.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>

static char seen[4 * KIB];

static int note(void *ctx, const struct watcher_event *event, struct err *err) {
    size_t len = strlen(seen);
    scoped(drop_mem) char *word =
        mem_printf("%c%s%s%s%s ", " +~->@!"[event->type], event -> old_path ? event -> old_path : "",
                   event->old_path ? ">" : "", event->path, event->directory ? "/" : "");
    if (len + strlen(word) >= sizeof seen) len = 0;
    memcpy(seen + len, word, strlen(word) + 1);
    return 0;
}

static struct watcher *watch(const char *root, bool recursive, const struct globs *exclude) {
    static const struct globs none;
    struct err err;
    struct watcher *watcher =
        watcher_new(&(struct watcher_options){ root, recursive, exclude ? exclude : &none, note }, &err);
    assert_non_null(watcher);
    return watcher;
}

/* + created, ~ modified, - removed, > moved, @ attributes, ! overflowed. */
static const char *after(struct watcher *watcher, const char *script) {
    struct err err;
    *seen = '\0';
    (void)sh(script);
    while (poll(&(struct pollfd){ .fd = watcher_fd(watcher), .events = POLLIN }, 1, 0) > 0)
        assert_ok(watcher_read(watcher, &err), &err);
    return seen;
}

static void what_a_new_directory_already_holds_is_reported(void **state) {
    scoped(drop_watcher) struct watcher *watcher = watch(".", true, NULL);
    assert_string_equal(after(watcher, "mkdir -p a/b; : >a/b/f"), "+a/ +a/b/ +a/b/f ");
    assert_string_equal(after(watcher, "echo >>a/b/f; chmod 700 a/b; rm -r a"), "~a/b/f @a/b/ -a/b/f -a/b/ -a/ ");
    assert_string_equal(after(watcher, "mkdir brief; rmdir brief"), "+brief/ -brief/ ");
}

static void moved_directory_is_followed_under_each_name(void **state) {
    (void)sh("mkdir -p in/a/b out");
    scoped(drop_watcher) struct watcher *watcher = watch("in", true, NULL);
    assert_string_equal(after(watcher, "cd in; mv a c; : >c/b/f; mv c d"), ">a>c/ +c/b/f >c>d/ ");
    assert_string_equal(after(watcher, "cd in; mkdir d/new; mv d e"), "+d/new/ >d>e/ ");
    assert_string_equal(after(watcher, ": >in/e/new/g; rm -r in/e/b"), "+e/new/g -e/b/f -e/b/ ");
    assert_string_equal(after(watcher, "mv in/e out; : >out/e/unseen"), "-e/ ");
    assert_string_equal(after(watcher, "mv out/e/new in; echo >>out/e/unseen"), "+new/ +new/g ");
}

static void excluded_names_and_drafts_are_not_seen(void **state) {
    scoped(globs_free) struct globs exclude = globs_parse((char *[]){ "skip" }, 1, false);
    scoped(drop_watcher) struct watcher *watcher = watch(".", true, &exclude);
    assert_string_equal(after(watcher, "mkdir skip; : >skip/f"), "");
    assert_string_equal(after(watcher, "mv skip kept"), "+kept/ +kept/f ");
    assert_string_equal(after(watcher, "d=.bothy-0123456789abcdef; echo >$d; mv $d f; echo >$d~; mv $d~ f"), "+f ~f ");
}

static void plain_watch_stays_in_its_directory(void **state) {
    scoped(drop_watcher) struct watcher *watcher = watch(".", false, NULL);
    assert_string_equal(after(watcher, "mkdir a"), "+a/ ");
    assert_string_equal(after(watcher, ": >a/f; mv a/f g; chmod 750 ."), "+g @/ ");
}

static void file_is_watched_by_its_name(void **state) {
    (void)sh(": >f; ln -s f link");
    scoped(drop_watcher) struct watcher *watcher = watch("link", true, NULL);
    assert_string_equal(after(watcher, "echo >>f; echo >g; mv g f; echo >>f; rm f; mkdir d; : >f"), "~ + ~ - + ");
}

static void overflow_is_reported_and_missed_directories_are_watched(void **state) {
    (void)sh(": >0; : >1");
    scoped(drop_watcher) struct watcher *watcher = watch(".", true, NULL);
    long queued_max = strtol(sh("cat /proc/sys/fs/inotify/max_queued_events"), NULL, 10);
    for (long i = 0; i <= queued_max; i++) assert_int_equal(chmod(i % 2 ? "1" : "0", 0600), 0);
    assert_contains(after(watcher, "mkdir missed"), "!/ ");
    assert_string_equal(after(watcher, ": >missed/f"), "+missed/f ");
}

static void watch_ends_with_its_directory(void **state) {
    const char *scripts[] = { "rmdir d", "mv d elsewhere" };
    for (size_t i = 0; i < COUNT_OF(scripts); i++) {
        (void)sh("mkdir d");
        scoped(drop_watcher) struct watcher *watcher = watch("d", true, NULL);
        scoped(drop_fd) int occupant_fd = open("d", O_PATH | O_CLOEXEC);
        assert_true(occupant_fd >= 0);
        assert_string_equal(after(watcher, ": >sibling; mv sibling d/f; mv d/f .; rm f"), "+f -f ");
        (void)sh(scripts[i]);
        *seen = '\0';
        struct err err;
        assert_int_equal(watcher_read(watcher, &err), -1);
        assert_err(&err, ERR_FILE_NOT_FOUND, "/d was removed or moved away");
        assert_string_equal(seen, "-/ ");
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        scratch_test(what_a_new_directory_already_holds_is_reported),
        scratch_test(moved_directory_is_followed_under_each_name),
        scratch_test(excluded_names_and_drafts_are_not_seen),
        scratch_test(plain_watch_stays_in_its_directory),
        scratch_test(file_is_watched_by_its_name),
        scratch_test(overflow_is_reported_and_missed_directories_are_watched),
        scratch_test(watch_ends_with_its_directory),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
