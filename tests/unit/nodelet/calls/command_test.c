#include "nodelet/calls/command.h"
#include "tests/unit/unit.h"

static ExecRequest command(void) {
    static char *argv[] = { "true" };
    ExecRequest request = EXEC_REQUEST_INIT;
    request.n_argv = 1;
    request.argv = argv;
    return request;
}

static ExecRequest *complete(const ExecRequest *request) {
    struct image image = { .user = "user", .workdir = "/workspace" };
    const char *names[] = { "A", "B", "C" };
    for (size_t i = 0; i < COUNT_OF(names); i++) map_put(&image.env, names[i], "image");
    struct message_pair b = { .key = "B", .value = "workspace" }, c = { .key = "C", .value = "workspace" };
    struct message_pair *env[] = { &b, &c };
    scoped(buf_free) struct buf packed = { 0 };
    Bothy__Internal__V1__Placement placement = { .n_env = 2, .env = (void *)env };
    struct err err;
    assert_ok(command_complete(request, &image, &placement, NULL, &packed, &err), &err);
    map_clear(&image.env, NULL);
    ExecRequest *completed = message_unpack(request->base.descriptor, buf_slice(&packed), &err);
    assert_non_null(completed);
    return completed;
}

static void environment_is_the_image_then_the_workspace_then_the_command(void **state) {
    struct message_pair c = { .key = "C", .value = "" }, d = { .key = "D", .value = "command" }, *env[] = { &d, &c };
    ExecRequest request = command();
    request.n_env = 2;
    request.env = (void *)env;
    scoped(drop_message) ExecRequest *completed = complete(&request);
    scoped(buf_free) struct buf text = { 0 };
    for (size_t i = 0; i < completed->n_env; i++)
        buf_printf(&text, "%s=%s ", completed->env[i]->key, completed->env[i]->value);
    assert_string_equal(buf_cstr(&text), "A=image B=workspace C= D=command ");
}

static void user_and_directory_default_to_the_image(void **state) {
    char *cases[][4] = {
        { "", "user", "", "/workspace" },
        { "root", "root", "sub/dir", "/workspace/sub/dir" },
        { "0", "0", "/tmp", "/tmp" },
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        ExecRequest request = command();
        request.user = cases[i][0];
        request.cwd = cases[i][2];
        scoped(drop_message) ExecRequest *completed = complete(&request);
        assert_string_equal(completed->user, cases[i][1]);
        assert_string_equal(completed->cwd, cases[i][3]);
    }
}

static void assert_refused(ExecRequest request, const char *cause) {
    struct allowance allowance;
    struct err err;
    assert_int_equal(command_check(&request, &allowance, &err), -1);
    assert_err(&err, ERR_INVALID_ARGUMENT, cause);
}

static void command_that_cannot_be_run_is_refused(void **state) {
    assert_refused((ExecRequest)EXEC_REQUEST_INIT, "`argv`");
    ExecRequest request = command();
    request.argv = (char *[]){ "" };
    assert_refused(request, "`argv`");

    request = command();
    request.shell = "true";
    assert_refused(request, "both");

    struct message_pair variable = { .key = "A=B", .value = "" }, *env[] = { &variable };
    request = command();
    request.n_env = 1;
    request.env = (void *)env;
    assert_refused(request, "\"A=B\"");
    variable.key = "";
    assert_refused(request, "environment variable");

    request = command();
    request.timeout = &(Google__Protobuf__Duration){ .seconds = -1 };
    assert_refused(request, "`timeout`");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(environment_is_the_image_then_the_workspace_then_the_command),
        cmocka_unit_test(user_and_directory_default_to_the_image),
        cmocka_unit_test(command_that_cannot_be_run_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
