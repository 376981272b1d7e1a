#include "tools/sdk/c/calls/inputs.h"

#include "common/base/text.h"
#include "tools/sdk/c/calls/path.h"
#include "tools/sdk/c/core/options.h"

#include <fcntl.h>

static int open_input(const struct bothy_transfer *input, struct tree_reader **ret_reader, struct err *err) {
    if (!is_set(input->local))
        return err_set(err, ERR_INVALID_ARGUMENT, 0, "an input has no local path; name a file or a directory");
    scoped(drop_mem) char *path = path_landing(input->local, input->remote);
    scoped(drop_mem) char *root = text_from_os(path);
    return tree_reader_open(AT_FDCWD, input->local, root, ret_reader, err);
}

int inputs_check(const struct inputs *inputs, struct err *err) {
    for (size_t i = 0; i < inputs->count; i++) {
        struct tree_reader *reader;
        if (open_input(&inputs->transfers[i], &reader, err) < 0) return -1;
        tree_reader_free(reader);
    }
    return 0;
}

int inputs_next(struct inputs *inputs, const Bothy__V1__File **ret_file, struct err *err) {
    for (; inputs->count > 0; inputs->transfers++, inputs->count--) {
        if (!inputs->reader && open_input(inputs->transfers, &inputs->reader, err) < 0) return -1;
        int got = tree_reader_next(inputs->reader, ret_file, err);
        if (got != 0) return got;
        inputs_free(inputs);
    }
    return 0;
}

void inputs_free(struct inputs *inputs) { tree_reader_free(take_ptr(&inputs->reader)); }
