"""The limits of docs/limits.md: its figures are the code's, input at one passes, and input past one is refused at once.
The tests take their figures from that page."""

import json
import re
import struct

import h2.events
import pytest
from harness import ROOT, ApiError, unique
from http_tools import Http2, connect
from limits_page import LINKED, PAGE, constant, documented, documented_request_limit, figure, request_limits
from methods import METHODS, POOL, envelope

# A field that no message has, with a length of four bytes.
PADDING_TAG, PADDING_HEAD_BYTES = b"\xfa\x7f", 6
# Bounds that an error names, but that no client, tenant's code or app can meet.
NOT_FOR_CLIENTS = {"CONTAINER_ID_MAX", "CONTAINER_LAYERS_MAX", "JOURNAL_RECORD_BYTES_MAX", "SHOWN_BYTES_MAX",
                   "GRAFTS_MAX", "WORKERS_MAX", "ORDER_HOOK_S_MAX", "ORDER_POLL_S_MAX", "VAULT_KEYS_MAX",
                   "BUS_SERVERS_MAX", "LIMIT_LOOK_MS_MAX"}


# ---- The page ----

def test_each_figure_is_its_constant():
    assert LINKED and [(name, text) for text, path, name in LINKED if figure(text) != constant(path, name)] == []
    assert {method.name: documented_request_limit(method) for method in METHODS} == request_limits()


def test_each_bound_that_an_error_names_is_on_the_page():
    sources = "".join(file.read_text() for part in ("common", "proto", "edge", "scheduler", "billing", "nodelet")
                      for file in (ROOT / part).rglob("*.[ch]"))
    errors = "".join(re.findall(r"\b(?:err_set|call_refuse)\(.*?\);\n", sources, re.S))
    named = set(re.findall(r"\b\w*_MAX\w*", errors)) & set(re.findall(r"^#define (\w+)", sources, re.M))
    assert named - {name for _, _, name in LINKED} - NOT_FOR_CLIENTS == set() and named


# ---- The size of a message ----

def padded(size):
    """A message of that many bytes, in which every field is empty."""
    length = size - PADDING_HEAD_BYTES
    return PADDING_TAG + bytes(length >> shift & 0x7F | 0x80 * (shift < 21) for shift in (0, 7, 14, 21)) + bytes(length)


@pytest.fixture(scope="module")
def tenant(cluster):
    name, _ = cluster.new_tenant()
    yield name
    cluster.api("TenantService/Delete", {"tenant": name}, cluster.admin_token)


def reason_for(cluster, method, content_type, body, length=None):
    """Sends the body in HTTP/2. Given a length, it declares that, and leaves the request open."""
    client = Http2(cluster)
    with client.socket:
        stream = client.request(f"/bothy.v1.{method.name}", ("authorization", f"Bearer {cluster.admin_token}"),
                                ("content-type", f"application/{content_type}"),
                                *[("content-length", str(length))] * bool(length), method="POST", end=False)
        rest = memoryview(body)
        while rest and not client.seen(h2.events.StreamEnded):
            room = min(client.h2.local_flow_control_window(stream), client.h2.max_outbound_frame_size)
            if room:
                client.h2.send_data(stream, bytes(rest[:room]))
                rest = rest[room:]
            else:
                client.events = [event for event in client.events if not isinstance(event, h2.events.WindowUpdated)]
                client.wait((h2.events.WindowUpdated, h2.events.StreamEnded))
        if not length:
            client.h2.end_stream(stream)
        return client.response(stream)[0].get("bothy-reason")


def formats(method):
    """The content type, whether messages have envelopes, and whether they are JSON."""
    unary = method.shape == "UNARY"
    return [("grpc", True, False), ("json", False, True),
            *([("proto", False, False)] if unary else [("connect+proto", True, False), ("connect+json", True, True)])]


@pytest.mark.parametrize("method", METHODS, ids=lambda method: method.name)
def test_a_message_at_its_limit_is_read_and_a_longer_one_is_refused_unsent(cluster, method):
    for content_type, enveloped, is_json in formats(method):
        limit = documented_request_limit(method) * (documented("JSON_GROWTH") if is_json else 1)
        # Only one whose size has passed is parsed. Being wrong, it then leaves nothing to be done.
        message = b"!" * limit if is_json else padded(limit - 1) + b"\xff"
        body = envelope(message) if enveloped else message
        assert reason_for(cluster, method, content_type, body) == "MALFORMED", content_type
        start = struct.pack(">BI", 0, limit + 1) if enveloped else b""
        assert reason_for(cluster, method, content_type, start, len(body) + 1) == "TOO_BIG", content_type


def ask_in_http1(cluster, request):
    """The status of the first response. Nothing is sent after these bytes."""
    with connect(cluster) as connection:
        connection.sendall(request.encode())
        return int(connection.recv(4096).split()[1])


def test_a_body_that_is_too_long_is_not_asked_for_and_an_endless_one_is_not_awaited(cluster):
    limit = request_limits()["WorkspaceService/List"]
    head = (f"POST /bothy.v1.WorkspaceService/List HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/proto\r\n"
            f"Authorization: Bearer {cluster.token}\r\n")
    for length, status in [(limit, 100), (limit + 1, 429)]:
        assert ask_in_http1(cluster, f"{head}Expect: 100-continue\r\nContent-Length: {length}\r\n\r\n") == status
    assert ask_in_http1(cluster, f"{head}Transfer-Encoding: chunked\r\n\r\nffffffff\r\n{'x' * (limit + 1)}") == 429


def test_json_must_also_fit_once_converted(cluster):
    limit = request_limits()["WorkspaceService/Get"]
    for length, reason in [(limit - 3, "WORKSPACE_NOT_FOUND"), (limit - 2, "TOO_BIG")]:  # A tag and a length go first.
        assert cluster.refusal("WorkspaceService/Get", {"workspace": "x" * length}).reason == reason


# ---- Heads ----

def test_a_head_at_its_limits_passes_and_a_larger_one_is_refused_unfinished(cluster):
    start = "GET /healthz HTTP/1.1\r\nHost: localhost\r\n"
    long = f"{start}a: ".ljust(documented("HTTP_HEAD_BYTES_MAX") - 4, "x")
    assert ask_in_http1(cluster, f"{long}\r\n\r\n") == 200
    assert ask_in_http1(cluster, f"{long}xxxxx") == 431
    many = start + "a: b\r\n" * documented("HTTP_FIELDS_MAX")
    assert ask_in_http1(cluster, f"{many}\r\n") == 200
    assert ask_in_http1(cluster, f"{many}a: b\r\n\r\n") == 431
    assert ask_in_http1(cluster, many + "a: b\r\n" * 5) == 431  # The method, the host and their like count apart.
    options = "Connection: " + "," * documented("CONNECTION_OPTIONS_BYTES_MAX")
    assert [ask_in_http1(cluster, f"{start}{options}{more}\r\n\r\n") for more in ("", ",")] == [200, 431]


def test_http2_has_the_same_limits_on_a_head(cluster):
    size, count = documented("HTTP_HEAD_BYTES_MAX"), documented("HTTP_FIELDS_MAX")
    # Each name and value counts one byte more than it has.
    bulk = [("a", "x" * 997)] * (size // 1000)
    rest = size % 1000 - len(":method GET :scheme https :authority localhost :path /healthz a  ")
    client = Http2(cluster)
    with client.socket:
        for fields, status in [([("a", "b")] * count, "200"), ([("a", "b")] * (count + 1), "431"),
                               ([*bulk, ("a", "x" * rest)], "200"), ([*bulk, ("a", "x" * (rest + 1))], "431")]:
            assert client.response(client.request("/healthz", *fields))[0][":status"] == status


# ---- Fields ----

def nested(depth):
    return {"argv": json.loads("[" * (depth - 1) + "]" * (depth - 1))}


def pairs(count):
    return {f"k{number}": "" for number in range(count)}


def outcome(cluster, method, body, tenant, headers=()):
    """As an operator, who may call anything, acting for the tenant."""
    try:
        cluster.api(method, body, cluster.admin_token, {"Bothy-Tenant": tenant, **dict(headers)})
    except ApiError as error:
        return error.reason
    return "OK"


RUN, CREATE = "SandboxService/Run", "WorkspaceService/Create"
# With this a request passes the scheduler's checks, and then makes nothing.
NO_IMAGE, PASSED = {"image": "absent"}, "IMAGE_NOT_FOUND"
TRUE = {"argv": ["true"]}
BOUNDARIES = [
    ("DEPTH_MAX", RUN, nested, "INVALID_ARGUMENT", "TOO_BIG"),
    ("VALUES_MAX", RUN, lambda n: {"argv": [0] * (n - 2)}, "INVALID_ARGUMENT", "TOO_BIG"),
    ("MESSAGE_MAP_ENTRIES_MAX", CREATE, lambda n: {"env": pairs(n), **NO_IMAGE}, PASSED, "TOO_BIG"),
    ("LABELS_MAX", CREATE, lambda n: {"labels": pairs(n), **NO_IMAGE}, PASSED, "INVALID_ARGUMENT"),
    ("NAME_CHARS_MAX", CREATE, lambda n: {"name": "x" * n, **NO_IMAGE}, PASSED, "INVALID_ARGUMENT"),
    ("NAME_CHARS_MAX", CREATE, lambda n: {"labels": {"x" * n: ""}, **NO_IMAGE}, PASSED, "INVALID_ARGUMENT"),
    ("NAME_CHARS_MAX", "ProjectService/Create", lambda n: {"name": "x" * n}, "OK", "INVALID_ARGUMENT"),
    ("NAME_CHARS_MAX", "PrincipalService/Create", lambda n: {"name": "x" * n, "role": "ROLE_FINANCE"}, "OK",
     "INVALID_ARGUMENT"),
    ("NAME_CHARS_MAX", "TenantService/Create", lambda n: {"name": unique("t").ljust(n, "x")}, "OK", "INVALID_ARGUMENT"),
    ("TEXT_BYTES_MAX", CREATE, lambda n: {"labels": {"a": "x" * n}, **NO_IMAGE}, PASSED, "INVALID_ARGUMENT"),
    ("TEXT_BYTES_MAX", "TokenService/Create", lambda n: {"name": "x" * n}, "OK", "INVALID_ARGUMENT"),
    ("TEXT_BYTES_MAX", "TenantService/Create", lambda n: {"externalId": unique("t").ljust(n, "x")}, "OK",
     "INVALID_ARGUMENT"),
    ("MOUNTS_MAX", CREATE, lambda n: {"mounts": [{"path": f"/{name}", "cache": name} for name in pairs(n)], **NO_IMAGE},
     PASSED, "INVALID_ARGUMENT"),
    ("MOUNT_PATH_BYTES_MAX", CREATE, lambda n: {"mounts": [{"path": "/".ljust(n, "x"), "cache": "c"}], **NO_IMAGE},
     PASSED, "INVALID_ARGUMENT"),
    ("POLICY_MS_MAX", CREATE, lambda n: {"idle": {"expireAfter": f"{n}ms"}, **NO_IMAGE}, PASSED, "INVALID_ARGUMENT"),
    ("KEY_LIFETIME_MS_MAX", "TokenService/Create", lambda n: {"lifetime": f"{n}ms"}, "OK", "INVALID_ARGUMENT"),
    ("DAY_MS", "TokenService/Mint", lambda n: {"lifetime": f"{n}ms"}, "OK", "INVALID_ARGUMENT"),
    ("SANDBOX_TIMEOUT_MAX_MS", RUN, lambda n: {"timeout": f"{n}ms", **TRUE}, "OK", "INVALID_ARGUMENT"),
    ("GRACE_MAX_MS", RUN, lambda n: {"gracePeriod": f"{n}ms", **TRUE}, "OK", "INVALID_ARGUMENT"),
    ("SANDBOX_OUTPUTS_MAX", RUN, lambda n: {"outputs": list(pairs(n)), "argv": ["absent"]}, "COMMAND_NOT_FOUND",
     "TOO_BIG"),
    ("INPUT_ROOTS_MAX", RUN, lambda n: {"inputs": [{"path": path} for path in pairs(n)], **TRUE}, "OK", "TOO_BIG"),
    ("TREE_PATH_BYTES_MAX", RUN, lambda n: {"cwd": "/" * n, **TRUE}, "OK", "INVALID_ARGUMENT"),
    ("TREE_DEPTH_MAX", RUN, lambda n: {"inputs": [{"path": "/d" * n}], **TRUE}, "OK", "TOO_BIG"),
]


@pytest.mark.parametrize("name, method, request_of, at, past", BOUNDARIES,
                         ids=[f"{name}-{method}" for name, method, *_ in BOUNDARIES])
def test_a_field_passes_at_its_limit_and_not_past_it(cluster, tenant, name, method, request_of, at, past):
    limit = documented(name)
    assert [outcome(cluster, method, request_of(amount), tenant) for amount in (limit, limit + 1)] == [at, past]


def test_an_idempotency_key_passes_at_its_limit_and_not_past_it(cluster, tenant):
    limit = documented("IDEMPOTENCY_KEY_BYTES_MAX")
    assert [outcome(cluster, "ProjectService/Create", {"name": "p"}, tenant, {"Idempotency-Key": "k" * length})
            for length in (limit, limit + 1)] == ["OK", "INVALID_ARGUMENT"]


def test_resources_have_the_documented_ranges(cluster, tenant):
    rows = re.findall(r"^\| `(\w+)` \| ([\d,]+(?: \w+)?) \| (.*) \|$", PAGE.partition("## Resources")[2], re.M)
    fields = POOL.FindMessageTypeByName("bothy.v1.Resources").fields
    assert [name for name, _, _ in rows] == [field.name for field in fields]
    for name, least, most in rows:
        for limit, step in [(figure(least), -1)] + [(figure(most), 1)] * bool(figure(most)):
            assert [outcome(cluster, CREATE, {"resources": {name: amount}, **NO_IMAGE}, tenant)
                    for amount in (limit, limit + step)] == [PASSED, "INVALID_ARGUMENT"], name
