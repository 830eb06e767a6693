"""The native programs, reporting in the same terms as the page."""

import json
import statistics
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from jobs import Job
from model_files import ModelFiles, output_of, read_logits


def run_weft(job: Job, files: ModelFiles, timeout_s: float) -> Iterator[tuple[str, Any]]:
    device = ["--device", "gpu", "--kernels", job.kernels, "--kv-cache", job.cache]
    device += ["--tuning", job.tuning] if job.tuning else []
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in job.sampling.items()]
    flags += ["-n", str(job.generate), *(["-r", str(job.runs)] if job.runs else []), *["--profile"] * job.profile]
    for length in job.prompt:
        command: list[str | Path] = [files.weft, "bench", *files.inputs(job), "--json", "-p", str(length)]
        report = json.loads(output_of([*command, *device, *flags], timeout_s))
        yield "timing", report | {"prompt_tokens": length}
    for phase, step in {"prefill": 0, "decode": 1}.items() if job.check else ():
        with tempfile.TemporaryDirectory() as scratch:
            path = Path(scratch, "logits.safetensors")
            files.write_logits(job, path, [*device, *(["--step", "1"] if step else [])], timeout_s)
            yield f"{phase}_logits", read_logits(path)


def run_llama_bench(job: Job, program: Path, model: Path, timeout_s: float) -> Iterator[tuple[str, Any]]:
    # Its prefill takes five runs to warm up.
    flags = ["-fa", "1", "-r", str(job.runs or 12), "-o", "json", "-n", str(job.generate)]
    tests = json.loads(output_of([program, "-m", model, "-p", ",".join(map(str, job.prompt)), *flags], timeout_s))
    rates = {test["n_prompt"]: statistics.median(test["samples_ts"]) for test in tests}
    yield "device", f"{tests[0]['gpu_info'] or tests[0]['cpu_info']}, build {tests[0]['build_number']}"
    for length in job.prompt:
        yield (
            "timing",
            {"prompt_tokens": length, "prefill_tokens_per_s": rates[length], "decode_tokens_per_s": rates[0]},
        )
