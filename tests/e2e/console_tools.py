"""The console in Chromium, used as a person uses it: by the words on the page."""

import contextlib
import os
from pathlib import Path

from conftest import temporary_cluster
from edge_tools import configure, edge_folder
from harness import ROOT, eventually
from selenium.common.exceptions import WebDriverException
from web_tools import Certificate, chromium

# The console and the apps are one site here, which is the harder case.
CERTIFICATE = Certificate("all", "api.bothy.test", "*.apps.bothy.test")
DESK, PHONE = (1280, 800), (390, 780)
LATEST = """
const [selector, words] = arguments, within = document.querySelector("dialog[open]") ?? document;
const named = (each) => (each.ariaLabel ?? (each.matches("label") ? each.firstChild : each).textContent).trim();
return [...within.querySelectorAll(selector)].find((each) => each.checkVisibility() && named(each).startsWith(words));
"""


@contextlib.contextmanager
def public_cluster(**scheduler_settings):
    """It also has `console`, the URL of that."""
    with temporary_cluster(nodes=1) as own:
        api, domain = f"https://api.bothy.test:{own.up().port}", f"apps.bothy.test:{own.port}"
        configure(own, "scheduler", workspace_domain=domain, api_url=api, **scheduler_settings)
        configure(own, "edge", workspace_domain=domain,
                  certificate_dir=CERTIFICATE.save(edge_folder(own, "own") / "all.pem").parent)
        own.down()
        own.console = f"{api}/console/"
        yield own.up()


class Window:
    def __init__(self, cluster, browser):
        self.cluster, self.browser, self.js = cluster, browser, browser.execute_script
        self.resize(DESK)

    def resize(self, size):
        self.browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", {
            "width": size[0], "height": size[1], "deviceScaleFactor": 1, "mobile": False})

    def prefer(self, scheme):
        self.browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {
            "features": [{"name": "prefers-color-scheme", "value": scheme}]})

    def open(self, path=""):
        self.browser.get(path if "://" in path else self.cluster.console + path)
        return self

    def sign_in(self, token):
        self.open(f"#token={token}").sees("Sign out")
        return self

    def until(self, probe, what, seconds=30):
        def settled():
            with contextlib.suppress(WebDriverException):  # The page, or the element, is being replaced.
                return probe()

        try:
            return eventually(settled, what, seconds)
        except AssertionError as error:
            raise AssertionError(f"{error}; the page says {self.text()[:3000]!r}") from None

    def text(self):
        return self.js("return document.body.innerText")

    def sees(self, *texts):
        self.until(lambda: all(text in self.text() for text in texts), f"the page to say {texts}")

    def find(self, selector, words=""):
        return self.until(lambda: self.js(LATEST, selector, words), f"{selector} {words!r}")

    def click(self, words):
        self.until(lambda: (found := self.js(LATEST, "a, button, summary", words)) and not found.click(),
                   f"a click on {words!r}")

    def field(self, label):
        return self.js("return arguments[0].control", self.find("label", label))

    def type(self, label, *keys):
        field = self.field(label)
        field.clear()
        field.send_keys(*keys)

    def choose(self, label, option):
        next(each for each in self.field(label).find_elements("tag name", "option") if option in each.text).click()

    def submit(self, words):
        """The button of the open dialog."""
        self.find("dialog[open] *")
        self.click(words)
        self.until(lambda: not self.js("return document.querySelector('dialog[open] form')"), "the dialog to close")

    @contextlib.contextmanager
    def in_app(self):
        self.browser.switch_to.frame(self.find("iframe"))
        try:
            yield
        finally:
            self.browser.switch_to.default_content()

    def app_shows(self, text):
        def shows():
            with self.in_app():
                return text in self.text()

        self.until(shows, f"the app to say {text!r}")

    def downloads(self, folder):
        self.browser.execute_cdp_cmd("Browser.setDownloadBehavior", {"behavior": "allow", "downloadPath": str(folder)})

    def complaints(self):
        """What the browser logged as an error. A refused call is the page's to show."""
        return [entry["message"] for entry in self.browser.get_log("browser")
                if entry["level"] == "SEVERE" and entry["source"] != "network"]

    def barriers(self):
        """What axe finds against WCAG 2.2 AA."""
        if not self.js("return window.axe !== undefined"):
            self.js((ROOT / "tests/node_modules/axe-core/axe.min.js").read_text())
        return self.browser.execute_async_script("""
            axe.run({runOnly: ["wcag2a", "wcag2aa", "wcag21aa", "wcag22aa"], iframes: false, preload: false}).then(
                ({violations}) => violations.map(({id, nodes}) => `${id}: ${nodes[0].html} ${nodes[0].failureSummary}`),
                String).then(arguments[0])""")

    def inspect(self, name):
        """On a desk in the light, and on a phone in the dark. BOTHY_SCREENSHOTS names a directory for the pictures."""
        for size, scheme in (PHONE, "dark"), (DESK, "light"):
            self.resize(size)
            self.prefer(scheme)
            self.browser.execute_async_script("requestAnimationFrame(() => setTimeout(arguments[0], 50))")
            if folder := os.environ.get("BOTHY_SCREENSHOTS"):
                self.browser.save_screenshot(str(Path(folder, f"{name}-{scheme}.png")))
            assert self.js("return document.documentElement.scrollWidth") <= size[0], f"{name} is too wide for {size}"
            assert not self.barriers(), name
        assert not self.complaints(), name


@contextlib.contextmanager
def window(cluster, *pins):
    with chromium(CERTIFICATE.pin, *pins) as browser:
        yield Window(cluster, browser)
