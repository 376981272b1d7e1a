"""The daemon that keeps contexts. Each is a kernel: a child that reads jobs from one pipe and writes events to another.
What the code prints goes through its stdout and stderr, so that of its subprocesses and C libraries is caught too."""

from __future__ import annotations

import base64
import codecs
import collections
import contextlib
import json
import os
import re
import select
import signal
import socket
import subprocess
import sys
import threading
import time

import bothy_wire as wire
from bothy_wire import Failure

CONTEXTS_MAX = 32
CALLS_MAX = 128
BACKLOG_BYTES_MAX = 64 << 10
LOOK_S, SIGNAL_AGAIN_S, INTERRUPT_S_MAX = 0.05, 2, 5
PIPE_READS_MAX = 16  # What the largest pipe holds.
LANGUAGES = {"python": "LANGUAGE_PYTHON", "javascript": "LANGUAGE_JAVASCRIPT"}


class Client:
    def __init__(self, connection: socket.socket) -> None:
        self.connection = connection

    def send(self, data: bytes) -> None:
        with contextlib.suppress(OSError):
            self.connection.sendall(data)

    def has_gone(self) -> bool:
        poll = select.poll()
        poll.register(self.connection, select.POLLIN)
        return bool(poll.poll(0))


class Kernel:
    def __init__(self, language: str, cwd: str, environ: dict[str, str]) -> None:
        self.is_node = language == LANGUAGES["javascript"]
        self.client: Client | None = None
        self.idle, self.ended = threading.Event(), False
        self.error: wire.Json | None = None
        self.backlog: collections.deque[bytes] = collections.deque()
        self.lock = threading.Lock()
        (theirs_in, jobs), (events, theirs_out) = os.pipe(), os.pipe()
        self.jobs, self.events = open(jobs, "wb"), open(events, "rb", 0)
        # Node's import() starts from the directory only in code that was given to -e.
        start = f"require({json.dumps(wire.PLACE + '/bothy_node.cjs')})((name, how) => import(name, how), require)"
        # Terminating a timer's callback trips those checks, which would end the process.
        node = ["node", "--no-force-async-hooks-checks", "-e", start]
        argv = node if self.is_node else [sys.executable, "-u", f"{wire.PLACE}/bothy_kernel.py"]
        try:
            self.process = subprocess.Popen([*argv, str(theirs_in), str(theirs_out)], cwd=cwd, env=environ, bufsize=0,
                                            stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.PIPE,
                                            pass_fds=(theirs_in, theirs_out), start_new_session=True)
        except OSError as error:
            if error.filename == cwd:
                raise Failure("FILE_NOT_FOUND", f"a context cannot start in {cwd}: {error.strerror}") from None
            raise Failure("COMMAND_NOT_FOUND" if error.filename else "RESOURCE_EXHAUSTED",
                          f"cannot start {argv[0]} in the workspace: {error.strerror}") from None
        finally:
            os.close(theirs_in)
            os.close(theirs_out)
        self.idle.set()
        threading.Thread(target=self.pump, daemon=True).start()

    def emit(self, event: bytes) -> None:
        """What comes between runs goes to the next, but for the oldest of it."""
        with self.lock:
            if self.client:
                return self.client.send(event)
            self.backlog.append(event)
            while sum(map(len, self.backlog)) > BACKLOG_BYTES_MAX:
                self.backlog.popleft()

    def take_event(self, event: bytes) -> None:
        if event.startswith(b'{"done"'):
            self.error = json.loads(event).get("error")
            self.idle.set()
        else:
            self.emit(event + b"\n")

    def pump(self) -> None:
        assert self.process.stdout and self.process.stderr
        streams = {stream.fileno(): (name, codecs.getincrementaldecoder("utf-8")("replace"))
                   for name, stream in (("stdout", self.process.stdout), ("stderr", self.process.stderr))}
        poll, pending = select.poll(), bytearray()
        for fd in *streams, self.events.fileno():
            os.set_blocking(fd, False)
            poll.register(fd, select.POLLIN)

        def read(fd: int) -> bytes:
            with contextlib.suppress(BlockingIOError, KeyError):
                data = os.read(fd, 1 << 16)
                if not data:
                    poll.unregister(fd)
                return data
            return b""

        is_over = False
        while not is_over:
            # Its children may hold the pipes open after it has gone.
            poll.poll(1000 * (1 if self.idle.is_set() else LOOK_S))
            has_exited, events = self.process.poll() is not None, read(self.events.fileno())
            for fd, (name, decoder) in streams.items():  # First what was printed before those events.
                for _, data in zip(range(PIPE_READS_MAX), iter(lambda: read(fd), b"")):
                    self.emit(wire.line({name: base64.b64encode(decoder.decode(data).encode()).decode()}))
            pending += events
            if b"\n" in events:
                *whole, pending = pending.split(b"\n")
                for event in whole:
                    self.take_event(bytes(event))
            is_over = has_exited and not events
        for pipe in self.process.stdout, self.process.stderr, self.events:
            pipe.close()
        self.ended = True
        self.idle.set()

    def say_end(self) -> str:
        status = self.process.returncode
        how = f"exited with status {status}" if status >= 0 else f"was ended by signal {-status}"
        hint = ", as when memory runs out" * (status == -signal.SIGKILL)
        return f"the interpreter {how}{hint}; its variables are lost"

    def tell(self, job: wire.Json) -> None:
        with contextlib.suppress(OSError):
            self.jobs.write(wire.line(job))
            self.jobs.flush()

    def begin(self, client: Client, job: wire.Json) -> None:
        with self.lock:
            self.client, self.error = client, None
            while self.backlog:
                client.send(self.backlog.popleft())
        self.idle.clear()
        self.tell(job)

    def has_finished(self, within_s: float) -> bool:
        return self.idle.wait(within_s) or self.ended

    def signal(self, number: int) -> None:
        with contextlib.suppress(OSError):
            if not self.ended:
                os.killpg(self.process.pid, number)

    def interrupt(self) -> None:
        self.signal(signal.SIGINT)
        if self.is_node:
            self.tell({"interrupt": True})


class Context:
    def __init__(self, name: str, language: str, cwd: str, environ: dict[str, str]) -> None:
        self.name, self.language, self.cwd = name, language, cwd
        self.kernel = Kernel(language, cwd, environ)
        self.turn = threading.Lock()
        self.run_count, self.is_deleted, self.told_of_end = 0, False, False

    def describe(self) -> wire.Json:
        return {"name": self.name, "language": self.language, "cwd": wire.text(self.cwd, 4096),
                "runCount": self.run_count, "busy": not self.kernel.has_finished(0)}

    def delete(self) -> None:
        self.is_deleted = True
        self.kernel.signal(signal.SIGKILL)

    def interrupt(self) -> bool:
        """Returns once the run that is under way has ended."""
        kernel, run, end, again = self.kernel, self.run_count, time.monotonic() + INTERRUPT_S_MAX, 0.0
        was_busy = not kernel.has_finished(0)
        while not kernel.has_finished(0) and self.run_count == run:
            if time.monotonic() > end:
                raise Failure("DEADLINE_EXCEEDED", f"the code in {self.name} goes on though it was interrupted; wait "
                                                   "for it, or replace the context")
            if time.monotonic() > again:
                kernel.interrupt()
                again = time.monotonic() + SIGNAL_AGAIN_S
            kernel.has_finished(LOOK_S)
        return was_busy

    def await_turn(self, client: Client, deadline: float) -> None:
        while not client.has_gone() and time.monotonic() < deadline:
            if self.turn.acquire(timeout=LOOK_S):
                if self.kernel.has_finished(LOOK_S):
                    return
                self.turn.release()
        raise Failure("DEADLINE_EXCEEDED", f"{self.name} was busy with other code until the timeout; interrupt that")

    def revive(self, client: Client, environ: dict[str, str]) -> None:
        if self.is_deleted:
            raise Failure("CONTEXT_NOT_FOUND", f"{self.name} was deleted while this run waited")
        if not self.told_of_end:
            client.send(wire.line({"stderr": base64.b64encode(f"bothy: {self.kernel.say_end()}\n".encode()).decode()}))
        self.kernel, self.run_count, self.told_of_end = Kernel(self.language, self.cwd, environ), 0, False

    def run(self, client: Client, request: wire.Json) -> wire.Json:
        timeout = wire.seconds(request.get("timeout"))
        deadline = time.monotonic() + (timeout or float("inf"))
        self.await_turn(client, deadline)
        try:
            client.send(wire.line({"started": {}}))
            if self.kernel.ended:
                self.revive(client, request["environ"])
            kernel, timed_out = self.kernel, False
            self.run_count += 1
            kernel.begin(client, {"code": request["code"], "env": request["env"], "number": self.run_count})
            while not kernel.has_finished(LOOK_S):
                timed_out = time.monotonic() > deadline
                if timed_out or client.has_gone():
                    self.interrupt()
            self.told_of_end = kernel.ended
            error = {"name": "ContextEnded", "message": kernel.say_end()} if kernel.ended else kernel.error
            if error and error["name"] == "KeyboardInterrupt":
                error["message"] = f"it passed its timeout of {timeout:g}s" if timed_out else "it was interrupted"
            if error:
                client.send(wire.line({"error": error}))
            return {"finished": {"runCount": self.run_count, "timedOut": timed_out}}
        finally:
            with self.kernel.lock:
                self.kernel.client = None
            self.turn.release()


class Contexts:
    def __init__(self) -> None:
        self.all: dict[str, Context] = {}
        self.lock = threading.RLock()

    def find(self, name: str) -> Context:
        found = self.all.get(name)
        if not found:
            raise Failure("CONTEXT_NOT_FOUND", f'there is no context "{name[:80]}"; create it. Contexts end when '
                                               "their workspace stops")
        return found

    def make(self, name: str, request: wire.Json) -> Context:
        if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,62}", name):
            raise Failure("INVALID_ARGUMENT", f'"{name[:80]}" cannot name a context; use up to 63 letters, digits and '
                                              "the marks ._-")
        language, cwd = language_of(request), request.get("cwd") and os.path.join(request["home"], request["cwd"])
        with self.lock:
            old = self.all.get(name)
            if language and LANGUAGES.get(name, language) != language:
                raise Failure("INVALID_ARGUMENT", f"the context {name} is of that language; choose another name")
            if old and not request.get("replace"):
                if (language or old.language, cwd or old.cwd) != (old.language, old.cwd):
                    raise Failure("ALREADY_EXISTS", f"the context {name} has another language or directory")
                return old
            if not old and len(self.all) >= CONTEXTS_MAX:
                raise Failure("RESOURCE_EXHAUSTED", f"a workspace has at most {CONTEXTS_MAX} contexts; delete one")
            language = language or (old.language if old else LANGUAGES.get(name, LANGUAGES["python"]))
            self.all[name] = Context(name, language, cwd or (old.cwd if old else request["home"]), request["environ"])
            if old:
                old.delete()
            return self.all[name]

    def answer(self, client: Client, request: wire.Json) -> wire.Json:
        action, language = request["action"], language_of(request)
        name = request.get("context") or ("javascript" if language == LANGUAGES["javascript"] else "python")
        if action == "run":
            if any(not key or "=" in key for key in request["env"]):
                raise Failure("INVALID_ARGUMENT", "a variable's name is empty or holds =; use another")
            context = self.make(name, request) if name in LANGUAGES else self.find(name)
            if language not in ("", context.language):
                raise Failure("INVALID_ARGUMENT", f"the context {name} is of another language; leave the language out")
            return context.run(client, request)
        if action == "create":
            return {"context": self.make(request["name"] or os.urandom(8).hex(), request).describe()}
        if action == "interrupt":
            return {"interrupted": (name in self.all or name not in LANGUAGES) and self.find(name).interrupt()}
        with self.lock:
            if action == "list":
                names = sorted(each for each in self.all if each > request["pageToken"])
                page = names[:request["pageSize"] or None]
                return {"contexts": [self.all[each].describe() for each in page],
                        "nextPageToken": page[-1] if page != names else ""}
            self.find(name).delete()
            del self.all[name]
            return {}

    def attend(self, connection: socket.socket, room: threading.Semaphore) -> None:
        client = Client(connection)
        try:
            with connection.makefile("rb") as lines:
                request = lines.readline()
            client.send(wire.line(self.answer(client, json.loads(request))) + b"\n" if request else b"")
        except Failure as failure:
            client.send(failure.line() + b"\n")
        finally:
            connection.close()
            room.release()


def language_of(request: wire.Json) -> str:
    language = request.get("language", "LANGUAGE_UNSPECIFIED")
    if language not in ("LANGUAGE_UNSPECIFIED", *LANGUAGES.values()):
        raise Failure("INVALID_ARGUMENT", "that language is not known; choose Python or JavaScript")
    return "" if language == "LANGUAGE_UNSPECIFIED" else str(language)


def serve(listener: socket.socket) -> None:
    contexts, room = Contexts(), threading.Semaphore(CALLS_MAX)
    while room.acquire():
        connection = listener.accept()[0]
        try:
            threading.Thread(target=contexts.attend, args=(connection, room), daemon=True).start()
        except RuntimeError:
            Client(connection).send(Failure("RESOURCE_EXHAUSTED", "the workspace is at its limit of processes").line())
            connection.close()
            room.release()
