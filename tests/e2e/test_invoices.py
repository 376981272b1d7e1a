"""Closing months, as finance does it."""

import base64
import csv
import io
import json
import re
from decimal import Decimal

import bothy
import pytest
from cli_tools import assert_sentence
from harness import BOTHY, eventually, run
from past import deliver, plan, steady
from web_tools import chromium

NAME = '=HYPERLINK("x"), <script>document.title = 1</script> & Söhne'


@pytest.fixture
def books(own_cluster):
    """A cluster with the tenants a to d, each on a plan of 1.00 for a core-hour, and d in euros."""
    client = own_cluster.up().client()
    for name, currency in ("flat", "USD"), ("euro", "EUR"):
        client.plans.create(plan(name, "{cpu_reserved: {price: 1, allowance: 2}}", currency=currency))
    for tenant in "abcd":
        client.tenants.create(tenant)
        client.accounts.assign_plan(tenant, "euro" if tenant == "d" else "flat", start="2025-01")
    return own_cluster


def hours(tenant, start, count):
    return steady(tenant, f"{start}T00:00:00Z", count * 3600)


def totals(invoices):
    return [(invoice.number, invoice.tenant, str(invoice.total)) for invoice in invoices]


def test_a_close_that_is_cut_short_goes_on_without_a_gap_and_never_changes(books, tmp_path):
    deliver(books, [record for count, tenant in enumerate("abcd", 3) for record in hours(tenant, "2025-10-05", count)])
    client = books.client()
    client.accounts.update("a", legal_name=NAME, address="1 Road\r\nTown", tax_id="DE1")
    expected = [(f"INV-00000{number}", tenant, f"{number}.00") for number, tenant in enumerate("abcd", 1)]
    assert totals(client.invoices.close_month("2025-10", dry_run=True).invoices) == [("", *row[1:]) for row in expected]
    assert_sentence(books.cli("billing", "close", "2025-11", check=False), "has usage in 2025-10; close that first")

    obstacle = books.dir / "data/store/invoices/INV-000003"
    obstacle.mkdir(parents=True)
    store = (books.dir / "data/store").stat()
    run("chown", f"{store.st_uid}:{store.st_gid}", obstacle.parent)
    assert_sentence(books.cli("billing", "close", "2025-10", check=False, cwd=tmp_path), "the tenant c")
    obstacle.rmdir()
    books.restart("billing")
    # Neither usage nor a price that comes between the two halves is in the second.
    deliver(books, hours("c", "2025-10-09", 50))
    with pytest.raises(bothy.errors.MonthClosed):
        client.plans.create(plan("flat", "{cpu_reserved: 9}", version=2, effective="2025-10"))
    with pytest.raises(bothy.errors.MonthClosed):
        client.accounts.assign_plan("c", "euro", start="2025-10-31")
    assert_sentence(books.cli("billing", "close", "2025-11", check=False), "close 2025-10 first")
    books.cli("billing", "close", "Oct 2025", cwd=tmp_path)
    assert totals(client.invoices.close_month("2025-10").invoices) == expected

    files = {path.name: path.read_text() for path in (tmp_path / "invoices-2025-10").iterdir()}
    first = json.loads(files["INV-000001.json"])
    assert (first["total"], first["tax"], first["customer"]["address"]) == ("1.00", "excluded", "1 Road\nTown")
    summary = list(csv.DictReader(io.StringIO(files["summary.csv"])))
    assert summary[0]["legal_name"] == f"'{NAME}" and len(files) == 9
    assert [(row["kind"], row["currency"], row["total_excluding_tax"]) for row in summary[4:]] == [
        ("total", "USD", "6.00"), ("total", "EUR", "4.00")]
    client.accounts.update("a", legal_name="Another", time_zone="Asia/Tokyo")
    books.cli("billing", "close", "2025-10", "-o", tmp_path / "again")
    assert {path.name: path.read_text() for path in (tmp_path / "again").iterdir()} == files

    with chromium() as browser:
        browser.get((tmp_path / "again/INV-000001.html").as_uri())
        text = browser.execute_script("return document.body.innerText")
        assert browser.title == "Invoice INV-000001" and NAME in text and "Total, tax excluded\t1.00 USD" in text
        assert len(re.findall(rb"/Type /Page\b", base64.b64decode(browser.print_page()))) == 1


def test_late_usage_is_a_correction_and_credits_and_credit_notes_are_drawn_once(books):
    deliver(books, hours("a", "2025-10-05", 1))
    client = books.client()
    own = books.client(tenant="a")
    assert totals(client.invoices.close_month("2025-10").invoices) == [("INV-000001", "a", "0.00")]
    deliver(books, hours("a", "2025-10-31", 30) + hours("a", "2025-12-01", 12))
    for _ in range(2):
        client.accounts.grant_credit("a", "welcome", 30)
    [november] = client.invoices.close_month("2025-11").invoices
    # October had an hour of its allowance left.
    assert [(line.kind, str(line.amount)) for line in november.lines] == [
        ("usage", "6.00"), ("allowance", "-2.00"), ("correction", "24.00"), ("adjustment", "-1.00"),
        ("credit", "-27.00")]
    late = list(own.usage.rows(invoice=november.number, line=3, period="day"))
    assert [(row["time"], row["cost"]) for row in late] == [("2025-10-31T00:00:00Z", 24)]
    assert [row["cost"] for row in own.usage.rows(invoice="INV-000001", period="month")] == [1]
    assert totals(client.invoices.close_month("2025-12").invoices) == [("INV-000003", "a", "7.00")]
    assert client.accounts.get("a").credits[0].remaining == 0

    client.tenants.delete("a")
    books.cli("billing", "invoice", "credit", "INV-000003", "--amount", "2.50", "--reason", "An outage")
    with pytest.raises(bothy.errors.InvalidArgument, match="4.50 USD left"):
        client.invoices.credit("INV-000003", amount="4.51", reason="More")
    assert client.invoices.credit("inv-3", reason="The rest").total == Decimal("-4.50")
    assert totals(own.invoices.list(month="2025-12"))[1:] == [("CN-000001", "a", "-2.50"), ("CN-000002", "a", "-4.50")]
    assert own.invoices.summarize("2025-12").endswith(",USD,0.00\n")
    assert all(own.invoices.verify(f"INV-00000{number}").matches for number in (1, 2, 3))

    (books.dir / "data/store/usage/a/late").rename(books.dir / "data/store/lost")
    verdict = books.cli("billing", "verify", "INV-000002", "--tenant", "a", check=False)
    assert verdict.returncode == 1 and "but the seconds give" in verdict.stdout + verdict.stderr


def test_finance_reads_its_own_books_or_all_and_runs_nothing(books):
    deliver(books, hours("a", "2025-10-05", 3) + hours("b", "2025-10-05", 4))
    keys = {}
    for tenant in "a", "":
        header = {"Bothy-Tenant": tenant} if tenant else {}
        books.api("PrincipalService/Create", {"name": "books", "role": "ROLE_FINANCE"}, books.admin_token, header)
        keys[tenant] = books.api("TokenService/Create", {"principal": "books", "operatorKey": not tenant},
                                 books.admin_token, header)["secret"]

    def as_finance(tenant, *argv):
        return run(BOTHY, *argv, env={**books.env, "BOTHY_TOKEN": keys[tenant], "BOTHY_ADMIN_TOKEN": keys[tenant]},
                   cwd=books.dir.parent, check=False)

    assert_sentence(as_finance("a", "billing", "close", "2025-10"), "an operator's key")
    assert "2.00 USD" in as_finance("", "billing", "close", "2025-10").stdout
    assert as_finance("", "billing", "invoice", "ls", "--all-tenants").stdout.count("INV-") == 2
    assert as_finance("a", "billing", "invoice", "ls").stdout.count("INV-") == 1
    for argv in [("billing", "invoice", "get"), ("billing", "invoice", "get", "--html"), ("billing", "verify"),
                 ("usage", "export", "--by", "day", "--invoice")]:
        assert as_finance("a", *argv, "INV-000001").returncode == 0
        assert_sentence(as_finance("a", *argv, "INV-000002"), "there is no invoice")
    assert_sentence(as_finance("a", "run", "--", "true"), "developer or admin")
    assert_sentence(as_finance("", "run", "--tenant", "a", "--", "true"), "developer or admin")

    quotes = books.client(token=keys["a"]).plans.compare("2025-10")
    assert [(quote.plan, str(quote.total), quote.current) for quote in quotes] == [
        ("euro", "1.00", False), ("active", "0.04", False), ("reserved", "0.16", False), ("idle", "0.27", False),
        ("flat", "1.00", True)]
    assert "flat (current)  1.00 USD" in as_finance("a", "billing", "compare", "2025-10").stdout
    assert_sentence(as_finance("a", "usage", "export", "--from", "01/10/2025"), "order of day, month and year")
    assert_sentence(as_finance("a", "usage", "export", "--from", "2025-10-01T09:00:00"), "no offset")


def test_a_dry_run_names_the_node_that_has_not_delivered(own_cluster):
    cluster = own_cluster.up()
    config = cluster.dir / "config/scheduler.yaml"
    cluster.down()
    config.write_text(config.read_text().replace("nodes:\n", f"nodes:\n  lost: {'ab' * 32}\n"))
    client = cluster.up().client()

    def late_nodes():
        return [late.node for late in client.invoices.close_month("2025-10", dry_run=True).late_nodes]

    eventually(lambda: late_nodes() == ["lost"], "the other's heartbeat")
    assert "the node lost has delivered no usage" in cluster.cli("billing", "close", "2025-10", "--dry-run").stderr
    assert_sentence(cluster.cli("billing", "close", "9000-01", check=False), "has not ended")


def test_a_version_of_a_plan_never_changes_and_a_private_one_is_hidden(books, tmp_path):
    source = plan("deal", "{egress: 0.01}", more="private: true")
    (tmp_path / "deal.yaml").write_bytes(b"\xef\xbb\xbf" + source.replace("\n", "\r\n").encode())
    for _ in range(2):
        books.cli("billing", "plan", "add", tmp_path / "deal.yaml")
    for wrong, part in [(source.replace("0.01", "0.02"), "a version never changes"),
                        (plan("deal", "\n  egress: 1,5"), ':7: `egress`: "1,5" is ambiguous'),
                        (plan("deal", "{}", version=2, currency="EUR"), "is in USD")]:
        assert_sentence(books.cli("billing", "plan", "add", "-", input=wrong, check=False), part)
    assert "deal" not in books.cli("billing", "plan", "ls").stdout + books.cli("billing", "compare").stdout
    books.cli("billing", "account", "assign", "default", "deal")
    assert "egress: 0.01" in books.cli("billing", "plan", "get", "deal").stdout
    assert_sentence(books.cli("billing", "account", "assign", "nobody", "deal", check=False), "there is no tenant")
    assert_sentence(books.cli("billing", "account", "update", "a", "--time-zone", "CET", check=False), "ambiguous")
