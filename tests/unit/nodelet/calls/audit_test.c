#include "nodelet/calls/audit.h"
#include "tests/unit/unit.h"

/* s: started, o: stdout, x: exited, ?: an event of no kind. Returns whether the call may count as a success. */
static bool events_pass(const char *script, Exited exited) {
    struct audit audit = { .method = METHOD_PROCESS_EXEC };
    struct err err;
    for (; *script; script++) {
        ExecEvent event = BOTHY__V1__PROCESS_SERVICE_EXEC_RESPONSE__INIT;
        if (*script == 's') event.event_case = EXEC_EVENT(STARTED);
        if (*script == 'o') event.event_case = EXEC_EVENT(STDOUT);
        if (*script == 'x') event.event_case = EXEC_EVENT(EXITED), event.exited = &exited;
        if (audit_response(&audit, &event, &err) < 0) return false;
    }
    return audit_end(&audit, &err) == 0;
}

static void events_must_come_in_order_and_end_in_an_exit(void **state) {
    Exited exited = BOTHY__V1__EXITED__INIT;
    assert_true(events_pass("sx", exited));
    assert_true(events_pass("sooox", exited));
    const char *bad[] = { "", "s", "so", "x", "osx", "ssx", "sxo", "sxx", "sxsx", "s?x" };
    for (size_t i = 0; i < COUNT_OF(bad); i++) assert_false(events_pass(bad[i], exited));
}

static void init_cannot_claim_an_impossible_exit_or_a_lack_of_memory(void **state) {
    assert_true(events_pass("sx", (Exited){ .exit_code = 255 }));
    assert_false(events_pass("sx", (Exited){ .exit_code = 256 }));
    assert_false(events_pass("sx", (Exited){ .exit_code = -1 }));
    Bothy__V1__Interruption interruption = { .reason = "SIGNALED", .signal = 9 };
    assert_true(events_pass("sx", (Exited){ .exit_code = 137, .interruption = &interruption }));
    interruption.reason = "OUT_OF_MEMORY";
    assert_false(events_pass("sx", (Exited){ .exit_code = 137, .interruption = &interruption }));
}

static void unary_call_has_exactly_one_answer(void **state) {
    struct audit audit = { .method = METHOD_FILE_UPLOAD };
    Bothy__V1__FileServiceUploadResponse response = BOTHY__V1__FILE_SERVICE_UPLOAD_RESPONSE__INIT;
    struct err err;
    assert_int_equal(audit_end(&audit, &err), -1);
    assert_ok(audit_response(&audit, &response, &err), &err);
    assert_ok(audit_end(&audit, &err), &err);
    assert_int_equal(audit_response(&audit, &response, &err), -1);
}

/* A path that starts with '+' stands for a part that has `more`. */
#define files_pass(...) download_passes((const char *[]){ __VA_ARGS__, NULL })
static bool download_passes(const char *const *paths) {
    struct audit audit = { .method = METHOD_FILE_DOWNLOAD, .root = "out" };
    struct err err;
    for (; *paths; paths++) {
        File file = { .path = (char *)*paths + (**paths == '+'), .more = **paths == '+' }, *files[] = { &file };
        if (audit_response(&audit, &(DownloadResponse){ .n_files = 1, .files = files }, &err) < 0) return false;
    }
    return audit_end(&audit, &err) == 0;
}

static void download_stays_beneath_what_was_asked_for_and_ends_whole(void **state) {
    assert_true(files_pass("out"));
    assert_true(files_pass("out", "+out/a", "+", "", "out/..b/c..", "out/..."));
    assert_false(files_pass(NULL));
    assert_false(files_pass("+out"));
    assert_false(files_pass("other"));
    assert_false(files_pass("out/a"));
    const char *strays[] = { "", "out", "outer", "/out/a", "out/", "out//a", "out/..", "out/a/../../b", "out/./a" };
    for (size_t i = 0; i < COUNT_OF(strays); i++) assert_false(files_pass("out", strays[i]));
}

static bool part_passes(struct audit *audit, uint64_t offset, size_t len, uint64_t dropped) {
    Bothy__V1__OutputPart part = { .offset_bytes = offset, .content.len = len, .dropped_bytes = dropped };
    struct err err;
    return audit_response(audit, &(OutputEvent){ .event_case = OUTPUT_EVENT(STDERR), .stderr = &part }, &err) == 0;
}

static void kept_output_has_no_overlap_and_no_untold_gap(void **state) {
    struct audit audit = { .method = METHOD_PROCESS_READ, .next_offsets = { 0, 10 }, .awaits_exit = true };
    assert_true(part_passes(&audit, 10, 5, 0));
    assert_false(part_passes(&audit, 14, 5, 0));
    assert_false(part_passes(&audit, 16, 5, 0));
    assert_false(part_passes(&audit, 15, 0, 0));
    assert_true(part_passes(&audit, 20, 0, 5));
    struct err err;
    assert_int_equal(audit_end(&audit, &err), -1);
    audit.awaits_exit = false;
    assert_ok(audit_end(&audit, &err), &err);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(events_must_come_in_order_and_end_in_an_exit),
        cmocka_unit_test(init_cannot_claim_an_impossible_exit_or_a_lack_of_memory),
        cmocka_unit_test(unary_call_has_exactly_one_answer),
        cmocka_unit_test(download_stays_beneath_what_was_asked_for_and_ends_whole),
        cmocka_unit_test(kept_output_has_no_overlap_and_no_untold_gap),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
