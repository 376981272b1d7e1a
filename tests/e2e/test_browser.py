"""Real apps and private previews in Chromium, on a domain that no development server knows, as in production."""

import http.server
import json
import ssl
import threading

import pytest
from bothy import Resources
from conftest import temporary_cluster
from edge_tools import configure, edge_folder, reconfigure_edge
from harness import eventually
from selenium.common.exceptions import WebDriverException
from web_tools import Certificate, chromium, install_apps, start_streams

DOMAIN = "previews.test"
CERTIFICATE = Certificate("all", f"*.{DOMAIN}", "operator.test", "stranger.test", "api.test")
PORT = 8000


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """The port of a server of blank pages, which is both the operator's site and a stranger's."""
    class Blank(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Type: text/html\r\nContent-Length: 6\r\n\r\n<body>")

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(CERTIFICATE.save(tmp_path_factory.mktemp("site") / "all.pem"))
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Blank) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server.server_port
        server.shutdown()


@pytest.fixture(scope="module")
def cluster(site):
    with temporary_cluster(nodes=1) as own:
        domain = f"{DOMAIN}:{own.up().port}"
        configure(own, "scheduler", workspace_domain=domain)
        own.restart("scheduler")
        reconfigure_edge(own, workspace_domain=domain, api_origins=[f"https://operator.test:{site}"],
                         certificate_dir=CERTIFICATE.save(edge_folder(own, "own") / "all.pem").parent)
        yield own


@pytest.fixture(scope="module")
def client(cluster):
    return cluster.client()


@pytest.fixture(scope="module")
def apps(client):
    ws = client.workspaces.create("apps", resources=Resources(cpu_millicores=2000, memory_bytes=3 << 30))
    install_apps(ws)
    return ws


@pytest.fixture(scope="module")
def pair(client):
    """Two workspaces that run streams.mjs, each with its private route's URL."""
    first = client.workspaces.create("first")
    start_streams(first)
    second = first.fork("second")
    second.spawn("node streams.mjs")
    second.wait_for_port(8003)
    return [(ws, ws.routes.create(PORT).url) for ws in (first, second)]


@pytest.fixture
def browser():
    with chromium(CERTIFICATE.pin) as started:
        yield started


def await_text(browser, selector, expected, seconds=30):
    def text():
        try:
            return browser.execute_script("return document.querySelector(arguments[0])?.textContent", selector)
        except WebDriverException:  # The page is being replaced.
            return None

    try:
        eventually(lambda: text() == expected, f"{selector} to say {expected!r}", seconds)
    except AssertionError as error:
        raise AssertionError(f"{error}; the page is {browser.page_source[:3000]}") from None


def promised(browser, promise):
    return browser.execute_async_script(f"({promise}).then(arguments[0], (error) => arguments[0](error.name))")


def websocket(browser, url):
    return promised(browser, f"""new Promise((done) => {{
        const socket = new WebSocket("{url.replace("https", "wss")}");
        socket.onmessage = (event) => done(event.data);
        socket.onerror = () => done("refused");
    }})""")


def enter_frame(browser, url):
    browser.execute_script("document.body.append(Object.assign(document.createElement('iframe'), {src: arguments[0]}))",
                           url)
    browser.switch_to.frame(browser.find_elements("tag name", "iframe")[-1])


def test_vite_reloads_a_module_in_place(apps, browser):
    server = apps.spawn("npx vite", cwd="/workspace/vite")
    apps.wait_for_port(5173)
    apps.routes.create(5173)
    browser.get(apps.shares.create(5173).url)
    await_text(browser, "h1", "before")
    browser.execute_script("window.survived = true")
    eventually(lambda: "[vite] connected" in json.dumps(browser.get_log("browser")), "the hot reload's WebSocket")
    apps.run("sed -i s/before/after/ vite/main.js", check=True)
    await_text(browser, "h1", "after")
    assert browser.execute_script("return window.survived") and "bothy_share" not in browser.current_url
    server.signal(15)


def test_next_runs_a_server_action_and_refreshes_in_place(apps, browser):
    server = apps.spawn("npx next dev", cwd="/workspace/next")
    apps.wait_for_port(3000)
    apps.routes.create(3000, name="next")
    browser.get(apps.shares.create("next").url)
    await_text(browser, "button", "ready", 120)
    browser.find_element("tag name", "button").click()
    await_text(browser, "button", "served by apps", 60)
    apps.run("sed -i s/before/after/ next/app/page.js", check=True)
    await_text(browser, "h1", "after", 60)
    await_text(browser, "button", "served by apps")
    assert "Blocked" not in "".join(chunk.text for chunk in server.output())
    server.signal(15)


def test_a_private_preview_works_in_a_frame_with_third_party_cookies_blocked(site, pair, browser):
    ws, url = pair[0]
    browser.get(f"https://operator.test:{site}")
    enter_frame(browser, ws.shares.create(PORT, path="/page#part").url)
    await_text(browser, "#cookies", "none")
    assert browser.execute_script("return location.href") == f"{url}/page#part"
    browser.execute_script("document.cookie = 'plain=1; SameSite=None; Secure'")
    assert browser.execute_script("return document.cookie") == ""  # So they really are blocked.
    assert promised(browser, "fetch('/echo', {method: 'POST', body: 'x'}).then((answer) => answer.text())") == "x"
    assert "cookie" not in json.loads(websocket(browser, url))

    browser.get(f"https://stranger.test:{site}")
    enter_frame(browser, f"{url}/page")
    await_text(browser, "h1", "This preview is private")


def test_one_workspaces_page_can_neither_use_nor_overwrite_anothers_cookie(client, pair, browser):
    (victim, target), (prying, _) = pair
    victim.routes.create(PORT, name="victim")
    target = target.replace(f"{PORT}-{victim.id}", "victim")
    for link in (victim.shares.create("victim", path="/page"), prying.shares.create(PORT, path="/page")):
        browser.get(link.url)
        await_text(browser, "h1", "The app")
    for method in ("GET", "POST"):
        promised(browser, f"fetch('{target}/pried', {{method: '{method}', mode: 'no-cors', credentials: 'include'}})"
                          ".then(() => 0)")
    assert websocket(browser, f"{target}/pried") == "refused"
    enter_frame(browser, f"{target}/pried")
    await_text(browser, "h1", "This preview is private")
    browser.switch_to.default_content()

    def pried():
        return [visit.reason for visit in client.visits.list(route="victim") if visit.path == "/pried"]

    eventually(lambda: len(pried()) >= 4, "the attempts to be logged")
    assert set(pried()) == {"CROSS_ORIGIN"}

    for name in ("__Host-bothy", "__host-bothy", "=__Host-bothy", "\\u2000__Host-bothy"):
        for rest in ("", "; Partitioned"):
            browser.execute_script(f"document.cookie = '{name}=x; Domain={DOMAIN}; Path=/page; Secure{rest}'")
    browser.get(f"{target}/page")
    await_text(browser, "h1", "The app")


def test_a_page_that_sends_the_browser_to_a_private_preview_needs_the_persons_click(pair, browser):
    (victim, target), (prying, _) = pair
    for ws in (victim, prying):
        browser.get(ws.shares.create(PORT, path="/page").url)
    browser.execute_cdp_cmd("Runtime.evaluate", {"expression": f"location = '{target}/page'", "userGesture": False})
    await_text(browser, "h1", "Open this private preview?")
    browser.find_element("link text", "Continue").click()
    await_text(browser, "h1", "The app")


def test_only_a_listed_origin_may_call_the_api(cluster, site, browser):
    def call(token):
        return promised(browser, f"""fetch("https://api.test:{cluster.port}/bothy.v1.WorkspaceService/List", {{
            method: "POST", body: "{{}}",
            headers: {{"content-type": "application/json", authorization: "Bearer {token}"}}
        }}).then((answer) => [answer.status, answer.headers.get("bothy-reason")])""")

    browser.get(f"https://operator.test:{site}")
    assert (call(cluster.token), call("wrong")) == ([200, None], [401, "UNAUTHENTICATED"])
    browser.get(f"https://stranger.test:{site}")
    assert call(cluster.token) == "TypeError"
