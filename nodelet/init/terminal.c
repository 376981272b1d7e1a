#include "nodelet/init/terminal.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <termios.h>

#define COLUMNS_DEFAULT 80
#define ROWS_DEFAULT 24
/* Not /dev/ptmx, which root can replace. */
#define MULTIPLEXER "/dev/pts/ptmx"

int terminal_read_size(const Bothy__V1__Terminal *terminal, struct terminal_size *ret_size, struct err *err) {
    *ret_size = (struct terminal_size){ 0 };
    if (!terminal) return 0;
    if (terminal->columns > TERMINAL_CELLS_MAX || terminal->rows > TERMINAL_CELLS_MAX)
        return err_set(err, ERR_INVALID_ARGUMENT, 0, "a terminal cannot have %u columns and %u rows; give at most %d",
                       terminal->columns, terminal->rows, TERMINAL_CELLS_MAX);
    *ret_size = (struct terminal_size){ (uint16_t)(terminal->columns ?: COLUMNS_DEFAULT),
                                        (uint16_t)(terminal->rows ?: ROWS_DEFAULT) };
    return 0;
}

static int open_slave(int master_fd) { return ioctl(master_fd, TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC); }

int terminal_open(struct terminal_size size, int *ret_master_fd, struct err *err) {
    scoped(drop_fd) int master_fd = open(MULTIPLEXER, O_RDWR | O_NOCTTY | O_NONBLOCK | O_CLOEXEC);
    if (master_fd < 0 && errno == ENOSPC)
        return err_set(err, ERR_RESOURCE_EXHAUSTED, 0,
                       "there is no free terminal; end a command that has one, or run this one without");
    int slave_fd = master_fd < 0 || unlockpt(master_fd) < 0 ? -1 : open_slave(master_fd);
    if (slave_fd < 0) return err_set(err, ERR_RESOURCE_EXHAUSTED, errno, "cannot open a terminal");
    struct termios modes;
    if (tcgetattr(slave_fd, &modes) == 0) {
        modes.c_iflag |= IUTF8; /* So that backspace erases a whole character. */
        (void)tcsetattr(slave_fd, TCSANOW, &modes);
    }
    terminal_resize(master_fd, size);
    *ret_master_fd = take_fd(&master_fd);
    return slave_fd;
}

void terminal_resize(int master_fd, struct terminal_size size) {
    (void)ioctl(master_fd, TIOCSWINSZ, &(struct winsize){ .ws_row = size.rows, .ws_col = size.columns });
}

void terminal_offer_end(int master_fd, bool *typed_raw) {
    scoped(drop_fd) int slave_fd = open_slave(master_fd);
    struct termios modes;
    if (slave_fd < 0 || tcgetattr(slave_fd, &modes) < 0) return;
    bool raw = !(modes.c_lflag & ICANON);
    *typed_raw &= raw;
    bool unread = poll(&(struct pollfd){ .fd = slave_fd, .events = POLLIN }, 1, 0) != 0;
    if (unread || *typed_raw || modes.c_cc[VEOF] == _POSIX_VDISABLE) return;
    *typed_raw = write(master_fd, &modes.c_cc[VEOF], 1) == 1 && raw;
}
