"""Ways to run the CLI other than to its end: in the background, at a terminal, and over a connection that breaks."""

import contextlib
import fcntl
import os
import pty
import select
import signal
import socket
import struct
import subprocess
import termios
import threading

from harness import BOTHY, SLOWNESS

WAIT = 30 * SLOWNESS


def assert_sentence(result, *parts, status=125):
    assert (result.returncode, result.stdout) == (status, ""), result.stderr
    assert result.stderr.startswith("bothy: ") and result.stderr.count("\n") == 1, result.stderr
    for part in parts:
        assert part in result.stderr, result.stderr


def default_signals():
    """A shell leaves these ignored for what it starts in the background, such as a test run."""
    for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP, signal.SIGTSTP):
        signal.signal(number, signal.SIG_DFL)


@contextlib.contextmanager
def started(cluster, *argv, **options):
    options = {"env": cluster.env, "stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE,
               "preexec_fn": default_signals, **options}
    with subprocess.Popen([BOTHY, *map(str, argv)], **options) as process:
        try:
            yield process
        finally:
            process.kill()


class Terminal:
    """The CLI in the foreground of a real pseudo-terminal, of 100 columns and 30 rows."""

    def __init__(self, cluster, *argv, **redirections):
        self.keyboard, self.device = pty.openpty()
        self.resize(100, 30)
        self.settings_before, self.screen, self.seen = self.settings(), b"", 0

        def take_control():
            default_signals()
            fcntl.ioctl(self.device, termios.TIOCSCTTY, 0)

        streams = {"stdin": self.device, "stdout": self.device, "stderr": self.device, **redirections}
        self.process = subprocess.Popen([BOTHY, *map(str, argv)], env=cluster.env, start_new_session=True,
                                        preexec_fn=take_control, **streams)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        os.close(self.keyboard)
        os.close(self.device)

    def settings(self):
        return termios.tcgetattr(self.keyboard)

    def is_raw(self):
        return not self.settings()[3] & (termios.ICANON | termios.ECHO | termios.ISIG)

    def resize(self, columns, rows):
        fcntl.ioctl(self.keyboard, termios.TIOCSWINSZ, struct.pack("HHHH", rows, columns, 0, 0))

    def type(self, keys):
        os.write(self.keyboard, keys)

    def read(self, seconds):
        ready = select.select([self.keyboard], [], [], seconds)[0]
        self.screen += os.read(self.keyboard, 1 << 16) if ready else b""
        return bool(ready)

    def expect(self, text):
        while (at := self.screen.find(text, self.seen)) < 0:
            assert self.read(WAIT), f"{text} did not appear in {self.screen[-2000:]}"
        self.seen = at + len(text)

    def finish(self):
        """The exit status, once the terminal is seen to be as it was."""
        silent_rounds = 0
        while self.process.poll() is None:
            silent_rounds += not self.read(0.02)
            assert silent_rounds < WAIT / 0.02, f"the CLI did not end: {self.screen[-2000:]}"
        while self.read(0.02):
            pass
        assert self.settings() == self.settings_before
        return self.process.returncode


class BreakingRelay:
    """Carries TCP to the cluster, and cuts each connection once so many bytes have passed. Give the CLI its `env`."""

    def __init__(self, cluster, after_bytes):
        self.port, self.after_bytes, self.cuts = cluster.port, after_bytes, 0
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.env = {**cluster.env, "BOTHY_URL": f"https://localhost:{self.listener.getsockname()[1]}"}
        self.thread = threading.Thread(target=self.serve, daemon=True)

    def __enter__(self):
        self.thread.start()
        return self

    def __exit__(self, *_):
        self.listener.shutdown(socket.SHUT_RDWR)
        self.thread.join(WAIT)
        self.listener.close()

    def serve(self):
        with contextlib.suppress(OSError):
            while True:
                with self.listener.accept()[0] as client, socket.create_connection(("127.0.0.1", self.port)) as edge:
                    with contextlib.suppress(ConnectionError):
                        self.carry({client: edge, edge: client})

    def carry(self, peers):
        passed = 0
        while passed < self.after_bytes:
            for ready in select.select(list(peers), [], [])[0]:
                if not (data := ready.recv(1 << 16)):
                    return
                peers[ready].sendall(data)
                passed += len(data)
        self.cuts += 1
