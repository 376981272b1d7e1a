"""The edge's TLS, HTTP/1.1 and HTTP/2, as clients that we did not write see them."""

import contextlib
import hashlib
import http.client
import json
import random
import re
import ssl
from pathlib import Path
from urllib.parse import urlsplit

import h2.events
import pytest
from edge_tools import HTTP_VERSIONS, MIB, fetch, resident_mib, start_app
from h2.errors import ErrorCodes
from harness import SLOWNESS, run, unique
from http_tools import CALL, HEALTH, Http2, connect, read_to_end

STREAMS_MAX = 128


@pytest.fixture(scope="module")
def app(cluster):
    """The authority of an app behind the proxy."""
    name = unique("ws")
    cluster.cli("create", name)
    yield urlsplit(start_app(cluster, name)).netloc
    cluster.cli("rm", name)


@pytest.fixture
def client(cluster):
    http2 = Http2(cluster)
    with http2.socket:
        yield http2


# ---- TLS ----

@pytest.mark.parametrize("offered, chosen", [(["http/1.1", "h2"], "h2"), (["http/1.1"], "http/1.1"), ([], None)])
@pytest.mark.parametrize("version", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3])
def test_alpn_prefers_http2(cluster, version, offered, chosen):
    context = cluster.tls()
    context.minimum_version = context.maximum_version = version
    with connect(cluster, *offered, context=context) as connection:
        assert connection.selected_alpn_protocol() == chosen


@pytest.mark.parametrize("options, alert", [
    (["-tls1_1", "-cipher", "ALL:@SECLEVEL=0"], "protocol version"),
    (["-tls1_2", "-cipher", "ALL:!AESGCM:!CHACHA20"], "handshake failure"),
    (["-alpn", "imap"], "alert number 120"),
])
def test_old_tls_and_other_protocols_are_refused(cluster, options, alert):
    result = run("openssl", "s_client", "-connect", f"127.0.0.1:{cluster.port}", "-CAfile", cluster.ca,
                 "-verify_return_error", *options, check=False)
    assert result.returncode != 0 and alert in result.stderr


def test_plain_http_is_told_to_use_https(cluster):
    response = fetch(cluster, f"http://localhost:{cluster.port}/")
    assert response.status == 400 and b"use https://" in response.body


@pytest.mark.parametrize("protocol", ["h2", "http/1.1"])
def test_idle_connection_holds_little_memory(cluster, protocol):
    edge, context, count = cluster.pid("edge"), cluster.tls(), 200
    if "libasan" in Path(f"/proc/{edge}/maps").read_text():
        pytest.skip("AddressSanitizer holds on to what is freed")
    before_mib = resident_mib(edge)
    with contextlib.ExitStack() as stack:
        for _ in range(count):
            connection = stack.enter_context(connect(cluster, protocol, context=context))
            if protocol == "http/1.1":
                connection.sendall(f"GET {HEALTH} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())
            assert connection.recv(MIB)
        assert (resident_mib(edge) - before_mib) * 1024 / count < 48


# ---- Both versions ----

@pytest.mark.parametrize("options", [["-m", "32"], ["--h1", "-m", "4"]], ids=["h2", "pipelined"])
def test_every_request_under_load_is_answered(cluster, options):
    cluster.curl(cluster.url + HEALTH)  # h2load has no way to verify the certificate.
    report = run("h2load", "-n", "2000", "-c", "8", *options, cluster.url + HEALTH).stdout
    assert "2000 succeeded, 0 failed, 0 errored" in report and "2000 2xx" in report


@pytest.mark.parametrize("version", HTTP_VERSIONS)
@pytest.mark.parametrize("method, path, status, words", [("POST", CALL, 401, b"no token"), ("GET", HEALTH, 200, b"ok")])
def test_curl_gets_an_answer_that_comes_before_its_upload_ends(cluster, version, method, path, status, words):
    response = fetch(cluster, cluster.url + path, version, "-X", method, "-H", "Content-Type: application/json",
                     "-H", "Expect:", body=bytes(20 * MIB))
    assert (response.exit_code, response.status) == (0, status) and words in response.body


@pytest.mark.parametrize("version", HTTP_VERSIONS)
def test_head_gives_the_length_and_no_body(cluster, app, version):
    url = f"https://{app}/"
    report = cluster.curl(version, "-I", "-w", "%{num_connects} new\n", url, url).stdout
    assert len(re.findall(r"content-length: [1-9]", report)) == 2 and "{" not in report and "0 new" in report


# ---- HTTP/1.1 ----

def test_client_that_reads_only_after_uploading_gets_the_early_answer(cluster):
    connection = http.client.HTTPSConnection("localhost", cluster.port, context=cluster.tls(), timeout=30 * SLOWNESS)
    with contextlib.closing(connection):
        connection.request("POST", CALL, bytes(8 * MIB), {"Content-Type": "application/json"})
        assert connection.getresponse().status == 401


def test_pipelined_requests_are_answered_in_order(cluster, app):
    with connect(cluster) as connection:
        requests = [f"GET /{n} HTTP/1.1\r\nHost: {app}\r\nPadding: {'x' * 3000}\r\n" for n in range(40)]
        connection.sendall(("\r\n".join(requests) + "Connection: close\r\n\r\n").encode())
        assert re.findall(rb'"path": "/(\d+)"', read_to_end(connection)) == [b"%d" % n for n in range(40)]


def test_request_hidden_by_ambiguous_framing_is_not_served(cluster, app):
    hidden = f"0\r\n\r\nGET /hidden HTTP/1.1\r\nHost: {app}\r\n\r\n"
    with connect(cluster) as connection:
        connection.sendall(f"POST / HTTP/1.1\r\nHost: {app}\r\nContent-Length: {len(hidden)}\r\n"
                           f"Transfer-Encoding: chunked\r\n\r\n{hidden}".encode())
        assert re.findall(rb"HTTP/1.1 (\d+)", read_to_end(connection)) == [b"400"]


# ---- HTTP/2 ----

def test_nghttp_uploads_with_padding_continuations_trailers_and_a_tiny_window(cluster, app, tmp_path):
    body = random.Random(0).randbytes(3 * MIB)
    (tmp_path / "body").write_bytes(body)
    result = run("nghttp", "--padding=200", "--continuation", "--window-bits=8", "--trailer=sum: 1",
                 "--data", tmp_path / "body", "-H", f":authority: {app}", cluster.url,
                 env={**cluster.env, "SSL_CERT_FILE": cluster.ca})
    assert result.stderr == ""  # It only warns of a certificate that it cannot verify.
    assert json.loads(result.stdout)["sha256"] == hashlib.sha256(body).hexdigest()


def test_space_around_a_value_is_trimmed(client, app):
    _, body = client.response(client.request("/", ("spaced", " a b "), authority=app))
    assert dict(json.loads(body)["fields"])["spaced"] == "a b"


def test_cookies_reach_the_app_as_one_field(client, app):
    cookies = [f"c{n}={n}" for n in range(150)]
    _, body = client.response(client.request("/", *(("cookie", cookie) for cookie in cookies), authority=app))
    assert [value for name, value in json.loads(body)["fields"] if name == "cookie"] == ["; ".join(cookies)]


@pytest.mark.parametrize("fields, status", [
    ([("big", "x" * 4000)] * 20, "431"),  # HPACK packs all but the first into a byte each.
    ([(f"f{n}", "") for n in range(129)], "431"),
    ([("host", "elsewhere")], "400"),
], ids=["bytes", "count", "two hosts"])
def test_refused_head_costs_only_its_stream(client, fields, status):
    assert client.response(client.request(HEALTH, *fields))[0][":status"] == status
    assert client.still_works()


@pytest.mark.parametrize("field", [("transfer-encoding", "chunked"), ("a", "b\r\nc: d"), ("Upper", "case")])
def test_field_that_http1_would_misread_resets_the_stream(client, app, field):
    stream = client.request("/", field, authority=app)
    assert client.wait(h2.events.StreamReset, stream).error_code == ErrorCodes.PROTOCOL_ERROR
    assert not client.seen(h2.events.ResponseReceived) and client.still_works()


@pytest.mark.parametrize("length", ["1", "3"])
def test_body_that_belies_its_length_resets_the_stream(client, length):
    stream = client.start_call(("content-length", length))
    client.h2.send_data(stream, b"{}", end_stream=True)
    assert client.wait(h2.events.StreamReset, stream).error_code == ErrorCodes.PROTOCOL_ERROR
    assert not client.seen(h2.events.ResponseReceived) and client.still_works()


def test_continue_comes_before_the_body(client):
    stream = client.start_call(("expect", "100-continue"))
    assert client.wait(h2.events.InformationalResponseReceived, stream).headers == [(":status", "100")]
    client.h2.send_data(stream, b"{}", end_stream=True)
    assert client.response(stream)[0][":status"] == "200"


def test_early_grpc_error_is_one_frame_and_then_declines_the_rest(client):
    stream = client.request(CALL, ("content-type", "application/grpc"), method="POST", end=False)
    response = client.wait(h2.events.ResponseReceived, stream)
    assert response.stream_ended and dict(response.headers)["grpc-status"] == "16"
    assert client.wait(h2.events.StreamReset, stream).error_code == ErrorCodes.NO_ERROR


def test_client_that_sends_past_its_window_is_cut_off(client, app):
    stream = client.request("/two-lines", method="POST", authority=app, end=False)  # The app reads no body there.
    client.wait(h2.events.ResponseReceived, stream)
    with contextlib.suppress(ConnectionError, ssl.SSLEOFError):
        for _ in range(2048):
            client.send_frame(0x0, 0, stream, bytes(16384))
    assert client.wait((h2.events.ConnectionTerminated, h2.events.StreamReset)).error_code == \
        ErrorCodes.FLOW_CONTROL_ERROR


def test_streams_are_served_up_to_the_advertised_limit_and_no_further(client):
    assert client.h2.remote_settings.max_concurrent_streams == STREAMS_MAX
    streams = [client.start_call() for _ in range(STREAMS_MAX)]
    client.h2.send_data(streams[-1], b"{}", end_stream=True)
    assert client.response(streams[-1])[0][":status"] == "200"
    client.h2.remote_settings.max_concurrent_streams = STREAMS_MAX + 1
    client.h2.remote_settings.acknowledge()
    client.start_call()
    client.start_call()
    refusal = client.wait((h2.events.ConnectionTerminated, h2.events.StreamReset))
    assert refusal.error_code in (ErrorCodes.PROTOCOL_ERROR, ErrorCodes.REFUSED_STREAM)


def test_rapid_resets_end_the_connection(client):
    for _ in range(1500):
        client.h2.reset_stream(client.start_call())
    client.wait(h2.events.ConnectionTerminated)


def test_endless_continuations_end_the_connection(cluster, client):
    with contextlib.suppress(ConnectionError, ssl.SSLEOFError):
        client.send_frame(0x1, 0, 1, b"\x82")
        for _ in range(20):
            client.send_frame(0x9, 0, 1, b"")
        client.socket.settimeout(10)  # Under the time that a head may take.
        read_to_end(client.socket)
    assert fetch(cluster, cluster.url + HEALTH).status == 200
