"""`weft quantize`, judged by the `gguf` package and by llama.cpp."""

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
    result = weft("quantize", tiny("biased"), "-o", tmp_path / "model.gguf", "--type", "Q4_0")
    assert "kept in f16: 2, from blk.0.ffn_down.weight" in result.stderr
    halves = [name for name, tensor in tensors_of(tmp_path / "model.gguf").items() if tensor.tensor_type.name == "F16"]
    assert halves == ["blk.0.ffn_down.weight", "blk.1.ffn_down.weight"]


@pytest.mark.parametrize("source_type", ["f32", "q4_0"])
def test_a_gguf_source_gives_the_same_file(weft, tiny, quantized, tmp_path, source_type):
    weft("quantize", quantized(tiny("llama3"), source_type), "-o", tmp_path / "model.gguf")
    assert (tmp_path / "model.gguf").read_bytes() == quantized(tiny("llama3"), "q4_0").read_bytes()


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
