"""Runs a job in a fresh headless Chromium, which page/main.js reports back from."""

import json
import mimetypes
import os
import re
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from queue import Empty, Queue
from typing import Any

from jobs import Job

FLAGS = [
    "--headless",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--enable-logging=stderr",
    "--remote-debugging-port=0",  # without it, headless Chromium leaves once the page has loaded
    "--enable-unsafe-webgpu",
    "--disable-dawn-features=timestamp_quantization",
]


class PageServer(ThreadingHTTPServer):
    def __init__(self, files: dict[str, Path]) -> None:
        super().__init__(("127.0.0.1", 0), PageHandler)
        self.files = files
        self.messages: Queue[tuple[str, Any]] = Queue()


class PageHandler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: PageServer

    def reply(self, status: int, headers: dict[str, str]) -> None:
        self.send_response(status)
        # Isolation gives the peers their threads, and everyone a fine clock.
        isolation = {"Cross-Origin-Opener-Policy": "same-origin", "Cross-Origin-Embedder-Policy": "require-corp"}
        for name, value in ({"Content-Length": "0"} | isolation | headers).items():
            self.send_header(name, value)
        self.end_headers()

    def do_GET(self) -> None:
        path = self.server.files.get(self.path)
        if not path:
            return self.reply(404, {})
        size = path.stat().st_size
        start, end = 0, size
        headers = {
            "Content-Type": mimetypes.guess_type(path)[0] or "application/octet-stream",
            "Cache-Control": "no-store",
            "ETag": '"1"',
        }
        if wanted := re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", "")):
            start, end = int(wanted[1]), min(size, int(wanted[2]) + 1)
            headers["Content-Range"] = f"bytes {start}-{end - 1}/{size}"
        self.reply(206 if wanted else 200, headers | {"Content-Length": str(end - start)})
        with path.open("rb") as file:
            self.connection.sendfile(file, start, end - start)

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"]))
        is_json = self.headers.get_content_type() == "application/json"
        self.server.messages.put((self.path[1:], json.loads(body) if is_json else body))
        self.reply(200, {})

    def handle(self) -> None:
        with suppress(ConnectionError):  # the browser is killed after each job
            super().handle()

    def log_message(self, *_: Any) -> None:
        pass


@dataclass
class Browser:
    chromium: Path
    flags: list[str]
    folders: dict[str, Path]  # by the first part of their URLs

    def run(self, job: Job, inputs: list[Path], timeout_s: float) -> Iterator[tuple[str, Any]]:
        settings = asdict(job) | {"files": [path.name for path in inputs], "checkTokens": job.check_tokens}
        return self.visit("index.html", settings, inputs, timeout_s)

    def visit(self, page: str, settings: Any, inputs: list[Path], timeout_s: float) -> Iterator[tuple[str, Any]]:
        """The page's findings as they come, so that a later hang loses none."""
        files = {f"/model/{path.name}": path for path in inputs}
        for prefix, folder in self.folders.items():
            files |= {f"/{prefix}/{path.relative_to(folder).as_posix()}": path for path in folder.rglob("*.*")}
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch, PageServer(files) as server:
            files["/job.json"] = Path(scratch, "job.json")
            files["/job.json"].write_text(json.dumps(settings))
            threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
            deadline = time.monotonic() + timeout_s
            try:
                with self._open(f"http://127.0.0.1:{server.server_port}/page/{page}", Path(scratch)):
                    while (message := server.messages.get(timeout=max(0, deadline - time.monotonic())))[0] != "done":
                        yield message
            except Empty:
                log = Path(scratch, "log").read_text(errors="replace")[-800:]
                raise RuntimeError(f"no result in {timeout_s:g} s. Chromium's last words:\n{log}") from None
            finally:
                server.shutdown()

    @contextmanager
    def _open(self, url: str, scratch: Path) -> Iterator[None]:
        sandbox = ["--no-sandbox"] if os.geteuid() == 0 else []  # Chromium refuses to sandbox root
        command = [str(self.chromium), *FLAGS, *sandbox, *self.flags, f"--user-data-dir={scratch / 'profile'}", url]
        with (scratch / "log").open("w") as log:
            process = subprocess.Popen(command, stdout=log, stderr=log, start_new_session=True)
        try:
            yield
        finally:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()
