#include "nodelet/init/user.h"

#include "common/base/mem.h"
#include "tests/unit/unit.h"

static const char passwd_text[] = "root:x:0:0::/root:/bin/sh\n"
                                  "not a record\n"
                                  "+plus\n"
                                  "+bob::::::\n"
                                  "huge:x:4294967295:1::/:/bin/sh\n"
                                  "user:x:1000:100::/home/user:/bin/sh";
static const char group_text[] = "users:x:100:user\nsudo:x:27:other,user\nwww:x:33:username\n";

static int find(const char *spec, struct user *ret_user, struct err *err) {
    FILE *passwd = fmemopen((void *)passwd_text, sizeof passwd_text - 1, "r");
    FILE *group = fmemopen((void *)group_text, sizeof group_text - 1, "r");
    int rc = user_find(spec, passwd, group, ret_user, err);
    (void)fclose(passwd);
    (void)fclose(group);
    return rc;
}

static void name_uid_and_default_find_the_same_account(void **state) {
    const char *specs[] = { "user", "1000", "" };
    for (size_t i = 0; i < COUNT_OF(specs); i++) {
        struct user user;
        struct err err;
        assert_ok(find(specs[i], &user, &err), &err);
        assert_int_equal(user.uid, 1000);
        assert_int_equal(user.gid, 100);
        assert_string_equal(user.name, "user");
        assert_string_equal(user.home, "/home/user");
        assert_int_equal(user.group_count, 2);
        assert_int_equal(user.groups[1], 27);
    }
}

static void group_is_a_name_or_a_number(void **state) {
    struct user user;
    struct err err;
    assert_ok(find("user:www", &user, &err), &err);
    assert_int_equal(user.gid, 33);
    assert_ok(find("user:7", &user, &err), &err);
    assert_int_equal(user.gid, 7);
    assert_int_equal(find("user:ghosts", &user, &err), -1);
    assert_err(&err, ERR_USER_NOT_FOUND, "no group \"ghosts\"");
}

static void numbers_and_root_need_no_entry(void **state) {
    struct user user;
    struct err err;
    assert_ok(find("4242", &user, &err), &err);
    assert_int_equal(user.gid, 4242);
    assert_string_equal(user.name, "");
    assert_ok(user_find("root", NULL, NULL, &user, &err), &err);
    assert_int_equal(user.uid, 0);
    assert_int_equal(user_find("user", NULL, NULL, &user, &err), -1);
}

static void nothing_odd_turns_into_root(void **state) {
    const char *specs[] = { "ghost", "huge", "+plus", "+bob", "-1", "4294967295", "4294967296", ":0", "user:" };
    for (size_t i = 0; i < COUNT_OF(specs); i++) {
        struct user user;
        struct err err;
        assert_int_equal(find(specs[i], &user, &err), -1);
        assert_err(&err, ERR_USER_NOT_FOUND, "there is no");
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(name_uid_and_default_find_the_same_account),
        cmocka_unit_test(group_is_a_name_or_a_number),
        cmocka_unit_test(numbers_and_root_need_no_entry),
        cmocka_unit_test(nothing_odd_turns_into_root),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
