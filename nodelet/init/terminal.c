#include "nodelet/init/terminal.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <termios.h>

#define COLUMNS_DEFAULT 80
#define ROWS_DEFAULT 24
#define END_PAUSE_MS_MAX 250
#define END_OFFER_MS 2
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

static int open_slave(int master_fd, int flags) {
    return ioctl(master_fd, TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC | flags);
}

int terminal_open(struct terminal_size size, int *ret_master_fd, struct err *err) {
    scoped(drop_fd) int master_fd = open(MULTIPLEXER, O_RDWR | O_NOCTTY | O_NONBLOCK | O_CLOEXEC);
    if (master_fd < 0 && errno == ENOSPC)
        return err_set(err, ERR_RESOURCE_EXHAUSTED, 0,
                       "there is no free terminal; end a command that has one, or run this one without");
    int slave_fd = master_fd < 0 || unlockpt(master_fd) < 0 ? -1 : open_slave(master_fd, 0);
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

/* One who waits in read() holds a lock, which even a read of nothing needs. */
static bool has_waiting_reader(int slave_fd) { return read(slave_fd, &(char){ 0 }, 0) < 0 && errno == EAGAIN; }

static void withdraw_end(int slave_fd) {
    int unread_bytes = 0; /* Ends are not counted. */
    if (ioctl(slave_fd, FIONREAD, &unread_bytes) == 0 && unread_bytes == 0) (void)!read(slave_fd, &(char){ 0 }, 1);
}

/* An end that lies unread when the program turns to raw keys becomes a NUL among them. So it is typed for a reader who
 * waits, and only shown briefly to one who may be in poll(). */
void terminal_offer_end(int master_fd, struct terminal_end *end, uint64_t now_ms) {
    bool was_on_offer = end->is_on_offer, is_late = end->pause_ms == END_PAUSE_MS_MAX;
    end->is_on_offer = false;
    end->pause_ms = MIN(end->pause_ms + end->pause_ms / 2 + 1, END_PAUSE_MS_MAX);
    end->next_ms = now_ms + end->pause_ms;
    scoped(drop_fd) int slave_fd = open_slave(master_fd, O_NONBLOCK);
    struct termios modes;
    if (slave_fd < 0 || tcgetattr(slave_fd, &modes) < 0 || modes.c_cc[VEOF] == _POSIX_VDISABLE) return;
    bool raw = !(modes.c_lflag & ICANON);
    end->typed_raw &= raw;
    if (poll(&(struct pollfd){ .fd = slave_fd, .events = POLLIN }, 1, 0) != 0) {
        if (was_on_offer && !raw) withdraw_end(slave_fd);
        return;
    }
    bool is_awaited = raw ? !end->typed_raw : has_waiting_reader(slave_fd);
    end->is_on_offer = !raw && !is_awaited && is_late;
    if (!is_awaited && !end->is_on_offer) return;
    end->typed_raw = write(master_fd, &modes.c_cc[VEOF], 1) == 1 && raw;
    if (end->is_on_offer) end->next_ms = now_ms + END_OFFER_MS;
}
