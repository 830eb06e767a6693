"""`weft quantize`, judged by the `gguf` package and by llama.cpp."""

import hashlib
import json
import shutil

import gguf
import numpy as np
import pytest
from oracles import Reference, worst_error
from perplexity import assert_same_perplexity
from safetensors.numpy import load_file, save_file
from tiny_models import TOKENS, VARIANTS

TYPES = ["q4_0", "q4_1", "q5_0", "q5_1", "q8_0", "f16", "bf16", "f32"]


def tensors_of(path):
    return {tensor.name: tensor for tensor in gguf.GGUFReader(path).tensors}


def keys_of(path):
    return {key: field.contents() for key, field in gguf.GGUFReader(path).fields.items()}


def copy_without_tokenizer(source, folder, change=lambda tensors: None):
    folder.mkdir()
    shutil.copy(source / "config.json", folder)
    tensors = load_file(source / "model.safetensors")
    change(tensors)
    save_file(tensors, folder / "model.safetensors")
    return folder


@pytest.mark.parametrize("name", VARIANTS)
def test_f32_loses_nothing(weft, tiny, quantized, name):
    path = quantized(tiny(name), "f32")
    reference = Reference(tiny(name))
    logits = reference.logits(TOKENS)
    assert np.array_equal(reference.load_gguf(path).logits(TOKENS), logits)
    assert worst_error(weft.logits(path, TOKENS), logits) < 2e-3


@pytest.mark.parametrize("tensor_type", TYPES)
@pytest.mark.parametrize("name", ["llama3", "gpt2"])
def test_every_matrix_is_rounded_as_gguf_rounds_it(tiny, quantized, name, tensor_type):
    exact = tensors_of(quantized(tiny(name), "f32"))
    written = tensors_of(quantized(tiny(name), tensor_type))
    assert written.keys() == exact.keys()
    assert "output.weight" not in written
    for key, tensor in written.items():
        assert tensor.tensor_type.name == (tensor_type.upper() if len(tensor.shape) == 2 else "F32")
        rounded = gguf.quantize(exact[key].data, tensor.tensor_type)
        assert np.array_equal(*(gguf.dequantize(data, tensor.tensor_type) for data in (tensor.data, rounded))), key


def test_rows_that_do_not_fit_blocks_stay_in_f16(weft, tiny, tmp_path):
    result = weft("quantize", tiny("biased"), "-o", tmp_path / "model.gguf", "--type", "Q4_0", "--method", "Nearest")
    assert "a wider type: 2, from blk.0.ffn_down.weight" in result.stderr
    halves = [name for name, tensor in tensors_of(tmp_path / "model.gguf").items() if tensor.tensor_type.name == "F16"]
    assert halves == ["blk.0.ffn_down.weight", "blk.1.ffn_down.weight"]


@pytest.mark.parametrize("source_type", ["f32", "q4_0"])
def test_a_gguf_source_gives_the_same_model(weft, tiny, quantized, tmp_path, source_type):
    weft("quantize", quantized(tiny("llama3"), source_type), "-o", tmp_path / "model.gguf", "--method", "nearest")
    paths = (tmp_path / "model.gguf", quantized(tiny("llama3"), "q4_0"))
    ours, direct = ({key: value for key, value in keys_of(path).items() if "weft.source" not in key} for path in paths)
    assert ours == direct  # the tensors' hashes among them


def test_rows_that_do_not_fit_large_blocks_take_small_ones(tiny, quantized):
    assert {tensor.tensor_type.name for tensor in tensors_of(quantized(tiny("llama"), "q5_k")).values()} == {
        "Q5_0",
        "F32",
    }


def test_the_record_names_the_source_and_finds_a_changed_byte(weft, tiny, quantized, tmp_path):
    source, path = quantized(tiny("llama3"), "f32"), tmp_path / "model.gguf"
    weft("quantize", source, "-o", path, "--calibration-tokens", 64, "--device", "cpu")
    keys, tensors = keys_of(path), tensors_of(path)
    assert keys["weft.source.sha256"] == hashlib.sha256(source.read_bytes()).hexdigest()
    hashes = {name: hashlib.sha256(tensor.data).hexdigest() for name, tensor in tensors.items()}
    assert dict(zip(keys["weft.tensors.names"], keys["weft.tensors.sha256"], strict=True)) == hashes
    info = json.loads(weft("info", path, "--verify", "--json", "--device", "cpu").stdout)
    assert (info["source"], info["verified_tensors"]) == ("f32.gguf", len(tensors))
    weft("quantize", source, "-o", tmp_path / "again.gguf", "--device", "cpu", *info["recipe"].split())
    assert (tmp_path / "again.gguf").read_bytes() == path.read_bytes()

    damaged = bytearray(path.read_bytes())
    damaged[tensors["blk.1.attn_v.weight"].data_offset + 9] ^= 1
    (tmp_path / "damaged.gguf").write_bytes(damaged)
    assert "blk.1.attn_v.weight" in weft.error("info", tmp_path / "damaged.gguf", "--verify")
    weft("quantize", "--shape", "tiny", "-o", tmp_path / "random.gguf")
    assert "no hashes" in weft.error("info", tmp_path / "random.gguf", "--verify")


def test_shards_keep_to_their_size_and_run_in_llama_cpp(weft, tiny, quantized, tmp_path):
    weft("quantize", tiny("llama3"), "-o", tmp_path / "model.gguf", "--method", "nearest", "--split-size", "50kB")
    shards = sorted(tmp_path.iterdir())
    assert [shard.name for shard in shards] == [
        f"model-{i + 1:05}-of-{len(shards):05}.gguf" for i in range(len(shards))
    ]
    assert max(shard.stat().st_size for shard in shards) <= 50_000
    weft("info", shards[0], "--verify", "--device", "cpu")
    assert np.array_equal(weft.logits(shards[0], TOKENS), weft.logits(quantized(tiny("llama3"), "q4_0"), TOKENS))
    assert_same_perplexity(weft, shards[0], tmp_path, [1], 0.01)
    assert "overwrite" in weft.error("quantize", shards[0], "-o", tmp_path / "model.gguf", "--split-size", "50kB")


def test_a_head_that_copies_the_embedding_is_stored_once(weft, tiny, tmp_path):
    def tie(tensors):
        tensors["lm_head.weight"] = tensors["model.embed_tokens.weight"].copy()

    source = copy_without_tokenizer(tiny("llama"), tmp_path / "source", tie)
    result = weft("quantize", source, "-o", tmp_path / "model.gguf", "--type", "f32")
    assert "no tokenizer" in result.stderr
    assert "output.weight" not in tensors_of(tmp_path / "model.gguf")
    assert np.array_equal(weft.logits(tmp_path / "model.gguf", TOKENS), weft.logits(source, TOKENS))


@pytest.mark.parametrize(
    ("value", "tensor_type", "cause"),
    [
        (np.nan, "q4_0", "NaN"),
        (-np.inf, "f32", "infinity"),
        (7e4, "f16", "too large for f16"),
        (6e5, "q4_0", "too large for q4_0"),
        (1e7, "q8_0", "too large for q8_0"),
    ],
)
def test_a_value_that_cannot_be_stored_leaves_the_old_file(weft, tiny, tmp_path, value, tensor_type, cause):
    def spoil(tensors):
        tensors["model.layers.1.mlp.up_proj.weight"][5, 7] = value

    source = copy_without_tokenizer(tiny("llama"), tmp_path / "source", spoil)
    output = tmp_path / "model.gguf"
    output.write_text("earlier")
    line = weft.error("quantize", source, "-o", output, "--type", tensor_type)
    assert "blk.1.ffn_up.weight" in line
    assert cause in line
    assert output.read_text() == "earlier"
    assert set(tmp_path.iterdir()) == {source, output}


def test_the_source_is_never_overwritten(weft, tiny, quantized, tmp_path):
    folder = shutil.copytree(tiny("llama"), tmp_path / "source")
    path = shutil.copy(quantized(tiny("llama"), "f32"), tmp_path)
    (tmp_path / "link.gguf").symlink_to(path)
    cases = [(path, path), (path, tmp_path / "link.gguf"), (folder, folder / "../source/model.safetensors")]
    for source, output in cases:
        assert "overwrite" in weft.error("quantize", source, "-o", output)


@pytest.mark.parametrize("name", ["smollm2", "gpt2"])
def test_llama_cpp_agrees_on_a_real_model(weft, request, quantized, tmp_path, name):
    assert_same_perplexity(weft, quantized(request.getfixturevalue(name), "q4_0"), tmp_path, [], 0.01)


@pytest.mark.parametrize("name", ["llama3", "biased", "gpt2"])
def test_llama_cpp_reads_scaling_and_biases_alike(weft, tiny, quantized, tmp_path, name):
    assert_same_perplexity(weft, quantized(tiny(name), "f32"), tmp_path, [1], 0.001)


def test_llama_cpp_runs_a_random_shape(weft, tmp_path):
    weft("quantize", "--shape", "tiny", "-o", tmp_path / "model.gguf")
    assert_same_perplexity(weft, tmp_path / "model.gguf", tmp_path, [1], 0.01)
