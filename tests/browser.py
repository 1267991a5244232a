"""A real Chromium, and in it the real Perfetto."""

import contextlib
import functools
import http.server
import os
import shutil
import threading

import pytest


@contextlib.contextmanager
def chromium():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if not program:
        pytest.skip("no Chromium; tools/test installs Debian's")
    from playwright.sync_api import sync_playwright

    # No name resolves, so that neither the browser nor a page reaches beyond loopback.
    flags = ["--no-sandbox", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=flags)


class _QuietFiles(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


@contextlib.contextmanager
def perfetto_address():
    if not os.environ.get("PERFETTO_UI"):
        pytest.skip("no Perfetto; tools/test installs it if micromamba or conda is there")
    files = functools.partial(_QuietFiles, directory=os.environ["PERFETTO_UI"])
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), files) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


_QUERY = """async sql => {
  const result = await globals.engines.values().next().value.query(sql);
  const rows = [];
  for (const row = result.iter({}); row.valid(); row.next())
    rows.push(result.columns().map(name => typeof row.get(name) == 'bigint'
                                           ? Number(row.get(name)) : row.get(name)));
  return rows;
}"""


class Perfetto:
    def __init__(self, page):
        self.page = page

    def open(self, address, path):
        self.page.goto(address)
        self.page.set_input_files("input.trace_file", path)
        return self.wait()

    def wait(self, seconds=120):
        ready = "() => window.globals?.state?.engine?.ready"
        self.page.wait_for_function(ready, timeout=1000 * seconds, polling=200)
        return self

    def query(self, sql):
        return [tuple(row) for row in self.page.evaluate(_QUERY, sql)]

    def errors(self):
        return self.query("select name, value from stats where severity != 'info' and value > 0")

    def slices_outside_their_parent(self):
        """Not on a track with torch.profiler's Python calls, which we copy as they are. Those may
        overlap, and an operator that is cut off takes its caller's end, before its own callee's."""
        return self.query("""
            select child.name, parent.name from slice child join slice parent
            on child.parent_id = parent.id where child.ts + child.dur > parent.ts + parent.dur
            and child.track_id not in
                (select track_id from slice where category = 'python_function')""")

    def flows(self):
        """Each as (from rank, its slice's name, to rank, its slice's name)."""
        rows = self.query("""
            select a.process_name, a.name, b.process_name, b.name from flow
            join (select slice.id, slice.name, process.name as process_name from slice
                  join thread_track on track_id = thread_track.id
                  join thread using (utid) join process using (upid)) a on a.id = slice_out
            join (select slice.id, slice.name, process.name as process_name from slice
                  join thread_track on track_id = thread_track.id
                  join thread using (utid) join process using (upid)) b on b.id = slice_in""")
        return [(int(a.split()[1]), out, int(b.split()[1]), into) for a, out, b, into in rows]
