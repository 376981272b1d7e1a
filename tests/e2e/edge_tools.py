"""What the tests of the edge share: curl as a user runs it, an app to proxy to, and a check of back-pressure."""

import contextlib
import http.client
import json
import os
import re
import signal
import subprocess
import threading
import time
from pathlib import Path

from harness import SLOWNESS, eventually

MIB = 1 << 20
HTTP_VERSIONS = ["--http2", "--http1.1"]
APP_PORT = 8000
# Without these a scheduler invites no node.
JOINABLE = {"scheduler_addresses": ["tcp://127.0.0.1:7401"], "billing_addresses": ["tcp://127.0.0.1:7402"]}
APP_SOURCE = (Path(__file__).parent / "apps" / "proxied.py").read_text()


def bearer(token):
    return ["-H", f"Authorization: Bearer {token}"]


class Response:
    """fetch's answer. `exit_code` is curl's."""

    def __init__(self, result):
        summary, fields = result.stderr.decode().rpartition("@@")[2].split("\n", 1)
        self.exit_code, self.body = result.returncode, result.stdout
        self.status, self.version = int(summary.split()[0]), summary.split()[1]
        self.fields = json.loads(fields)

    def json(self):
        return json.loads(self.body)

    def refusal(self):
        """The status and reason of an error that the edge made."""
        assert self.fields["bothy-reason"] == [self.json()["reason"]]
        return self.status, self.json()["reason"]


def fetch(cluster, url, *options, body=None):
    sending = [] if body is None else ["--data-binary", "@-"]
    return Response(cluster.curl("-w", "%{stderr}@@%{http_code} %{http_version}\n%{header_json}", *sending, *options,
                                 url, input=body or b"", text=False, check=False))


@contextlib.contextmanager
def running_curl(cluster, *argv):
    """A curl whose output is read as it comes. It is killed at the end, or sooner if a read would hang the test."""
    command = ["curl", "-sSN", "--noproxy", "*", "--cacert", cluster.ca, *argv]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as curl:
        watchdog = threading.Timer(60 * SLOWNESS, curl.kill)
        watchdog.start()
        try:
            yield curl
        finally:
            watchdog.cancel()
            curl.kill()


@contextlib.contextmanager
def visitor(cluster, url):
    """Gives visit(path, body), which returns the JSON of the answer. One connection stays with one worker."""
    def visit(path="/", body=None):
        connection.request("GET" if body is None else "POST", path, body, {"Host": url.removeprefix("https://")})
        return json.load(connection.getresponse())

    with contextlib.closing(http.client.HTTPSConnection("localhost", cluster.port, context=cluster.tls(),
                                                        timeout=60 * SLOWNESS)) as connection:
        yield visit


def expose(cluster, workspace, port=APP_PORT, public=True):
    return cluster.api("RouteService/Create", {"workspace": workspace, "port": port, "public": public})["route"]["url"]


def start_app(cluster, workspace):
    """Runs apps/proxied.py, and returns its public URL."""
    cluster.api("ProcessService/Start", {"workspace": workspace, "argv": ["python", "-c", APP_SOURCE, str(APP_PORT)]})
    url = expose(cluster, workspace)
    eventually(lambda: fetch(cluster, url).status == 200, "the app to listen")
    return url


@contextlib.contextmanager
def stopped(pid):
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


def restart_edge(cluster, how):
    old = cluster.pid("edge")
    os.kill(old, how)
    eventually(lambda: cluster.pid("edge") not in (None, old), "a new edge")
    eventually(lambda: fetch(cluster, f"{cluster.url}/healthz").status == 200, "the new edge to listen")


def configure(cluster, name, **settings):
    """Changes config/NAME.yaml. A list is written as one, and None removes its key."""
    config = cluster.dir / "config" / f"{name}.yaml"
    kept = re.sub(f"(?m)^({'|'.join(settings)}):.*\n", "", config.read_text())
    added = "".join(f"{key}: {value}\n" for key, value in settings.items() if value is not None)
    config.write_text(kept + added.replace(f"{cluster.dir}/", ""))  # The programs may not enter the folders above it.


def reconfigure_edge(cluster, **settings):
    configure(cluster, "edge", **settings)
    restart_edge(cluster, signal.SIGTERM)


def edge_folder(cluster, name):
    """A new one that the edge can read."""
    folder = cluster.dir / "data" / "edge" / name
    folder.mkdir(mode=0o755)
    return folder


def edge_log(cluster):
    return (cluster.dir / "logs" / "edge.log").read_text()


def seen(response, name):
    """The values of a field, as apps/proxied.py got them."""
    return [value for field, value in response.json()["fields"] if field == name]


def resident_mib(pid):
    return int(re.search(r"VmRSS:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024


STALL_MIB = 128


@contextlib.contextmanager
def stalled_curl(cluster, workspace, *argv):
    """Gives curl's output, still unread, once its producer has been seen to stall with the edge's memory bounded.
    The producer writes STALL_MIB, and keeps the count so far in the workspace's file `progress`."""
    def stalled_at():
        before = cluster.sh(workspace, "cat progress", check=False).stdout
        time.sleep(0.3 * SLOWNESS)
        return before == cluster.sh(workspace, "cat progress", check=False).stdout and before

    cluster.sh(workspace, "rm -f progress")
    edge = cluster.pid("edge")
    before_mib = resident_mib(edge)
    with running_curl(cluster, *argv) as curl:
        # What does get out lies in the kernel's socket buffers.
        assert int(eventually(stalled_at, "the producer to stall")) < STALL_MIB / 2
        # AddressSanitizer holds on to what is freed.
        sanitized = "libasan" in Path(f"/proc/{edge}/maps").read_text()
        assert resident_mib(edge) - before_mib < (STALL_MIB / 2 if sanitized else 4)
        yield curl.stdout
        assert curl.wait() == 0
