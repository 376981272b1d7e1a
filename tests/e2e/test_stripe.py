"""Meter events, sent to a mock of Stripe that fails in each way that the real one can."""

import http.server
import json
import threading
import time
from datetime import datetime, timedelta, timezone
from urllib.parse import parse_qsl

import pytest
from harness import SLOWNESS, eventually
from past import S, deliver, steady

KEY = "rk_test_0123"
TIMEOUT_S = 2 * SLOWNESS


class Stripe(http.server.BaseHTTPRequestHandler):
    """Each request meets the next of the server's `faults`. Those that start with "keep" record the event first."""

    def answer(self, status, body, **fields):
        data = json.dumps(body).encode()
        self.send_response(status)
        for name, value in {"Content-Length": len(data), **fields}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(data)

    def do_POST(self):
        server, form = self.server, dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        fault = server.faults.pop(0) if server.faults else ""
        server.log.append((time.monotonic(), fault))
        if self.path != "/v1/billing/meter_events":
            return self.answer(404, {"error": {}})
        if self.headers["Authorization"] != f"Bearer {KEY}" or fault == "key":
            return self.answer(401, {"error": {"message": f"Invalid API Key provided: {KEY}"}})
        if fault == "fail":
            return self.answer(500, {"error": {}})
        if fault == "limit":
            return self.answer(429, {"error": {}}, **{"Retry-After": 3})
        if form["payload[stripe_customer_id]"] != "cus_a":
            return self.answer(400, {"error": {"message": "No such customer"}})
        is_repeat = server.events.setdefault(form["identifier"], form) is not form
        if fault == "keep and stall":
            self.rfile.read(1)  # Until the client gives up.
        elif fault == "keep and crash billing":
            server.crash()
        elif is_repeat:
            self.answer(400, {"error": {"message": f"An event already exists with identifier {form['identifier']}."}})
        elif fault != "keep and hang up":
            self.answer(200, form)

    def log_message(self, *_):
        pass


@pytest.fixture
def stripe():
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Stripe) as server:
        server.faults, server.log, server.events = [], [], {}
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def test_each_hour_reaches_stripe_once_whatever_goes_wrong(own_cluster, stripe):
    cluster = own_cluster.up()
    client = cluster.client()
    for tenant, customer in ("a", "cus_a"), ("typo", "cus_b"), ("none", ""):
        client.tenants.create(tenant)
        client.accounts.update(tenant, stripe_customer_id=customer)
    (cluster.dir / "config/stripe.key").write_text(f"{KEY}\r\n")
    start = (datetime.now(timezone.utc) - timedelta(hours=9)).replace(minute=0, second=0, microsecond=0)
    old = start - timedelta(days=40)
    stripe.crash = lambda: cluster.restart("billing")
    stripe.faults = ["fail", "", "limit", "", "keep and stall", "", "keep and hang up", "", "key", "",
                     "keep and crash billing"]
    records = [*steady("a", start.isoformat(), 5 * 3600), *steady("a", old.isoformat(), 1),
               *steady("typo", start.isoformat(), 10), *steady("none", start.isoformat(), 10)]
    deliver(cluster, records, stripe_key_file="config/stripe.key", stripe_timeout=f"{TIMEOUT_S:.0f}s",
            stripe_url=f"http://127.0.0.1:{stripe.server_port}", stripe_meters="{cpu_used: cpu, memory_reserved: ram}")
    months = sorted({f"{moment:%Y-%m}" for moment in (old, start, start + timedelta(hours=5))})

    def record(tenant):
        return [event for month in months for event in client.for_tenant(tenant).stripe.list(month=month, page_size=3)]

    eventually(lambda: len(stripe.events) == 10 and not stripe.faults, "Stripe to have every event", seconds=90)
    eventually(lambda: [event.state for event in record("a")] == ["expired"] * 2 + ["sent"] * 10, "our record of them")
    assert {event.identifier: (event.event_name, str(event.value), str(int(event.time.timestamp())))
            for event in record("a")[2:]} == {
        name: (form["event_name"], form["payload[value]"], form["timestamp"]) for name, form in stripe.events.items()}
    assert sum(event.value for event in record("a")[2:] if event.meter == "cpu_used") == 5 * 3600 * S // 2
    assert {event.value for event in record("a")[2:] if event.meter == "memory_reserved"} == {1024 * 3600}
    [pause] = [after[0] - before[0] for before, after in zip(stripe.log, stripe.log[1:]) if before[1] == "limit"]
    assert pause >= 3
    assert record("none") == [] and KEY not in (cluster.dir / "logs/billing.log").read_text()

    eventually(lambda: [event.state for event in record("typo")] == ["rejected"] * 2, "the refusals")
    assert "No such customer" in cluster.cli("billing", "stripe", f"{start:%Y-%m}", "--unsent", "--all-tenants").stdout
    client.accounts.update("typo", stripe_customer_id="cus_a")
    asked = len(stripe.log)
    cluster.restart("billing")
    eventually(lambda: [event.state for event in record("typo")] == ["sent"] * 2, "the mended events")
    assert (len(stripe.events), len(stripe.log)) == (12, asked + 2)
