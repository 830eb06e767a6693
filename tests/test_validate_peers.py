"""`weft validate` with real browsers, and against other programs on a real model."""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import urllib.error
import urllib.request
from pathlib import Path

import numpy as np
import pytest
from oracles import ENGLISH, Reference, divergence, log_softmax

ROOT = Path(__file__).parents[1]
CHROMIUM = os.environ.get("WEFT_CHROMIUM") or shutil.which("chromium")
needs_chromium = pytest.mark.skipif(not CHROMIUM, reason="there is no Chromium on PATH, and WEFT_CHROMIUM is not set")
needs_package = pytest.mark.skipif(not (ROOT / "web/dist").exists(), reason="toolchain/build-web.sh has not been run")


@pytest.fixture
def small_job(tiny, tmp_path):
    (tmp_path / "prompts.txt").write_text("Hello\n")
    (tmp_path / "text.txt").write_text(ENGLISH[:1000])
    flags = ["--source", tiny("llama"), "--prompts", tmp_path / "prompts.txt", "--text", tmp_path / "text.txt"]
    # Short, since on SwiftShader ONNX Runtime Web 1.31 strays from its native build in longer prompts.
    return [*flags, "--tokens", "24", "--decode", "4", "--web", ROOT / "web"]


@needs_chromium
@needs_package
def test_headless_chromium_reports_back(weft, tiny, quantized, small_job):
    flags = ["--device", "browser", "--kernels", "portable", "--browser", CHROMIUM, "--json"]
    with tempfile.TemporaryDirectory() as scratch:  # pytest's folders are too long for Chromium's socket
        result = weft("validate", quantized(tiny("llama"), "q4_0"), *small_job, *flags, env={"TMPDIR": scratch})
        assert not list(Path(scratch).glob("weft-*"))
    [candidate] = json.loads(result.stdout)["candidates"]
    assert candidate["runKind"] == "browser-portable" and "Chrome" in candidate["device"]
    for phase in ["firstToken", "prefill", "decode"]:
        assert 0 < candidate[phase]["kernelKl"]["mean"] < 1e-4 < candidate[phase]["kl"]["mean"]


@needs_package
def test_the_page_is_secret_and_serves_only_the_models_files(weft, tiny, quantized, small_job, tmp_path):
    def status(url, data=None):
        try:
            return urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, data).status
        except urllib.error.HTTPError as error:
            return error.code

    model = shutil.copy(quantized(tiny("llama"), "q4_0"), tmp_path / "model.gguf")
    command = [weft.binary, "validate", model, *small_job, "--device", "browser", "--browser", "manual"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            url, origin = re.search(r"((http://127\.0\.0\.1:\d+/)[0-9a-f]{32}/)", process.stderr.readline()).groups()
            assert [status(url + path) for path in ["", "command", "model/model.gguf"]] == [200] * 3
            assert {status(origin), status(origin + "command"), status(origin + "0" * 32 + "/error", b"x")} == {404}
            assert {status(url + "model/text.txt"), status(url + "model/../../text.txt")} == {404}
            status(url + "error", b"the page was closed")
            assert process.wait(30) == 1
            assert process.stderr.read() == "weft: in the browser: the page was closed\n"
        finally:
            process.kill()


@needs_package
@pytest.mark.parametrize(("program", "cause"), [("false", "the browser ended early"), ("/absent", "cannot start")])
def test_a_browser_that_fails_is_reported(weft, tiny, small_job, program, cause):
    assert cause in weft.error("validate", tiny("llama"), *small_job, "--device", "browser", "--browser", program)


@pytest.mark.thorough
@needs_chromium
def test_the_onnx_adapter_agrees_with_native_onnx_runtime(weft, validate, tiny, small_job, tmp_path):
    pytest.importorskip("onnxruntime_genai")
    import onnxruntime
    from safetensors.numpy import save_file

    source, export = shutil.copytree(tiny("llama"), tmp_path / "source"), tmp_path / "onnx"
    config = json.loads((source / "config.json").read_text()) | {"architectures": ["LlamaForCausalLM"]}
    (source / "config.json").write_text(json.dumps(config))
    options = ["--f32", "--method", "default", "--option", "accuracy_level=1"]  # with no int8, the two agree closely
    subprocess.run([sys.executable, ROOT / "tools/export_onnx.py", source, export, *options], check=True)
    weft("validate", *small_job, "--write-requests", tmp_path / "requests.json")
    session = onnxruntime.InferenceSession(export / "model.onnx")
    caches = {i.name: np.zeros((1, 1, 0, 64), np.float32) for i in session.get_inputs() if i.name.startswith("past")}
    answers = {}
    for request in json.loads((tmp_path / "requests.json").read_text())["requests"]:
        ids = np.array([request["tokens"]])
        [logits] = session.run(["logits"], caches | {"input_ids": ids, "attention_mask": np.ones_like(ids)})
        answers[request["name"]] = logits[0, request["from"] :]
    save_file(answers, tmp_path / "native.safetensors")

    flags = ["--onnx", export, "--logits", tmp_path / "native.safetensors", "--browser", CHROMIUM]
    web, native = validate(*small_job, *flags)["candidates"]
    assert web["engine"] == "ort-webgpu"
    for phase in ["firstToken", "prefill", "decode"]:
        assert 0.1 > web[phase]["kl"]["mean"] == pytest.approx(native[phase]["kl"]["mean"], rel=0.01)


@pytest.mark.thorough
def test_smollm2_agrees_with_pytorch_and_llama_cpp(weft, validate, smollm2, quantized, tmp_path):
    """$WEFT_TEXT names a text to score. The figures are printed."""
    text = tmp_path / "text.txt"
    text.write_text(Path(os.environ["WEFT_TEXT"]).read_text() if "WEFT_TEXT" in os.environ else ENGLISH)
    model, windows = quantized(smollm2, "q4_0"), 4
    flags = ["--text", text, "--tokens", 512 * windows, "--skip", 256, "--device", "cpu", "--kernels", "portable,fast"]
    exact, fast = (candidate["prefill"] for candidate in validate(model, "--source", smollm2, *flags)["candidates"])
    ours = [exact["kl"]["mean"], exact["sourcePerplexity"], exact["perplexity"]]

    import transformers

    tokens = transformers.AutoTokenizer.from_pretrained(smollm2).encode(text.read_text()[:50_000])
    tokens = np.reshape(tokens[: 512 * windows], (windows, 512))
    expected, actual = (
        np.concatenate([reference.logits(window.tolist())[256:-1] for window in tokens])
        for reference in [Reference(smollm2), Reference(smollm2).load_gguf(model)]
    )
    targets = tokens[:, 257:].ravel()
    pytorch = [divergence(expected, actual).mean()]
    pytorch += [np.exp(-log_softmax(logits)[range(len(targets)), targets].mean()) for logits in [expected, actual]]

    def llama_perplexity(path, *more):
        command = ["llama-perplexity", "-m", path, "-c", "512", "--kl-divergence-base", tmp_path / "base", *more]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout

    llama_perplexity(quantized(smollm2, "f32"), "-f", text, "--chunks", str(windows))
    output = llama_perplexity(model, "--kl-divergence")
    llama = [
        float(re.search(rf"Mean +{name} *: *([\d.]+)", output)[1]) for name in ["KLD", r"PPL\(base\)", r"PPL\(Q\)"]
    ]

    print(f"\nKL and both perplexities: Weft {ours}, PyTorch {pytorch}, llama.cpp {llama}; with int8 inputs {fast}")
    assert ours == pytest.approx(pytorch, rel=1e-3)
    # llama.cpp rounds the inputs of products to int8, as the fast kernels do.
    assert llama[1] == pytest.approx(ours[1], rel=0.01)
    assert llama == pytest.approx(ours, rel=0.02)
