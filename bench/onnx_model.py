"""A random 4-bit decoder with a GGUF's sizes, in the fused operators that ONNX Runtime's model builder uses.

It computes logits for the last token only, and its embedding table is cut to the ids that the benchmark feeds it.
Both favour ONNX Runtime.
"""

import json
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from gguf_file import GgufFile
from numpy.typing import NDArray
from onnx import TensorProto, external_data_helper, helper, numpy_helper

CONTRIB = "com.microsoft"
GROUP = 32
EMBEDDED_IDS = 512
POSITIONS = 8448
EXTERNAL_FILE_BYTES = 1 << 29


class Builder:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.nodes: list[onnx.NodeProto] = []
        self.constants: dict[str, TensorProto] = {}
        self.file_sizes = [0]
        self.random = np.random.default_rng(0)
        # Codes from 1 to 15 average to the zero point, which keeps f16 activations finite.
        low, high = self.random.integers(1, 16, (2, 1_000_003), np.uint8)
        self.code_pairs = low | high << 4

    def constant(self, name: str, values: NDArray[Any]) -> str:
        if values.nbytes < 4096:
            self.constants[name] = numpy_helper.from_array(values, name)
            return name
        if self.file_sizes[-1] > EXTERNAL_FILE_BYTES:
            self.file_sizes.append(0)
        location = f"weights-{len(self.file_sizes) - 1}"
        data_type = helper.np_dtype_to_tensor_dtype(values.dtype)
        tensor = TensorProto(name=name, dims=values.shape, data_type=data_type, raw_data=b"")
        external_data_helper.set_external_data(tensor, location, self.file_sizes[-1], values.nbytes)
        tensor.ClearField("raw_data")
        with (self.folder / location).open("ab") as file:
            values.tofile(file)
        self.file_sizes[-1] += values.nbytes
        self.constants[name] = tensor
        return name

    def apply(self, operator: str, *inputs: str, **attributes: Any) -> str:
        output = f"{operator}.{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [output], **attributes))
        return output

    def project(self, x: str, name: str, inputs: int, outputs: int) -> str:
        if name not in self.constants:  # a looped model uses its weights again
            groups = inputs // GROUP
            self.constant(name, np.resize(self.code_pairs, (outputs, groups, GROUP // 2)))
            self.constant(f"{name}.scales", np.full(outputs * groups, 0.1 * inputs**-0.5, np.float16))
        sizes = {"K": inputs, "N": outputs, "bits": 4, "block_size": GROUP}
        return self.apply("MatMulNBits", x, name, f"{name}.scales", domain=CONTRIB, accuracy_level=4, **sizes)

    def add_and_normalize(self, residual: str, update: str) -> tuple[str, str]:
        normalized = self.apply(
            "SkipSimplifiedLayerNormalization", residual, update, "gain", domain=CONTRIB, epsilon=1e-5
        )
        self.nodes[-1].output.extend(["", "", f"{normalized}.sum"])
        return f"{normalized}.sum", normalized


def write_onnx(source: GgufFile, folder: Path) -> None:
    width, vocabulary = source.tensors["token_embd.weight"].dimensions
    layers, mlp_width = source.size("block_count"), source.size("feed_forward_length")
    heads, kv_heads = source.size("attention.head_count"), source.size("attention.head_count_kv")
    head_size = source.size("attention.key_length", width // heads)
    slots = layers * source.size("num_loops", 1)

    graph = Builder(folder)
    angles = np.arange(POSITIONS)[:, None] / 10_000 ** np.linspace(0, 1, head_size // 2, endpoint=False)
    rope = (
        graph.constant("cos", np.cos(angles).astype(np.float16)),
        graph.constant("sin", np.sin(angles).astype(np.float16)),
    )
    table = graph.constant("embedding", graph.random.standard_normal((EMBEDDED_IDS, width)).astype(np.float16))
    residual = graph.apply("Gather", table, "tokens")
    gain = graph.constant("gain", np.ones(width, np.float16))
    x = graph.apply("SimplifiedLayerNormalization", residual, gain, axis=-1, epsilon=1e-5)
    caches = []
    for slot in range(slots):
        layer = slot % layers
        key, value = f"key.{slot}", f"value.{slot}"
        caches += [key, value]
        x = graph.project(x, f"qkv.{layer}", width, (heads + 2 * kv_heads) * head_size)
        inputs = [x, "", "", f"past.{key}", f"past.{value}", "last_position", "length", *rope]
        x = graph.apply(
            "GroupQueryAttention", *inputs, domain=CONTRIB, num_heads=heads, kv_num_heads=kv_heads, do_rotary=1
        )
        graph.nodes[-1].output.extend([f"present.{key}", f"present.{value}"])
        residual, x = graph.add_and_normalize(residual, graph.project(x, f"output.{layer}", heads * head_size, width))
        gate, up = (graph.project(x, f"{name}.{layer}", width, mlp_width) for name in ("gate", "up"))
        x = graph.apply("Mul", graph.apply("Mul", gate, graph.apply("Sigmoid", gate)), up)
        residual, x = graph.add_and_normalize(residual, graph.project(x, f"down.{layer}", mlp_width, width))
    x = graph.apply("Gather", x, graph.constant("last_row", np.array([-1], np.int32)), axis=1)
    graph.apply("Cast", graph.project(x, "head", width, vocabulary), to=TensorProto.FLOAT)
    graph.nodes[-1].output[0] = "logits"

    declare = helper.make_tensor_value_info
    feeds = [
        declare("tokens", TensorProto.INT32, [1, "rows"]),
        declare("last_position", TensorProto.INT32, [1]),
        declare("length", TensorProto.INT32, []),
        *(declare(f"past.{name}", TensorProto.FLOAT16, [1, kv_heads, "cached", head_size]) for name in caches),
    ]
    results = [declare("logits", TensorProto.FLOAT, None)]
    results += [declare(f"present.{name}", TensorProto.FLOAT16, None) for name in caches]
    decoder = helper.make_graph(graph.nodes, "decoder", feeds, results, list(graph.constants.values()))
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid(CONTRIB, 1)]
    onnx.save(helper.make_model(decoder, opset_imports=opsets, ir_version=10), folder / "model.onnx")
    layout = {"caches": caches, "emptyCache": [1, kv_heads, 0, head_size], "embeddedIds": EMBEDDED_IDS}
    (folder / "layout.json").write_text(json.dumps(layout))
