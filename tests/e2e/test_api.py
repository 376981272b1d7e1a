"""The API through clients that we did not write: Debian's python3-grpcio, and curl."""

import base64
import importlib
import json
import queue
import shutil
import socket
import struct
import sys
import types

import grpc
import pytest
from edge_tools import HTTP_VERSIONS, MIB, STALL_MIB, bearer, fetch, running_curl, stalled_curl
from google.protobuf import descriptor_pb2
from harness import ROOT, SLOWNESS, ApiError, eventually, run, unique
from methods import BY_NAME, METHODS, OPERATORS, envelope

TIMEOUT = 60 * SLOWNESS
NEVER_ENDS = ["sh", "-c", "echo first; exec sleep 3600"]
JSON = "application/json"
ENVELOPES = "application/connect+json"
PROTO_ENVELOPES = "application/connect+proto"


@pytest.fixture(scope="module")
def schema(tmp_path_factory):
    """Stubs made from the public .proto files alone, and every method that they declare."""
    out = tmp_path_factory.mktemp("stubs")
    files = sorted((ROOT / "proto/bothy/v1").glob("*.proto"))
    run("protoc", f"-I{ROOT}/proto", f"--python_out={out}", f"--grpc_out={out}", f"--descriptor_set_out={out}/set",
        f"--plugin=protoc-gen-grpc={shutil.which('grpc_python_plugin')}", *files)
    names = {}
    sys.path.insert(0, str(out))
    for file in files:
        for suffix in ("pb2", "pb2_grpc"):
            names.update(vars(importlib.import_module(f"bothy.v1.{file.stem}_{suffix}")))
    sys.path.remove(str(out))
    described = descriptor_pb2.FileDescriptorSet.FromString((out / "set").read_bytes())
    methods = {f"{service.name}/{method.name}": method
               for file in described.file for service in file.service for method in service.method}
    return types.SimpleNamespace(**names, methods=methods)


@pytest.fixture(scope="module")
def channel(cluster):
    with open(cluster.ca, "rb") as ca:
        credentials = grpc.ssl_channel_credentials(ca.read())
    with grpc.secure_channel(f"localhost:{cluster.port}", credentials, [("grpc.enable_http_proxy", 0)]) as opened:
        yield opened


def as_holder(token, timeout=TIMEOUT):
    return {"metadata": [("authorization", f"Bearer {token}")], "timeout": timeout}


def grpc_failure(call, *arguments, **options):
    with pytest.raises(grpc.RpcError) as caught:
        call(*arguments, **options)
    return caught.value.code(), dict(caught.value.trailing_metadata()).get("bothy-reason"), caught.value.details()


def post(cluster, method, body, *options, content_type=JSON, token=None):
    body = body if isinstance(body, bytes) else json.dumps(body).encode()
    return fetch(cluster, f"{cluster.url}/bothy.v1.{method}", "-H", f"Content-Type: {content_type}",
                 *bearer(token or cluster.token), *options, body=body)


@pytest.fixture
def stream_argv(cluster, tmp_path):
    """curl's arguments for a streaming call with one request."""
    def argv(method, request, content_type):
        body = request.SerializeToString() if content_type == PROTO_ENVELOPES else json.dumps(request).encode()
        (tmp_path / "body").write_bytes(body if content_type == JSON else envelope(body))
        return [f"{cluster.url}/bothy.v1.{method}", "-H", f"Content-Type: {content_type}", *bearer(cluster.token),
                "--data-binary", f"@{tmp_path}/body"]
    return argv


def events(output, content_type, parse=json.loads):
    """A stream's messages as they come. A failure is a last one, with `error`."""
    if content_type == JSON:
        yield from map(json.loads, output)
        return
    while True:
        flags, length = struct.unpack(">BI", output.read(5))
        message = (json.loads if flags == 2 else parse)(output.read(length))
        if flags == 0 or "error" in message:
            yield message
        if flags == 2:
            assert output.read() == b""
            return


def sleepers(cluster, workspace):
    return int(cluster.sh(workspace, "cat /proc/[0-9]*/comm | grep -cx sleep", check=False).stdout)


# ---- gRPC ----

def test_grpc_runs_a_sandbox(cluster, schema, channel):
    request = schema.SandboxServiceRunRequest(argv=["sh", "-c", "cat; echo $A >&2; exit 3"], stdin=b"\0\xff",
                                              env={"A": "b"}, labels={"team": "x"})
    response = schema.SandboxServiceStub(channel).Run(request, **as_holder(cluster.token))
    assert (response.exit_code, response.stdout, response.stderr) == (3, b"\0\xff", b"b\n")


@pytest.mark.parametrize("service", ["Sandbox", "Process"])
def test_grpc_exec_sends_output_while_the_command_waits_for_input(cluster, schema, channel, workspace, service):
    request = getattr(schema, f"{service}ServiceExecRequest")
    where = {"workspace": workspace} if service == "Process" else {}
    requests = queue.Queue()
    requests.put(request(argv=["sh", "-c", "echo first; read word; echo $word; exit 7"], **where))
    try:
        stub = getattr(schema, f"{service}ServiceStub")(channel)
        responses = stub.Exec(iter(requests.get, None), **as_holder(cluster.token))
        assert next(responses).WhichOneof("event") == "started"
        assert next(responses).stdout == b"first\n"
        requests.put(request(stdin=b"second\n"))
    finally:
        requests.put(None)
    output, last = responses
    assert (output.stdout, last.exited.exit_code) == (b"second\n", 7)


def test_grpc_carries_large_streams_both_ways_at_once(cluster, schema, channel, workspace):
    pieces = [bytes([number]) * MIB for number in range(24)]
    requests = [schema.ProcessServiceExecRequest(workspace=workspace, argv=["cat"])]
    requests += [schema.ProcessServiceExecRequest(stdin=piece) for piece in pieces]
    responses = schema.ProcessServiceStub(channel).Exec(iter(requests), **as_holder(cluster.token))
    assert b"".join(response.stdout for response in responses) == b"".join(pieces)


def test_grpc_failures_have_a_code_a_reason_and_a_sentence(cluster, schema, channel):
    call, request = schema.ProcessServiceStub(channel).Run, schema.ProcessServiceRunRequest
    holder = as_holder(cluster.token)
    code, reason, sentence = grpc_failure(call, request(workspace="100%é", argv=["true"]), **holder)
    assert (code, reason) == (grpc.StatusCode.NOT_FOUND, "WORKSPACE_NOT_FOUND") and '"100%é"' in sentence
    assert grpc_failure(call, request(), **as_holder("wrong"))[:2] == (grpc.StatusCode.UNAUTHENTICATED,
                                                                       "UNAUTHENTICATED")
    assert grpc_failure(call, request(stdin=bytes(8 * MIB)), **holder)[:2] == (grpc.StatusCode.RESOURCE_EXHAUSTED,
                                                                               "TOO_BIG")
    code, _, sentence = grpc_failure(call, request(stdin=bytes(999)), compression=grpc.Compression.Gzip, **holder)
    assert code == grpc.StatusCode.UNIMPLEMENTED and "uncompressed" in sentence
    internal = channel.unary_unary("/bothy.internal.v1.PlacementService/Grant")
    assert grpc_failure(internal, b"", **holder)[0] == grpc.StatusCode.UNIMPLEMENTED
    assert grpc_failure(channel.unary_unary("/bothy.v1.ProcessService/Run"), b"\xff", **holder)[1] == "MALFORMED"


def test_each_method_is_served_in_the_shape_that_the_schema_gives_it(cluster, schema, channel):
    shapes = {method.name: method.shape for method in METHODS}
    assert shapes.keys() == schema.methods.keys()
    for name, method in schema.methods.items():
        number = method.client_streaming + 2 * method.server_streaming
        assert shapes[name] == ["UNARY", "CLIENT_STREAM", "SERVER_STREAM", "BOTH_STREAM"][number], name
        token = cluster.admin_token if BY_NAME[name].scope in OPERATORS else cluster.token
        streamed = post(cluster, name, envelope(b"\xff"), content_type=PROTO_ENVELOPES, token=token)
        assert streamed.status == (200 if number else 415), name
        two = channel.stream_stream(f"/bothy.v1.{name}")(iter([b"", b""]), **as_holder(token))
        if name == "BlobService/Create":  # The one method for which empty messages are sound.
            assert len(list(two)) == 1
        else:
            assert ("more than one message" not in grpc_failure(list, two)[2]) == method.client_streaming, name


# ---- curl ----

@pytest.mark.parametrize("version", HTTP_VERSIONS)
def test_curl_runs_a_sandbox(cluster, schema, version):
    response = post(cluster, "SandboxService/Run", {"argv": ["echo", "hi"]}, version)
    assert (response.status, response.version) == (200, version.removeprefix("--http"))
    assert (response.json()["exitCode"], base64.b64decode(response.json()["stdout"])) == (0, b"hi\n")
    request = schema.SandboxServiceRunRequest(argv=["echo", "hi"]).SerializeToString()
    response = post(cluster, "SandboxService/Run", request, version, content_type="application/proto")
    assert schema.SandboxServiceRunResponse.FromString(response.body).stdout == b"hi\n"


@pytest.mark.parametrize("content_type", [JSON, ENVELOPES])
@pytest.mark.parametrize("version", HTTP_VERSIONS)
def test_curl_exec_sends_output_before_the_command_ends(cluster, workspace, stream_argv, version, content_type):
    request = {"workspace": workspace, "argv": ["sh", "-c", "echo first; until [ -e go ]; do sleep .02; done; exit 7"]}
    with running_curl(cluster, version, *stream_argv("ProcessService/Exec", request, content_type)) as curl:
        stream = events(curl.stdout, content_type)
        assert "started" in next(stream)
        assert base64.b64decode(next(stream)["stdout"]) == b"first\n"
        cluster.sh(workspace, "touch go")
        assert [event["exited"]["exitCode"] for event in stream] == [7]
        assert curl.wait() == 0
    argv = stream_argv("SandboxService/Exec", {"argv": NEVER_ENDS}, content_type)
    with running_curl(cluster, version, *argv) as curl:
        stream = events(curl.stdout, content_type)
        assert next(stream)["sandboxId"]
        assert base64.b64decode(next(stream)["stdout"]) == b"first\n"


@pytest.mark.parametrize("version", HTTP_VERSIONS)
def test_client_that_goes_away_kills_its_command(cluster, workspace, stream_argv, version):
    argv = stream_argv("ProcessService/Exec", {"workspace": workspace, "argv": NEVER_ENDS}, JSON)
    with running_curl(cluster, version, *argv):
        eventually(lambda: sleepers(cluster, workspace) == 1, "the command to start")
    eventually(lambda: sleepers(cluster, workspace) == 0, "the command to be killed")


@pytest.mark.parametrize("content_type", [JSON, ENVELOPES])
def test_deadline_after_the_first_message_is_the_streams_last_word(cluster, workspace, stream_argv, content_type):
    argv = stream_argv("ProcessService/Exec", {"workspace": workspace, "argv": NEVER_ENDS}, content_type)
    with running_curl(cluster, "-H", f"Connect-Timeout-Ms: {int(700 * SLOWNESS)}", *argv) as curl:
        first, *_, last = events(curl.stdout, content_type)
    assert "started" in first and last["error"]["code"] == "deadline_exceeded"
    eventually(lambda: sleepers(cluster, workspace) == 0, "the command to be killed")


def test_edge_itself_keeps_a_grpc_deadline(cluster, schema):
    request = envelope(schema.SandboxServiceRunRequest(argv=NEVER_ENDS).SerializeToString())
    response = post(cluster, "SandboxService/Run", request, "-H", "grpc-timeout: 100m", content_type="application/grpc")
    assert (response.status, response.fields["grpc-status"]) == (200, ["4"])


def test_stream_that_fails_at_once_says_so_as_its_protocol_does(cluster):
    request = json.dumps({"workspace": "absent", "argv": ["true"]}).encode()
    assert post(cluster, "ProcessService/Exec", request).refusal() == (404, "WORKSPACE_NOT_FOUND")
    response = post(cluster, "ProcessService/Exec", envelope(request), content_type=ENVELOPES)
    assert (response.status, response.body[0]) == (200, 2)
    end = json.loads(response.body[5:])
    assert (end["error"]["code"], end["metadata"]) == ("not_found", {"bothy-reason": ["WORKSPACE_NOT_FOUND"]})


@pytest.mark.parametrize("version", HTTP_VERSIONS)
def test_stalled_reader_of_exec_output_stalls_the_command(cluster, schema, workspace, stream_argv, version):
    script = f"for i in $(seq {STALL_MIB}); do echo $i > progress; head -c 1M /dev/zero; done"
    request = schema.ProcessServiceExecRequest(workspace=workspace, argv=["sh", "-c", script])
    argv = stream_argv("ProcessService/Exec", request, PROTO_ENVELOPES)
    with stalled_curl(cluster, workspace, version, *argv) as output:
        stream = events(output, PROTO_ENVELOPES, schema.ProcessServiceExecResponse.FromString)
        assert sum(len(event.stdout) for event in stream) == STALL_MIB * MIB


# ---- Refusals ----

@pytest.mark.parametrize("method, body, options, status, reason, words", [
    ("SandboxService/Nope", {}, [], 404, "UNIMPLEMENTED", "no method /bothy.v1.SandboxService/Nope"),
    ("SandboxService/Run", {}, ["-X", "PUT"], 405, "UNIMPLEMENTED", "use POST"),
    ("SandboxService/Run", {"args": []}, [], 400, None, "args"),
    ("SandboxService/Run", b"{", [], 400, None, "JSON"),
    ("SandboxService/Run", {"argv": ["true"], "image": "absent"}, [], 404, "IMAGE_NOT_FOUND", "absent"),
    ("SandboxService/Run", {"argv": ["true"], "labels": {"a": "x" * MIB}}, [], 429, "TOO_BIG", "labels"),
    ("ProcessService/Run", {"argv": ["true"]}, [], 400, "INVALID_ARGUMENT", "`workspace` is empty"),
    ("WorkspaceService/Get", {"workspace": "x" * MIB}, [], 429, "TOO_BIG", "limit of 4 KiB"),
    ("WorkspaceService/List", {}, ["-H", "Content-Encoding: gzip"], 501, "UNIMPLEMENTED", "uncompressed"),
    ("WorkspaceService/List", {}, ["-H", "Connect-Timeout-Ms: soon"], 400, "INVALID_ARGUMENT", "digits"),
    ("WorkspaceService/List", {}, ["-H", f"Idempotency-Key: {'k' * 129}"], 400, "INVALID_ARGUMENT", "128"),
], ids=lambda value: str(value)[:24])
@pytest.mark.parametrize("version", HTTP_VERSIONS)
def test_bad_request_gets_one_sentence(cluster, version, method, body, options, status, reason, words):
    response = post(cluster, method, body, version, *options)
    assert response.refusal() == (status, reason or response.json()["reason"])
    assert words in response.json()["message"]


def test_curls_default_content_type_is_told_the_header_to_add(cluster):
    response = fetch(cluster, f"{cluster.url}/bothy.v1.SandboxService/Run", *bearer(cluster.token), body=b"{}")
    assert response.status == 415 and "Content-Type: application/json" in response.json()["message"]


def test_health_needs_no_token(cluster):
    assert fetch(cluster, f"{cluster.url}/healthz").status == 200


def test_wrong_token_is_told_which_to_use(cluster):
    for method, token, refusal, words in [
        ("WorkspaceService/List", " ", (401, "UNAUTHENTICATED"), "no token"),
        ("WorkspaceService/List", cluster.token[:-1], (401, "UNAUTHENTICATED"), "not one of this cluster's"),
        ("WorkspaceService/Get", cluster.admin_token, (400, "INVALID_ARGUMENT"), "Bothy-Tenant: NAME"),
        ("TenantService/List", cluster.token, (403, "PERMISSION_DENIED"), "BOTHY_ADMIN_TOKEN"),
    ]:
        response = post(cluster, method, {}, token=token)
        assert response.refusal() == refusal and words in response.json()["message"]


def test_body_is_asked_for_only_after_the_token_has_passed(cluster):
    for token, status in [("wrong", b"401"), (cluster.token, b"100")]:
        with cluster.tls().wrap_socket(socket.create_connection(("localhost", cluster.port), TIMEOUT),
                                       server_hostname="localhost") as connection:
            connection.sendall(f"POST /bothy.v1.SandboxService/Run HTTP/1.1\r\nHost: localhost\r\n"
                               f"Authorization: Bearer {token}\r\nContent-Type: {JSON}\r\nContent-Length: 100\r\n"
                               f"Expect: 100-continue\r\n\r\n".encode())
            assert connection.recv(4096).split()[1] == status


def test_workspace_is_found_by_name_or_id_but_not_by_another_tenant(cluster, workspace):
    workspace_id = cluster.api("WorkspaceService/Get", {"workspace": workspace})["workspace"]["id"]
    _, stranger = cluster.new_tenant()
    for name in (workspace, workspace_id):
        assert cluster.api("ProcessService/Run", {"workspace": name, "argv": ["true"]})["exitCode"] == 0
        with pytest.raises(ApiError) as caught:
            cluster.api("ProcessService/Run", {"workspace": name, "argv": ["true"]}, stranger)
        assert caught.value.reason == "WORKSPACE_NOT_FOUND"


def test_what_was_just_made_is_usable_at_once(cluster):
    _, token = cluster.new_tenant()
    name = unique("ws")
    for _ in range(3):
        cluster.api("WorkspaceService/Create", {"name": name}, token)
        try:
            assert cluster.api("ProcessService/Run", {"workspace": name, "argv": ["true"]}, token)["exitCode"] == 0
        finally:
            cluster.api("WorkspaceService/Delete", {"workspace": name}, token)
