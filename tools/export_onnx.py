#!/usr/bin/env python3
"""Makes a 4-bit ONNX export for WebGPU with ONNX Runtime's own model builder, for `weft validate --onnx`.

It needs `pip install onnxruntime-genai onnx-ir`, beside torch and transformers.
"""

import argparse
import runpy
import sys
import tempfile
from pathlib import Path

import torch  # noqa: F401  (before the builder loads a C++ library that is too old for conda's torch)
from transformers import AutoConfig


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", help="a safetensors folder or a hub name")
    parser.add_argument("output", type=Path, help="the folder to make")
    parser.add_argument("--method", choices=["k_quant", "rtn", "default"], default="k_quant", help="how to round")
    parser.add_argument("--f32", action="store_true", help="compute in f32, for a GPU without f16")
    parser.add_argument("--option", action="append", default=[], metavar="KEY=VALUE", help="passed to the builder")
    arguments = parser.parse_args()
    if arguments.output.exists():
        raise SystemExit(f"{arguments.output} exists already")

    # Like a Q4_0 file: groups of 32, with the embedding in 4 bits too, and held once if it is tied.
    tied = AutoConfig.from_pretrained(arguments.source).tie_word_embeddings
    options = ["block_size=32", "op_types_to_quantize=MatMul/Gather", f"shared_embeddings={str(tied).lower()}"]
    options += [f"algo_config={arguments.method}", f"use_webgpu_fp32={str(arguments.f32).lower()}", "hf_token=false"]
    source = ["--input" if Path(arguments.source).is_dir() else "--model_name", arguments.source]
    with tempfile.TemporaryDirectory(dir=arguments.output.parent) as scratch:
        unfinished = Path(scratch, "export")
        sys.argv[1:] = [*source, "--output", str(unfinished), "--cache_dir", f"{scratch}/cache", "--precision", "int4"]
        sys.argv += ["--execution_provider", "webgpu", "--extra_options", *options, *arguments.option]
        runpy.run_module("onnxruntime_genai.models.builder", run_name="__main__")
        unfinished.rename(arguments.output)


if __name__ == "__main__":
    main()
