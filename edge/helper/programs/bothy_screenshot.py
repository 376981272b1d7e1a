"""BrowserService/Screenshot: a Chromium of its own, driven by the DevTools protocol through two pipes."""

from __future__ import annotations

import fcntl
import itertools
import json
import os
import select
import shutil
import signal
import sys
import tempfile
import time

import bothy_browser as browser
import bothy_routes as routes
import bothy_wire as wire
from bothy_wire import Failure

SIDE_PIXELS_MAX, PAGE_PIXELS_MAX = 4096, 16384
TIMEOUT_S, TIMEOUT_S_MAX, ANSWER_S_MAX, QUIET_S, QUIET_WAIT_S_MAX = 30, 300, 30, 0.5, 5
ERRORS_MAX, ERROR_CHARS_MAX = 100, 2000
PNG_CHARS_MAX = 11 << 20


class Page:
    def __init__(self, commands_fd: int, messages_fd: int) -> None:
        self.commands, self.messages_fd = open(commands_fd, "wb"), messages_fd
        self.pending, self.ids = bytearray(), itertools.count(1)
        self.answers: dict[int, wire.Json] = {}
        self.session: wire.Json = {}
        self.errors: list[str] = []
        self.requests: set[str] = set()
        self.frame, self.status, self.has_loaded, self.busy_at = "", 0, False, time.monotonic()

    def complain(self, error: str) -> None:
        if len(self.errors) < ERRORS_MAX:
            self.errors.append(wire.text(" ".join(error.split()), ERROR_CHARS_MAX))

    def send(self, method: str, **parameters: object) -> int:
        number = next(self.ids)
        self.commands.write(json.dumps({"id": number, "method": method, "params": parameters, **self.session}).encode())
        self.commands.write(b"\0")
        self.commands.flush()
        return number

    def hear(self, method: str, about: wire.Json) -> None:
        if method == "Runtime.consoleAPICalled" and about["type"] in ("error", "assert"):
            self.complain(" ".join(str(part.get("value", part.get("description"))) for part in about["args"]))
        elif method == "Runtime.exceptionThrown":
            details = about["exceptionDetails"]
            thrown = details.get("exception", {})
            self.complain(f"{details['text']} {thrown.get('description', thrown.get('value', ''))}")
        elif method == "Log.entryAdded" and about["entry"]["level"] == "error":
            url = about["entry"].get("url", "")
            if not url.endswith("/favicon.ico"):  # The page did not ask for that.
                self.complain(f"{about['entry']['text']} {url}".strip())
        elif method == "Network.responseReceived" and about["type"] == "Document" and about["frameId"] == self.frame:
            self.status = about["response"]["status"]
        elif method in ("Network.requestWillBeSent", "Network.loadingFinished", "Network.loadingFailed"):
            (self.requests.add if method.endswith("Sent") else self.requests.discard)(about["requestId"])
            self.busy_at = time.monotonic()
        elif method == "Page.loadEventFired":
            self.has_loaded, self.busy_at = True, time.monotonic()
        elif method == "Page.javascriptDialogOpening":
            self.send("Page.handleJavaScriptDialog", accept=False)
        elif method == "Inspector.targetCrashed":
            raise Failure("RESOURCE_EXHAUSTED", "the page crashed; give the browser's workspace more memory")

    def listen(self, seconds: float = 0.05) -> None:
        if not select.select([self.messages_fd], [], [], seconds)[0]:
            return
        data = os.read(self.messages_fd, 1 << 20)
        if not data:
            raise Failure("RESOURCE_EXHAUSTED", "Chromium ended; give the workspace 1G of memory or more")
        self.pending += data
        if b"\0" in data:
            *whole, self.pending = self.pending.split(b"\0")
            for message in map(json.loads, whole):
                if "id" in message:
                    self.answers[message["id"]] = message
                else:
                    self.hear(message["method"], message["params"])

    def ask(self, method: str, within_s: float = ANSWER_S_MAX, **parameters: object) -> wire.Json:
        number, deadline = self.send(method, **parameters), time.monotonic() + within_s
        while number not in self.answers:
            if time.monotonic() > deadline:
                raise Failure("DEADLINE_EXCEEDED", f"the page gave no answer to {method} in {within_s:.0f} seconds")
            self.listen()
        answer = self.answers.pop(number)
        if "error" in answer:
            raise Failure("INVALID_ARGUMENT", f"Chromium says: {answer['error']['message']}")
        return dict(answer["result"])

    def open(self, width: int, height: int) -> None:
        self.frame = self.ask("Target.createTarget", url="about:blank")["targetId"]
        self.session = {"sessionId": self.ask("Target.attachToTarget", targetId=self.frame, flatten=True)["sessionId"]}
        for domain in "Page", "Runtime", "Log", "Network", "Inspector":
            self.ask(f"{domain}.enable")
        self.ask("Emulation.setDeviceMetricsOverride", width=width, height=height, deviceScaleFactor=1, mobile=False)

    def has(self, selector: str) -> bool:
        try:
            answer = self.ask("Runtime.evaluate", expression=f"!!document.querySelector({json.dumps(selector)})")
        except Failure as failure:
            if failure.args[0] == "INVALID_ARGUMENT":  # It is going to another page.
                return False
            raise
        if "exceptionDetails" in answer:
            raise Failure("INVALID_ARGUMENT", f"`wait_for` is no CSS selector: {selector[:200]}")
        return bool(answer["result"]["value"])

    def load(self, url: str, selector: str, timeout: float) -> None:
        deadline, self.has_loaded = time.monotonic() + timeout, False
        failure = self.ask("Page.navigate", timeout, url=url).get("errorText")
        if failure and failure != "net::ERR_HTTP_RESPONSE_CODE_FAILURE":
            raise Failure("FAILED_PRECONDITION", f"cannot load {url[:200]}: {failure}; check that it is served, and "
                                                 "that the workspace's egress policy allows it")
        while not (self.has(selector) if selector else self.has_loaded):
            if time.monotonic() > deadline:
                return self.complain(f"bothy: after {timeout:g}s " + (f"nothing matched {selector}" if selector
                                                                      else "the page was still loading"))
            self.listen()
        deadline = min(deadline, time.monotonic() + QUIET_WAIT_S_MAX * (not selector))  # A stream never ends.
        while time.monotonic() < deadline and (self.requests or time.monotonic() < self.busy_at + QUIET_S):
            self.listen()

    def shoot(self, width: int, is_whole: bool) -> wire.Json:
        options = {}
        if is_whole:
            height = min(self.ask("Page.getLayoutMetrics")["cssContentSize"]["height"], PAGE_PIXELS_MAX)
            options = {"captureBeyondViewport": True, "clip": dict(x=0, y=0, width=width, height=height, scale=1)}
        png = self.ask("Page.captureScreenshot", ANSWER_S_MAX, **options)["data"]
        if len(png) > PNG_CHARS_MAX:
            raise Failure("TOO_BIG", "the picture is over 8 MiB; ask for a smaller one")
        history = self.ask("Page.getNavigationHistory")
        now = history["entries"][history["currentIndex"]]
        return {"png": png, "url": wire.text(now["url"], 8192), "title": wire.text(now["title"], ERROR_CHARS_MAX),
                "status": self.status, "errors": self.errors}


def launch(argv: list[str]) -> tuple[int, Page]:
    """Chromium wants its pipes as descriptors 3 and 4."""
    (theirs_in, commands), (messages, theirs_out) = os.pipe(), os.pipe()
    moved = [fcntl.fcntl(fd, fcntl.F_DUPFD_CLOEXEC, 10) for fd in (theirs_in, theirs_out)]
    quiet = [(os.POSIX_SPAWN_OPEN, fd, os.devnull, os.O_RDWR, 0) for fd in range(3)]
    pid = os.posix_spawn(argv[0], argv, os.environ, setpgroup=0, file_actions=[
        *quiet, (os.POSIX_SPAWN_DUP2, moved[0], 3), (os.POSIX_SPAWN_DUP2, moved[1], 4)])
    for fd in theirs_in, theirs_out, *moved:
        os.close(fd)
    return pid, Page(commands, messages)


def main(_: str, request: wire.Json) -> None:
    width, height = request["widthPixels"] or 1280, request["heightPixels"] or 720
    timeout = wire.seconds(request.get("timeout")) or TIMEOUT_S
    if max(width, height) > SIDE_PIXELS_MAX or timeout > TIMEOUT_S_MAX:
        raise Failure("INVALID_ARGUMENT",
                      f"ask for at most {SIDE_PIXELS_MAX} pixels a side, and {TIMEOUT_S_MAX} seconds")
    browser.program()
    if ":" not in request["url"]:
        raise Failure("INVALID_ARGUMENT", "`url` must be whole, like https://example.com/ or http://localhost:3000/")
    routes.note(request)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    profile, pid = tempfile.mkdtemp(prefix="bothy-browser-"), 0
    try:
        pid, page = launch(browser.command(request, profile, "--remote-debugging-pipe"))
        page.open(width, height)
        page.load(request["url"], request["waitFor"], timeout)
        wire.say(wire.line(page.shoot(width, request["fullPage"])))
    finally:
        if pid:
            os.killpg(pid, signal.SIGKILL)
            os.waitpid(pid, 0)
        shutil.rmtree(profile, ignore_errors=True)
