#!/usr/bin/env python3
"""Times the CPU back end beside llama.cpp on the same Q4_0 files and threads, and prints a Markdown table."""

import argparse
import json
import os
import statistics
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from model_files import output_of

ROOT = Path(__file__).resolve().parent.parent
SHAPES = ["smollm2-135m", "llama-3.2-1b"]

Rates = dict[str, float]  # tokens a second, by phase


@dataclass
class Case:
    model: Path
    threads: int
    prompt_tokens: int
    generated_tokens: int
    repetitions: int

    def flags(self, prompt_tokens: int, generated_tokens: int) -> list[str]:
        counts = {"--threads": self.threads, "-r": self.repetitions, "-p": prompt_tokens, "-n": generated_tokens}
        return [word for flag, count in counts.items() for word in (flag, str(count))]


def time_weft(program: Path, case: Case) -> Rates:
    flags = case.flags(case.prompt_tokens, case.generated_tokens)
    report = json.loads(output_of([program, "bench", case.model, "--device", "cpu", "--json", *flags]))
    return {phase: report[f"{phase}_tokens_per_s"] for phase in ("prefill", "decode")}


def time_llama(program: Path, case: Case) -> Rates:
    def best_rate(flags: list[str]) -> float:
        """Which of its two attention kernels is faster depends on the model and the phase."""
        tests = json.loads(output_of([program, "-m", case.model, "-ngl", "0", "-fa", "0,1", "-o", "json", *flags]))
        return max(float(statistics.median(test["samples_ts"])) for test in tests)

    return {
        "prefill": best_rate(case.flags(case.prompt_tokens, 0)),
        # Weft decodes with the prompt in its cache, so llama.cpp does too.
        "decode": best_rate([*case.flags(0, case.generated_tokens), "-d", str(case.prompt_tokens)]),
    }


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("llama_bench", type=Path, help="llama.cpp's llama-bench, built with -DGGML_NATIVE=ON")
    parser.add_argument("models", nargs="*", default=SHAPES, help=f"GGUF files or shapes (default: {' '.join(SHAPES)})")
    parser.add_argument("--weft", type=Path, default=ROOT / "build/native/weft")
    parser.add_argument("-t", "--threads", type=int, action="append", help="may be repeated (default: one a core)")
    parser.add_argument("-p", "--prompt-tokens", type=int, default=512)
    parser.add_argument("-n", "--generated-tokens", type=int, default=128)
    parser.add_argument("-r", "--repetitions", type=int, default=3)
    return parser.parse_intermixed_args()


def compare(arguments: argparse.Namespace, name: str, scratch: Path) -> None:
    model = Path(name)
    if model.suffix.lower() != ".gguf":
        model = scratch / "model.gguf"
        output_of([arguments.weft, "quantize", "--shape", name, "--type", "q4_0", "-o", model])
    for threads in arguments.threads or [len(os.sched_getaffinity(0))]:
        case = Case(model, threads, arguments.prompt_tokens, arguments.generated_tokens, arguments.repetitions)
        weft, llama = time_weft(arguments.weft, case), time_llama(arguments.llama_bench, case)
        for phase in weft:
            figures = f"{weft[phase]:.1f} | {llama[phase]:.1f} | {weft[phase] / llama[phase]:.2f}"
            print(f"| {Path(name).name} | {threads} | {phase} | {figures} | {os.getloadavg()[0]:.1f} |", flush=True)


def main() -> None:
    arguments = parse_arguments()
    print("| model | threads | phase | Weft tokens/s | llama.cpp tokens/s | ratio | load average |")
    print("|---|---|---|---|---|---|---|")
    try:
        for name in arguments.models:
            with tempfile.TemporaryDirectory() as scratch:
                compare(arguments, name, Path(scratch))
    except (OSError, RuntimeError) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
