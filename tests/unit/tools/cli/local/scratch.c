#include "scratch.h"

#include "common/base/fs.h"
#include "common/base/mem.h"

int scratch_enter(void **state) {
    *state = mem_strdup("/tmp/bothy-unit-XXXXXX");
    return mkdtemp(*state) ? chdir(*state) : -1;
}

int scratch_leave(void **state) {
    scoped(drop_mem) char *dir = *state;
    struct err err;
    return chdir("/") < 0 ? -1 : fs_remove_tree(dir, &err);
}
