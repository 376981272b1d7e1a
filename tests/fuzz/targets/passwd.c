/* Init's reading of a container's users. Input: USER[:GROUP], then /etc/passwd, a line "--", and /etc/group. */
#include "nodelet/init/user.h"
#include "tests/fuzz/support/fuzz.h"

static void drop_file(FILE **file) {
    if (*file) (void)fclose(*file);
}

static FILE *open_bytes(struct slice bytes) { return bytes.len ? fmemopen((void *)bytes.ptr, bytes.len, "r") : NULL; }

void fuzz(struct slice input) {
    scoped(drop_mem) char *spec = take_line(&input);
    const uint8_t *mark = memmem(input.ptr, input.len, "--\n", 3);
    struct slice accounts;
    slice_take(&input, mark ? (size_t)(mark - input.ptr) : input.len, &accounts);
    scoped(drop_file) FILE *passwd = open_bytes(accounts);
    scoped(drop_file) FILE *group = open_bytes(input);
    struct user user;
    struct err err;
    if (!succeeded(user_find(spec, passwd, group, &user, &err), &err)) return require(err.reason == ERR_USER_NOT_FOUND);
    /* To the kernel the largest id means "no change", which would leave the command as root. */
    require(user.uid != (uid_t)-1 && user.gid != (gid_t)-1 && user.home[0]);
    require(user.group_count > 0 && user.group_count <= USER_GROUPS_MAX);
    for (size_t i = 0; i < user.group_count; i++) require(user.groups[i] != (gid_t)-1);
    uint64_t number;
    if (text_parse_u64(spec, &number) && number < UINT32_MAX) require(user.uid == number);
    /* A missing or damaged field must not read as root's. */
    if (user.uid == 0) require(spec[0] == '0' || text_after(spec, "root") || memchr(accounts.ptr, '0', accounts.len));
}
