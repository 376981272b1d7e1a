#include "nodelet/container/spawner/protocol.h"

#include "common/base/mem.h"

#include <errno.h>
#include <sys/socket.h>

union control {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(SPAWN_FDS_MAX * sizeof(int))];
};

void spawn_fds_close(struct spawn_fds *fds) {
    while (fds->count > 0) drop_fd(&fds->fd[--fds->count]);
}

int spawn_send(int socket_fd, const void *message, size_t size, const struct spawn_fds *fds) {
    union control control = { .bytes = { 0 } };
    struct iovec part = { (void *)message, size };
    struct msghdr header = { .msg_iov = &part, .msg_iovlen = 1 };
    if (fds && fds->count > 0) {
        size_t fd_bytes = fds->count * sizeof(int);
        control.header =
            (struct cmsghdr){ .cmsg_len = CMSG_LEN(fd_bytes), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS };
        memcpy(control.bytes + CMSG_LEN(0), fds->fd, fd_bytes);
        header.msg_control = &control;
        header.msg_controllen = CMSG_SPACE(fd_bytes);
    }
    return sendmsg(socket_fd, &header, MSG_NOSIGNAL | MSG_DONTWAIT) < 0 ? -1 : 0;
}

int spawn_receive(int socket_fd, void *message, size_t size, struct spawn_fds *ret_fds) {
    union control control;
    struct iovec part = { message, size };
    struct msghdr header = {
        .msg_iov = &part, .msg_iovlen = 1, .msg_control = &control, .msg_controllen = sizeof control
    };
    ret_fds->count = 0;
    ssize_t got = TEMP_FAILURE_RETRY(recvmsg(socket_fd, &header, MSG_CMSG_CLOEXEC | MSG_TRUNC));
    if (got <= 0) return got == 0 || errno == ECONNRESET ? 0 : -1;
    if (CMSG_FIRSTHDR(&header)) {
        ret_fds->count = (control.header.cmsg_len - CMSG_LEN(0)) / sizeof(int);
        memcpy(ret_fds->fd, control.bytes + CMSG_LEN(0), ret_fds->count * sizeof(int));
    }
    if ((size_t)got == size && !(header.msg_flags & MSG_CTRUNC)) return 1;
    errno = (size_t)got == size ? EMFILE : EPROTO;
    return -1;
}
_Static_assert(sizeof(union control) == CMSG_LEN(SPAWN_FDS_MAX * sizeof(int)),
               "padding would admit one more descriptor");
