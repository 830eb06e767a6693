"""Starts `weft serve` for a test."""

import contextlib
import http.client
import json
import os
import subprocess
import time
from urllib.parse import urlsplit

import openai

CPU = ["--device", "cpu", "--threads", "1"]


class Server:
    def __init__(self, process):
        self.process = process
        self.url = process.stdout.readline().strip()
        assert self.url, process.stderr.read()
        self.port = urlsplit(self.url).port
        self.client = openai.OpenAI(base_url=self.url, api_key="none", max_retries=0, timeout=120)

    def send(self, path, body=None, headers=None, method=None):
        """Starts a request, and returns its connection."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=120)
        data = json.dumps(body).encode() if isinstance(body, dict) else body
        connection.request(method or ("GET" if body is None else "POST"), path, data, headers or {})
        return connection

    def request(self, *arguments, **options):
        """The response, with its parsed body as `json`."""
        with contextlib.closing(self.send(*arguments, **options)) as connection:
            response = connection.getresponse()
            response.json = json.loads(response.read() or "null")
            return response

    def wait_for_load(self, replies):
        deadline = time.monotonic() + 60
        while self.request("/health").json["replies_in_progress"] != replies:
            assert time.monotonic() < deadline
            time.sleep(0.01)


@contextlib.contextmanager
def serve(weft, model, *flags, env=None):
    """The server must also end well when asked to."""
    command = [weft.binary, "serve", model, "--port", "0", *map(str, flags)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, text=True, env=os.environ | (env or {}), **pipes) as process:
        try:
            yield Server(process)
            process.terminate()
            assert process.wait(60) == 0, process.stderr.read()
        finally:
            process.kill()
