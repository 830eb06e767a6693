#!/usr/bin/env python3
"""Times Weft's attention operator and ONNX Runtime Web's ways to compute it in Chromium, and checks every result."""

import argparse
import json
import shlex
import sys
import tempfile
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from pathlib import Path
from typing import Any

from attention_onnx import STEPS, Case, Chain, ways_of
from browser import Browser

ROOT = Path(__file__).resolve().parents[1]
HELP = """A job is ENGINE:CASE[:OPTION=VALUE]..., where CASE is a name in src/attention/package/bench.json, or all.
engines: weft, ort
options of weft: kernels=TIER  variant=NAME  tuning=name=value,...
"""

Job = dict[str, Any]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, epilog=HELP, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("jobs", nargs="*", default=["weft:all", "weft:all:kernels=fast", "ort:all"], metavar="JOB")
    parser.add_argument("-o", "--output", type=Path, default=ROOT / "build/bench-attention.json")
    parser.add_argument("--cases", type=Path, default=ROOT / "src/attention/package/bench.json")
    parser.add_argument("--chromium", type=Path, default=Path("chromium"))
    parser.add_argument("--chromium-flags", type=shlex.split, default=[], help="as --chromium-flags='--a --b'")
    parser.add_argument("--dist", type=Path, default=ROOT / "web/dist", help="the built npm package")
    parser.add_argument("--peers", type=Path, default=ROOT / "bench/node_modules", help="from `npm ci` in bench/")
    parser.add_argument("--browsers", type=int, default=1, help="compile in this many at once, then time in turn")
    parser.add_argument("--hide", action="append", default=[], metavar="FEATURE", help="of the adapter")
    parser.add_argument("--seconds", type=float, default=0.05, help="how long to time each job")
    parser.add_argument("--timeout", type=float, default=900, help="seconds in all")
    return parser.parse_intermixed_args()


def read_cases(path: Path) -> list[Case]:
    cases = []
    for entry in json.loads(path.read_text())["cases"]:
        packed = "QKV" if entry.pop("rank", 4) == 3 else ""
        cases.append(Case(entry.pop("name"), entry.pop("dtype"), *entry.pop("sizes"), **entry))
        cases[-1].packed = packed
    return cases


def expand(text: str, cases: list[Case], models: Path) -> list[Job]:
    engine, name, *options = f"{text}:".split(":")
    chosen = [case for case in cases if name in ("all", case.name)]
    settings = {key: value for key, _, value in (option.partition("=") for option in options if option)}
    if not chosen or engine not in ("weft", "ort") or settings.keys() - {"kernels", "variant", "tuning"}:
        raise SystemExit(f"cannot read the job {text}\n\n{HELP}")

    def job(case: Case, way: str, **more: Any) -> Job:
        return {"engine": engine, "way": way, "case": asdict(case), "shapes": case.inputs, "steps": STEPS} | more

    if engine == "weft":
        return [job(case, ":".join(options).strip(":") or "auto", options=settings) for case in chosen]
    jobs = []
    for way in (way for case in chosen for way in ways_of(case)):
        model = models / f"{len(list(models.iterdir()))}.onnx"
        model.write_bytes(Chain(way).model().SerializeToString())
        jobs.append(job(way.case, way.name, model=model.name, biasShape=way.bias_shape))
    return jobs


def collect(messages: Iterator[tuple[str, Any]], jobs: list[Job], until: str) -> None:
    try:
        for name, value in messages:
            if name == until:
                return
            if name == "error":
                raise RuntimeError(value)
            jobs[value.pop("index")].update(value)
    except Exception as error:  # one browser's failure must not lose the others
        for job in jobs:
            job.update({} if "ms" in job else {"error": str(error)})


def measure(jobs: list[Job], arguments: argparse.Namespace, models: Path) -> list[Job]:
    """Each browser prepares its share of the jobs. When all are ready, one at a time has the GPU."""
    folders = {"page": ROOT / "bench/page", "weft": arguments.dist, "ort": arguments.peers / "onnxruntime-web/dist"}
    browser = Browser(arguments.chromium, arguments.chromium_flags, folders)
    shares = [share for i in range(arguments.browsers) if (share := jobs[i :: arguments.browsers])]
    together, gpu = threading.Barrier(len(shares)), threading.Lock()
    files = list(models.iterdir())

    def visit(share: list[Job]) -> None:
        turn = models / f"turn{id(share)}"
        turn.write_text("0")
        settings = {"jobs": share, "turn": turn.name, "seconds": arguments.seconds, "hide": arguments.hide}
        messages = browser.visit("attention.html", settings, [turn, *files], arguments.timeout)
        collect(messages, share, until="ready")
        together.wait()
        with gpu:
            with turn.open("r+") as file:
                file.write("1")
            collect(messages, share, until="timed")
        together.wait()  # a browser that closes disturbs the GPU
        collect(messages, share, until="done")

    with ThreadPoolExecutor(len(shares)) as pool:
        list(pool.map(visit, shares))
    return jobs


def report(jobs: list[Job], cases: list[Case]) -> None:
    for case in cases:
        own = [job for job in jobs if job["case"]["name"] == case.name]
        peer = min((job["ms"] for job in own if job["engine"] == "ort" and "error" not in job), default=None)
        for job in own:
            line = f"{case.name:19} {job['engine']:4} {job['way']:32}"
            if "ms" in job:
                line += f" {job['ms']:8.4f} ms  off by {job['deviation']:.0e}"
                line += f"  {peer / job['ms']:5.1f}x" if peer and job["engine"] == "weft" else ""
            print(line, job.get("variant", ""), f"FAILED: {job['error'][:200]}" if "error" in job else "")


def main() -> int:
    arguments = parse_arguments()
    cases = read_cases(arguments.cases)
    with tempfile.TemporaryDirectory() as models:
        jobs = [job for text in arguments.jobs for job in expand(text, cases, Path(models))]
        jobs = measure(jobs, arguments, Path(models))
    report(jobs, cases)
    arguments.output.parent.mkdir(parents=True, exist_ok=True)
    arguments.output.write_text(json.dumps(jobs, indent=1) + "\n")
    return any("error" in job for job in jobs if job["engine"] == "weft")


if __name__ == "__main__":
    sys.exit(main())
