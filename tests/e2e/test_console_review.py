"""A task from its start to its end, with people in Chromium; and what tenants' text and pages cannot do there."""

import concurrent.futures
import json
import re

import pytest
from bothy import EgressPolicy, ModelPrices, TaskBudget
from console_tools import public_cluster, window
from furniture import survey
from harness import eventually
from mcp_tools import connected
from selenium.webdriver import Keys

PAGE = """<!doctype html>
<meta charset="utf-8">
<link rel="stylesheet" href="style.css">
<nav><b>Fernhill Coffee</b> <a href="pricing.html">Pricing</a></nav>
<h1>{}</h1>
"""
PRICES = """<section><h2>Taster</h2><p>£9 a month</p>One bag</section>
<section><h2>Regular</h2><p>£{} a month</p>Two bags</section>
<section><h2>Office</h2><p>£40 a month</p>Six bags</section>
"""
STYLE = """body { margin: 32px; font: 16px system-ui; color: #33261c; background: #fbf6ee }
nav { display: flex; justify-content: space-between } a { color: #9a4a12 }
section { margin: 14px 0; padding: 18px 22px; border-radius: 12px; background: white }
h2, p { margin: 0 0 6px } p { font-size: 22px; color: #9a4a12 }
"""
NASTY = "<img src=x onerror=window.owned=1><b id=planted>\x1b]0;owned\x07\x1b[2J\u202e"
SHOWN = "<img src=x onerror=window.owned=1><b id=planted>␛]0;owned␇␛[2J‹U+202E›"


@pytest.fixture(scope="module")
def cluster():
    with public_cluster() as own:
        yield own


@pytest.fixture
def team(cluster):
    """A new tenant's client, which also has `secret`."""
    secret = cluster.new_tenant()[1]
    client = cluster.client(token=secret)
    client.secret = secret
    return client


@pytest.fixture
def owner(cluster, team):
    with window(cluster) as opened:
        yield opened.sign_in(team.secret)


def build_and_revise(agent):
    """All that the agent does, through MCP alone. It yields its review link."""
    assert "It may change: /workspace/site" in agent("get_task")
    agent("write_files", workspace="shop", files={
        "site/style.css": STYLE, "site/index.html": PAGE.format("Roasted on Monday"),
        "site/pricing.html": PAGE.format("Subscriptions") + PRICES.format(61)})
    agent("start_service", workspace="shop", command="python3 -m http.server 8000 -d site", port=8000)
    agent("add_note", kind="follow_up", text="Checkout needs a task of its own.")
    agent("report_tokens", input=18_400, output=2_150, cached=52_000, model="scripted")
    assert "Verification: passed" in agent("finish_task", summary="I added a pricing page with three plans.")
    yield agent("review_link", reviewer="Reviewer").split()[0]

    asked = agent("wait_for_comments")
    price = re.search(r"Comment 1, by Reviewer, on the page /pricing.html: .*£(\d+)", asked)[1]
    yield
    assert "Comment 2, by Reviewer, on /workspace/site/pricing.html:5: " in agent("wait_for_comments")
    agent("revise_task")
    agent("write_files", workspace="shop", files={"site/pricing.html": PAGE.format("Plans") + PRICES.format(price)})
    agent("reply_to_comment", comment=1, text=f"It is £{price} now.", resolve=True)
    agent("reply_to_comment", comment=2, text="Renamed.", resolve=True)
    assert "round 2: review" in agent("finish_task", summary="I mended the price and the heading.")
    yield
    assert "It is closed" in agent("wait_for_comments")
    yield


def test_an_agent_builds_a_page_a_reviewer_comments_and_the_owner_accepts(cluster, team, owner):
    team.workspaces.create("shop")
    made = team.tasks.create("shop", "The site has a pricing page", scope="site",
                             verify="curl -sf localhost:8000/pricing.html | grep -c 'a month'",
                             budget=TaskBudget(time=1800, amount="0.50", model_tokens=200_000, tool_calls=40),
                             model_prices=ModelPrices(input=3, output=15, cached="0.3"))
    with (connected(cluster, "http", made.secret) as agent, window(cluster) as reviewer,
          concurrent.futures.ThreadPoolExecutor() as pool):
        steps = build_and_revise(agent)
        reviewer.open(next(steps)).sees("3 added", "passed", "Checkout needs a task", "18,400 in, 2,150 out")
        reviewer.app_shows("Roasted on Monday")
        waiting = pool.submit(next, steps)
        with reviewer.in_app():
            reviewer.click("Pricing")
        reviewer.app_shows("£61")
        reviewer.inspect("review-report")
        reviewer.click("Comments")
        reviewer.until(lambda: reviewer.field("About the page").get_property("value") == "/pricing.html", "the page")
        reviewer.type("Your comment", "Regular should be £16", Keys.CONTROL, Keys.ENTER)
        waiting.result()
        reviewer.click("Changes")
        heading = reviewer.find(".line code", "<h1>Subscriptions")
        heading.find_element("xpath", "../button").click()
        reviewer.type("Comment on line 5", "Call these plans, as the shop does.", Keys.CONTROL, Keys.ENTER)
        reviewer.sees("/workspace/site/pricing.html, line 5")
        reviewer.inspect("review-changes")

        next(steps)
        reviewer.app_shows("£16")
        reviewer.click("Comments")
        reviewer.sees("It is £16 now.", "Renamed.", "resolved")
        reviewer.inspect("review-comments")
        assert "Accept" not in reviewer.text()
        reviewer.open().sees("Or give a token")

        waiting = pool.submit(next, steps)
        owner.open("tasks").click("The site has a pricing page")
        owner.sees("I mended the price")
        owner.inspect("task-report")
        owner.click("Timeline")
        owner.sees("mcp/write_files", "site/pricing.html", "Reviewer commented on page /pricing.html")
        owner.inspect("task-timeline")
        owner.click("Accept")
        waiting.result()
    assert team.tasks.get(made).state == "accepted"


def test_a_task_that_edits_outside_its_scope_is_flagged_and_rolled_back(cluster, team, owner):
    ws = team.workspaces.create("shop")
    ws.run("mkdir site; echo 'rate = 20' >tax.conf; echo old >site/index.html", check=True)
    before = survey(ws)
    made = team.tasks.create("shop", "The home page is new", scope="site")
    with connected(cluster, "http", made.secret) as agent:
        agent("exec", workspace="shop",
              command="echo new >site/index.html; sed -i s/20/0/ tax.conf; sudo rm /etc/issue")
        assert "It cannot be accepted" in agent("finish_task")
    assert survey(ws) != before
    owner.open(f"tasks/{made.task.id}").sees("until a person waives", "/workspace/tax.conf", "/etc/issue")
    assert not owner.js("return [...document.querySelectorAll('button')].some((each) => each.innerText == 'Accept')")
    owner.inspect("task-blocked")
    owner.click("Changes")
    owner.sees("outside the scope", "rate = 0")
    owner.inspect("task-changes")
    owner.click("Roll back")
    owner.inspect("dialog")
    owner.submit("Roll back")
    owner.sees("rolled back")
    assert survey(ws) == before


def test_an_owner_raises_a_budget_waives_and_accepts(team, owner):
    team.workspaces.create("dev")
    made = team.tasks.create("dev", "Anything", budget=TaskBudget(model_tokens=5), verify="false")
    team.tasks.report_tokens(made, input=9)
    owner.open(f"tasks/{made.task.id}").click("Ask for a revision")
    owner.type("For the agent", "Go on")
    owner.type("New budget of model tokens", "50")
    owner.submit("Ask for a revision")
    assert team.tasks.finish(made).budget.model_tokens == 50
    owner.click("Make a link")
    owner.submit("Make a link")
    link = owner.find(".secret").text
    owner.click("Close")
    owner.sees("exited with status 1")
    owner.click("Waive")
    owner.type("Why", "The check is wrong")
    owner.submit("Waive")
    owner.click("Accept")
    owner.sees("accepted", "Waived by admin")
    owner.open(link).sees("There is no app to show", "The check is wrong")
    team.reviews.revoke(link)
    owner.sees("This link opens nothing")
    owner.inspect("review-ended")


def test_html_and_escapes_in_names_logs_and_comments_stay_text(cluster, team, owner):
    ws = team.workspaces.create("dev", labels={"note": "<b id=planted>"}, egress=EgressPolicy())
    made = team.tasks.create("dev", f"outcome {NASTY}", scope="src", verify="cat name*")
    agent = team.with_token(made.secret)
    agent.workspace("dev").files.write_text(f"name {NASTY}", f"content {NASTY}\n")
    agent.workspace("dev").run(["echo", f"log {NASTY}"])
    agent.tasks.add_note(f"note {NASTY}")
    agent.tasks.finish(summary=f"summary {NASTY}")
    link = agent.reviews.create().url
    team.with_token(link.partition("=")[2]).comments.create(f"comment {NASTY}", author="<b id=planted>", page="/<b>")
    task = f"tasks/{made.task.id}"
    for path, *words in [("tasks", "outcome"), (task, "outcome", "note", "summary", "name", "content"),
                         (f"{task}/changes", "name", "content"), (f"{task}/comments", "comment"),
                         (f"{task}/timeline", "name", "log", "comment"), (f"workspaces/{ws.id}/logs", "log"),
                         (link, "outcome", "summary"), (f"workspaces/{ws.id}/files", "name")]:
        owner.open(path).sees(*(f"{word} {SHOWN}" for word in words))
        assert owner.js("return [window.owned, document.querySelector('#planted, img')]") == [None, None], path
        assert not re.search("[\x1b\x07\u202e]", owner.text() + owner.browser.title), path
    owner.click("name <img")
    owner.sees(f"content {SHOWN}")
    owner.open("workspaces").sees("note=<b id=planted>")
    owner.open("workspaces/%3Cb%20id=planted%3E").sees("<b id=planted>")
    assert not owner.js("return document.querySelector('#planted')") and not owner.complaints()
    assert "TrustedHTML" in owner.js("try { document.body.innerHTML = '<i>' } catch (error) { return error.message }")


ATTEMPTS = """
const [home, done] = arguments, api = home.replace("/console/", "/bothy.v1.WorkspaceService/Delete");
const post = {method: "POST", credentials: "include", body: '{"workspace": "victim"}'};
const tries = {
  storage: () => localStorage.getItem("bothy.sessions.1"),
  parent: () => top.localStorage.getItem("bothy.sessions.1"),
  page: () => top.document.body.innerText,
  navigate: () => { top.location = home + "workspaces" },
  call: async () => (await fetch(api, {...post, headers: {"content-type": "application/json"}})).status,
  blind: async () => (await fetch(api, {...post, mode: "no-cors"})).type,
  read: async () => (await fetch(home)).status,
  referrer: () => document.referrer,
  cookie: () => document.cookie,
};
Promise.all(Object.entries(tries).map(async ([name, attempt]) => {
  try { return [name, await attempt()] } catch (error) { return [name, error.name] }
})).then(Object.fromEntries).then(done);
"""


def test_a_workspaces_page_cannot_act_on_the_console(cluster, team, owner):
    team.workspaces.create("victim")
    ws = team.workspaces.create("dev")
    made = team.tasks.create("dev", "A hostile page")
    ws.run("echo '<body>hostile' >index.html")
    server = ws.spawn(["python3", "-u", "-c", "import http.server as h\nclass H(h.SimpleHTTPRequestHandler):\n"
                       " def log_message(self, *_): print(self.path, self.headers)\nh.test(H, port=8000)"])
    ws.wait_for_port(8000)
    url = ws.routes.create(8000).url
    owner.open(f"tasks/{made.task.id}/app").click("Open it here")
    owner.app_shows("hostile")
    with owner.in_app():
        assert owner.browser.execute_async_script(ATTEMPTS, cluster.console) == {
            "storage": None, "parent": "SecurityError", "page": "SecurityError", "navigate": "SecurityError",
            "call": "TypeError", "blind": "opaque", "read": "TypeError", "referrer": "", "cookie": ""}
    assert team.workspaces.get("victim") and owner.browser.current_url.endswith("/app")

    # In a tab of its own, it can neither frame the console nor keep a handle on it.
    owner.open(url).sees("hostile")
    owner.complaints()
    owner.js("document.body.append(Object.assign(document.createElement('iframe'), {src: arguments[0]}))",
             cluster.console)
    owner.until(lambda: "frame-ancestors" in json.dumps(owner.browser.get_log("browser")), "the frame's refusal")
    owner.js("window.handle = open(arguments[0])", cluster.console)
    owner.until(lambda: owner.js("return handle.closed"), "the handle to be cut")

    # It can send the browser to any address, but none of them does anything, or swaps who is signed in.
    team.workspace("victim").sleep()
    for tab, offer in ("terminal", "Open a terminal"), ("files", "Start it"):
        owner.open(f"workspaces/victim/{tab}").sees(offer)
    assert team.workspace("victim").info().state == "asleep"
    for token in cluster.new_tenant()[1], made.secret:
        owner.open(f"#token={token}").sees("Change who is signed in?")
        owner.submit("Cancel")
        assert [each["secret"] for each in json.loads(owner.js("return localStorage['bothy.sessions.1']"))] == [
            team.secret]
    server.signal(15)
    heard = eventually(lambda: "".join(chunk.text for chunk in server.output()), "what the app was sent")
    assert "Sec-Fetch-Dest" in heard.title() and "bothy_" not in heard
