"""What the tests of sleep and stop share."""

import contextlib
import socket
import time
from pathlib import Path
from urllib.parse import urlsplit

import bothy
from edge_tools import APP_PORT
from harness import SLOWNESS, eventually
from host import V2, cgroups_named, read

APP = ["python", "-c", (Path(__file__).parent / "apps" / "proxied.py").read_text(), str(APP_PORT)]
SHORT = 1 * SLOWNESS
NEVER = bothy.IdlePolicy(sleep_after=0)


def await_state(workspace, state):
    return eventually(lambda: (info := workspace.info()).state == state and info, f"the workspace to be {state}")


def assert_stays(workspace, state, seconds, meanwhile=lambda: None):
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        meanwhile()
        assert workspace.info().state == state
        time.sleep(0.05)


def is_frozen(workspace):
    """The kernel's word."""
    file, word = ("cgroup.events", "frozen 1") if V2 else ("freezer.state", "FROZEN")
    return any(word in read(group / file) for group in cgroups_named(workspace.id))


def serve(workspace, delay=0):
    """Runs apps/proxied.py as a service, and returns its public URL."""
    workspace.services.create("web", ["sh", "-c", f'sleep {delay}; exec "$@"', "sh", *APP],
                              readiness=bothy.Readiness(port=APP_PORT))
    return workspace.routes.create(APP_PORT, public=True).url


def usage(client, workspace, **options):
    """Of its containers, without what its stopped disk holds."""
    return [row for row in client.usage.rows(workspace=workspace.id, **options) if row["state"] != "stopped"]


@contextlib.contextmanager
def connection(cluster, url, *fields, path="/"):
    """Sends a request, and gives the socket and its reader, after the response's head."""
    host = urlsplit(url)
    with socket.create_connection(("127.0.0.1", cluster.port), timeout=15 * SLOWNESS) as plain, \
            cluster.tls().wrap_socket(plain, server_hostname=host.hostname) as secure, secure.makefile("rb") as reader:
        secure.sendall("\r\n".join([f"GET {path} HTTP/1.1", f"Host: {host.netloc}", *fields, "", ""]).encode())
        assert reader.readline().split()[1] in (b"101", b"200")
        while reader.readline().strip():
            pass
        yield secure, reader


@contextlib.contextmanager
def tunnel(cluster, url):
    """Gives a function that checks that a line comes back through it."""
    with connection(cluster, url, "Connection: Upgrade", "Upgrade: websocket") as (secure, reader):
        def echo():
            secure.sendall(b"hello\n")
            assert reader.readline() == b"HELLO\n"

        yield echo
