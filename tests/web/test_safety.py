"""Who may use the page, and that it never gets in the job's way."""

import concurrent.futures
import contextlib
import functools
import http.server
import json
import os
import re
import signal
import socket
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from broker.protocol_peer import Peer, zstd_frame
from harness import PARKED, Site, children, is_running, one_line, wait_for
from serving import NO_PERFETTO, ON_ANY_PORT, Server, see, serve, tab

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can be another user or host")
STATUS_OF = """
import http.client, sys
connection = http.client.HTTPConnection(sys.argv[1], int(sys.argv[2]))
connection.request("GET", sys.argv[3], headers={"Host": "localhost"})
print(connection.getresponse().status)
"""


def launch(site, *flags, rank=0, world_size=1, **options):
    env = {"RANK": rank, "WORLD_SIZE": world_size} | options.pop("env", {})
    command = ["--broker=127.0.0.1:0", *flags] if rank == 0 and world_size == 1 else flags
    job = site.start("hangscope", *command, "--", sys.executable, "-c", PARKED, env=env, **options)
    return job.wait_for_output("READY")


def status_of(host, port, path, prefix=(), **options):
    command = [*prefix, "/usr/bin/python3", "-c", STATUS_OF, host, str(port), path]
    return int(subprocess.check_output(command, **options))


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Site(tmp_path_factory.mktemp("safety")) as site:
        job = launch(site, *ON_ANY_PORT, "--allow-host", "Hub.example")
        yield Server(job).wait_for_ranks(1)


@contextlib.contextmanager
def local_server(handler):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as other:
        threading.Thread(target=other.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{other.server_port}"
        other.shutdown()


def test_it_listens_on_loopback_alone(server):
    rows = [line.split() for name in ("tcp", "tcp6") for line in Path("/proc/net", name).open()]
    listening = [row[1] for row in rows if row[3] == "0A" and row[1].endswith(f"{server.port:04X}")]
    assert listening == [f"0100007F:{server.port:04X}"]


@pytest.mark.parametrize("host", ["127.0.0.1", "::ffff:127.0.0.1"])
def test_its_own_user_needs_no_token(server, host):
    assert status_of(host, server.port, "/stacks") == 200


@needs_root
@pytest.mark.parametrize("path", ["/", "/stacks", "/metrics", "/api/v1/status", "/view/live"])
def test_another_user_needs_the_token(server, path):
    as_nobody = functools.partial(status_of, "127.0.0.1", server.port, user=65534, cwd="/")
    assert as_nobody(path) == as_nobody(f"{path}?token={server.token[:-1]}x") == 403
    assert as_nobody(f"{path}?token={server.token}") == 200


@needs_root
def test_another_address_needs_the_token_even_from_its_own_user(site):
    script = 'ip link set lo up && ip address add 10.9.9.9/32 dev lo && exec "$@"'
    program = [site.programs / "collector", "serve", "--broker=127.0.0.1:1", "--http=0.0.0.0:0"]
    if subprocess.run(["unshare", "--net", "ip", "link"], capture_output=True).returncode != 0:
        pytest.skip("cannot make a network namespace with `unshare` and `ip`")
    server = Server(site.start("/usr/bin/unshare", "--net", "sh", "-c", script, "sh", *program))
    inside = ["nsenter", "--net", f"--target={server.process.pid}"]
    assert status_of("10.9.9.9", server.port, "/", inside) == 403
    assert status_of("10.9.9.9", server.port, f"/?token={server.token}", inside) == 200
    assert status_of("127.0.0.1", server.port, "/", inside) == 200


def test_the_token_is_in_no_log_no_command_line_and_no_response(server):
    assert server.token not in server.process.output
    for pid in children(server.process.pid):
        assert server.token not in Path(f"/proc/{pid}/cmdline").read_text()
    response = server.fetch("/")
    assert server.token not in response.text + str(response.headers)
    refusal = server.fetch("/", {"X-Forwarded-For": "192.0.2.1"}).text
    file = Path(re.search(r"it is in (.+) on ", refusal)[1])
    assert (file.read_text(), file.stat().st_mode & 0o777) == (server.token, 0o600)


@pytest.mark.parametrize(
    ("headers", "without_token", "with_token"),
    [
        ({"Host": "localhost:8080"}, 200, 200),
        ({"Host": "[::1]:8080"}, 200, 200),
        ({"Host": "hub.example"}, 403, 200),
        ({"Host": "0.0.0.0"}, 403, 200),
        ({"Host": "other.example"}, 403, 403),
        ({"Host": "127.0.0.1.other.example"}, 403, 403),
        ({"Host": ""}, 403, 403),
        ({"X-Forwarded-For": "192.0.2.1"}, 403, 200),
        ({"Sec-Fetch-Site": "none"}, 200, 200),
        ({"Sec-Fetch-Site": "none", "Sec-Purpose": "prefetch"}, 403, 403),
        ({"Sec-Fetch-Site": "same-site"}, 403, 403),
        ({"Sec-Fetch-Site": "cross-site"}, 403, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403, 403),
        ({"Origin": "null"}, 403, 403),
        ({"Referer": "http://other.example/"}, 403, 403),
        ({"Host": "localhost:8080", "Origin": "http://localhost:8080"}, 200, 200),
    ],
)
def test_the_host_and_the_origin_are_checked(server, headers, without_token, with_token):
    bearer = {"Authorization": f"Bearer {server.token}"}
    assert server.fetch("/stacks", headers).status == without_token
    assert server.fetch("/stacks", headers | bearer).status == with_token


def test_another_sites_page_starts_no_request(server, browser, tmp_path):
    profile = server.at("/api/v1/profile")
    (tmp_path / "index.html").write_text(f"""
        <img src="{server.at("/profile")}"><iframe src="{server.at("/profile")}"></iframe>
        <form method="post" action="{profile}"><button>Send</button></form>""")
    files = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with local_server(files) as other_site, browser.new_context() as context:
        page = context.new_page()
        page.goto(other_site)
        for options in ({"mode": "no-cors"}, {"headers": {"X-Requested-With": "hangscope"}}):
            send = "([url, options]) => fetch(url, {method: 'POST', ...options}).catch(() => {})"
            page.evaluate(send, [profile, options])
        page.get_by_role("button").click()
        see(page, "body", "another site's page may not start a request")
    assert server.api("profile") == {"state": "none"}


def test_a_body_is_never_taken_for_a_request(server):
    body = "POST /api/v1/profile HTTP/1.1\r\nHost: localhost\r\n\r\n"
    head = f"POST / HTTP/1.1\r\nHost: localhost\r\nOrigin: null\r\nContent-Length: {len(body)}"
    with socket.create_connection(("127.0.0.1", server.port)) as client:
        client.sendall(f"{head}\r\n\r\n{body}".encode())
        with contextlib.suppress(ConnectionResetError):
            assert client.makefile().read().count("HTTP/1.1") == 1
    assert server.api("profile") == {"state": "none"}


def test_it_works_under_a_proxys_prefix(server, browser):
    class Proxy(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            headers = dict(self.headers) | {"X-Forwarded-For": "192.0.2.1"}
            del headers["Accept-Encoding"]
            answer = server.fetch(self.path.removeprefix("/user/me/proxy"), headers)
            self.send_response(answer.status if self.path.startswith("/user/me/proxy/") else 404)
            self.send_header("Content-Type", answer.headers["Content-Type"])
            self.end_headers()
            self.wfile.write(answer.body)

    with local_server(Proxy) as proxy:
        with tab(browser, f"{proxy}/user/me/proxy/?token={server.token}#stacks") as page:
            see(page, ".frame", "parked")
            page.get_by_role("link", name="Python Stack Traces").click()
            see(page, "pre", "parked")


@pytest.mark.parametrize(
    ("path", "status", "words"),
    [
        ("/profile?duration=nan", 400, "duration: 'nan' is not a number from 0.01 to 600"),
        ("/api/v1/stacks?ranks=3-1", 400, "write it like 0-3,8"),
        ("/api/v1/stacks?native=<b>", 400, "is not 0 or 1"),
        ("/api/v1/trace?id=7", 404, "no longer kept"),
        ("/incident?name=../.config/hangscope/key", 404, "no such incident"),
        ("/nothing", 404, "no such page"),
    ],
)
def test_bad_input_is_named(server, path, status, words):
    response = server.fetch(path)
    assert (response.status, words in response.text) == (status, True), response
    assert "html" not in response.headers["Content-Type"]


def test_many_clients_share_one_request_and_none_means_no_request(site):
    broker = site.broker()
    server = serve(site, "--broker", broker.address, "--timeout", 60)
    with Peer(broker.address, site.key) as agent, concurrent.futures.ThreadPoolExecutor(20) as pool:
        agent.join([0], 1)
        # Neither of these asks for a verdict.
        assert server.api("incidents") == {"incidents": []}
        assert agent.socket.poll(1500) == 0
        agent.send("heartbeat")
        agent.receive("echo")
        clients = [http.client.HTTPConnection("127.0.0.1", server.port) for _ in range(20)]
        for client in clients:
            client.request("GET", "/api/v1/stacks")
        answers = pool.map(lambda client: json.load(client.getresponse()), clients)
        request = agent.receive("request")
        assert agent.socket.poll(1000) == 0
        agent.answer(request, zstd_frame(b"\x90"))
        assert list(answers) == 20 * [{"groups": [], "unanswered": []}]
        assert agent.socket.poll(0) == 0


def test_a_rank_that_does_not_answer_costs_only_the_timeout(site):
    broker = site.broker()
    server = serve(site, "--broker", broker.address, "--timeout", 0.2)
    with Peer(broker.address, site.key) as agent:
        agent.join([0], 1)
        assert [item["ranks"] for item in server.api("stacks")["unanswered"]] == [[0]]
        assert agent.receive("request")["timeout_ms"] <= 200


def test_only_one_profile_is_taken_at_a_time(site):
    server = Server(launch(site, *ON_ANY_PORT)).wait_for_ranks(1)
    first, same, other = (
        server.fetch(f"/api/v1/profile?duration={seconds}", method="POST")
        for seconds in (90, 90, 1)
    )
    assert (first.status, same.status, other.status) == (202, 202, 409)
    assert json.loads(first.text)["id"] == json.loads(same.text)["id"]


def test_a_port_in_use_moves_the_page_and_the_job_runs(site):
    taken = Server(launch(site, *ON_ANY_PORT))
    job = launch(site, "--http", taken.port, *NO_PERFETTO)
    moved = Server(job)
    assert job.warnings == [
        f"hangscope: port {taken.port} is in use, so the page is at {moved.url}"
    ]
    assert moved.port != taken.port
    assert "parked" in moved.wait_for_ranks(1).text("/stacks")
    assert job.finish() == 0


@needs_root
def test_by_default_it_leaves_25999_to_pytorch(site):
    if subprocess.run(["unshare", "--net", "ip", "link"], capture_output=True).returncode != 0:
        pytest.skip("cannot make a network namespace with `unshare` and `ip`")
    del site.env["HANGSCOPE_HTTP"]
    job = [site.programs / "hangscope", "--", "cat"]
    script = 'ip link set lo up && exec "$@"'
    first = site.start("/usr/bin/unshare", "--net", "sh", "-c", script, "sh", *job)
    assert Server(first).url == "http://127.0.0.1:25998/"
    second = site.start("/usr/bin/nsenter", "--net", f"--target={first.pid}", *job)
    assert Server(second).port == 25997


def test_a_page_that_cannot_start_is_one_line(site):
    job = launch(site, *ON_ANY_PORT, env={"HANGSCOPE_HTTP_TOKEN": "short"})
    job.wait_for_output("HANGSCOPE_HTTP_TOKEN is too short")
    assert (job.finish(), len(job.output.splitlines())) == (0, 2)


def test_a_killed_page_comes_back_with_its_token_and_leaves_with_the_job(site):
    job = launch(site, "--no-watchdog", *ON_ANY_PORT)
    before = Server(job).token
    os.kill(job.child("collector"), signal.SIGKILL)
    job.wait_for_output("the page is at", 2)
    assert Server(job).wait_for_ranks(1).token == before
    page = job.child("collector")
    assert job.finish() == 0
    wait_for(lambda: not is_running(page), "the page to leave")


def test_launchers_on_one_host_share_a_page(site):
    flags = ["--broker", site.broker().address, *ON_ANY_PORT]
    env = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": 1}
    first = launch(site, *flags, world_size=2, env=env)
    server = Server(first)
    second = launch(site, *flags, rank=1, world_size=2, env=env)
    wait_for(lambda: len(server.api("status")["ranks"]) == 2, "both ranks")
    assert (second.finish(), second.warnings) == (0, [])


def test_a_starter_learns_where_it_listens(site):
    arguments = ["serve", "--broker=127.0.0.1:1", "--json", *ON_ANY_PORT]
    process = site.start("collector", *arguments, stdout=subprocess.PIPE)
    told = json.loads(process.popen.stdout.readline())
    server = Server(process)
    assert told == {"url": f"{server.url}?token={server.token}", "port": server.port}
    assert server.api("summary")["connected"] is False
    assert server.fetch("/stacks").status == 503


@pytest.mark.parametrize("flag", ["--http=65536", "--http=on", "--perfetto=javascript:x"])
def test_a_bad_flag_is_refused_before_the_job_starts(site, flag):
    assert flag.partition("=")[0] in one_line(site.run("hangscope", flag, "--", "echo", "ran"))
