"""WebSockets, events, trailers, HTTP/2 and gRPC through a route, between clients and servers that we did not write."""

import asyncio
import json
import os
import queue
from pathlib import Path
from urllib.parse import urlsplit

import grpc
import h2.events
import h2.settings
import pytest
import websockets
from edge_tools import HTTP_VERSIONS, MIB, fetch, running_curl
from harness import run, unique
from http_tools import Http2, connect
from web_tools import start_streams

HTTP1_PORT, HTTP2_PORT, GRPC_PORT = 8000, 8002, 8003
FIELDS = "extra_headers" if int(websockets.__version__.split(".")[0]) < 14 else "additional_headers"
each_version = pytest.mark.parametrize("version", HTTP_VERSIONS)


@pytest.fixture(scope="module")
def home(client):
    with client.sandbox() as ws:
        start_streams(ws)
        yield ws


@pytest.fixture(params=[(HTTP1_PORT, "auto"), (HTTP2_PORT, "http2")], ids=["http1-app", "http2-app"])
def url(home, request):
    return home.routes.create(request.param[0], public=True, protocol=request.param[1]).url


@pytest.fixture
def http2(cluster):
    by_hand = Http2(cluster)
    with by_hand.socket:
        yield by_hand


def received(http2, stream):
    return b"".join(event.data for event in http2.seen(h2.events.DataReceived, stream))


def await_bytes(http2, stream, ending):
    while not received(http2, stream).endswith(ending):
        http2.turn()


@pytest.mark.parametrize("policy", ["local", "public"])
def test_websocket_by_upgrade_gets_the_routes_host_policy(cluster, home, policy):
    address = urlsplit(home.routes.create(HTTP1_PORT, host_header=policy).url).netloc
    large = os.urandom(3 * MIB)

    async def talk():
        async with websockets.connect(f"wss://{address}/a?b", host="127.0.0.1", ssl=cluster.tls(), max_size=None,
                                      server_hostname=address.split(":")[0], origin=f"https://{address}",
                                      **{FIELDS: {"Authorization": f"Bearer {cluster.token}"}}) as socket:
            handshake = json.loads(await socket.recv())
            await socket.send(large)
            assert await socket.recv() == large
            await socket.close(4000, "bye")
            assert socket.close_code == 4000
            return handshake

    seen = asyncio.run(talk())
    assert (seen["url"], seen["x-forwarded-host"], "authorization" in seen) == ("/a?b", address, False)
    assert (seen["host"], seen.get("origin")) == (
        (address, f"https://{address}") if policy == "public" else (f"localhost:{HTTP1_PORT}", None))


def open_websocket(http2, url):
    return http2.request("/", (":protocol", "websocket"), ("sec-websocket-version", "13"), method="CONNECT",
                         authority=urlsplit(url).netloc, end=False)


def test_websockets_by_rfc_8441_share_a_connection(home, http2):
    assert http2.h2.remote_settings[h2.settings.SettingCodes.ENABLE_CONNECT_PROTOCOL] == 1
    streams = [open_websocket(http2, home.routes.create(HTTP1_PORT, public=True).url) for _ in range(2)]
    for stream in streams:
        head = dict(http2.wait(h2.events.ResponseReceived, stream).headers)
        assert head[":status"] == "200" and not {"sec-websocket-accept", "upgrade"} & head.keys()
        http2.h2.send_data(stream, b"\x81\x82\0\0\0\0h%d" % stream)
        await_bytes(http2, stream, b"\x81\x02h%d" % stream)
    http2.h2.send_data(streams[0], b"\x88\x80\0\0\0\0")
    http2.wait(h2.events.StreamEnded, streams[0])
    assert received(http2, streams[0]).endswith(b"\x88\x00") and http2.still_works()


@each_version
def test_events_arrive_one_by_one(cluster, url, version):
    with running_curl(cluster, version, "--compressed", f"{url}/events") as curl:
        for word in ("open", unique("a"), unique("b")):
            if word != "open":
                fetch(cluster, f"{url}/say?{word}")
            assert curl.stdout.readline() + curl.stdout.readline() == f"data: {word}\n\n".encode()


def test_an_upload_is_answered_while_it_goes_on(url, http2):
    stream = http2.request("/echo", method="POST", authority=urlsplit(url).netloc, end=False)
    for piece in (b"one", b"two"):
        http2.h2.send_data(stream, piece)
        await_bytes(http2, stream, piece)
    http2.h2.end_stream(stream)
    assert http2.response(stream)[1] == b"onetwo"


def test_trailers_pass_both_ways_for_an_http2_client(url, http2):
    stream = http2.request("/", ("te", "trailers"), method="POST", authority=urlsplit(url).netloc, end=False)
    http2.h2.send_data(stream, b"12345")
    http2.h2.send_headers(stream, [("x-sum", "15"), ("x-forwarded-for", "liar")], end_stream=True)
    assert json.loads(http2.response(stream)[1])["trailers"] == {"x-sum": "15"}
    assert http2.wait(h2.events.TrailersReceived, stream).headers == [("x-size", "5")]


def test_trailers_pass_both_ways_for_an_http1_client(cluster, url):
    with connect(cluster) as connection, connection.makefile("rb") as reader:
        connection.sendall(f"POST / HTTP/1.1\r\nHost: {urlsplit(url).netloc}\r\nTransfer-Encoding: chunked\r\n"
                           "Connection: close\r\n\r\n3\r\nabc\r\n0\r\nX-Sum: 6\r\n\r\n".encode())
        answer = reader.read()
    assert b'"trailers":{"x-sum":"6"}' in answer and answer.endswith(b"\r\n0\r\nx-size: 3\r\n\r\n")


def test_the_wrong_protocol_is_named(cluster, home):
    for port, protocol, words in [(HTTP2_PORT, "http1", "HTTP/1.1"), (HTTP1_PORT, "http2", "HTTP/2")]:
        response = fetch(cluster, home.routes.create(port, public=True, protocol=protocol).url)
        assert response.refusal() == (502, "BAD_APP_RESPONSE") and f"speaks {words}" in response.json()["message"]


def test_a_grpc_app_streams_both_ways_and_keeps_its_status(cluster, home):
    address = urlsplit(home.routes.create(GRPC_PORT).url).netloc
    credentials = grpc.ssl_channel_credentials(Path(cluster.ca).read_bytes())
    options = [("grpc.default_authority", address), ("grpc.enable_http_proxy", 0)]
    with grpc.secure_channel(f"localhost:{cluster.port}", credentials, options) as channel:
        shout, words = channel.stream_stream("/test.Talk/Shout"), queue.Queue()
        assert shout(iter([b"x"]), timeout=30).code() == grpc.StatusCode.UNAUTHENTICATED
        call = shout(iter(words.get, None), timeout=30,
                     metadata=[("bothy-token", cluster.token), ("authorization", "Bearer apps-own")])
        for word in (b"a", b"b" * MIB):
            words.put(word)
            assert next(call) == word.upper()
        words.put(None)
        assert (call.code(), call.details()) == (grpc.StatusCode.ABORTED, "hoarse")
    echoed = dict(call.trailing_metadata())
    assert echoed["authorization"] == "Bearer apps-own" and "bothy-token" not in echoed


def test_many_requests_reach_an_http2_app(home):
    url = home.routes.create(HTTP2_PORT, public=True, protocol="http2").url
    report = run("h2load", "-n", 400, "-c", 2, "-m", 10, f"--connect-to=127.0.0.1:{urlsplit(url).port}", url).stdout
    assert "400 2xx" in report
