#include "tools/cli/remote/terminal.h"

#include "common/base/mem.h"

#include <errno.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <termios.h>

/* What a full-screen program undoes as it exits: the other screen, colours, a hidden cursor, application keys, mouse
 * reports and bracketed paste. */
static const char tidy_screen[] = "\033[?1047l\033[m\033[?25h\033[?1l\033[?1000;1002;1003;1006;2004l\r\n";

static struct bothy *borrower;
static struct termios original;
static volatile sig_atomic_t wants_raw, is_raw;
static struct sigaction handlers_before[NSIG];
static bool handled[NSIG];

struct bothy_terminal terminal_size(void) {
    struct winsize size = { 0 };
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO && ioctl(fd, TIOCGWINSZ, &size) < 0; fd++) continue;
    return (struct bothy_terminal){ sizeof(struct bothy_terminal), size.ws_col, size.ws_row };
}

static void enter_raw(void) {
    if (!wants_raw) return;
    struct termios raw = original;
    cfmakeraw(&raw);
    is_raw = true; /* First, so that a signal in between restores it. */
    if (tcsetattr(STDIN_FILENO, TCSANOW, &raw) < 0) is_raw = false;
}

static void leave_raw(void) {
    if (is_raw) (void)tcsetattr(STDIN_FILENO, TCSANOW, &original);
    is_raw = false;
}

void terminal_restore(void) {
    int saved = errno;
    wants_raw = false;
    leave_raw();
    errno = saved;
}

bool terminal_is_raw(void) { return is_raw; }

static void on_passed(int signal) { bothy_stream_signal(borrower, signal); }

static void on_resize(int signal) {
    int saved = errno;
    struct bothy_terminal size = terminal_size();
    bothy_stream_resize(borrower, size.columns, size.rows);
    errno = saved;
}

static void on_fatal(int signal) {
    terminal_restore();
    sigaction(signal, &handlers_before[signal], NULL);
    (void)raise(signal);
}

static void on_stop(int signal) {
    int saved = errno;
    leave_raw();
    (void)raise(SIGSTOP);
    errno = saved;
}

static void on_continue(int signal) {
    int saved = errno;
    enter_raw();
    errno = saved;
    if (handled[SIGWINCH]) on_resize(signal); /* A stopped job is not told. */
}

/* A signal that we were started ignoring, as under nohup, stays ignored. The first handler for each one stands. */
static void handle(int signal, void (*handler)(int)) {
    struct sigaction *before = &handlers_before[signal];
    if (handled[signal] || sigaction(signal, NULL, before) < 0 || before->sa_handler == SIG_IGN) return;
    handled[signal] =
        sigaction(signal, &(struct sigaction){ .sa_handler = handler, .sa_flags = SA_RESTART }, NULL) == 0;
}

static bool ends_the_process(int signal) {
    static const int harmless[] = { SIGCHLD, SIGCONT, SIGTSTP, SIGTTIN, SIGTTOU, SIGURG, SIGWINCH };
    for (size_t i = 0; i < COUNT_OF(harmless); i++)
        if (signal == harmless[i]) return false;
    struct sigaction now;
    return sigaction(signal, NULL, &now) == 0 && now.sa_handler == SIG_DFL;
}

void terminal_begin(struct bothy *client, struct terminal_use use) {
    borrower = client;
    if (use.pass_signals) {
        handle(SIGQUIT, on_passed);
        handle(SIGUSR1, on_passed);
        handle(SIGUSR2, on_passed);
        if (use.remote) handle(SIGINT, on_passed);
    }
    if (use.follow_size) handle(SIGWINCH, on_resize);
    if (!use.remote || !use.input || tcgetattr(STDIN_FILENO, &original) < 0) return;
    for (int signal = 1; signal < NSIG; signal++)
        if (ends_the_process(signal)) handle(signal, on_fatal);
    handle(SIGTSTP, on_stop);
    handle(SIGCONT, on_continue);
    wants_raw = true;
    enter_raw();
}

void terminal_end(bool exited) {
    bool was_lent = handled[SIGCONT];
    terminal_restore();
    for (int signal = 1; signal < NSIG; signal++) {
        if (handled[signal]) sigaction(signal, &handlers_before[signal], NULL);
        handled[signal] = false;
    }
    if (was_lent && !exited && isatty(STDOUT_FILENO)) (void)!write(STDOUT_FILENO, tidy_screen, sizeof tidy_screen - 1);
}
