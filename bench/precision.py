#!/usr/bin/env python3
"""Times `weft precision` beside JAX and oneDNN (through PyTorch) on the same cores, and prints a Markdown table."""

import argparse
import json
import os
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from model_files import output_of
from numpy.typing import NDArray

ROOT = Path(__file__).resolve().parent.parent
SHAPES = ["64,128,64", "1,4096,4096", "512,4096,4096", "333,1001,777"]
TOLERANCES = {"fp32": 1e-5, "bf16": 5e-3, "int8": 2e-2}  # of the relative L2 error
MODES = list(TOLERANCES)

Floats = NDArray[np.float32]
Call = Callable[[], Any]  # a synchronized product
Times = dict[str, float]  # median milliseconds, by "SHAPE MODE"


def operands(shape: str) -> tuple[Floats, Floats]:
    """The same as Weft's."""
    m, k, n = map(int, shape.split(","))
    random = np.random.default_rng(17)
    x = random.standard_normal((m, k))
    return x.astype(np.float32), (random.standard_normal((k, n)) / np.sqrt(k)).astype(np.float32)


def to_int8(values: Floats, axis: int) -> tuple[NDArray[np.int8], Floats]:
    scales = (np.abs(values).max(axis, keepdims=True) / 127).astype(np.float32)
    return np.rint(values / scales).astype(np.int8), scales


def jax_calls(x: Floats, w: Floats, mode: str) -> Iterator[Call]:
    """Compiled ahead of time, with w stored either way round."""
    os.environ["JAX_PLATFORMS"] = "cpu"
    import jax

    jax.config.update("jax_cpu_enable_async_dispatch", False)

    def product(w_axis: int, a: Any, b: Any, *scales: Any) -> Any:
        dimensions = (((1,), (w_axis,)), ((), ()))
        sums = jax.lax.dot_general(a, b, dimensions, preferred_element_type=np.int32 if scales else np.float32)
        return sums.astype(np.float32) * scales[0] * scales[1] if scales else sums

    def call(compiled: Any, *arguments: Any) -> Any:
        return compiled(*arguments).block_until_ready()

    if mode == "int8":
        (x_codes, x_scales), (w_codes, w_scales) = to_int8(x, 1), to_int8(w, 0)
        stored = [x_codes, w_codes, x_scales, w_scales]
    else:
        stored = [values.astype(jax.numpy.bfloat16 if mode == "bf16" else np.float32) for values in (x, w)]
    for w_axis in (0, 1):
        arguments = [jax.numpy.array(values) for values in stored]
        arguments[1] = arguments[1].T if w_axis else arguments[1]
        yield partial(call, jax.jit(partial(product, w_axis)).lower(*arguments).compile(), *arguments)


def onednn_calls(x: Floats, w: Floats, mode: str) -> Iterator[Call]:
    """With w packed beforehand. Its bf16 product can only return bf16."""
    import torch

    torch.set_num_threads(len(os.sched_getaffinity(0)))
    torch.set_grad_enabled(False)
    if mode == "int8":
        a, a_scales, b, b_scales = map(torch.from_numpy, (*to_int8(x, 1), *to_int8(w, 0)))
        packed = torch.ops.onednn.qlinear_prepack(b.T.contiguous(), list(a.shape))
        weights = (packed, b_scales[0], torch.zeros(b.shape[1], dtype=torch.int64))
        rest: Any = (None, 1.0, 0, torch.float32, "none", [], "")
        unsigned = (a.int() + 128).to(torch.uint8)  # signed inputs get a slow reference kernel
        yield lambda: torch.ops.onednn.qlinear_pointwise.default(unsigned, 1.0, 128, *weights, *rest).mul_(a_scales)
        yield lambda: (torch._int_mm(a, b) * a_scales).mul_(b_scales)
    else:
        a, b = (torch.from_numpy(values).to(torch.bfloat16 if mode == "bf16" else torch.float32) for values in (x, w))
        packed = torch.ops.mkldnn._reorder_linear_weight(b.T.contiguous(), a.shape[0])
        yield lambda: torch.ops.mkldnn._linear_pointwise.default(a, packed, None, "none", [], "")


PEERS = {"JAX": jax_calls, "oneDNN": onednn_calls}


def median_ms(call: Call, repetitions: int) -> float:
    """Warmed as Weft's calls are: once, then for 10 ms."""

    def timed() -> float:
        start = time.perf_counter()
        call()
        return (time.perf_counter() - start) * 1e3

    spent = 0.0
    while spent < 10:
        spent += timed()
    return statistics.median(timed() for _ in range(repetitions))


def time_peer(peer: str, shapes: list[str], repetitions: int) -> Times:
    """The quickest of its ways that gives the right product."""
    times = {}
    for shape in shapes:
        x, w = operands(shape)
        expected = x[-8:] @ w

        def is_right(output: Any, tolerance: float, expected: Floats = expected) -> bool:
            rows = np.array(output[-8:].tolist())
            return bool(np.linalg.norm(rows - expected) < tolerance * np.linalg.norm(expected))

        for mode, tolerance in TOLERANCES.items():
            right = (call for call in PEERS[peer](x, w, mode) if is_right(call(), tolerance))
            times[f"{shape} {mode}"] = min(median_ms(call, repetitions) for call in right)
    return times


def time_weft(program: Path, shapes: list[str], repetitions: int) -> Times:
    flags = ["--device", "cpu", "--json", "--modes", ",".join(MODES), "-r", str(repetitions), "--shape", *shapes]
    times = {}
    for shape, line in zip(shapes, output_of([program, "precision", *flags]).splitlines(), strict=True):
        for result in json.loads(line)["results"]:
            if result["case"] == "balanced":
                if result["relative_l2_error"] > TOLERANCES[result["mode"]]:
                    raise RuntimeError(f"Weft's {result['mode']} product at {shape} is wrong")
                times[f"{shape} {result['mode']}"] = result["median_ms"]
    return times


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Choose the cores with taskset.")
    parser.add_argument("shapes", nargs="*", default=SHAPES, help=f"as M,K,N (default: {' '.join(SHAPES)})")
    parser.add_argument("--weft", type=Path, default=ROOT / "build/native/weft")
    parser.add_argument("-r", "--repetitions", type=int, default=10, help="timed calls in a round")
    parser.add_argument("--rounds", type=int, default=3, help="turns of each contestant, whose best median counts")
    parser.add_argument("--peer", choices=PEERS, help="time only this one, and print JSON")
    return parser.parse_intermixed_args()


def compare(arguments: argparse.Namespace) -> None:
    rounds: dict[str, list[Times]] = {name: [] for name in ("Weft", *PEERS)}
    for _ in range(arguments.rounds):
        rounds["Weft"].append(time_weft(arguments.weft.absolute(), arguments.shapes, arguments.repetitions))
        for peer in PEERS:  # each in its own process, since idle thread pools spin
            flags = ["--peer", peer, "-r", str(arguments.repetitions), *arguments.shapes]
            rounds[peer].append(json.loads(output_of([sys.executable, __file__, *flags])))
    print("| shape | mode | Weft ms | JAX ms | oneDNN ms | JAX / Weft | oneDNN / Weft |")
    print("|---|---|---|---|---|---|---|")
    for case in rounds["Weft"][0]:
        weft, *peers = (min(times[case] for times in turns) for turns in rounds.values())
        cells = [*case.replace(",", "x").split(), *(f"{ms:.3g}" for ms in (weft, *peers))]
        print("|", " | ".join([*cells, *(f"{ms / weft:.2f}" for ms in peers)]), "|")


def main() -> None:
    arguments = parse_arguments()
    try:
        if arguments.peer:
            print(json.dumps(time_peer(arguments.peer, arguments.shapes, arguments.repetitions)))
        else:
            compare(arguments)
    except (OSError, RuntimeError) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
