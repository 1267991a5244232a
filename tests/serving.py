"""What the web page's tests share."""

import contextlib
import dataclasses
import http.client
import json
import re
import urllib.parse

from harness import wait_for

# No test may send a browser to the public Perfetto. Nothing is ever fetched from this one.
NO_PERFETTO = ["--perfetto", "http://127.0.0.1:1/"]
ON_ANY_PORT = ["--http", "0", *NO_PERFETTO]
# If it ever became markup, it would add an element and end a script. A host's name has 64 bytes.
MARKUP = "</script><img id=planted src=x onerror=alert(1)>"


@dataclasses.dataclass
class Response:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def text(self):
        return self.body.decode()


class Server:
    """The page whose address a process has printed."""

    def __init__(self, process):
        self.process = process
        process.wait_for_output("the page is at")
        self.url = re.findall(r"the page is at (\S+)", process.output)[-1]
        self.port = urllib.parse.urlsplit(self.url).port

    @property
    def token(self):
        return (self.process.log.parent / f"jobs/.hangscope-{self.port}.token").read_text()

    def at(self, path):
        return f"http://127.0.0.1:{self.port}{path}"

    def fetch(self, path, headers=None, method="GET"):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=180)
        with contextlib.closing(connection):
            connection.request(method, path, headers=headers or {})
            response = connection.getresponse()
            return Response(response.status, response.headers, response.read())

    def text(self, path):
        response = self.fetch(path)
        assert response.status == 200, response
        return response.text

    def api(self, path):
        return json.loads(self.text(f"/api/v1/{path}"))

    def wait_for_state(self, state):
        wait_for(lambda: self.api("summary")["state"] == state, f"the state {state}", seconds=180)
        return self

    def wait_for_ranks(self, count):
        wait_for(lambda: self.api("summary")["world_size"] == count, "the ranks")
        return self


def serve(site, *flags, **options):
    return Server(site.start("collector", "serve", *ON_ANY_PORT, *flags, **options))


def serve_simulation(site, ranks, *flags):
    """The server, with its broker's process as `broker`."""
    broker = site.broker()
    simulator = ["simulate-cluster", "--broker", broker.address, "--ranks", ranks, *flags]
    site.start(*simulator).wait_for_output("ready")
    server = serve(site, "--broker", broker.address, "--timeout", 60)
    server.broker = broker
    return server


@contextlib.contextmanager
def tab(browser, url, may_fail_to_load=False, **options):
    """A page that must have no error in its console, and must fetch nothing from elsewhere."""
    faults = []

    def on_message(message):
        excused = may_fail_to_load and message.text.startswith("Failed to load resource")
        if message.type in ("error", "warning") and not excused:
            faults.append(message.text)

    def on_request(request):
        if not request.url.startswith(("data:", url.split("?")[0].rpartition("/")[0])):
            faults.append(request.url)

    with browser.new_context(**{"viewport": {"width": 1280, "height": 860}} | options) as context:
        context.set_default_timeout(120_000)
        page = context.new_page()
        page.on("console", on_message)
        page.on("request", on_request)
        page.on("pageerror", lambda error: faults.append(error.stack))
        page.on("dialog", lambda dialog: (faults.append("a dialog"), dialog.dismiss()))
        page.goto(url)
        try:
            yield page
        finally:
            assert faults == []


def see(where, selector, text):
    """Waits for the first such element that holds the text."""
    found = where.locator(selector, has_text=text).first
    found.wait_for()
    return found


def go_to(page, view):
    page.get_by_role("link", name=view, exact=True).click()
    see(page, ".tabs [aria-current]", view)
