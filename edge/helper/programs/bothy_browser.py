"""BrowserService/Open: the workspace's one lasting Chromium."""

from __future__ import annotations

import fcntl
import http.client
import json
import shutil
import subprocess
import tempfile
import time
from urllib.parse import urlsplit

import bothy_routes as routes
import bothy_wire as wire

START_S_MAX = 60
# Its own sandbox needs user namespaces, which a workspace cannot make. The workspace is the sandbox.
OPTIONS = ["--headless", "--no-sandbox", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync",
           "--disable-background-networking", "--disable-component-update", "--disable-crash-reporter",
           "--disable-extensions", "--hide-scrollbars", "--mute-audio", "--window-size=1280,720"]


def program() -> str:
    found = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if not found or not shutil.which("openssl"):
        raise wire.Failure("COMMAND_NOT_FOUND",
                           "the workspace's image lacks chromium or openssl; use the image `browser`")
    return found


def command(request: wire.Json, profile: str, *more: str) -> list[str]:
    return [program(), *OPTIONS, *routes.start(request["domain"], profile), f"--user-data-dir={profile}", *more,
            "about:blank"]


def keep(request: wire.Json) -> None:
    with open(f"{wire.HOME}/browser.lock", "w") as lock:
        fcntl.lockf(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        with tempfile.TemporaryDirectory(prefix="bothy-browser-") as profile:
            subprocess.run(command(request, profile, f"--remote-debugging-port={request['port']}"))


def devtools_path(port: int) -> str | None:
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=10)
    try:
        connection.request("GET", "/json/version")
        return str(urlsplit(json.loads(connection.getresponse().read(1 << 16))["webSocketDebuggerUrl"]).path)
    except OSError:
        return None
    except (ValueError, KeyError, http.client.HTTPException):
        raise wire.Failure("FAILED_PRECONDITION", f"something else listens on port {port}; end that first") from None
    finally:
        connection.close()


def main(action: str, request: wire.Json) -> None:
    program()
    if action == "find":
        return
    routes.note(request)
    path, deadline = devtools_path(request["port"]), time.monotonic() + START_S_MAX
    if not path:
        wire.detach(lambda: keep(request))
    while not path:
        if time.monotonic() > deadline:
            raise wire.Failure("DEADLINE_EXCEEDED", "Chromium did not start; give the workspace 1G of memory or more")
        time.sleep(0.05)
        path = devtools_path(request["port"])
    wire.say(wire.line({"path": path}))
