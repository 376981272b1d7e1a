#include "nodelet/tree/program/overlay/marks.h"

#include "common/base/mem.h"
#include "nodelet/container/spawner/protocol.h"

#include <errno.h>
#include <sys/xattr.h>

#define OPAQUE "trusted.overlay.opaque"

static int keeper_fd = -1;

int marks_make_whiteout(int dir_fd, const char *name) { return mknodat(dir_fd, name, S_IFCHR, 0); }

/* Whether it is opaque now, or a negated errno. */
static int touch_here(int dir_fd, bool make) {
    if (make) return fsetxattr(dir_fd, OPAQUE, "y", 1, 0) < 0 ? -errno : 1;
    char value;
    ssize_t size = fgetxattr(dir_fd, OPAQUE, &value, 1);
    if (size >= 0) return size == 1 && value == 'y';
    return errno == ENODATA || errno == EOPNOTSUPP || errno == ERANGE ? 0 : -errno;
}

static int ask_keeper(int dir_fd, uint8_t make) {
    struct spawn_fds fds = { .count = 1, .fd = { dir_fd } };
    int answer;
    if (spawn_send(keeper_fd, &make, sizeof make, &fds) < 0) return -errno;
    return spawn_receive(keeper_fd, &answer, sizeof answer, &fds) > 0 ? answer : -EPIPE;
}

static int touch(int dir_fd, bool make) {
    int answer = keeper_fd < 0 ? touch_here(dir_fd, make) : ask_keeper(dir_fd, make);
    if (answer >= 0) return answer;
    errno = -answer;
    return -1;
}

int marks_is_opaque(int dir_fd) { return touch(dir_fd, false); }

int marks_make_opaque(int dir_fd) { return touch(dir_fd, true) < 0 ? -1 : 0; }

void marks_delegate(int socket_fd) { keeper_fd = socket_fd; }

bool marks_answer(int socket_fd) {
    uint8_t make;
    scoped(spawn_fds_close) struct spawn_fds fds = { 0 };
    if (spawn_receive(socket_fd, &make, sizeof make, &fds) <= 0 || fds.count != 1) return false;
    int answer = touch_here(fds.fd[0], make);
    return spawn_send(socket_fd, &answer, sizeof answer, NULL) == 0;
}
