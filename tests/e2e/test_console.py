"""Every view of the console in Chromium, on a cluster that has something of everything."""

import csv
import datetime
import struct
import subprocess
import time
import zlib

import pytest
from bothy import ModelPrices, Quota, ReleaseRule, Resources, Scheduling
from console_tools import public_cluster, window
from edge_tools import fetch, stopped
from harness import BOTHY, eventually
from past import deliver, journal, plan, steady
from selenium.webdriver import ActionChains, Keys

TODAY = datetime.datetime.now(datetime.timezone.utc).date()
LAST_MONTH = f"{TODAY.replace(day=1) - datetime.timedelta(days=1):%Y-%m}"
TEAMS = {"shop": "web", "search": "data", "docs": "web"}
PIPELINE = """
steps:
  bundle: {run: "mkdir dist; echo '<h1>Shop</h1>' >dist/index.html; echo bundled 1 page", outputs: [dist]}
  test: {run: "grep Shop dist/index.html", needs: [bundle]}
release: {needs: [bundle], run: "python3 -m http.server 8000 -d dist", port: 8000}
"""


def day(back):
    return TODAY - datetime.timedelta(days=back)


@pytest.fixture(scope="module")
def cluster():
    """The tenant acme has used 0.36 an hour for some minutes of each day, from 10:00. It also has `acme`, its token."""
    with public_cluster() as own:
        operator = own.client()
        own.acme = operator.tenants.create("acme", create_key=True, quota=Quota(workspaces=20_000)).secret
        operator.plans.create(plan("flat", "{cpu_reserved: 0.36}"))
        operator.accounts.assign_plan("acme", "flat", start="2025-01")
        operator.accounts.update("acme", legal_name="Acme Ltd", address="1 Road\nTown")
        lives = [(f"{day(back)}T10:00:00Z", 600 * (1 + (back + at) % 4), project)
                 for back in range(1, 13) for at, project in enumerate(TEAMS)]
        deliver(own, [record for start, seconds, project in [(f"{LAST_MONTH}-01T00:00:00Z", 3600, "shop"), *lives]
                      for record in steady("acme", start, seconds, project=project, labels={"team": TEAMS[project]})])
        operator.invoices.close_month(LAST_MONTH)
        yield own


@pytest.fixture(scope="module")
def acme(cluster):
    return cluster.client(token=cluster.acme)


@pytest.fixture(scope="module")
def web(acme):
    ws = acme.workspaces.create("web", project="shop", labels={"team": "web"})
    ws.run("mkdir src; echo 'print(1)' >src/app.py; echo '<h1>Shop</h1>' >index.html; head -c 99 /dev/zero >blob")
    ws.services.create("site", "python3 -u -m http.server 8000")
    ws.wait_for_port(8000)
    ws.routes.create(8000)
    acme.workspaces.create("indexer", project="search").sleep()
    return ws


@pytest.fixture(scope="module")
def shared_window(cluster):
    with window(cluster) as opened:
        yield opened


@pytest.fixture
def page(shared_window):
    """Signed out."""
    shared_window.open().js("localStorage.clear(); sessionStorage.clear()")
    shared_window.browser.get("about:blank")
    shared_window.complaints()
    return shared_window


def member(client, name, role):
    client.principals.create(name, role, kind="person")
    return client.tokens.create(principal=name).secret


def test_bothy_console_opens_it_signed_in_and_signing_out_ends_that_token(cluster, page, tmp_path):
    (opener := tmp_path / "browser").write_text(f'#!/bin/sh\ncd {tmp_path}; echo "$1" >new; mv new url')
    opener.chmod(0o755)
    subprocess.run([BOTHY, "console"], env={**cluster.env, "BROWSER": str(opener)}, check=True, capture_output=True)
    eventually((tmp_path / "url").exists, "the browser to be run")
    home, _, token = (tmp_path / "url").read_text().strip().partition("#token=")
    assert home == f"{cluster.url}/console/" and token != cluster.token
    page.sign_in(token).sees("Nothing runs yet")
    assert "token" not in page.browser.current_url
    page.inspect("empty")
    for view, words in [("Workspaces", "No workspaces yet"), ("Tasks", "No tasks"), ("Builds", "No builds yet"),
                        ("Releases", "Nothing is released"), ("Spend", "Nothing was used"), ("Budgets", "No budgets"),
                        ("Task costs", "No tasks to compare"), ("Invoices", "No invoices yet")]:
        page.click(view)
        page.sees(words)
    fetched = page.js("return performance.getEntriesByType('resource').map((each) => each.name)")
    assert fetched and all(url.startswith((f"{cluster.console}assets/",
                                           cluster.console.replace("console/", "bothy.v1.")))
                           for url in fetched)
    page.click("Sign out")
    page.sees("Or give a token")
    assert cluster.refusal("WorkspaceService/List", {}, token).code == "unauthenticated"
    page.type("Or give a token", token, Keys.ENTER)
    page.find("[role=alert]")
    page.inspect("sign-in")


def test_the_edge_serves_only_the_consoles_own_files(cluster):
    assert fetch(cluster, f"{cluster.url}/").fields["location"] == ["/console/"]
    assert b'<div id="root">' in fetch(cluster, f"{cluster.url}/console/any/view").body
    for name in "absent.js", ".sum", "../../config/edge.yaml", "%2e%2e/config/edge.yaml":
        assert fetch(cluster, f"{cluster.url}/console/assets/{name}", "--path-as-is").status == 404


def test_a_developer_works_in_a_workspace(cluster, web, page, tmp_path):
    page.sign_in(cluster.acme).sees("1 running", "1 asleep", f"8000-{web.id}.apps.bothy.test", "$1.")
    page.inspect("projects")
    page.click("Workspaces")
    page.sees("indexer")
    page.inspect("workspaces")
    page.click("web")
    page.sees("private", "Cost this month")
    page.inspect("workspace")
    page.click("8000-")
    home, app = page.until(lambda: (tabs := page.browser.window_handles)[1:] and tabs, "the app's tab")
    page.browser.switch_to.window(app)
    page.sees("Shop")
    page.browser.close()
    page.browser.switch_to.window(home)

    page.click("Terminal")
    page.click("Open a terminal")
    page.sees("/workspace$")
    ActionChains(page.browser).send_keys("echo é$((6 * 7)) | tee typed; curl -s pypi.org; ls --color\n").perform()
    page.sees("é42", "index.html")
    page.inspect("terminal")
    ActionChains(page.browser).key_down(Keys.SHIFT).send_keys(Keys.ESCAPE).key_up(Keys.SHIFT).perform()
    assert page.browser.switch_to.active_element.text == "Close"

    page.click("Files")
    page.sees("typed", "src/")
    page.inspect("files")
    page.click("index.html")
    page.sees("<h1>Shop</h1>")
    page.downloads(tmp_path)
    page.click("Download")
    eventually(lambda: (saved := tmp_path / "index.html").exists() and saved.read_text() == "<h1>Shop</h1>\n", "it")

    page.click("Logs")
    page.sees("Serving HTTP")
    web.run("curl -s localhost:8000/live; timeout 1 sh -c 'while :; do :; done'")
    page.sees("GET /live")
    page.inspect("logs")
    page.click("Graphs")
    page.until(lambda: page.js("return document.querySelectorAll('.chart')[0].querySelector('rect')"), "a bar of CPU")
    page.inspect("graphs")

    page.click("Snapshots")
    page.click("Take a snapshot")
    page.type("Name", "not a name")
    page.click("Take a snapshot")
    page.find("dialog [role=alert]")
    page.type("Name", "clean")
    page.submit("Take a snapshot")
    page.sees("clean", "Restore")
    page.inspect("snapshots")

    page.click("Network")
    page.sees("pypi.org")
    page.inspect("network")
    page.click("Allow")
    page.submit("Allow")
    assert web.info().egress.allow == ["pypi.org"]

    def shells():
        return [each for each in web.processes.list() if each.terminal and not each.exited]

    assert len(shells()) == 1, "it lasts while other tabs are shown"
    page.open("workspaces")
    eventually(lambda: not shells(), "the shell to end with its page")


def test_builds_are_followed_and_a_reviewer_approves_a_release(cluster, acme, page, tmp_path):
    acme.environments.set("production", project="shop", public=True, rule=ReleaseRule(approvals=1))
    build = acme.builds.wait(acme.builds.create(tmp_path, project="shop", pipeline=PIPELINE))
    release = acme.releases.create(build, "production")
    acme.builds.wait(acme.builds.create(tmp_path, pipeline="steps: {lint: {run: 'echo no semicolon; exit 2'}}"),
                     check=False)
    page.sign_in(member(acme, "approver", "reviewer")).click("Builds")
    assert "Spend" not in page.text()
    page.sees("succeeded", "failed")
    page.inspect("builds")
    page.click(build.id)
    page.click("bundle")
    page.sees("bundled 1 page\n")
    page.inspect("build")
    page.click("Releases")
    page.sees("0 of 1")
    page.inspect("releases")
    page.click("Approve")
    page.submit("Approve")
    page.sees("serving")
    assert acme.releases.get(release).approvals[0].principal == "approver"


def test_finance_zooms_from_a_month_to_seconds_and_takes_downloads(cluster, acme, web, page, tmp_path):
    for model, tokens in ("small", 40_000), ("large", 9_000):
        made = acme.tasks.create("web", f"Tidy up with the {model} model", labels={"model": model},
                                 model_prices=ModelPrices(output=15))
        acme.tasks.report_tokens(made, output=tokens)
        acme.tasks.accept(acme.tasks.finish(made))
    page.sign_in(member(acme, "accountant", "finance")).sees("by the day", "shop", "search", "docs")
    assert "Workspaces" not in page.text()
    page.inspect("spend")
    page.choose("Group by", "A label")
    page.type("The label's key", "team", Keys.ENTER)
    page.sees("web", "data")
    page.open("spend?last=30d&by=label:team&project=docs").sees("$1.80, by the day")
    for period, total in ("hour", "$0.24"), ("minute", "$0.24"), ("second", "$0.006"):
        page.find("[role=application]").send_keys(Keys.END, Keys.ENTER)
        page.sees(f"{total}, by the {period}")
    page.find("[role=application]").send_keys(Keys.HOME)
    page.sees(":00 · $0.0001")
    page.inspect("spend-seconds")
    page.downloads(tmp_path)
    page.click("Download")
    page.submit("Download")
    rows = eventually(lambda: (saved := tmp_path / "usage.csv").exists() and list(csv.DictReader(saved.open())), "it")
    assert (len(rows), rows[0]["time"]) == (60, f"{day(1)}T10:39:00Z")
    page.click("Zoom out")
    page.sees("by the minute")

    page.open("compare?by=label:model").sees("$0.60", "$0.14", "model output 100%")
    page.inspect("compare")
    page.click("Budgets")
    page.click("Set a budget")
    for label, text in ("Name", "web-team"), ("Amount", "12.50"), ("Only this label", "team=web"):
        page.type(label, text)
    page.submit("Set a budget")
    page.sees("of $12.50", "team=web")
    page.inspect("budgets")
    page.click("Invoices")
    page.sees(LAST_MONTH)
    page.inspect("invoices")
    page.click("INV-000001")
    page.sees("Acme Ltd", f"{acme.invoices.get('INV-000001').total} USD")
    page.inspect("invoice")
    page.find("button.primary", "Download").click()
    eventually(lambda: (saved := tmp_path / "INV-000001.html").exists() and "Acme Ltd" in saved.read_text(), "it")


def test_an_operator_sees_nodes_the_queue_tenants_and_the_audit_log(cluster, acme, web, page):
    page.sign_in(cluster.cli("admin", "console", "--print").stdout.strip().partition("=")[2]).sees("n1", "CPU reserved")
    page.click("Cordon")
    page.sees("cordoned")
    page.inspect("nodes")
    with subprocess.Popen([BOTHY, "create", "patient"], env={**cluster.env, "BOTHY_TOKEN": cluster.acme}) as waiting:
        page.click("Queue")
        page.sees("workspace patient")
        page.inspect("queue")
        page.click("Nodes")
        page.click("Uncordon")
    assert waiting.returncode == 0

    page.click("Tenants")
    page.sees("of 20,000")
    page.inspect("tenants")
    page.click("Set quota")
    page.type("Memory", "1.5")
    page.inspect("quota")
    page.submit("Set quota")
    assert acme.tenants.get().quota == Quota(workspaces=20_000, memory_bytes=3 << 29)
    cluster.client().tenants.update("acme", quota=Quota())
    page.click("Audit log")
    page.sees("NodeService/Cordon", "TenantService/Update")
    assert page.text().index("TenantService/Update") < page.text().index("NodeService/Cordon")
    page.inspect("audit")
    page.click("Spend")
    page.sees("by the day", "acme")
    acme.tasks.create("patient", "Index the catalogue")
    page.click("Tasks")
    page.sees("Choose a tenant")
    page.type("Tenant", "acme", Keys.ENTER)
    page.sees("Index the catalogue")
    page.inspect("tasks")


def test_the_keyboard_alone_gets_about_and_a_theme_is_kept(cluster, acme, web, page):
    def tab_to(words):
        for _ in range(60):
            ActionChains(page.browser).send_keys(Keys.TAB).perform()
            if page.browser.switch_to.active_element.text == words:
                return ActionChains(page.browser).send_keys(Keys.ENTER).perform()
        raise AssertionError(f"Tab never reaches {words}")

    page.sign_in(cluster.acme)
    tab_to("Workspaces")
    page.sees("indexer")
    tab_to("Create")
    page.find("dialog[open] *")
    ActionChains(page.browser).send_keys("by-keys", Keys.ENTER).perform()
    page.sees("No port is exposed")
    tab_to("Delete")
    page.find("dialog[open] *")
    ActionChains(page.browser).send_keys(Keys.ESCAPE).perform()
    page.until(lambda: page.browser.switch_to.active_element.text == "Delete", "the keyboard to come back")
    assert acme.workspaces.get("by-keys")

    def background():
        return page.js("return getComputedStyle(document.documentElement).backgroundColor")

    light = background()
    page.choose("Theme", "Dark")
    page.open().sees("Projects")
    assert background() != light


def test_it_says_when_it_waits_fails_or_is_signed_out_and_recovers(cluster, acme, web, page):
    token = acme.tokens.mint()
    page.sign_in(token.secret).sees("shop")
    with stopped(cluster.pid("scheduler")):
        page.click("Workspaces")
        page.sees("Loading…")
    page.sees("indexer")
    page.browser.execute_cdp_cmd("Network.enable", {})
    page.browser.execute_cdp_cmd("Network.setBlockedURLs", {"urls": ["*/bothy.v1.*"]})
    page.sees("No answer from api.bothy.test", "indexer")
    page.inspect("error")
    page.browser.execute_cdp_cmd("Network.setBlockedURLs", {"urls": []})
    page.until(lambda: "No answer" not in page.text(), "it to try again by itself")
    page.open("workspaces/absent").sees("There is no workspace", "Try again")
    acme.tokens.revoke(token.secret)
    page.sees("Or give a token", "revoked")


def multiply(cluster, ws, count):
    """Restores a backup that has so many copies of a workspace, on a node that is away. So none is really made."""
    transaction, stored = (journal.load_internal_class("stored.proto", name)
                           for name in ("Transaction", "StoredWorkspace"))
    operator = cluster.client()
    stamp, _, rest = b"".join(operator.cluster.backup()).partition(b"\n")
    backup = transaction.FromString(rest[4:])
    (original,) = (change for change in backup.changes if change.key == ws.id)
    copy = stored.FromString(original.value)
    copy.placement.node = "away"
    copy.ClearField("custody")
    for number in range(count):
        copy.placement.id, copy.placement.name = f"{number:020}", f"many-{number:05}"
        backup.changes.add(kind=original.kind, key=copy.placement.id, value=copy.SerializeToString())
    packed = backup.SerializeToString()
    operator.cluster.restore(stamp + b"\n" + struct.pack("<I", zlib.crc32(packed)) + packed)


def test_a_list_of_10000_workspaces_stays_responsive(cluster, page):
    token = cluster.new_tenant()[1]
    multiply(cluster, cluster.client(token=token).workspaces.create(
        "many-09999", labels={"team": "web"}, resources=Resources(cpu_millicores=100),
        scheduling=Scheduling(on_node_loss="wait")), 9_999)

    def rows():
        return page.js("return document.querySelectorAll('tbody tr').length")

    page.sign_in(token).sees("9,999 lost")
    page.js("window.stalls = []; new PerformanceObserver((list) => stalls.push(...list.getEntries().map("
            "(each) => Math.round(each.duration)))).observe({type: 'longtask'})")
    began = time.monotonic()
    page.click("Workspaces")
    page.sees("many-00000")
    first = time.monotonic()
    page.sees("10,000 workspaces")
    whole = time.monotonic()
    for share, name in (0.5, "many-05000"), (1, "many-09999"), (0, "many-00000"):
        page.js("arguments[0].scrollTop = arguments[0].scrollHeight * arguments[1]", page.find(".table"), share)
        page.sees(name)
        assert rows() < 100, "the page holds only the rows near the view"
    page.type("Find", "many-0777")
    page.sees("10 of 10,000")
    assert rows() == 10
    print(f"first rows {first - began:.2f} s, all {whole - began:.2f} s, stalls in ms {page.js('return stalls')}")
    page.type("Find", "many")
    page.sees("10,000 workspaces")
    page.inspect("many")
