"""`weft logits` against `transformers`, on every back end."""

import functools
import json
import shutil

import numpy as np
import pytest
from oracles import Reference, worst_error
from safetensors.numpy import load_file, save_file
from tiny_models import TOKENS, VARIANTS
from transformers import AutoTokenizer

TOLERANCE = 2e-3
# The fast tiers may round activations to 8 bits: about 0.5% a product, compounding through the layers.
INT8_TOLERANCE = 4e-2


@functools.cache
def expected(folder, tokens=tuple(TOKENS), weights=None):
    reference = Reference(folder)
    return (reference.load_gguf(weights) if weights else reference).logits(tokens)


@pytest.mark.parametrize("name", VARIANTS)
def test_prefill(weft, tiny, backend, name):
    assert worst_error(weft.logits(tiny(name), TOKENS, backend=backend), expected(tiny(name))) < TOLERANCE


@pytest.mark.parametrize("name", VARIANTS)
def test_token_by_token(weft, tiny, backend, name):
    logits = weft.logits(tiny(name), TOKENS, "--step", 1, backend=backend)
    assert worst_error(logits, expected(tiny(name))) < TOLERANCE


def test_steps_that_straddle_the_window(weft, tiny, backend):
    logits = weft.logits(tiny("mistral"), TOKENS, "--step", 11, backend=backend)
    assert worst_error(logits, expected(tiny("mistral"))) < TOLERANCE


@pytest.mark.parametrize("name", ["smollm2", "gpt2"])
def test_real_model(weft, request, backend, name):
    folder = request.getfixturevalue(name)
    tokens = tuple(AutoTokenizer.from_pretrained(folder).encode("The capital of France is Paris, and 2+2"))
    # One load checks both: all but the last token are a prefill, and the last is a decode step.
    logits = weft.logits(folder, tokens, "--step", len(tokens) - 1, backend=backend)
    assert worst_error(logits, expected(folder, tokens)) < TOLERANCE


@pytest.mark.parametrize(
    ("name", "tensor_type"), [("nanbeige", "q4_0"), ("gpt2", "q4_0"), ("overflow", "q4_0"), ("biased", "q8_0")]
)
def test_quantized_weights(weft, tiny, quantized, backend, name, tensor_type):
    path = quantized(tiny(name), tensor_type)
    logits = weft.logits(path, TOKENS, "--step", len(TOKENS) - 1, backend=backend)
    tolerance = TOLERANCE if backend.endswith("portable") else INT8_TOLERANCE
    assert worst_error(logits, expected(tiny(name), weights=path)) < tolerance


def test_the_overflow_model_leaves_the_range_of_f16(tiny):
    reference = Reference(tiny("overflow"))
    layer = reference.model.model.layers[1]
    peaks = []
    for module in (layer.input_layernorm, layer.mlp.down_proj):
        module.register_forward_pre_hook(lambda _, inputs: peaks.append(inputs[0].abs().amax(-1).min()))
    reference.logits(TOKENS)
    assert len(peaks) == 2
    assert min(peaks) > np.finfo(np.float16).max


@pytest.mark.parametrize("name", ["llama3", "biased", "mistral", "gpt2"])
def test_sharded_in_the_style_of_transformers_5_without_a_tokenizer(weft, tiny, tmp_path, name):
    Reference(tiny(name)).model.save_pretrained(tmp_path, max_shard_size="200KB")
    assert len(list(tmp_path.glob("*.safetensors"))) > 2
    assert "rope_scaling" not in json.loads((tmp_path / "config.json").read_text())
    assert worst_error(weft.logits(tmp_path, TOKENS), expected(tiny(name))) < TOLERANCE


def test_gpt2_in_f16_without_the_prefix_and_with_stored_masks(weft, tiny, tmp_path):
    shutil.copy(tiny("gpt2") / "config.json", tmp_path)
    tensors = load_file(tiny("gpt2") / "model.safetensors")
    tensors = {name.removeprefix("transformer."): values.astype(np.float16) for name, values in tensors.items()}
    tensors |= {"h.0.attn.bias": np.ones((1, 1, 4, 4), bool), "h.0.attn.masked_bias": np.array(-1e4, np.float32)}
    save_file(tensors, tmp_path / "model.safetensors")
    assert worst_error(weft.logits(tmp_path, TOKENS), expected(tmp_path)) < TOLERANCE


def test_a_stored_head_wins_over_a_config_that_calls_it_tied(weft, tiny, tmp_path):
    shutil.copy(tiny("llama") / "model.safetensors", tmp_path)
    (tmp_path / "config.json").write_text(json.dumps(VARIANTS["llama"].config | {"tie_word_embeddings": True}))
    assert worst_error(weft.logits(tmp_path, TOKENS), expected(tmp_path)) < TOLERANCE
