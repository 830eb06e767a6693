"""Texts, and small tokenizers trained on them, for the tests of tokenizers and chat templates."""

import io
import json
import random
import sysconfig
from pathlib import Path
from typing import Any

LANGUAGES = """The quick brown fox isn't here; THEY'LL say it's 1234567.89 or ½ of ٣٤٥.
Größe, naïve café, cafe\u0301. Привет, мир! Γειά σου κόσμε. مرحبا بالعالم. שלום עולם.
你好，世界。こんにちは、カタカナ。안녕하세요. नमस्ते दुनिया. สวัสดีชาวโลก.
🦀 👩‍👩‍👧‍👦 🇯🇵 ❤️👍🏽 ▁marked▁"""  # noqa: RUF001
CODE = 'def f(x):\n\tif x  ==  10:\r\n        return [\n    1,\n    22]  # "a\\b" </div>\n\n\n'
SPACES = "".join(f"a{' ' * run}b{' ' * run}1\n" for run in range(1, 36)) + "\u00a0\u3000 \t \n "
# What happens at the two ends of a text needs a text of its own.
EDGES = ["", " ", "a", " a", "  a ", "\n", "你"]

LLAMA3_PATTERN = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
QWEN2_PATTERN = LLAMA3_PATTERN.replace("{1,3}", "")
TEKKEN_PATTERN = (
    r"[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+"
    r"|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*"
    r"|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)

HEADERS_TEMPLATE = (
    "{{ bos_token }}{% for m in messages %}<|start_header_id|>{{ m.role }}<|end_header_id|>\n\n{{ m.content | trim }}"
    "<|eot_id|>{% endfor %}{% if add_generation_prompt %}<|start_header_id|>assistant<|end_header_id|>\n\n{% endif %}"
)
INSTRUCT_TEMPLATE = (
    "{{ bos_token }}{% for m in messages %}{% if m.role == 'assistant' %}{{ m.content + eos_token }}"
    "{% else %}[INST] {{ m.content }} [/INST]{% endif %}{% endfor %}"
)


def random_text(seed: int, pieces: int = 4000) -> str:
    generator = random.Random(seed)
    alphabet = [*LANGUAGES, *CODE, *LANGUAGES.split(), *map(chr, range(1, 256)), *[" ", "  ", "\n", "'s", "12"] * 40]
    return "".join(generator.choices(alphabet, k=pieces))


CORPUS = LANGUAGES + CODE + SPACES + random_text(1)


def training_lines() -> list[str]:
    source = (Path(sysconfig.get_path("stdlib")) / "textwrap.py").read_text()
    return (source + LANGUAGES * 8 + CODE * 8 + SPACES).splitlines(keepends=True)


def write_json(path: Path, value: Any) -> None:
    path.write_text(json.dumps(value))


def write_sentencepiece(folder: Path, config: dict[str, Any], **training: Any) -> Path:
    import sentencepiece

    model = io.BytesIO()
    options = {
        "model_type": "bpe",
        "byte_fallback": True,
        "normalization_rule_name": "identity",
        "remove_extra_whitespaces": False,
        "allow_whitespace_only_pieces": True,
    }
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(training_lines()),
        model_writer=model,
        vocab_size=1200,
        minloglevel=2,
        **options | training,
    )
    (folder / "tokenizer.model").write_bytes(model.getvalue())
    added = {"1200": {"content": "[INST]", "special": True}, "1201": {"content": "<think>", "special": False}}
    defaults = {"tokenizer_class": "LlamaTokenizer", "add_bos_token": True, "chat_template": INSTRUCT_TEMPLATE}
    write_json(folder / "tokenizer_config.json", defaults | {"added_tokens_decoder": added} | config)
    return folder


def write_byte_level(folder: Path, pattern: str, *, ignore_merges: bool = True, nfc: bool = False) -> Path:
    """A tokenizer laid out as Llama 3's."""
    from tokenizers import Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors, trainers

    tokenizer = Tokenizer(models.BPE(ignore_merges=ignore_merges))
    if nfc:
        tokenizer.normalizer = normalizers.NFC()
    to_bytes = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([pre_tokenizers.Split(Regex(pattern), "isolated"), to_bytes])
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(vocab_size=1200, initial_alphabet=to_bytes.alphabet(), show_progress=False)
    tokenizer.train_from_iterator(training_lines(), trainer)
    tokenizer.add_special_tokens(["<|begin_of_text|>", "<|start_header_id|>", "<|end_header_id|>", "<|eot_id|>"])
    tokenizer.add_tokens(["<think>"])
    bos = processors.TemplateProcessing("<|begin_of_text|> $A", special_tokens=[("<|begin_of_text|>", 1200)])
    tokenizer.post_processor = processors.Sequence([processors.ByteLevel(), bos])

    file = json.loads(tokenizer.to_str())
    del file["model"]["merges"][-200:]  # only `ignore_merges` reaches the tokens that these made
    write_json(folder / "tokenizer.json", file)
    config = {"bos_token": "<|begin_of_text|>", "eos_token": "<|eot_id|>", "chat_template": HEADERS_TEMPLATE}
    write_json(folder / "tokenizer_config.json", {"tokenizer_class": "PreTrainedTokenizerFast"} | config)
    return folder
