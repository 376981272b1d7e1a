"""Webhooks, as a server of the tenant's sees them."""

import base64
import contextlib
import hmac
import http.server
import json
import ssl
import threading
import time

import bothy
import pytest
from conftest import temporary_cluster
from edge_tools import JOINABLE, configure
from fleet import write_certificate
from harness import eventually

OPEN = "127.0.0.9"


class Receiver(http.server.ThreadingHTTPServer):
    def __init__(self, address, certificate):
        self.requests, self.statuses = [], []
        super().__init__((address, 0), Handler)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(certificate.with_suffix(".crt"), certificate.with_suffix(".key"))
        self.socket = context.wrap_socket(self.socket, server_side=True)
        self.url = f"https://{address}:{self.server_port}/hook"

    def events(self):
        return [json.loads(body) for _, body, _ in self.requests]


class Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.requests.append((self.headers, body, time.monotonic()))
        self.send_response(self.server.statuses.pop(0) if self.server.statuses else 204)
        self.send_header("Location", "/elsewhere")
        self.end_headers()

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def receiving(address, certificate):
    with Receiver(address, certificate) as receiver:
        threading.Thread(target=receiver.serve_forever, args=[0.05]).start()
        try:
            yield receiver
        finally:
            receiver.shutdown()


@pytest.fixture(scope="module")
def cluster():
    with temporary_cluster(nodes=1) as own:
        own.up().down()
        write_certificate(own.dir / "config/hooks", [OPEN, "127.0.0.8"])
        (own.dir / "config/hooks.crt").chmod(0o644)
        configure(own, "scheduler", webhook_open=[OPEN], webhook_ca_file="config/hooks.crt", **JOINABLE)
        yield own.up()


@pytest.fixture
def receiver(cluster):
    with receiving(OPEN, cluster.dir / "config/hooks") as receiver:
        yield receiver


@pytest.fixture
def tenant(cluster):
    name, token = cluster.new_tenant()
    client = cluster.client(token=token)
    client.name, client.token = name, token
    yield client
    client.tenants.delete(name)


def is_signed(headers, body, secret):
    """As Standard Webhooks has it."""
    signed = f"{headers['webhook-id']}.{headers['webhook-timestamp']}.".encode() + body
    mac = hmac.digest(base64.b64decode(secret.removeprefix("whsec_")), signed, "sha256")
    return (f"v1,{base64.b64encode(mac).decode()}" in headers["webhook-signature"].split()
            and abs(int(headers["webhook-timestamp"]) - time.time()) < 300)


def test_a_tenant_gets_its_own_events_of_the_chosen_types_signed_and_in_order(cluster, tenant, receiver):
    tenant.volumes.create("earlier")
    secret = cluster.cli("webhook", "create", "ci", receiver.url, "--type", "volume.*", "--type", "workspace.deleted",
                         token=tenant.token).stdout.split()[-1]
    cluster.cli("volume", "create", "of-another-tenant")
    tenant.volumes.create("v")
    tenant.workspaces.create("w").delete()
    tenant.volumes.delete("v")
    eventually(lambda: len(receiver.requests) == 3, "three events")
    assert [(event["type"], event["tenant"]) for event in receiver.events()] == [
        (kind, tenant.name) for kind in ("volume.created", "workspace.deleted", "volume.deleted")]
    for headers, body, _ in receiver.requests:
        assert is_signed(headers, body, secret) and not is_signed(headers, body + b" ", secret)
        assert headers["webhook-id"] == json.loads(body)["id"]
    assert secret not in cluster.cli("webhook", "ls", "--json", token=tenant.token).stdout
    assert secret[6:].encode() not in b"".join(file.read_bytes() for file in cluster.dir.glob("data/store/control/*/*"))
    with pytest.raises(bothy.errors.AlreadyExists):
        tenant.webhooks.create("ci", receiver.url)
    cluster.cli("webhook", "rm", "ci", token=tenant.token)
    tenant.volumes.create("later")
    time.sleep(1)
    assert len(receiver.requests) == 3 and list(tenant.webhooks.list()) == []


def test_a_refused_event_is_tried_again_later_each_time_and_by_the_next_scheduler(cluster, tenant, receiver):
    receiver.statuses = [500, 302] + [503] * 100
    tenant.webhooks.create("ci", receiver.url, types=["volume.created"])
    tenant.volumes.create("first"), tenant.volumes.create("second")
    [hook] = eventually(lambda: [each for each in tenant.webhooks.list() if each.failure_count >= 3], "three tries")
    times = [moment for _, _, moment in receiver.requests]
    assert "503" in hook.error and hook.retry_time and times[1] - times[0] > 0.9 and times[2] - times[1] > 1.9
    assert "503" in cluster.cli("webhook", "ls", token=tenant.token).stdout
    cluster.restart("scheduler")
    receiver.statuses = []
    eventually(lambda: receiver.events()[-1]["volume"] == "second", "the second event", 30)
    assert {event["volume"] for event in receiver.events()[:-1]} == {"first"}
    assert len({headers["webhook-id"] for headers, _, _ in receiver.requests}) == 2
    eventually(lambda: not next(iter(tenant.webhooks.list())).error, "the failure to be forgotten")


def test_a_closed_address_or_an_unknown_certificate_gets_nothing(cluster, tenant, tmp_path):
    write_certificate(tmp_path / "unknown", [OPEN])
    with receiving("127.0.0.8", cluster.dir / "config/hooks") as closed, receiving(OPEN, tmp_path / "unknown") as odd:
        tenant.webhooks.create("closed", closed.url), tenant.webhooks.create("odd", odd.url)
        tenant.volumes.create("v")
        errors = eventually(lambda: all(found := [each.error for each in tenant.webhooks.list()]) and found, "errors")
        assert "only the operator can open it" in errors[0] and "certificate" in errors[1]
        assert closed.requests == odd.requests == []
    for url in "file:///etc/passwd", "https://user:password@example.com/", "example.com", "https://a b/":
        with pytest.raises(bothy.errors.InvalidArgument, match="`url`"):
            tenant.webhooks.create("bad", url)


def test_the_operator_gets_every_tenants_events_and_the_nodes(cluster, tenant, receiver):
    cluster.cli("admin", "webhook", "create", "pager", receiver.url, "--type", "node.*", "--type", "volume.created")
    assert list(tenant.webhooks.list()) == []
    tenant.volumes.create("v")
    tenant.with_token(tenant.nodes.invite("spare").secret).nodes.join("ab" * 32)
    eventually(lambda: len(receiver.requests) == 2, "two events")
    assert [(event["type"], event["tenant"] or event["node"]) for event in receiver.events()] == [
        ("volume.created", tenant.name), ("node.joined", "spare")]
    tenant.nodes.delete("spare")
    cluster.cli("admin", "webhook", "rm", "pager")
