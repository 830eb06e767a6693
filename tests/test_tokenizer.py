"""Token ids against transformers, sentencepiece and llama.cpp, from folders and from GGUF files."""

import functools
import json
import re
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

import gguf
import numpy as np
import pytest
import sentencepiece
import text_samples as samples
from safetensors.numpy import save_file
from sentencepiece.sentencepiece_model_pb2 import ModelProto
from text_samples import CORPUS, EDGES, write_byte_level, write_json, write_sentencepiece
from transformers import AutoTokenizer, GPT2Tokenizer, PreTrainedTokenizerFast

CHAT = [
    {"role": "system", "content": "Be brief.\n"},
    {"role": "user", "content": "\n\n  Is 1 < 2? <"},
    {"role": "assistant", "content": "<think>是的</think> 🦀"},
    {"role": "user", "content": samples.LANGUAGES + samples.CODE},
]


def write_converted(folder, prepend=False):
    """A SentencePiece model as a tokenizer.json, in today's form or in the older one with a Prepend normalizer."""
    AutoTokenizer.from_pretrained(write_sentencepiece(folder, {})).save_pretrained(folder)
    (folder / "tokenizer.model").unlink(missing_ok=True)
    if prepend:
        replace = {"type": "Replace", "pattern": {"String": " "}, "content": "▁"}
        normalizer = {"type": "Sequence", "normalizers": [{"type": "Prepend", "prepend": "▁"}, replace]}
        edit_json(folder / "tokenizer.json", normalizer=normalizer, pre_tokenizer=None)


def edit_json(path, **changes):
    write_json(path, json.loads(path.read_text()) | changes)


# How each is written, and how llama.cpp departs from it.
TRAINED = {
    "llama3": (lambda folder: write_byte_level(folder, samples.LLAMA3_PATTERN), None),
    "tekken": (lambda folder: write_byte_level(folder, samples.TEKKEN_PATTERN), "combining marks"),
    "qwen2": (lambda folder: write_byte_level(folder, samples.QWEN2_PATTERN, ignore_merges=False, nfc=True), "NFC"),
    "spm": (lambda folder: write_sentencepiece(folder, {"legacy": False}), "space after each control token"),
    "spm-legacy": (lambda folder: write_sentencepiece(folder, {"legacy": True}), "before a leading space"),
    "spm-no-prefix": (lambda folder: write_sentencepiece(folder, {"add_prefix_space": False}), None),
    "spm-json": (write_converted, "space after each control token"),
    "spm-json-prepend": (lambda folder: write_converted(folder, prepend=True), "option normalized"),
}
NAMES = ["smollm2", "gpt2", *TRAINED]


def add_weights(folder, rows):
    """The smallest model that `quantize` takes."""
    config = {"model_type": "llama", "vocab_size": rows, "hidden_size": 32, "intermediate_size": 32}
    config |= {"num_hidden_layers": 1, "num_attention_heads": 1, "max_position_embeddings": 64}
    write_json(folder / "config.json", config | {"tie_word_embeddings": True, "rms_norm_eps": 1e-5})
    shapes = {"embed_tokens": (rows, 32), "norm": (32,)}
    shapes |= {f"layers.0.{name}_layernorm": (32,) for name in ["input", "post_attention"]}
    shapes |= {f"layers.0.self_attn.{name}_proj": (32, 32) for name in "qkvo"}
    shapes |= {f"layers.0.mlp.{name}_proj": (32, 32) for name in ["gate", "up", "down"]}
    tensors = {f"model.{name}.weight": np.ones(shape, np.float16) for name, shape in shapes.items()}
    save_file(tensors, folder / "model.safetensors")


@dataclass
class Case:
    folder: Path
    oracle: PreTrainedTokenizerFast
    gguf: Path
    warning: str

    @property
    def corpus(self):
        added = [token.content for token in self.oracle.added_tokens_decoder.values()]
        return CORPUS + "".join(f"{token}a {token} a{token}{token}\n" for token in added)

    def ids(self, text, bos=False):
        return self.oracle.encode(text, add_special_tokens=bos)


@pytest.fixture(scope="module")
def case(weft, smollm2, gpt2, tmp_path_factory):
    @functools.cache
    def make(name):
        folder = tmp_path_factory.mktemp(name)
        if name in TRAINED:
            TRAINED[name][0](folder)
        else:
            for path in {"smollm2": smollm2, "gpt2": gpt2}[name].glob("*token*.json"):
                shutil.copy(path, folder)
        # The classes of transformers 5 replace a tokenizer.json's pipeline with their own; this one keeps it.
        kind = PreTrainedTokenizerFast if (folder / "tokenizer.json").exists() else AutoTokenizer
        oracle = (GPT2Tokenizer if name == "gpt2" else kind).from_pretrained(folder)
        model = shutil.copytree(folder, tmp_path_factory.mktemp("model") / name)
        add_weights(model, len(oracle) + 7)
        result = weft("quantize", model, "-o", model / "model.gguf", "--type", "f16")
        warning = "".join(line for line in result.stderr.splitlines() if "llama.cpp" in line)
        return Case(folder, oracle, model / "model.gguf", warning)

    return make


def tokenize(weft, model, text, *flags):
    return json.loads(weft("tokenize", model, *flags, stdin=text).stdout)


def llama_cpp_ids(path, text):
    command = ["llama-tokenize", "-m", path, "--stdin", "--ids", "--no-escape", "--log-disable"]
    return json.loads(subprocess.run(command, input=text.encode(), capture_output=True, check=True).stdout)


def with_standard_keys(source, path, **changes):
    """The tokenizer of a GGUF file, as another program would have written it."""
    writer = gguf.GGUFWriter(path, "llama")
    for key, field in gguf.GGUFReader(source).fields.items():
        if key.startswith("tokenizer.") and not key.startswith("tokenizer.weft."):
            value = changes.get(key.rpartition(".")[2], field.contents())
            writer.add_key_value(key, value, field.types[0], field.types[1] if len(field.types) > 1 else None)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()
    return path


@pytest.mark.parametrize("source", ["folder", "gguf"])
@pytest.mark.parametrize("name", NAMES)
def test_ids_equal_transformers(weft, case, name, source):
    tokenizer = case(name)
    model = getattr(tokenizer, source)
    assert tokenize(weft, model, tokenizer.corpus, "--bos") == tokenizer.ids(tokenizer.corpus, bos=True)
    for text in EDGES if name in TRAINED else [" a"]:
        assert tokenize(weft, model, text) == tokenizer.ids(text), repr(text)
    if tokenizer.oracle.chat_template:
        expected = tokenizer.oracle.apply_chat_template(CHAT, add_generation_prompt=True)["input_ids"]
        assert tokenize(weft, model, json.dumps(CHAT), "--chat") == expected


@pytest.mark.parametrize("name", NAMES)
def test_llama_cpp_agrees_unless_the_export_warns(case, name):
    tokenizer = case(name)
    difference = TRAINED.get(name, (None, None))[1]
    assert difference in tokenizer.warning if difference else not tokenizer.warning
    text = samples.CODE + samples.SPACES if difference else tokenizer.corpus
    text = re.sub("[\x04\x06\x13\x14\x16\x1d]", "", text)  # SmolLM2 has no tokens for these
    assert llama_cpp_ids(tokenizer.gguf, text) == tokenizer.ids(text, bos=True)


@pytest.mark.parametrize("name", ["llama3", "spm", "spm-no-prefix"])
def test_standard_keys_mean_what_they_do_in_llama_cpp(weft, case, name, tmp_path):
    tokenizer = case(name)
    path = with_standard_keys(tokenizer.gguf, tmp_path / "standard.gguf")
    text = " " + tokenizer.corpus
    assert tokenize(weft, path, text, "--bos") == llama_cpp_ids(tokenizer.gguf, text)


def test_gemma_4_tokenizes_as_in_llama_cpp(weft, case, tmp_path):
    tokenizer = case("spm-json")
    gemma = with_standard_keys(tokenizer.gguf, tmp_path / "gemma.gguf", model="gemma4", add_space_prefix=False)
    assert tokenize(weft, gemma, tokenizer.corpus, "--bos") == llama_cpp_ids(gemma, tokenizer.corpus)


def test_tokens_are_padded_to_the_model(case):
    fields = gguf.GGUFReader(case("llama3").gguf).fields
    assert fields["tokenizer.ggml.pre"].contents() == "llama-bpe"
    assert fields["tokenizer.ggml.token_type"].contents()[1199:] == [1, 3, 3, 3, 3, 4] + [5] * 7


def test_merges_follow_scores_and_not_ids(weft, case, tmp_path):
    model = ModelProto.FromString((case("spm").folder / "tokenizer.model").read_bytes())
    pieces = [piece for piece in model.pieces if piece.type == piece.NORMAL]
    for piece, score in zip(pieces, np.random.default_rng(0).permutation(len(pieces)), strict=True):
        piece.score = -1e9 if set(piece.piece) == {"▁"} else -score  # runs of spaces tie, as Mistral's do
    (tmp_path / "tokenizer.model").write_bytes(model.SerializeToString())
    text = CORPUS + "".join(samples.training_lines())
    assert tokenize(weft, tmp_path, text) == sentencepiece.SentencePieceProcessor(
        str(tmp_path / "tokenizer.model")
    ).encode(text)


def test_added_token_options_survive_gguf(weft, tmp_path):
    path = write_byte_level(tmp_path, samples.LLAMA3_PATTERN) / "tokenizer.json"
    added = json.loads(path.read_text())["added_tokens"]
    added[3] |= {"lstrip": True, "rstrip": True}
    added[4] |= {"single_word": True}
    edit_json(path, added_tokens=added)
    text = "a  <|eot_id|> \n b<think> <think> c"
    expected = PreTrainedTokenizerFast.from_pretrained(tmp_path).encode(text, add_special_tokens=False)
    add_weights(tmp_path, 1205)
    assert "rstrip" in weft("quantize", tmp_path, "-o", tmp_path / "model.gguf", "--type", "f16").stderr
    assert tokenize(weft, tmp_path, text) == tokenize(weft, tmp_path / "model.gguf", text) == expected


def test_a_pattern_that_gguf_cannot_name_works_but_is_not_exported(weft, tmp_path):
    write_byte_level(tmp_path, r"\p{L}{1,4}|\s+(?!\S)|\d")
    assert tokenize(weft, tmp_path, CORPUS, "--bos") == PreTrainedTokenizerFast.from_pretrained(tmp_path).encode(CORPUS)
    add_weights(tmp_path, 1205)
    assert "GGUF has no name" in weft.error("quantize", tmp_path, "-o", tmp_path / "model.gguf", "--type", "f16")


def test_an_unknown_pre_tokenizer_is_refused_by_name(weft, case, tmp_path):
    path = with_standard_keys(case("llama3").gguf, tmp_path / "model.gguf", pre="chameleon")
    assert "'chameleon'" in weft.error("tokenize", path)


@pytest.mark.parametrize(
    ("training", "cause"),
    [({"normalization_rule_name": "nmt_nfkc"}, "normalization"), ({"remove_extra_whitespaces": True}, "whitespaces")],
)
def test_unsupported_sentencepiece_features_are_refused(weft, tmp_path, training, cause):
    assert cause in weft.error("tokenize", write_sentencepiece(tmp_path, {}, **training))


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        ({"type": "Unigram"}, "Unigram"),
        ({"vocab": {"a": 2**31}}, "id"),
        ({"vocab": []}, "malformed"),
        ({"merges": ["a b"]}, "makes no token"),
        ({"merges": ["ab"]}, "not two tokens"),
        ({"end_of_word_suffix": "</w>"}, "end_of_word_suffix"),
        ({"dropout": 0.1}, "dropout"),
    ],
)
def test_a_bad_tokenizer_json_gives_one_line(weft, tmp_path, model, cause):
    write_json(tmp_path / "tokenizer.json", {"model": {"type": "BPE", "vocab": {"a": 0}, "merges": []} | model})
    assert cause in weft.error("tokenize", tmp_path)


def test_bad_files_and_text_give_one_line(weft, case, tmp_path):
    folder = case("spm").folder
    assert "UTF-8 at byte 1" in weft.error("tokenize", folder, stdin=b"a\xff")
    write_json(tmp_path / "config.json", {})
    assert "no tokenizer" in weft.error("tokenize", tmp_path)
    whole = (folder / "tokenizer.model").read_bytes()
    for damaged in [b"", whole[:1000], whole[:-3], b"<html>Not found</html>"]:
        (tmp_path / "tokenizer.model").write_bytes(damaged)
        assert "tokenizer.model" in weft.error("tokenize", tmp_path)
