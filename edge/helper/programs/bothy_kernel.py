"""A Python context. It is not IPython, which most images lack and which takes twenty times as long to start."""

from __future__ import annotations

import ast
import builtins
import contextlib
import json
import linecache
import os
import re
import signal
import subprocess
import sys
import threading
import traceback
import types
from typing import Any, Iterator

import bothy_values as values
import bothy_wire as wire

TRACEBACK_CHARS_MAX = 100_000
CO_COROUTINE = 0x80
# What people paste from notebooks.
SHELL_LINE = re.compile(r"^([ \t]*)(?:!|%(?=pip ))(.*)$", re.MULTILINE)
MATPLOTLIB_LINE = re.compile(r"^([ \t]*)%matplotlib\b.*$", re.MULTILINE)


class Kernel:
    def __init__(self, events_fd: int) -> None:
        self.events, self.pid = open(events_fd, "wb"), os.getpid()
        self.lock = threading.RLock()
        self.is_running = self.is_writing = self.is_interrupt_due = False
        self.loop: Any = None
        self.main = types.ModuleType("__main__")

    def on_interrupt(self, *_: object) -> None:
        self.is_interrupt_due = self.is_writing
        if self.is_running and not self.is_writing:
            raise KeyboardInterrupt

    def emit(self, event: wire.Json) -> None:
        """An interruption waits for it, since half a line would spoil the next."""
        for stream in sys.stdout, sys.stderr:
            with contextlib.suppress(Exception):
                stream.flush()
        if os.getpid() != self.pid:
            return
        with self.lock:
            self.is_writing = threading.current_thread() is threading.main_thread()
            self.events.write(wire.line(event))
            self.events.flush()
            self.is_writing = False
        if self.is_interrupt_due and threading.current_thread() is threading.main_thread():
            self.on_interrupt()

    def display(self, *things: object) -> None:
        for thing in things:
            self.emit({"value": values.describe(thing)})

    def show_figures(self, *_: object, **__: object) -> None:
        self.display(*values.take_figures())

    def evaluate(self, code: types.CodeType) -> object:
        result = eval(code, vars(self.main))
        if not code.co_flags & CO_COROUTINE:
            return result
        import asyncio
        self.loop = self.loop or asyncio.new_event_loop()
        task = self.loop.create_task(result)
        try:
            return self.loop.run_until_complete(task)
        finally:
            task.cancel()

    def execute(self, source: str, name: str) -> None:
        linecache.cache[name] = (len(source), None, source.splitlines(True), name)
        tree = parse(source, name)
        last = tree.body.pop() if tree.body and isinstance(tree.body[-1], ast.Expr) else None
        flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
        self.evaluate(compile(tree, name, "exec", flags, dont_inherit=True))
        if isinstance(last, ast.Expr):
            value = self.evaluate(compile(ast.Expression(last.value), name, "eval", flags, dont_inherit=True))
            if value is not None and not source.rstrip().endswith(";"):
                vars(self.main)["_"] = value
                self.emit({"value": {**values.describe(value), "last": True}})

    def run(self, job: wire.Json) -> None:
        error = None
        try:
            with environment(job["env"]):
                try:
                    self.is_running = True
                    self.execute(job["code"].lstrip("\ufeff"), f"<run {job['number']}>")
                    self.show_figures()
                finally:
                    self.is_running = False
        except BaseException as failure:
            error = describe_error(failure)
            values.take_figures()
        if os.getpid() != self.pid:
            os._exit(0)  # The code forked, and this is the child.
        self.emit({"done": True, "error": error})


def shell(command: str) -> None:
    subprocess.run(command, shell=True)


def parse(source: str, name: str) -> ast.Module:
    try:
        return ast.parse(source, name)
    except SyntaxError:
        plain = SHELL_LINE.sub(lambda found: f"{found[1]}__shell__({found[2].strip()!r})", source)
    return ast.parse(MATPLOTLIB_LINE.sub(r"\1pass", plain), name)


@contextlib.contextmanager
def environment(added: dict[str, str]) -> Iterator[None]:
    before = {name: os.environ[name] for name in added if name in os.environ}
    os.environ.update(added)
    try:
        yield
    finally:
        for name in added:
            os.environ.pop(name, None)
        os.environ.update(before)


def describe_error(failure: BaseException) -> wire.Json:
    report = traceback.TracebackException.from_exception(failure)
    frames = [frame for frame in report.stack if not frame.filename.startswith(wire.PLACE)]
    first = next((index for index, frame in enumerate(frames) if frame.filename.startswith("<run ")), len(frames))
    report.stack = traceback.StackSummary.from_list(frames[first:])
    return {"name": wire.text(type(failure).__name__, 200), "message": wire.text(str(report), TRACEBACK_CHARS_MAX),
            "traceback": wire.text("".join(report.format()), TRACEBACK_CHARS_MAX)}


def main() -> None:
    jobs_fd, events_fd = map(int, sys.argv[1:])
    for fd in jobs_fd, events_fd:
        os.set_inheritable(fd, False)
    kernel = Kernel(events_fd)
    signal.signal(signal.SIGINT, kernel.on_interrupt)
    vars(builtins).update(display=kernel.display, __shell__=shell)
    values.catch_plots(kernel.show_figures)
    sys.modules["__bothy__"], sys.modules["__main__"] = sys.modules["__main__"], kernel.main
    sys.argv, sys.path[0] = [""], ""
    for line in open(jobs_fd, "rb"):
        values.find_new_packages()
        kernel.run(json.loads(line))
    os._exit(0)


if __name__ == "__main__":
    main()
