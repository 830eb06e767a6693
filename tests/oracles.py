"""What a model should compute, according to `transformers` and the `gguf` package."""

import json
from collections.abc import Sequence
from pathlib import Path
from pydoc_data.topics import topics

import gguf
import numpy as np
import torch
import transformers
from numpy.typing import NDArray

transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()

# Prose that every Python carries.
ENGLISH = " ".join(" ".join(topics[name] for name in ("execmodel", "objects", "specialnames", "types")).split())


class Reference:
    """A checkpoint in f32."""

    def __init__(self, folder: Path) -> None:
        self.config = json.loads((folder / "config.json").read_text())
        options = {"dtype": torch.float32, "attn_implementation": "eager"}
        if self.config["model_type"] == "nanbeige":
            options["config"] = transformers.LlamaConfig.from_dict(self.config | {"model_type": "llama"})
        self.model = transformers.AutoModelForCausalLM.from_pretrained(folder, **options)

    @torch.no_grad()
    def logits(self, tokens: Sequence[int]) -> NDArray[np.float32]:
        ids = torch.tensor([tokens])
        if self.config["model_type"] == "nanbeige":
            return self.logits_from(self.model.get_input_embeddings()(ids)).numpy()
        logits: NDArray[np.float32] = self.model(ids, use_cache=False).logits[0].numpy()
        return logits

    def logits_from(self, hidden: torch.Tensor) -> torch.Tensor:
        if self.config["model_type"] == "nanbeige":
            hidden = self._earlier_passes(hidden)
        logits: torch.Tensor = self.model(inputs_embeds=hidden, use_cache=False).logits[0]
        return logits

    def _earlier_passes(self, hidden: torch.Tensor) -> torch.Tensor:
        stack = self.model.model
        norm = stack.norm
        if self.config["skip_loop_final_norm"]:
            stack.norm = torch.nn.Identity()
        for _ in range(len(self.config["loop_loss_weights"]) or self.config["num_loops"] - 1):
            hidden = stack(inputs_embeds=hidden, use_cache=False).last_hidden_state
        stack.norm = norm
        return hidden

    def greedy(self, prompt: Sequence[int], count: int) -> list[int]:
        tokens = list(prompt)
        for _ in range(count):
            tokens.append(int(self.logits(tokens)[-1].argmax()))
        return tokens[len(prompt) :]

    @torch.no_grad()
    def load_gguf(self, path: Path) -> "Reference":
        """Replaces every weight with the file's, found by llama.cpp's names and put back in the checkpoint's layout."""
        stored = {tensor.name: tensor for tensor in gguf.GGUFReader(path).tensors}
        is_gpt2 = self.config["model_type"] == "gpt2"
        architecture = gguf.MODEL_ARCH.GPT2 if is_gpt2 else gguf.MODEL_ARCH.LLAMA
        names = gguf.get_tensor_name_map(architecture, self.model.config.num_hidden_layers)
        for name, parameter in self.model.named_parameters():
            tensor = stored.pop(names.get_name(name, try_suffixes=(".weight", ".bias")))
            values = torch.tensor(gguf.dequantize(tensor.data, tensor.tensor_type))
            if ".q_proj." in name or ".k_proj." in name:
                pairs = values.unflatten(0, (-1, self.model.config.head_dim // 2, 2))
                values = pairs.transpose(1, 2).flatten(0, 2)
            parameter.copy_(values.t() if is_gpt2 and ".c_" in name else values)
        assert set(stored) <= {"rope_freqs.weight"}
        return self


def worst_error(actual: NDArray[np.float32], expected: NDArray[np.float32]) -> float:
    """The relative L2 error of the worst row, so that one wrong position cannot hide among the rest."""
    assert actual.shape == expected.shape
    return float((np.linalg.norm(actual - expected, axis=-1) / np.linalg.norm(expected, axis=-1)).max())


def log_softmax(logits: NDArray[np.floating]) -> NDArray[np.float64]:
    return torch.tensor(logits, dtype=torch.float64).log_softmax(-1).numpy()


def divergence(expected: NDArray[np.floating], actual: NDArray[np.floating]) -> NDArray[np.float64]:
    """KL from each row of `expected` logits to that of `actual`."""
    source, candidate = log_softmax(expected), log_softmax(actual)
    return (np.exp(source) * (source - candidate)).sum(-1)
