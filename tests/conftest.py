"""Fixtures shared by the Python tests, which drive the program at $WEFT_BINARY."""

import functools
import json
import os
import subprocess
from pathlib import Path

import pytest
from safetensors.numpy import load_file

BINARY = Path(os.environ.get("WEFT_BINARY", Path(__file__).parents[1] / "build/native/weft")).absolute()
BACKENDS = ["cpu-portable", "cpu-fast", "gpu-portable", "gpu-fast"]


class Weft:
    def __init__(self, scratch):
        self.binary = BINARY
        self.scratch = scratch

    def __call__(self, *arguments, stdin="", env=None, check=True):
        """Runs a command and returns the finished process. `env` adds to the environment."""
        result = subprocess.run(
            [self.binary, *map(str, arguments)],
            input=stdin.encode() if isinstance(stdin, str) else stdin,
            capture_output=True,
            env=os.environ | (env or {}),
            timeout=600,
            check=False,
        )
        result.stdout, result.stderr = result.stdout.decode(), result.stderr.decode()
        assert not check or result.returncode == 0, result.stderr
        return result

    def error(self, *arguments, **options):
        """Runs a command that must fail, without a crash, in one line. Returns the line."""
        result = self(*arguments, check=False, **options)
        assert result.returncode in (1, 2), (result.returncode, result.stderr)
        assert len(result.stderr.splitlines()) == 1, result.stderr
        return result.stderr.strip()

    def logits(self, model, tokens, *flags, backend="cpu-portable"):
        device, kernels = backend.split("-")
        output = self.scratch / "logits.safetensors"
        ids = ",".join(map(str, tokens))
        self("logits", model, "--tokens", ids, "-o", output, "--device", device, "--kernels", kernels, *flags)
        return load_file(output)["logits"]


@pytest.fixture(scope="session")
def weft(tmp_path_factory):
    return Weft(tmp_path_factory.mktemp("weft"))


@pytest.fixture(scope="session", autouse=True)
def _reference_cache(tmp_path_factory):
    """Keeps `weft validate` out of the user's cache."""
    os.environ["WEFT_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def validate(weft):
    """validate(*arguments) is the report of `weft validate`."""
    return lambda *arguments: json.loads(weft("validate", *arguments, "--json").stdout)


@pytest.fixture(params=BACKENDS)
def backend(request):
    """Each DEVICE-KERNELS pair in turn."""
    return request.param


def download(repository):
    from huggingface_hub import snapshot_download

    patterns = ["*.json", "merges.txt", "model.safetensors"]
    return Path(snapshot_download(repository, allow_patterns=patterns, ignore_patterns=["*/*"]))


@pytest.fixture(scope="session")
def smollm2():
    return download("HuggingFaceTB/SmolLM2-135M-Instruct")


@pytest.fixture(scope="session")
def gpt2():
    return download("openai-community/gpt2")


@pytest.fixture(scope="session")
def quantized(weft, tmp_path_factory):
    """quantized(folder, type) is a GGUF file, written once. Do not change it."""

    @functools.cache
    def write(source, tensor_type):
        path = tmp_path_factory.mktemp("quantized") / f"{tensor_type}.gguf"
        weft("quantize", source, "-o", path, "--type", tensor_type, "--method", "nearest")
        return path

    return write


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """tiny(name) is the folder of one of tiny_models.VARIANTS, written once. Copy it before changing it."""
    import tiny_models  # here, because importing torch is slow

    root = tmp_path_factory.mktemp("tiny")
    return functools.cache(lambda name: tiny_models.write_checkpoint(name, root / name))
