"""`weft validate` against PyTorch, on tiny models."""

import functools
import hashlib
import html.parser
import json
import os
import pty
import shutil
import subprocess

import gguf
import numpy as np
import pytest
from oracles import ENGLISH, Reference, divergence, log_softmax
from safetensors.numpy import save_file
from tiny_models import VOCABULARY

ROW_FIELDS = ["engine", "variant", "revision", "buildId", "runKind", "promptIndex", "sourceRevision"]
ROW_FIELDS += ["referenceSha256", "klSourceToBrowser", "cosine", "top1Match"]
WINDOW, DECODED = 64, 8


@pytest.fixture(scope="module")
def source(tiny):
    return tiny("llama")


@pytest.fixture(scope="module")
def model(source, quantized):
    return quantized(source, "q4_0")


@pytest.fixture(scope="module")
def text_flags(tmp_path_factory):
    path = tmp_path_factory.mktemp("text") / "text.txt"
    path.write_text(ENGLISH[:5000])
    return ["--text", path, "--tokens", 10 * WINDOW + 5, "--window", WINDOW, "--decode", DECODED]


@pytest.fixture(scope="module")
def requests(weft, source, text_flags, tmp_path_factory):
    path = tmp_path_factory.mktemp("requests") / "requests.json"
    weft("validate", "--source", source, *text_flags, "--write-requests", path)
    return json.loads(path.read_text())["requests"]


@pytest.fixture(scope="module")
def answers(source, requests):
    """answers(gguf) is PyTorch's logits for each request, with that file's weights or else the source's."""

    @functools.cache
    def compute(path=None):
        reference = Reference(source).load_gguf(path) if path else Reference(source)
        return {request["name"]: reference.logits(request["tokens"])[request["from"] :] for request in requests}

    return compute


def rows_of(answers, phase):
    return np.concatenate([logits for name, logits in answers.items() if name.startswith(phase)]).astype(np.float64)


def interval(values):
    """Of 32 batch means, which is exact if the values divide evenly."""
    means = values.reshape(32, -1).mean(axis=1)
    margin = 2.0395 * means.std(ddof=1) / np.sqrt(32)
    return [values.mean() - margin, values.mean() + margin]


def test_windows_cover_the_text_and_start_with_bos(weft, source, requests):
    tokens = json.loads(weft("tokenize", source, "--bos", stdin=ENGLISH[:5000]).stdout)[: 10 * WINDOW + 5]
    windows = [[1, *tokens[i + 1 : i + WINDOW]][:-1] for i in range(0, len(tokens), WINDOW)]
    for phase, step, first in [("prefill", 0, [0] * 11), ("decode", 1, [WINDOW - 1 - DECODED] * 10 + [0])]:
        asked = [(r["tokens"], r["from"], r["step"]) for r in requests if r["name"].startswith(phase)]
        assert asked == [(window, start, step) for window, start in zip(windows, first, strict=True)]


def test_a_long_text_gives_the_tokens_that_it_would_in_one_piece(weft, source, smollm2, tmp_path):
    text, path = ENGLISH.replace("e", "é", 9000).replace("ob", "日本") * 3, tmp_path / "requests.json"
    assert len(text) > 100_000
    for folder in [source, smollm2]:
        flags = ["--text", "-", "--tokens", 0, "--window", 200, "--decode", 0, "--write-requests", path]
        weft("validate", "--source", folder, *flags, stdin=text)
        tokens = json.loads(weft("tokenize", folder, "--bos", stdin=text).stdout)
        windows = [request["tokens"][1:] for request in json.loads(path.read_text())["requests"][64:]]
        assert windows == [tokens[i + 1 : i + 200][:-1] for i in range(0, len(tokens) - 1, 200)]


def test_every_figure_agrees_with_pytorch(weft, validate, source, model, text_flags, answers):
    report = validate(model, "--source", source, *text_flags, "--kernels", "portable")
    [candidate] = report["candidates"]
    for phase in ["firstToken", "prefill", "decode"]:
        expected, actual, scores = rows_of(answers(), phase), rows_of(answers(model), phase), candidate[phase]
        kl = divergence(expected, actual)
        assert scores["tokens"] == len(kl)
        assert [scores["kl"]["mean"], scores["kl"]["max"]] == pytest.approx([kl.mean(), kl.max()], rel=1e-3)
        assert [scores["kl"]["median"], scores["kl"]["p99"]] == pytest.approx(np.quantile(kl, [0.5, 0.99]), rel=3e-3)
        assert scores["top1"] == pytest.approx((expected.argmax(1) == actual.argmax(1)).mean(), abs=2e-3)
        tops = zip(expected.argsort(1)[:, -5:], actual.argsort(1)[:, -5:], strict=True)
        assert scores["top5"] == pytest.approx(np.mean([len({*a} & {*b}) / 5 for a, b in tops]), abs=2e-3)
        assert scores["quantizationKl"]["mean"] == scores["kl"]["mean"]
        assert scores["kernelKl"]["mean"] == 0

    tokens = json.loads(weft("tokenize", source, "--bos", stdin=ENGLISH[:5000]).stdout)[: 10 * WINDOW + 5]
    targets = [token for i, token in enumerate(tokens) if i % WINDOW]
    for field, logits in [("sourcePerplexity", answers()), ("perplexity", answers(model))]:
        surprise = -log_softmax(rows_of(logits, "prefill"))[range(len(targets)), targets]
        assert candidate["prefill"][field] == pytest.approx(np.exp(surprise.mean()), rel=1e-4)

    expected, actual, rows = rows_of(answers(), "firstToken"), rows_of(answers(model), "firstToken"), report["rows"]
    kl = divergence(expected, actual)
    cosine = (expected * actual).sum(1) / np.linalg.norm(expected, axis=1) / np.linalg.norm(actual, axis=1)
    assert [list(row) for row in rows] == [ROW_FIELDS] * 64
    assert [row["klSourceToBrowser"] for row in rows] == pytest.approx(kl, rel=1e-3)
    assert [row["cosine"] for row in rows] == pytest.approx(cosine, rel=1e-5)
    assert [row["top1Match"] for row in rows] == list(expected.argmax(1) == actual.argmax(1))
    assert candidate["firstToken"]["kl"]["interval95"] == pytest.approx(interval(kl), rel=1e-3)
    assert candidate["worstTokens"][0]["kl"] == max(
        candidate[phase]["kl"]["max"] for phase in ["firstToken", "prefill"]
    )


def test_rows_identify_the_files_the_program_and_the_reference(weft, validate, source, model, requests):
    row = validate(model, "--source", source, "--kernels", "portable")["rows"][3]
    logits = weft.logits(source, requests[3]["tokens"])[-1]
    contents = {
        "revision": model.read_bytes(),
        "buildId": weft.binary.read_bytes(),
        "referenceSha256": logits.tobytes(),
    }
    assert all(row[field] == hashlib.sha256(content).hexdigest() for field, content in contents.items())
    assert [row["engine"], row["variant"], row["runKind"]] == ["weft-cpu", "q4_0", "cpu-portable-3"]


@pytest.mark.parametrize("name", ["llama", "gpt2", "nanbeige"])
def test_a_source_against_itself_gives_zero(validate, tiny, quantized, text_flags, name):
    report = validate(
        tiny(name), quantized(tiny(name), "f32"), "--source", tiny(name), *text_flags, "--kernels=portable"
    )
    for candidate in report["candidates"]:
        for phase in ["firstToken", "prefill", "decode"]:
            assert (candidate[phase]["kl"]["max"], candidate[phase]["top1"], candidate[phase]["top5"]) == (0, 1, 1)
    assert not any(difference["significant"] for difference in report["differences"])
    assert {layer["error"] for layer in report["models"][0]["layers"]} == {0}


def test_kernel_error_is_the_kl_from_the_files_own_exact_run(weft, validate, source, model, text_flags, tmp_path):
    (tmp_path / "prompts.txt").write_text("Hello")
    flags = [*text_flags, "--prompts", tmp_path / "prompts.txt", "--device", "cpu,gpu", "--kernels", "all"]
    against_source, against_itself = (validate(model, "--source", s, *flags)["candidates"] for s in [source, model])
    assert [c["runKind"] for c in against_source] == ["cpu-portable", "cpu-fast", "gpu-portable", "gpu-fast"]
    for whole, alone in zip(against_source, against_itself, strict=True):
        for phase in ["firstToken", "prefill", "decode"]:
            assert whole[phase]["kernelKl"]["mean"] == pytest.approx(alone[phase]["kl"]["mean"])
            assert whole[phase]["quantizationKl"] == against_source[0][phase]["quantizationKl"]
            assert (whole[phase]["kernelKl"]["mean"] > 0) == (whole["runKind"] != "cpu-portable")
            assert whole[phase]["kernelKl"]["mean"] < whole[phase]["quantizationKl"]["mean"] / 20


def test_a_quantized_cache_is_a_candidate_of_its_own(validate, source):
    exact, rounded = validate(source, "--source", source, "--kernels", "portable", "--kv-cache", "f16,q8")["candidates"]
    assert rounded["runKind"] == "cpu-portable-q8-cache"
    assert rounded["firstToken"]["kernelKl"]["mean"] > exact["firstToken"]["kernelKl"]["mean"] == 0


def test_differences_are_paired(validate, source, model, quantized, answers):
    better = quantized(source, "q8_0")
    report = validate(model, better, model, "--source", source, "--kernels", "portable")
    verdicts = {(d["candidate"], d["minus"]): d["significant"] for d in report["differences"]}
    assert verdicts == {(1, 0): True, (2, 0): False, (2, 1): True}
    kl = [divergence(rows_of(answers(), "first"), rows_of(answers(path), "first")) for path in [better, model]]
    assert report["differences"][0]["kl"]["interval95"] == pytest.approx(interval(kl[0] - kl[1]), rel=1e-3)


def changed_copy(path, copy, name, change):
    tensor = next(t for t in gguf.GGUFReader(shutil.copy(path, copy), "r+").tensors if t.name == name)
    tensor.data[:] = change(tensor.data.copy())
    return copy


@pytest.mark.parametrize(
    ("family", "name"),
    [("llama", "blk.1.attn_k.weight"), ("llama", "blk.0.ffn_norm.weight"), ("llama", "output.weight")]
    + [("gpt2", "blk.0.attn_qkv.weight"), ("nanbeige", "blk.1.ffn_down.weight")],
)
def test_a_damaged_tensor_is_located(weft, validate, tiny, quantized, tmp_path, family, name):
    damaged = changed_copy(quantized(tiny(family), "q4_0"), tmp_path / "bad.gguf", name, lambda data: data[::-1])
    layers = validate(damaged, "--source", tiny(family))["models"][0]["layers"]
    assert {tensor for layer in layers for tensor, error in layer["tensors"].items() if error > 0.2} == {name}
    assert weft("validate", damaged, "--source", tiny(family)).stdout.split("the layer\n")[1].split()[0] == name


def test_a_tensor_that_is_not_finite_is_named(weft, source, model, tmp_path):
    damaged = changed_copy(model, tmp_path / "nan.gguf", "blk.1.attn_norm.weight", lambda data: data * np.nan)
    assert "tensor blk.1.attn_norm.weight gives values that" in weft.error("validate", damaged, "--source", source)


def test_another_engines_logits_come_from_a_file(weft, validate, source, model, text_flags, answers, tmp_path):
    path = tmp_path / "torch.safetensors"
    logits = {name: rows for name, rows in answers(model).items() if not name.startswith("decode")}
    save_file(logits, path, {"engine": "pytorch", "bytes": "1234"})
    ours, theirs = validate(model, "--source", source, *text_flags, "--logits", path, "--kernels=portable")[
        "candidates"
    ]
    assert theirs["prefill"]["kl"]["mean"] == pytest.approx(ours["prefill"]["kl"]["mean"], rel=1e-3)
    assert (theirs["engine"], theirs["weights"]["bytes"], theirs["decode"]) == ("pytorch", 1234, None)
    assert theirs["prefill"]["kernelKl"] is None

    first = next(iter(logits))
    for cause, tensors in {
        "lacks the tensor": {name: rows for name, rows in logits.items() if name != first},
        f"must have the shape [1, {VOCABULARY}]": logits | {first: logits[first][:, :-1]},
        "not finite": logits | {first: logits[first] * np.nan},
        "answers none of the requests": {"logits": logits[first]},
    }.items():
        save_file(tensors, path)
        assert cause in weft.error("validate", "--source", source, *text_flags, "--logits", path)


def test_the_cache_is_reused_mended_and_keyed_by_content(validate, source, model, quantized, tmp_path):
    copy = shutil.copy(quantized(source, "f32"), tmp_path / "source.gguf")
    run = functools.partial(validate, model, "--source", copy, "--cache", tmp_path / "cache")
    first = run()
    files = {path: path.stat().st_ino for path in tmp_path.glob("cache/*/*")}
    damaged, cut = list(files)[:2]
    damaged.write_bytes(b"\1\1\1\1" + damaged.read_bytes()[4:])
    cut.write_bytes(b"")
    assert run() == first
    assert {path for path in tmp_path.glob("cache/*/*") if path.stat().st_ino != files.get(path)} == {damaged, cut}
    changed_copy(quantized(source, "f32"), copy, "blk.0.attn_v.weight", lambda data: 2 * data)
    assert run()["rows"][0]["referenceSha256"] != first["rows"][0]["referenceSha256"]


def test_a_saved_reference_stands_in_for_the_source(weft, validate, source, model, text_flags, tmp_path):
    saved = tmp_path / "reference.gguf"
    direct = validate(model, "--source", source, *text_flags, "--save-reference", saved)
    assert validate(model, "--source", saved) == direct | {"models": []}
    assert "its own prompts and text" in weft.error("validate", model, "--source", saved, *text_flags)
    damaged = changed_copy(saved, tmp_path / "damaged.gguf", "states.5", lambda data: -data)
    assert "damaged" in weft.error("validate", model, "--source", damaged)


def test_prompt_files_in_every_form_give_the_same_tokens(weft, source, tmp_path):
    def tokens(name, content):
        (tmp_path / name).write_bytes(content.encode())
        weft("validate", "--source", source, "--prompts", tmp_path / name, "--write-requests", tmp_path / "out.json")
        return [request["tokens"] for request in json.loads((tmp_path / "out.json").read_text())["requests"]]

    chats = [[{"role": "user", "content": line}] for line in ["[1] is a list", "héllo"]]
    expected = [json.loads(weft("tokenize", source, "--chat", stdin=json.dumps(chat)).stdout) for chat in chats]
    assert tokens("a.txt", "[1] is a list\nhéllo\n") == expected
    assert tokens("mac.txt", "[1] is a list\rhéllo\r") == expected
    assert tokens("b.txt", "\ufeff[1] is a list\r\n\r\nhéllo") == expected
    assert tokens("c", f"\ufeff\n{json.dumps(chats[0])}\r\n{json.dumps({'messages': chats[1]})}\n") == expected
    assert tokens("d.JSONL", '{"prompt": "raw"}') == [json.loads(weft("tokenize", source, "--bos", stdin="raw").stdout)]


def test_max_kl_fails_after_printing_the_report(weft, validate, source, model):
    kl = validate(model, "--source", source)["candidates"][0]["firstToken"]["kl"]["mean"]
    weft("validate", model, "--source", source, "--max-kl", kl * 1.01)
    result = weft("validate", model, "--source", source, "--max-kl", kl * 0.99, check=False)
    assert result.returncode == 1 and f"{kl:.4f}" in result.stdout and "above the limit" in result.stderr


def test_the_page_is_self_contained_and_text_stays_text(weft, source, model, tmp_path):
    named = shutil.copy(model, tmp_path / "<img src=x>&.gguf")
    (tmp_path / "prompts.txt").write_text("</td><b>\x1b\n")
    weft("validate", named, "--source", source, "--prompts", tmp_path / "prompts.txt", "--html", tmp_path / "r.html")
    tags, text, parser = [], [], html.parser.HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.extend([tag, *dict(attributes)])
    parser.handle_data = text.append
    parser.feed((tmp_path / "r.html").read_text())
    assert tags.count("svg") == 3 and not {"script", "img", "b", "src", "href"} & set(tags)
    assert "1 <img src=x>&.gguf cpu-fast" in text and any("<b>\ufffd" in piece for piece in text)
    assert str(tmp_path) not in "".join(text)


def test_a_terminal_gets_a_progress_bar(weft, source, model):
    ours, theirs = pty.openpty()
    subprocess.run([weft.binary, "validate", model, "--source", source], stdout=subprocess.DEVNULL, stderr=theirs)
    os.close(theirs)
    assert b"Scoring q4_0.gguf" in os.read(ours, 1 << 16)
    os.close(ours)


def test_bad_input_is_refused_in_one_line(weft, source, model, tiny, text_flags, tmp_path):
    def file(name, content):
        (tmp_path / name).write_bytes(content)
        return tmp_path / name

    respelled = file("respelled.gguf", model.read_bytes().replace("▁the".encode(), "▁thy".encode(), 1))
    for cause, arguments in {
        f"vocabulary of {VOCABULARY + 8} tokens": [tiny("gpt2")],
        "another vocabulary than the source": [respelled],
        "MODEL, --onnx or --logits is required": [],
        "has no prompts": [model, "--prompts", file("blank.txt", b"\n \n")],
        "line 2 of": [model, "--prompts", file("cut.jsonl", b'{"prompt": "a"}\n{"prompt"')],
        "list of messages": [model, "--prompts", file("other.jsonl", b'{"question": "a"}')],
        "a prompt has": [model, "--prompts", file("long.txt", b"word " * 300)],
        "not valid UTF-8": [model, "--text", file("latin.txt", b"caf\xe9 au lait")],
        "tokens of text, but got": [model, "--text", file("empty.txt", b"")],
        "leaves none to score": [model, *text_flags, "--skip", WINDOW - 1],
        "a window has": [model, *text_flags[:2], "--window", 300],
        "the CPU has no matrix kernels": [model, "--device", "cpu", "--kernels", "matrix"],
        "would overwrite an input": [model, "--html", source / "config.json"],
        "cannot write": [model, "--html", tmp_path / "absent/report.html"],
        "--max-kl must be": [model, "--max-kl", "nan"],
        "cannot use the cache": [model, "--cache", model],
    }.items():
        assert cause in weft.error("validate", *arguments, "--source", source)
