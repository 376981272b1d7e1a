"""Usage in the past, for the tests of billing."""

import runpy
import types
import uuid
from datetime import datetime

from edge_tools import configure
from harness import ROOT, eventually

journal = types.SimpleNamespace(**runpy.run_path(str(ROOT / "tools/bench/journal.py")))
S = 1_000_000
GIB = 1 << 30


def us(text):
    return int(datetime.fromisoformat(text).timestamp()) * S


def placement(tenant, **fields):
    return {"tenant": tenant, "id": uuid.uuid4().hex[:20], "name": "web",
            "resources": {"cpu_millicores": 1000, "memory_bytes": GIB}, **fields}


def steady(tenant, start, seconds, **fields):
    """The records of a workspace with one core and 1 GiB, which uses half of that core."""
    where = placement(tenant, **fields)
    last = {"workspace_id": where["id"], "cpu_total_us": seconds * S // 2, "last": True}
    return [journal.life(us(start), where, created=True), journal.readings(us(start) + seconds * S, [last])]


def deliver(cluster, records, **billing_settings):
    """Restarts the cluster, with those records as its node's journal."""
    cluster.down()
    configure(cluster, "billing", archive_delay="1s", **billing_settings)
    journal_id, count = journal.write(cluster.dir / "data/n1/journal", records)
    cluster.up()
    eventually(lambda: int(cluster.redis("HGET", "billing:node:n1", f"cursor:{journal_id}").strip() or 0) >= count,
               "the journal to be delivered", seconds=60)


def plan(name, prices, version=1, effective="2025-01", currency="USD", more=""):
    return (f"name: {name}\nversion: {version}\neffective: {effective}\ncurrency: {currency}\n{more}\n"
            f"prices: {prices}\n")
