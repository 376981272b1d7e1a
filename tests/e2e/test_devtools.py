"""BrowserService: Chromium in a workspace, driven by Playwright and taking screenshots."""

import base64
import json
import re

import bothy
import pytest
from bothy import errors
from edge_tools import fetch
from harness import ROOT, run, unique
from mcp_tools import connected
from test_code import MIB, size_of

NODE_TESTS = ROOT / "tests/e2e/node"
PAGE = """<!doctype html><meta charset=utf-8><title>Café</title><body style="height: 2000px; margin: 0">
<button onclick="socket.readyState ? show() : socket.onopen = show">go</button><output></output><img src=missing.png>
<script>
const socket = new WebSocket(`wss://${location.host}/`), said = new Promise((resolve) => socket.onmessage = resolve);
const show = async () => document.querySelector("output").textContent =
  `${(await said).data} ${await (await fetch("/", { method: "POST", body: "x".repeat(1e5) })).text()}`;
console.error("it says", 42); alert("closed for us"); setTimeout(() => document.body.id = "late", 1500); absent();
</script>"""
APP = """
const [http, crypto, fs] = ["http", "crypto", "fs"].map(require);
http.createServer(async (request, response) => {
  let size = 0;
  for await (const part of request) size += part.length;
  response.writeHead(request.url === "/" ? 200 : 404, { "content-type": "text/html" });
  response.end(size ? `${size} ${request.headers.host}` : request.url === "/" ? fs.readFileSync("page.html") : "none");
}).on("upgrade", ({ headers }, socket) => {
  const accept = crypto.hash("sha1", headers["sec-websocket-key"] + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11", "base64");
  socket.on("error", () => {}).write("HTTP/1.1 101 OK\\r\\nUpgrade: websocket\\r\\nConnection: Upgrade\\r\\n" +
    `Sec-WebSocket-Accept: ${accept}\\r\\n\\r\\n\\x81\\x05hello`, "latin1");
}).listen(3000, "127.0.0.1");"""


def serve(workspace):
    workspace.files.write_text("page.html", PAGE)
    workspace.services.create("app", ["node", "-e", APP], readiness=bothy.Readiness(port=3000))
    return workspace.routes.create(3000).url


@pytest.fixture(scope="module")
def project():
    return unique("project")


@pytest.fixture(scope="module")
def app(client, project):
    with client.sandbox(project=project) as made:
        made.url = serve(made)
        yield made


@pytest.fixture(scope="module")
def web(client, project):
    with client.sandbox(project=project, image="browser", egress=bothy.EgressPolicy(allow=["project"]),
                        resources=bothy.Resources(memory_bytes=1536 * MIB, cpu_millicores=2000)) as made:
        yield made


def playwright(cluster, *urls, **options):
    return run("node", "-r", NODE_TESTS / "localhost.cjs", NODE_TESTS / "playwright.mjs", *urls,
               env={**cluster.env, "NODE_EXTRA_CA_CERTS": cluster.ca}, timeout=120, **options)


def test_playwright_drives_it_to_a_private_route_and_nobody_else_can(cluster, app, web):
    web.routes.create("all", public=True)
    devtools = web.browser.open(lifetime=600)
    assert fetch(cluster, app.url).status == 401
    assert playwright(cluster, devtools.url, app.url).stdout == "hello 100000 localhost:3000\n"
    bare = devtools.url.partition("?")[0]
    assert cluster.cli("browser", "open", web.name).stdout.startswith(f"{bare}?")  # The same browser.
    assert fetch(cluster, bare.replace("wss:", "https:")).status == 401
    web.shares.revoke(devtools.share_id)
    assert "401" in playwright(cluster, devtools.url, app.url, check=False).stderr


def test_a_screenshot_has_the_pages_errors(app, web):
    shot = web.browser.screenshot(app.url)
    assert (size_of(shot.png), shot.status, shot.title, shot.url) == ((1280, 720), 200, "Café", f"{app.url}/")
    for part in "it says 42", "ReferenceError: absent is not defined", f"404 (Not Found) {app.url}/missing.png":
        assert len([error for error in shot.errors if part in error]) == 1, shot.errors
    assert len(shot.errors) == 3 and web.run("ls -d /tmp/bothy-browser-* | wc -l").stdout in ("0\n", "1\n")


def test_a_named_route_a_whole_page_and_a_wait(cluster, app, web, tmp_path):
    url = app.routes.create(3000, name=unique("shop")).url
    printed = cluster.cli("browser", "screenshot", web.name, url, "--width", 390, "--full-page", "--wait-for", "#late",
                          "-o", tmp_path / "a.png").stdout
    assert size_of((tmp_path / "a.png").read_bytes()) == (390, 2000)
    assert "Café" in printed and "it says 42" in printed and "bothy:" not in printed
    assert web.browser.screenshot(url, wait_for="#never",
                                  timeout=3).errors[-1] == "bothy: after 3s nothing matched #never"


def test_another_projects_route_and_the_internet_stay_closed(ws, web):
    assert web.browser.screenshot(serve(ws)).status == 502
    with pytest.raises(errors.FailedPrecondition, match="ERR_(NAME_NOT_RESOLVED|INTERNET_DISCONNECTED).*egress policy"):
        web.browser.screenshot("https://api.test/")


def test_mistakes_are_named(app, web):
    for options in {"url": "no-scheme"}, {"url": app.url, "width_pixels": 5000}, {"url": app.url, "wait_for": "<"}:
        with pytest.raises(errors.InvalidArgument):
            web.browser.screenshot(**options)
    with pytest.raises(errors.CommandNotFound, match="use the image `browser`"):
        app.browser.open()
    assert 9222 not in [route.port for route in app.routes.list()]


def test_mcp_looks_at_an_app_whose_workspace_has_no_browser(cluster, app, project):
    with connected(cluster, "http") as agent:
        text, picture = agent.result("screenshot", workspace=app.name, port=3000, width=390)["content"]
        agent("delete_workspace", workspace=f"browser-{project}")
    assert size_of(base64.b64decode(picture["data"])) == (390, 720)
    assert text["text"].startswith('HTTP 200, with the title "Café", and 3 errors.')


def test_the_manuals_example_runs(cluster, app, web, tmp_path):
    example = re.search(r"```js\n(.*?)```", (ROOT / "docs/browser.md").read_text(), re.DOTALL)[1]
    example = example.replace('"playwright-core"', json.dumps(f"{ROOT}/tests/node_modules/playwright-core/index.mjs"))
    env = {"NODE_EXTRA_CA_CERTS": cluster.ca, "DEVTOOLS": web.browser.open().url, "APP": app.url}
    assert run("node", "-r", NODE_TESTS / "localhost.cjs", "--input-type=module", "-e", example,
               env={**cluster.env, **env}).stdout == "Café\n"
