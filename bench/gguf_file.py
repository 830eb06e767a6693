"""Reads a GGUF's sizes and splits it, as the peers need.

The `gguf` package takes many seconds over a large vocabulary, which only has to be copied here.
"""

import mmap
import struct
from dataclasses import dataclass
from pathlib import Path

ALIGNMENT = 32
STRING, ARRAY, U16, I32 = 8, 9, 2, 5
SCALARS = {0: "B", 1: "b", 2: "H", 3: "h", 4: "I", 5: "i", 6: "f", 7: "?", 10: "Q", 11: "q", 12: "d"}


@dataclass
class Tensor:
    dimensions: tuple[int, ...]
    ggml_type: int
    data: memoryview


def encode_text(text: str) -> bytes:
    return struct.pack("<Q", len(text.encode())) + text.encode()


def encode_number(kind: int, value: int) -> bytes:
    return struct.pack(f"<I{SCALARS[kind]}", kind, value)


class GgufFile:
    def __init__(self, path: Path) -> None:
        with path.open("rb") as file:
            self._bytes = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
        self._at = 8
        tensor_count, key_count = self._unpack("QQ")
        self.metadata = {self._text(): self._encoded_value() for _ in range(key_count)}
        entries = [self._tensor_entry() for _ in range(tensor_count)]
        data = self._bytes[self._at + -self._at % ALIGNMENT :]
        ends = [entry[3] for entry in entries[1:]] + [len(data)]
        self.tensors = {
            name: Tensor(dimensions, kind, data[start:end])
            for (name, dimensions, kind, start), end in zip(entries, ends, strict=True)
        }
        self.architecture = self.metadata["general.architecture"][12:].decode()

    def size(self, key: str, default: int = 0) -> int:
        value = self.metadata.get(f"{self.architecture}.{key}")
        return default if value is None else int.from_bytes(value[4:], "little")

    def _unpack(self, layout: str) -> tuple[int, ...]:
        values = struct.unpack_from(f"<{layout}", self._bytes, self._at)
        self._at += struct.calcsize(f"<{layout}")
        return values

    def _text(self) -> str:
        (length,) = self._unpack("Q")
        self._at += length
        return bytes(self._bytes[self._at - length : self._at]).decode(errors="replace")

    def _tensor_entry(self) -> tuple[str, tuple[int, ...], int, int]:
        name, dimensions = self._text(), self._unpack("Q" * self._unpack("I")[0])
        kind, start = self._unpack("IQ")
        return name, dimensions, kind, start

    def _encoded_value(self) -> bytes:
        start = self._at
        (kind,) = self._unpack("I")
        kind, count = self._unpack("IQ") if kind == ARRAY else (kind, 1)
        if kind == STRING:
            for _ in range(count):
                self._text()
        else:
            self._at += count * struct.calcsize(f"<{SCALARS[kind]}")
        return bytes(self._bytes[start : self._at])


def write_gguf(path: Path, metadata: dict[str, bytes], tensors: dict[str, Tensor]) -> None:
    with path.open("wb") as file:
        file.write(b"GGUF" + struct.pack("<IQQ", 3, len(tensors), len(metadata)))
        file.writelines(encode_text(key) + value for key, value in metadata.items())
        offset = 0
        for name, tensor in tensors.items():
            rank = len(tensor.dimensions)
            file.write(
                encode_text(name) + struct.pack(f"<I{rank}QIQ", rank, *tensor.dimensions, tensor.ggml_type, offset)
            )
            offset += len(tensor.data) + -len(tensor.data) % ALIGNMENT
        for tensor in tensors.values():
            file.write(bytes(-file.tell() % ALIGNMENT))
            file.write(tensor.data)


def write_parts(source: GgufFile, folder: Path, part_bytes: int = 1 << 29) -> None:
    """wllama cannot open a file over 2 GB, and recommends parts of 512 MB."""
    parts: list[dict[str, Tensor]] = [{}]
    for name, tensor in source.tensors.items():
        if sum(len(earlier.data) for earlier in parts[-1].values()) > part_bytes:
            parts.append({})
        parts[-1][name] = tensor
    for index, tensors in enumerate(parts):
        split = {
            "split.no": encode_number(U16, index),
            "split.count": encode_number(U16, len(parts)),
            "split.tensors.count": encode_number(I32, len(source.tensors)),
        }
        path = folder / f"model-{index + 1:05}-of-{len(parts):05}.gguf"
        write_gguf(path, (source.metadata if index == 0 else {}) | split, tensors)


def write_q4_k_m(q4_k: GgufFile, q6_k: GgufFile, path: Path) -> None:
    """llama.cpp's mix: Q6_K for the head, and for values and down projections in the outer and every third layer."""
    layers = q4_k.size("block_count")
    wide = [i for i in range(layers) if not layers // 8 <= i < 7 * layers // 8 or (i - layers // 8) % 3 == 2]
    names = {f"blk.{i}.{part}.weight" for i in wide for part in ("attn_v", "ffn_down")}
    names.add("output.weight" if "output.weight" in q4_k.tensors else "token_embd.weight")
    write_gguf(path, q4_k.metadata, {name: (q6_k if name in names else q4_k).tensors[name] for name in q4_k.tensors})
