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

static bool output_passes(struct audit *audit, OutputEvent event) {
    struct err err;
    return audit_response(audit, &event, &err) == 0;
}

static void attach_begins_with_the_process_and_only_a_follower_catches_up(void **state) {
    OutputEvent attached = { .event_case = OUTPUT_EVENT(ATTACHED), .attached = &(Bothy__V1__Process){ .pid = 2 } };
    struct audit attach = { .method = METHOD_PROCESS_ATTACH, .follows = true };
    assert_false(output_passes(&attach, (OutputEvent){ 0 }));
    assert_true(output_passes(&attach, attached));
    assert_true(output_passes(&attach, (OutputEvent){ 0 }));
    assert_false(output_passes(&attach, attached));
    assert_false(output_passes(&(struct audit){ .method = METHOD_SERVICE_READ }, (OutputEvent){ 0 }));
}

static void wait_for_the_end_is_not_answered_without_it(void **state) {
    Bothy__V1__Process process = { 0 };
    WaitResponse response = { .process = &process };
    struct audit audit = { .method = METHOD_PROCESS_WAIT, .awaits_exit = true };
    struct err err;
    assert_int_equal(audit_response(&audit, &response, &err), -1);
    process.exited = &(Exited){ .exit_code = 3 };
    assert_ok(audit_response(&audit, &response, &err), &err);
}

static void file_read_has_one_description_and_keeps_to_its_range(void **state) {
    struct audit audit = { .method = METHOD_FILE_READ, .content_bytes_max = 10 };
    Bothy__V1__FileServiceReadResponse first = { .info = &(Bothy__V1__FileInfo){ .name = "a" } },
                                       later = { .content.len = 5 };
    struct err err;
    assert_int_equal(audit_end(&audit, &err), -1);
    assert_int_equal(audit_response(&audit, &later, &err), -1);
    assert_ok(audit_response(&audit, &first, &err), &err);
    assert_int_equal(audit_response(&audit, &first, &err), -1);
    for (int i = 0; i < 2; i++) assert_ok(audit_response(&audit, &later, &err), &err);
    assert_int_equal(audit_response(&audit, &later, &err), -1);
}

static bool name_passes(char *name) {
    Bothy__V1__FileInfo info = { .name = name }, *files[] = { &info };
    Bothy__V1__FileServiceListResponse page = { .n_files = 1, .files = files };
    struct err err;
    return audit_response(&(struct audit){ .method = METHOD_FILE_LIST }, &page, &err) == 0;
}

static bool link_passes(char *target) {
    File link = { .path = "out/b", .type = BOTHY__V1__FILE_TYPE__FILE_TYPE_HARD_LINK, .link_target = target };
    DownloadResponse response = { .n_files = 1, .files = (File *[]){ &link } };
    struct audit audit = { .method = METHOD_FILE_DOWNLOAD, .root = "out", .stage = AUDIT_BEGUN };
    struct err err;
    return audit_response(&audit, &response, &err) == 0;
}

static void no_name_or_hard_link_leads_out_of_its_directory(void **state) {
    assert_true(name_passes("..a") && link_passes("out/a"));
    char *strays[] = { "", ".", "..", "/etc/passwd", "out/../a" };
    for (size_t i = 0; i < COUNT_OF(strays); i++) assert_false(name_passes(strays[i]) || link_passes(strays[i]));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(events_must_come_in_order_and_end_in_an_exit),
        cmocka_unit_test(init_cannot_claim_an_impossible_exit_or_a_lack_of_memory),
        cmocka_unit_test(unary_call_has_exactly_one_answer),
        cmocka_unit_test(download_stays_beneath_what_was_asked_for_and_ends_whole),
        cmocka_unit_test(kept_output_has_no_overlap_and_no_untold_gap),
        cmocka_unit_test(attach_begins_with_the_process_and_only_a_follower_catches_up),
        cmocka_unit_test(wait_for_the_end_is_not_answered_without_it),
        cmocka_unit_test(file_read_has_one_description_and_keeps_to_its_range),
        cmocka_unit_test(no_name_or_hard_link_leads_out_of_its_directory),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
