#include "nodelet/tree/program/overlay/marks.h"

#include "common/base/mem.h"
#include "nodelet/container/spawner/protocol.h"

#include <errno.h>
#include <sys/xattr.h>

#define OPAQUE "trusted.overlay.opaque"
#define ORIGIN "trusted.overlay.origin"

enum question { IS_OPAQUE, MAKE_OPAQUE, MAKE_MERGED };

static int keeper_fd = -1;

int marks_make_whiteout(int dir_fd, const char *name) { return mknodat(dir_fd, name, S_IFCHR, 0); }

/* 0 or 1, or a negated errno. */
static int answer_here(int dir_fd, uint8_t question) {
    if (question == MAKE_OPAQUE) return fsetxattr(dir_fd, OPAQUE, "y", 1, 0) < 0 ? -errno : 0;
    /* An empty origin is the overlay's own way to say that there is one, and that it has no file handle for it. */
    if (question == MAKE_MERGED) return fsetxattr(dir_fd, ORIGIN, "", 0, 0) < 0 ? -errno : 0;
    char value;
    ssize_t size = fgetxattr(dir_fd, OPAQUE, &value, 1);
    if (size >= 0) return size == 1 && value == 'y';
    return errno == ENODATA || errno == EOPNOTSUPP || errno == ERANGE ? 0 : -errno;
}

static int ask_keeper(int dir_fd, uint8_t question) {
    struct spawn_fds fds = { .count = 1, .fd = { dir_fd } };
    int answer;
    if (spawn_send(keeper_fd, &question, sizeof question, &fds) < 0) return -errno;
    return spawn_receive(keeper_fd, &answer, sizeof answer, &fds) > 0 ? answer : -EPIPE;
}

static int ask(int dir_fd, enum question question) {
    int answer = keeper_fd < 0 ? answer_here(dir_fd, question) : ask_keeper(dir_fd, question);
    if (answer >= 0) return answer;
    errno = -answer;
    return -1;
}

int marks_is_opaque(int dir_fd) { return ask(dir_fd, IS_OPAQUE); }

int marks_make_opaque(int dir_fd) { return ask(dir_fd, MAKE_OPAQUE); }

int marks_make_merged(int dir_fd) { return ask(dir_fd, MAKE_MERGED); }

void marks_delegate(int socket_fd) { keeper_fd = socket_fd; }

bool marks_answer(int socket_fd) {
    uint8_t question;
    scoped(spawn_fds_close) struct spawn_fds fds = { 0 };
    if (spawn_receive(socket_fd, &question, sizeof question, &fds) <= 0 || fds.count != 1) return false;
    int answer = answer_here(fds.fd[0], question);
    return spawn_send(socket_fd, &answer, sizeof answer, NULL) == 0;
}
