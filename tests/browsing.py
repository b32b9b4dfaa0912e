"""Real browsers on the chat page, and a proxy that can fail."""

import contextlib
import http.client
import http.server
import os
import shutil
import sys
import threading
from pathlib import Path
from types import SimpleNamespace

import pytest
from selenium import webdriver
from selenium.common.exceptions import StaleElementReferenceException, TimeoutException
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.support.wait import WebDriverWait

TOOLS = Path(sys.prefix, "browsers")  # docs/page.md installs geckodriver and axe-core here
AXE = TOOLS / "node_modules/axe-core/axe.min.js"
DESKTOP, PHONE = (1200, 760), (360, 700)


def _program(*names):
    path = os.pathsep.join([os.environ["PATH"], str(TOOLS / "bin")])
    found = next(filter(None, (shutil.which(name, path=path) for name in names)), None)
    return found or pytest.skip(f"the chat page is untested in this browser: no {names[0]} on PATH (see docs/page.md)")


def chromium():
    options = webdriver.ChromeOptions()
    options.binary_location, options.enable_bidi = _program("chromium", "chromium-browser"), True
    for flag in ("--headless", "--disable-gpu", "--disable-background-networking", "--disable-component-update"):
        options.add_argument(flag)
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        options.add_argument("--no-sandbox")  # it refuses to start as root otherwise
    return webdriver.Chrome(options, webdriver.ChromeService(_program("chromedriver")))


def firefox():
    options = webdriver.FirefoxOptions()
    options.binary_location, options.enable_bidi = _program("firefox-esr", "firefox"), True
    options.add_argument("--headless")
    return webdriver.Firefox(options, webdriver.FirefoxService(_program("geckodriver")))


class Page:
    """What a user does and sees. Every look waits for what it expects."""

    def __init__(self, driver):
        self.driver, self.run = driver, driver.execute_script

    def open(self, url, size=DESKTOP):
        """As a newcomer, with nothing stored."""
        self.resize(size)
        self.driver.get(f"{url}/style.css")
        self.run("sessionStorage.clear()")
        self.driver.get(url)

    def resize(self, size):
        """A window cannot be as narrow as a phone, but its viewport can."""
        width, height = size
        self.driver.browsing_context.set_viewport(self.driver.current_window_handle, {"width": width, "height": height})

    def until(self, condition, what):
        try:
            return WebDriverWait(self.driver, 30, 0.03, [StaleElementReferenceException]).until(lambda _: condition())
        except TimeoutException:
            pytest.fail(f"{what}. The page shows:\n{self.run('return document.body.innerText')}", pytrace=False)

    def see(self, selector, text=""):
        """The last visible element that matches and has this text."""
        script = """return [...document.querySelectorAll(arguments[0])]
            .findLast((e) => e.checkVisibility() && e.innerText.includes(arguments[1]))"""
        return self.until(lambda: self.run(script, selector, text), f"no {selector} with {text!r}")

    def texts(self, selector):
        return self.run("return [...document.querySelectorAll(arguments[0])].map((e) => e.textContent)", selector)

    def press(self, name):
        self.click("button", name)

    def click(self, selector, text=""):
        self.until(lambda: self.see(selector, text).click() is None, f"{selector} cannot be clicked")

    def send(self, message):
        self.see("#message").send_keys(message, Keys.ENTER)

    def ask(self, message):
        before = len(self.texts(".reply"))
        self.send(message)
        self.until(lambda: len(self.texts(".reply")) > before, f"no reply to {message!r}")
        return self.see(".reply")

    def upload(self, *files):
        self.driver.find_element(By.ID, "files").send_keys("\n".join(map(str, files)))

    def is_on_screen(self, element):
        script = """const box = arguments[0].getBoundingClientRect();
            return arguments[0].contains(document.elementFromPoint(box.x + box.width / 2, box.y + box.height / 2))"""
        return self.run(script, element)

    def stored(self):
        return self.run("return JSON.stringify([{...sessionStorage}, {...localStorage}, document.cookie])")

    def violations(self):
        """What axe-core finds, in the light scheme and in the dark one."""
        if not AXE.exists():
            pytest.skip("accessibility is unchecked: axe-core is not installed (see docs/page.md)")
        script = """return (async () => {
            const found = [];
            for (const scheme of ["light", "dark"]) {
                document.documentElement.style.colorScheme = scheme;
                const { violations } = await window.axe.run({ resultTypes: ["violations"] });
                found.push(...violations.map(({ id, nodes }) => `${scheme}: ${id}: ${nodes[0].html}`));
            }
            return found;
        })()"""
        if not self.run("return Boolean(window.axe)"):
            self.run(AXE.read_text(encoding="utf-8"))
        return self.run(script)


@contextlib.contextmanager
def proxying(server):
    """It answers the methods in `broken` with a 502 page, and holds POSTs and PUTs while `gate` is shut."""
    proxy = SimpleNamespace(broken=set(), gate=threading.Event())
    proxy.gate.set()

    class Handler(http.server.BaseHTTPRequestHandler):
        def forward(self):
            body = self.rfile.read(int(self.headers.get("content-length", 0)))
            if body:
                proxy.gate.wait(60)
            if self.command in proxy.broken:
                self.send_error(502)
                return
            with contextlib.closing(http.client.HTTPConnection("127.0.0.1", server.port)) as upstream:
                upstream.request(self.command, self.path, body, dict(self.headers))
                answer = upstream.getresponse()
                self.send_response_only(answer.status)
                for name, value in answer.getheaders():
                    self.send_header(name, value)
                with contextlib.suppress(ConnectionError):  # the page has given up
                    self.end_headers()
                    self.wfile.write(answer.read())

        do_GET = do_POST = do_PUT = do_DELETE = forward

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as listener:
        threading.Thread(target=listener.serve_forever, args=[0.02]).start()
        proxy.url = f"http://127.0.0.1:{listener.server_port}"
        try:
            yield proxy
        finally:
            proxy.gate.set()
            listener.shutdown()
