"""Tiny seeded checkpoints of each family and variant, with random norm weights and biases.

`python tests/tiny_models.py FOLDER [NAME...]` writes them for the JavaScript tests: FOLDER/NAME/ is a checkpoint,
FOLDER/NAME.TYPE.gguf is what $WEFT_BINARY makes of it, and each comes with what `transformers` computes from it.
"""

import argparse
import functools
import io
import json
import os
import subprocess
import zlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import sentencepiece
import torch
import transformers
from oracles import ENGLISH, Reference

VOCABULARY = 389
FIRST_WORD_TOKEN = 259  # after <unk>, <s>, </s> and the bytes
TOKENS: list[int] = np.random.default_rng(0).integers(0, VOCABULARY, 70).tolist()
CHAT_TEMPLATE = "{{ bos_token }}{% for m in messages %}{{ m.role }}: {{ m.content }}\n{% endfor %}assistant:"


@dataclass
class Variant:
    config: dict[str, Any]  # config.json, in the style of transformers 4
    dtype: torch.dtype = torch.float32
    gains: dict[str, float] = field(default_factory=dict)  # for the weights whose names hold the key


def llama(width: int, heads: int, kv_heads: int, **more: Any) -> dict[str, Any]:
    sizes = {"hidden_size": width, "num_attention_heads": heads, "num_key_value_heads": kv_heads}
    rest = {"num_hidden_layers": 2, "intermediate_size": 160, "max_position_embeddings": 256, "rms_norm_eps": 1e-5}
    return {"model_type": "llama", "vocab_size": VOCABULARY, "bos_token_id": 1, "eos_token_id": 2} | sizes | rest | more


NANBEIGE = llama(96, 3, 1, model_type="nanbeige", head_dim=128, rope_theta=7e7, num_loops=2)
NANBEIGE |= {"loop_loss_weights": [], "skip_loop_final_norm": False}
# Of a head's 16 pairs, some are kept, some blended and some slowed.
LLAMA3_ROPE = {"rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0}
LLAMA3_ROPE |= {"original_max_position_embeddings": 64}
LINEAR_ROPE = {"type": "linear", "factor": 2.5}
GPT2 = {"model_type": "gpt2", "vocab_size": VOCABULARY + 8, "n_embd": 128, "n_head": 2, "n_layer": 2}
GPT2 |= {"n_positions": 256, "bos_token_id": 1, "eos_token_id": 2}

VARIANTS = {
    "llama": Variant(llama(128, 2, 1)),
    "llama3": Variant(
        llama(128, 4, 2, rope_theta=5e3, rope_scaling=LLAMA3_ROPE, tie_word_embeddings=True), torch.bfloat16
    ),
    # Its MLP's width is no multiple of a block.
    "biased": Variant(
        llama(64, 2, 2, head_dim=80, intermediate_size=200, rope_scaling=LINEAR_ROPE)
        | {"attention_bias": True, "mlp_bias": True},
        torch.float16,
    ),
    "mistral": Variant(llama(96, 6, 2, model_type="mistral", sliding_window=7)),
    "nanbeige": Variant(NANBEIGE, torch.bfloat16),
    "nanbeige-3-passes": Variant(NANBEIGE | {"loop_loss_weights": [0.1, 0.2], "skip_loop_final_norm": True}),
    "gpt2": Variant(GPT2),
    # Every row fits blocks of 256.
    "wide": Variant(llama(256, 4, 2, intermediate_size=512, num_hidden_layers=1)),
    # Every weight fits f16, but the residual and the MLP's hidden values do not.
    "overflow": Variant(llama(128, 2, 1), gains={"embed_tokens": 3e4, "o_proj": 1e5, "gate_proj": 400, "up_proj": 400}),
}


def relative(model_type: str, layers: int, **more: Any) -> dict[str, Any]:
    """The sizes of the first Llama, so that a GPU compiles few new kernels."""
    return llama(128, 2, 1, model_type=model_type, num_hidden_layers=layers, head_dim=64, pad_token_id=0) | more


YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 64}
LONG_ROPE: dict[str, Any] = {"type": "longrope", "short_factor": [1 + i / 20 for i in range(24)]}
LONG_ROPE |= {"long_factor": [1.0 + i for i in range(24)]}
GEMMA = {"sliding_window": 7, "final_logit_softcapping": 9.0}
DELTA_NET = {"linear_key_head_dim": 32, "linear_value_head_dim": 32}
DELTA_NET |= {"linear_num_key_heads": 2, "linear_num_value_heads": 4}

# Llama's descendants.
FAMILIES = {
    "qwen2": Variant(
        relative("qwen2", 2, rope_theta=1e3, rope_scaling=YARN, tie_word_embeddings=True),
        torch.bfloat16,
        {"embed_tokens": 0.3},
    ),
    "qwen3": Variant(relative("qwen3", 2, rope_theta=1e6)),
    "smollm3": Variant(relative("smollm3", 5)),
    "phi3": Variant(relative("phi3", 2, sliding_window=7)),
    "phi4": Variant(
        relative("phi3", 2, rope_scaling=LONG_ROPE, partial_rotary_factor=0.75)
        | {"max_position_embeddings": 2048, "original_max_position_embeddings": 256}
    ),
    "gemma3": Variant(
        relative("gemma3_text", 4, sliding_window_pattern=3, query_pre_attn_scalar=48, **GEMMA)
        | {"rope_scaling": {"rope_type": "linear", "factor": 8.0}, "rope_theta": 5e4, "rope_local_base_freq": 300.0},
        torch.bfloat16,
        {"embed_tokens": 0.3, "norm": 0.5},
    ),
    "lfm2": Variant(relative("lfm2", 4, full_attn_idxs=[1], block_ff_dim=200, block_multiple_of=32)),
    "qwen35": Variant(relative("qwen3_5_text", 4, full_attention_interval=3, **DELTA_NET), gains={"norm": 0.5}),
    "gemma4": Variant(
        relative("gemma4_text", 6, layer_types=["sliding_attention", "full_attention"] * 3, **GEMMA)
        | {"global_head_dim": 128, "num_kv_shared_layers": 2, "use_double_wide_mlp": True}
        | {"hidden_size_per_layer_input": 64, "vocab_size_per_layer_input": VOCABULARY},
        gains={"embed_tokens": 0.3, "q_norm": 0.15},
    ),
}


@functools.cache
def tokenizer_model() -> bytes:
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(ENGLISH[:20000].split(". ")),
        model_writer=model,
        model_type="bpe",
        vocab_size=VOCABULARY,
        byte_fallback=True,
        normalization_rule_name="identity",
        remove_extra_whitespaces=False,
        num_threads=1,
        minloglevel=2,
    )
    return model.getvalue()


def random_weights(name: str, shape: torch.Size) -> torch.Tensor:
    noise = torch.randn(shape)
    if name.endswith("A_log"):
        return noise - 2  # some heads remember for long
    if len(shape) == 3:
        return 0.5 * noise
    if len(shape) == 1:
        return 0.3 * noise + (1 if name.endswith(("weight", "layer_scalar")) else 0)
    if any(table in name for table in ("embed_tokens", "wte", "wpe")):
        return 0.3 * noise
    if "lm_head" in name:
        noise[:FIRST_WORD_TOKEN] /= 4  # keeps greedy text valid UTF-8, which other engines need
    inputs = shape[0] if ".c_" in name else shape[1]  # GPT-2's matrices are transposed
    return torch.div(noise, inputs**0.5)


def write_checkpoint(name: str, folder: Path) -> Path:
    variant = (VARIANTS | FAMILIES)[name]
    options = json.loads(json.dumps(variant.config))  # transformers changes nested values in place
    model_type = options.pop("model_type").replace("nanbeige", "llama")
    model = transformers.AutoModelForCausalLM.from_config(transformers.AutoConfig.for_model(model_type, **options))
    torch.manual_seed(zlib.crc32(name.encode()))
    scalars = [(key, buffer) for key, buffer in model.named_buffers() if key.endswith("layer_scalar")]
    for key, parameter in [*model.named_parameters(), *scalars]:
        gain = next((gain for part, gain in variant.gains.items() if part in key), 1)
        parameter.data = gain * random_weights(key, parameter.shape)
    model.to(variant.dtype).save_pretrained(folder)
    (folder / "config.json").write_text(json.dumps(variant.config))

    (folder / "tokenizer.model").write_bytes(tokenizer_model())
    tokenizer = {"tokenizer_class": "LlamaTokenizer", "bos_token": "<s>", "eos_token": "</s>", "unk_token": "<unk>"}
    (folder / "tokenizer_config.json").write_text(
        json.dumps(tokenizer | {"add_bos_token": True, "chat_template": CHAT_TEMPLATE})
    )
    return folder


def write_expected(reference: Reference, stem: Path) -> None:
    """STEM.logits holds little-endian f32 [tokens, vocabulary]; in STEM.json, `greedy` continues `prompt`."""
    logits = reference.logits(TOKENS)
    Path(f"{stem}.logits").write_bytes(logits.astype("<f4").tobytes())
    prompt = [1, *range(FIRST_WORD_TOKEN, FIRST_WORD_TOKEN + 7)]
    facts = {"tokens": TOKENS, "vocabulary": logits.shape[1], "prompt": prompt, "greedy": reference.greedy(prompt, 16)}
    Path(f"{stem}.json").write_text(json.dumps(facts))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", metavar="name", help=f"of {', '.join(VARIANTS)}; by default all")
    parser.add_argument("--types", nargs="*", default=["f32", "q4_0"], help="of the GGUF files")
    arguments = parser.parse_args()
    binary = os.environ.get("WEFT_BINARY", Path(__file__).parents[1] / "build/native/weft")
    for name in arguments.names or VARIANTS:
        folder = write_checkpoint(name, arguments.folder / name)
        reference = Reference(folder)
        write_expected(reference, folder)
        for tensor_type in arguments.types:
            path = arguments.folder / f"{name}.{tensor_type}.gguf"
            subprocess.run(
                [binary, "quantize", folder, "-o", path, "--type", tensor_type, "--method", "nearest"], check=True
            )
            write_expected(reference.load_gguf(path), path.with_suffix(""))


if __name__ == "__main__":
    main()
