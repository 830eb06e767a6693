#!/usr/bin/env python3
"""Times `weft serve` by a client's wall clock: one stream, eight, and constrained replies, also in Chromium."""

import argparse
import json
import re
import shlex
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.request import ProxyHandler, build_opener

from browser import Browser
from jobs import Job

ROOT = Path(__file__).resolve().parents[1]
HTTP = build_opener(ProxyHandler({}))
Json = dict[str, Any]
Timed = tuple[float, Json]

PROMPT_TOKENS = 64
TEXT = {"type": "string", "maxLength": 200}
PATTERN = r"([A-Z]{2}-[0-9]{3}; ){8}"


def record(**properties: Json) -> Json:
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


def follows(schema: Json) -> Json:
    return {"response_format": {"type": "json_schema", "json_schema": {"name": "reply", "schema": schema}}}


# No prompt shows its constraint, so the model has to be steered to every key.
QUESTION = "Describe three cities in JSON."
CITY = record(name=TEXT, population={"type": "integer", "maximum": 10**8}, coastal={"type": "boolean"}, about=TEXT)
CASES: dict[str, Json] = {
    "unconstrained": {"ignore_eos": True},
    "any_object": {"response_format": {"type": "json_object"}},
    "records": follows(record(cities={"type": "array", "items": CITY, "minItems": 3, "maxItems": 3})),
    "prose_fields": follows(record(title=TEXT, summary=TEXT, history=TEXT)),
    "tool_call": {"tools": [{"type": "function", "function": {"name": "add_city", "parameters": CITY}}]}
    | {"tool_choice": "required"},
    "unrelated_regex": {"response_format": {"type": "regex", "regex": PATTERN}},
}


@contextmanager
def serving(arguments: argparse.Namespace) -> Iterator[str]:
    command = [arguments.weft, "serve", arguments.model, "--port", "0", "--device", arguments.device]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout
            yield process.stdout.readline().strip()
        finally:
            process.terminate()


def total_rate(url: str, streams: int, tokens: int) -> tuple[float, float]:
    """Tokens/s from sending the requests until the last has ended, and from the first token on."""

    def stream(index: int) -> list[float]:
        prompt = [300 + (index + 7 * i) % 80 for i in range(PROMPT_TOKENS)]
        request = {"prompt": prompt, "max_tokens": tokens, "temperature": 0, "ignore_eos": True, "cache_prompt": False}
        request |= {"stream": True, "stream_options": {"include_usage": True}}
        with HTTP.open(f"{url}/completions", json.dumps(request).encode()) as response:
            events = [(time.perf_counter(), line) for line in response if line.startswith(b"data: {")]
        if json.loads(events[-1][1][6:])["usage"]["completion_tokens"] != tokens:
            raise RuntimeError("a stream ended early")
        return [events[0][0], events[-1][0]]

    with ThreadPoolExecutor(streams) as pool:
        start = time.perf_counter()
        times = [moment for pair in pool.map(stream, range(streams)) for moment in pair]
    return streams * tokens / (max(times) - start), streams * (tokens - 1) / (max(times) - min(times))


def stream_rates(url: str, arguments: argparse.Namespace) -> Json:
    rates = {}
    for streams in (1, 8):
        whole, decode = zip(
            *[total_rate(url, streams, arguments.tokens) for _ in range(1 + arguments.runs)][1:], strict=True
        )
        rates[f"http_{streams}"] = {
            "whole": round(statistics.median(whole)),
            "decode": round(statistics.median(decode)),
        }
    return rates


def chat_requests(arguments: argparse.Namespace) -> list[Json]:
    """Each case with each seed, twice: the first round compiles kernels."""
    common = {
        "messages": [{"role": "user", "content": QUESTION}],
        "temperature": 0.7,
        "max_tokens": arguments.tokens // 2,
    }
    return [common | case | {"seed": seed} for case in CASES.values() for seed in range(arguments.runs)] * 2


def chat_rates(timed: list[Timed]) -> Json:
    """Tokens over the whole time of the requests, which includes compiling the grammar and reading the prompt."""
    runs = len(timed) // (2 * len(CASES))
    rates = {}
    for index, name in enumerate(CASES, len(CASES)):
        replies = timed[index * runs : (index + 1) * runs]
        for _, reply in replies:
            check(name, reply["choices"][0])
        tokens = sum(reply["usage"]["completion_tokens"] for _, reply in replies)
        rates[name] = round(tokens / sum(seconds for seconds, _ in replies))
    return rates


def check(case: str, choice: Json) -> None:
    message = choice["message"]
    if case == "unconstrained" or choice["finish_reason"] == "length":
        return
    if case != "unrelated_regex":
        json.loads(message["tool_calls"][0]["function"]["arguments"] if case == "tool_call" else message["content"])
    elif not re.fullmatch(PATTERN, message["content"]):
        raise RuntimeError(f"{message['content']!r} does not match")


def over_http(url: str, request: Json) -> Timed:
    start = time.perf_counter()
    with HTTP.open(f"{url}/chat/completions", json.dumps(request).encode()) as response:
        reply = json.load(response)
    return time.perf_counter() - start, reply


def in_chromium(arguments: argparse.Namespace) -> Json:
    folders = {"page": ROOT / "bench/chat_page", "engine": arguments.dist}
    browser = Browser(arguments.chromium, shlex.split(arguments.chromium_flags), folders)
    with tempfile.TemporaryDirectory() as scratch:
        requests = Path(scratch, "requests.json")
        requests.write_text(json.dumps(chat_requests(arguments)))
        found = dict(browser.run(Job("chat", "weft", "chat"), [arguments.model, requests], timeout_s=600))
    if "error" in found:
        raise RuntimeError(found["error"])
    return {"device": found["device"]} | chat_rates(found["timed"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="a GGUF file of a chat model")
    parser.add_argument("--weft", type=Path, default=ROOT / "build/native/weft")
    parser.add_argument("--device", default="gpu")
    parser.add_argument("--tokens", type=int, default=256, help="in a stream; a chat reply has at most half as many")
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--chromium", type=Path, help="also times the npm package in this browser")
    parser.add_argument("--chromium-flags", default="")
    parser.add_argument("--dist", type=Path, default=ROOT / "web/dist")
    arguments = parser.parse_args()
    arguments.weft = arguments.weft.absolute()

    def show(name: str, rates: Json) -> None:
        print(json.dumps({name: rates}), flush=True)

    flags = ["--device", arguments.device, "-p", str(PROMPT_TOKENS), "-n", str(arguments.tokens), "--json"]
    bench = json.loads(
        subprocess.check_output([arguments.weft, "bench", arguments.model, "-r", str(arguments.runs), *flags])
    )
    show("weft_bench", {"decode": round(bench["decode_tokens_per_s"])})
    with serving(arguments) as url:
        show("streams", stream_rates(url, arguments))
        show("chat_over_http", chat_rates([over_http(url, request) for request in chat_requests(arguments)]))
    if arguments.chromium:
        show("chat_in_chromium", in_chromium(arguments))


if __name__ == "__main__":
    main()
