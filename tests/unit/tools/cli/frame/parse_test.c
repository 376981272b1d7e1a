#include "common/base/mem.h"
#include "tests/unit/unit.h"
#include "tools/cli/frame/parse.h"

static const struct command_option options[] = {
    { "env", "K=V", "", 'e' },   { "memory", "SIZE", "", 0 },  { "interactive", NULL, "", 'i' },
    { "detach", NULL, "", 'd' }, { "shell", "LINE", "", 'c' }, { 0 },
};
static const struct command exec = { .name = "exec",
                                     .words = "NAME",
                                     .options = options,
                                     .words_min = 1,
                                     .words_max = 1,
                                     .takes_argv = true,
                                     .instead_of_argv = "shell" };
static const struct command get = { .name = "get", ONE_WORD("NAME"), .options = options, .audience = FOR_A_TENANT };
static const struct command nested = { .name = "admin node ls" };
static const struct command sibling = { .name = "admin node drain" };
static const struct command hidden = { .name = "supervise", .hidden = true };
static const struct command save = { .name = "save", ONE_WORD("NAME") }, save_ls = { .name = "save ls" };
static const struct command *const commands[] = { &save, &save_ls, &exec, &get, &nested, &sibling, &hidden, NULL };

#define LINE(...) ((const char *const[]){ __VA_ARGS__, NULL })

static struct args parse(const char *const *line) {
    struct args args = { 0 };
    struct err err;
    assert_ok(args_parse(commands, line, &args, &err), &err);
    return args;
}

static void assert_refused(const char *const *line, const char *part) {
    scoped(args_free) struct args args = { 0 };
    struct err err;
    assert_int_equal(args_parse(commands, line, &args, &err), -1);
    assert_err(&err, ERR_INVALID_ARGUMENT, part);
}

static void options_stand_before_or_after_words_in_any_spelling(void **state) {
    const char *const *line = LINE("--json", "get", "--env=A=1", "dev", "-id", "-eB=2", "--env", "C=3");
    scoped(args_free) struct args args = parse(line);
    assert_true(args.command == &get && args.json && args_flag(&args, "interactive") && args_flag(&args, "detach"));
    assert_string_equal(args.words[0], "dev");
    assert_string_equal(args_value(&args, "env", NULL), "C=3");
    assert_string_equal(args_value(&args, "memory", "none"), "none");
    scoped(drop_mem) const char **env = args_values(&args, "env");
    assert_string_equal(env[0], "A=1");
    assert_string_equal(env[1], "B=2");
    assert_null(env[3]);
}

static void what_follows_the_program_is_its_own(void **state) {
    const char *const *lines[] = { LINE("exec", "dev", "-i", "--", "ls", "--help", "--json"),
                                   LINE("exec", "-i", "dev", "ls", "--help", "--json") };
    for (size_t i = 0; i < COUNT_OF(lines); i++) {
        scoped(args_free) struct args args = parse(lines[i]);
        assert_true(!args.help && !args.json && args_flag(&args, "interactive"));
        assert_string_equal(args.argv[0], "ls");
        assert_string_equal(args.argv[2], "--json");
    }
}

static void help_needs_no_words_and_may_be_about_a_group(void **state) {
    scoped(args_free) struct args one = parse(LINE("exec", "-h"));
    assert_true(one.help && one.command == &exec);
    scoped(args_free) struct args group = parse(LINE("admin", "--help"));
    assert_true(group.help && !group.command);
    assert_string_equal(group.group, "admin");
}

static void a_mistake_is_answered_with_the_nearest_match(void **state) {
    assert_refused(LINE("exce"), "did you mean `bothy exec`?");
    assert_refused(LINE("inspect"), "did you mean `bothy get`?");
    assert_refused(LINE("supervize"), "`bothy help` lists them");
    assert_refused(LINE("amdin", "node"), "did you mean `bothy admin`?");
    assert_refused(LINE("admin", "nodes"), "after `bothy admin` comes node");
    assert_refused(LINE("admin", "node"), "add ls or drain");
    assert_refused(LINE("get", "a", "--mem", "1G"), "did you mean --memory?");
    assert_refused(LINE("get", "a", "-env", "A=1"), "did you mean --env?");
    assert_refused(LINE("get", "a", "--jsno"), "did you mean --json?");
    assert_refused(LINE("get", "a", "-x"), "`bothy get --help`");
}

static void words_and_values_are_counted(void **state) {
    assert_refused(LINE("get"), "write `bothy get NAME`");
    assert_refused(LINE("get", "a", "b"), "\"b\" is one word too many");
    assert_refused(LINE("exec", "dev"), "no command to run");
    assert_refused(LINE("exec", "--", "ls", "-l"), "an argument is missing");
    assert_refused(LINE("exec", "dev", "--memory", "--", "ls"), "--memory needs a value");
    assert_refused(LINE("get", "a", "--detach=no"), "takes no value");
    assert_refused(LINE("get", "a", "--json=no"), "takes no value");
}

static void an_empty_value_is_not_taken_for_the_default(void **state) {
    assert_refused(LINE("get", "a", "--tenant", ""), "--tenant needs a value");
    assert_refused(LINE("get", "a", "--memory="), "--memory needs a value");
}

static void a_tenant_may_be_named_before_a_command_that_takes_one(void **state) {
    const char *const *lines[] = { LINE("--tenant", "get", "get", "a"), LINE("--tenant=get", "--json", "get", "a"),
                                   LINE("get", "a", "--tenant", "get") };
    for (size_t i = 0; i < COUNT_OF(lines); i++) {
        scoped(args_free) struct args args = parse(lines[i]);
        assert_string_equal(args_value(&args, "tenant", NULL), "get");
        assert_string_equal(args.words[0], "a");
    }
    assert_refused(LINE("--tenant", "t", "admin", "node", "ls"), "has no option --tenant");
    assert_refused(LINE("--all-tenants", "get", "a"), "has no option --all-tenants");
}

static void a_usage_error_still_knows_that_json_was_asked_for(void **state) {
    scoped(args_free) struct args args = { 0 };
    assert_int_equal(args_parse(commands, LINE("nonsense", "--json"), &args, &(struct err){ 0 }), -1);
    assert_true(args.json);
}

static void a_command_may_also_be_a_group(void **state) {
    scoped(args_free) struct args plain = parse(LINE("save", "--json", "dev"));
    assert_true(plain.command == &save && plain.json);
    assert_string_equal(plain.words[0], "dev");
    scoped(args_free) struct args longer = parse(LINE("save", "ls"));
    assert_true(longer.command == &save_ls);
    scoped(args_free) struct args escaped = parse(LINE("save", "--", "ls"));
    assert_true(escaped.command == &save);
    assert_string_equal(escaped.words[0], "ls");
}

static void a_shell_line_stands_for_the_program(void **state) {
    scoped(args_free) struct args args = parse(LINE("exec", "dev", "-ic", "ls | wc"));
    assert_string_equal(args_value(&args, "shell", NULL), "ls | wc");
    assert_null(args.argv[0]);
    assert_refused(LINE("exec", "dev", "-c", "ls", "/tmp"), "quote it");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(options_stand_before_or_after_words_in_any_spelling),
        cmocka_unit_test(what_follows_the_program_is_its_own),
        cmocka_unit_test(help_needs_no_words_and_may_be_about_a_group),
        cmocka_unit_test(a_mistake_is_answered_with_the_nearest_match),
        cmocka_unit_test(words_and_values_are_counted),
        cmocka_unit_test(an_empty_value_is_not_taken_for_the_default),
        cmocka_unit_test(a_tenant_may_be_named_before_a_command_that_takes_one),
        cmocka_unit_test(a_usage_error_still_knows_that_json_was_asked_for),
        cmocka_unit_test(a_command_may_also_be_a_group),
        cmocka_unit_test(a_shell_line_stands_for_the_program),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
