"""How the edge stops, how long it waits, how many connections it takes, and the path to a node on another machine."""

import contextlib
import hashlib
import os
import re
import signal
import time
import ssl
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import urlsplit

import h2.events
import pytest
from edge_tools import (APP_PORT, MIB, STALL_MIB, configure, edge_log, fetch, reconfigure_edge, restart_edge,
                        running_curl, stalled_curl, start_app)
from harness import eventually, free_port, run
from http_tools import HEALTH, Http2, connect, read_to_end
from web_tools import listens


@pytest.fixture
def url(own_cluster, own_client):
    return start_app(own_cluster, own_client.workspaces.create("app").id)


def send(connection, url, path, method="GET", rest="\r\n"):
    connection.sendall(f"{method} {path} HTTP/1.1\r\nHost: {urlsplit(url).netloc}\r\n{rest}".encode())
    return connection


def test_there_is_a_worker_for_each_core(cluster):
    assert f"with {len(os.sched_getaffinity(0))} workers" in edge_log(cluster)


def test_a_drain_finishes_requests_in_hand_and_takes_no_more(own_cluster, url):
    edge, http2 = own_cluster.pid("edge"), Http2(own_cluster)
    with http2.socket, connect(own_cluster) as http1, connect(own_cluster) as idle:
        send(idle, own_cluster.url, HEALTH).recv(MIB)
        stream = http2.request("/two-lines", authority=urlsplit(url).netloc)
        http2.wait(h2.events.DataReceived, stream)
        send(http1, url, "/go-on", "POST", "Content-Length: 1\r\nExpect: 100-continue\r\n\r\n")
        assert http1.recv(MIB).startswith(b"HTTP/1.1 100")
        os.kill(edge, signal.SIGTERM)
        assert read_to_end(idle) == b""
        eventually(lambda: not listens(own_cluster.port), "the port to close")
        http1.sendall(b"x")
        answer = read_to_end(http1)
        assert answer.startswith(b"HTTP/1.1 200") and b"connection: close" in answer
        frames = read_to_end(http2.socket)  # The library takes no frame after a GOAWAY.
    assert b"second\n" in b"".join(event.data for event in http2.seen(h2.events.DataReceived)) + frames
    eventually(lambda: not Path(f"/proc/{edge}").exists(), "the edge to exit", 5)


def test_every_wait_for_a_slow_client_or_a_slow_app_ends(own_cluster, url):
    cluster = own_cluster
    reconfigure_edge(cluster, header_timeout="1s", idle_timeout="1s", client_timeout="1s", app_timeout="1s",
                     stream_timeout="2s", drain_timeout="0s")

    def heard(*request):
        with connect(cluster) as connection:
            return read_to_end(send(connection, url, *request))

    with ThreadPoolExecutor() as pool, connect(cluster) as unread:
        send(unread, url, "/zeros/1000")
        head, idle = pool.submit(heard, "/", "GET", "Unfinished"), pool.submit(heard, "/")
        body = pool.submit(heard, "/", "POST", "Content-Length: 2\r\n\r\nx")
        app, stream = (pool.submit(fetch, cluster, url + path) for path in ("/slow/30", "/two-lines"))
        assert b" 200 " not in head.result() and idle.result().startswith(b"HTTP/1.1 200")
        assert body.result().startswith(b"HTTP/1.1 408") and b"CLIENT_TOO_SLOW" in body.result()
        assert app.result().refusal() == (504, "DEADLINE_EXCEEDED")
        assert stream.result().body == b"first\n" and stream.result().exit_code != 0
        eventually(lambda: any(visit.path == "/zeros/1000" and visit.reason == "CLIENT_TOO_SLOW"
                               for visit in cluster.client().visits.list()), "the reader to be given up")


def test_connections_are_bounded_for_each_client_and_each_tenant(own_cluster, own_client, url):
    cluster = own_cluster
    other = own_client.with_token(cluster.new_tenant()[1]).workspaces.create().routes.create(1, public=True).url
    own_client.close()
    reconfigure_edge(cluster, client_connections_max=5, tenant_connections_max=2)

    def status(address):
        return int(send(held.enter_context(connect(cluster)), address, "/").recv(MIB).split()[1])

    with contextlib.ExitStack() as held:
        assert [status(url), status(url), status(url), status(other)] == [200, 200, 429, 502]
        with pytest.raises((ssl.SSLError, ConnectionError)):
            for _ in range(5):
                held.enter_context(connect(cluster))
        assert fetch(cluster, other, "--interface", "127.0.0.2", "-4").status == 502
    eventually(lambda: fetch(cluster, url).status == 200, "the connections to be given back")


def test_a_node_that_is_reached_by_tls_serves_routes_and_calls(own_cluster, own_client, url):
    cluster, node = own_cluster, own_client.workspace("app").info().node

    def move_node():
        port = free_port()
        configure(cluster, f"nodelet-{node}", listen=f"tls://127.0.0.1:{port}")
        cluster.restart("nodelet")
        eventually(lambda: listens(port), "the nodelet to listen")
        assert "Cipher is (NONE)" in run("openssl", "s_client", "-connect", f"127.0.0.1:{port}", check=False).stdout

    move_node()
    assert own_client.workspace("app").run("echo far").stdout == "far\n"
    restart_edge(cluster, signal.SIGTERM)  # It still had a socket of its own to the app.
    body = os.urandom(8 * MIB)
    assert fetch(cluster, url, body=body).json()["sha256"] == hashlib.sha256(body).hexdigest()
    with stalled_curl(cluster, "app", f"{url}/zeros/{STALL_MIB}") as output:
        assert sum(map(len, iter(lambda: output.read(MIB), b""))) == STALL_MIB * MIB
    assert fetch(cluster, url + "/until-close").body == b"whole" and fetch(cluster, url + "/short").exit_code != 0
    closed = own_client.workspace("app").routes.create(APP_PORT + 1, public=True).url
    assert fetch(cluster, closed).refusal() == (502, "NOTHING_LISTENS")

    with running_curl(cluster, f"{url}/two-lines") as curl:
        assert curl.stdout.readline() == b"first\n"
        move_node()
        assert curl.wait() > 0
    eventually(lambda: fetch(cluster, url).status == 200, "the edge to learn the new port")
    time.sleep(2)  # For it to write down what it has learnt, which is all that it knows without a scheduler.
    key_file = re.search(r"secret_key_file: (\S+)", (cluster.dir / "config/edge.yaml").read_text())[1]
    (cluster.dir / key_file).write_text("ab" * 32 + "\n")
    restart_edge(cluster, signal.SIGTERM)
    eventually(lambda: "lacks this edge's key" in fetch(cluster, url).json()["message"], "the refusal")
