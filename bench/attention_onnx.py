"""The ways in which ONNX Runtime Web can compute an attention case, each as a chain of dependent steps.

Its WebGPU back end has no kernel for the standard operator at these sizes. Each way gets its inputs in the layout that
suits it, and its mask ready made as a bias, at no cost.
"""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from onnx import ModelProto, NodeProto, TensorProto, helper, numpy_helper

STEPS = 12


@dataclass
class Case:
    """As page/attention_data.js reads it."""

    name: str
    dtype: str
    batch: int
    heads: int
    kv_heads: int
    queries: int
    keys: int
    size: int
    past: int = 0
    packed: str = ""  # those of Q, K and V that have rank 3
    mask: tuple[str, list[int]] | None = None
    attributes: dict[str, float] = field(default_factory=dict)

    def shape(self, tensor: str) -> list[int]:
        heads, rows = (self.heads, self.queries) if tensor == "Q" else (self.kv_heads, self.keys)
        if tensor.startswith("past"):
            return [self.batch, heads, self.past, self.size]
        return [self.batch, rows, heads * self.size] if tensor in self.packed else [self.batch, heads, rows, self.size]

    @property
    def inputs(self) -> dict[str, list[int]]:
        return {name: self.shape(name) for name in ["Q", "K", "V"] + ["past_key", "past_value"] * (self.past > 0)}


@dataclass
class Way:
    name: str
    case: Case
    bias_shape: list[int] | None  # of the mask, with causality and windows if the way has no attribute for them


def ways_of(case: Case) -> list[Way]:
    causal, total = bool(case.attributes.get("is_causal")), case.past + case.keys
    mask_heads = case.mask[1][:2] if case.mask else [1, 1]
    whole_bias = [*mask_heads, case.queries, total]
    ways = [Way("MatMul", replace(case, packed=""), whole_bias if causal else case.mask[1] if case.mask else None)]

    # Where nothing depends on the query's position, the heads of a group can pass for more queries.
    plain = not case.attributes.keys() - {"is_causal"} and not case.past
    folded = replace(case, heads=case.kv_heads, queries=case.queries * case.heads // case.kv_heads)
    if plain and (case.heads == case.kv_heads or not causal):
        bias_shape = [*mask_heads, folded.queries, total] if case.mask else None
        ways.append(Way("MultiHeadAttention", replace(folded, packed="QKV"), bias_shape))
        ways.append(Way("MultiHeadAttention, rank 4 keys", replace(folded, packed="Q"), bias_shape))
    if not case.mask and (causal or case.queries == 1):
        last = replace(case, packed="QKV", keys=case.queries, past=total - case.queries)
        ways.append(Way("GroupQueryAttention", last, None))
    return ways


class Chain:
    """Step i reads K{i}, V{i} and so on, and its Y{i} is the next step's Q."""

    def __init__(self, way: Way) -> None:
        self.way, self.case = way, way.case
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []

    def constant(self, value: Any, dtype: Any) -> str:
        self.constants.append(numpy_helper.from_array(np.array(value, dtype), f"constant{len(self.constants)}"))
        return self.constants[-1].name

    def add(self, operator: str, *inputs: str, outputs: int = 1, **attributes: Any) -> str:
        names = [f"value{len(self.nodes)}_{i}" for i in range(outputs)]
        self.nodes.append(helper.make_node(operator, inputs, names, **attributes))
        return names[0]

    def reshape(self, value: str, shape: list[int]) -> str:
        return self.add("Reshape", value, self.constant(shape, np.int64))

    def by_products(self, q: str, step: int) -> str:
        case, real = self.case, np.float16 if self.case.dtype == "f16" else np.float32
        k, v = f"K{step}", f"V{step}"
        if case.past:
            k, v = self.add("Concat", f"past_key{step}", k, axis=2), self.add("Concat", f"past_value{step}", v, axis=2)
        grouped = [case.batch, case.kv_heads, case.heads // case.kv_heads * case.queries, -1]
        q = self.reshape(self.add("Mul", q, self.constant(case.size**-0.5, real)), grouped)
        scores = self.add("MatMul", q, self.add("Transpose", k, perm=[0, 1, 3, 2]))
        if cap := case.attributes.get("softcap"):
            scores = self.add("Tanh", self.add("Mul", scores, self.constant(1 / cap, real)))
            scores = self.add("Mul", scores, self.constant(cap, real))
        if self.way.bias_shape:
            scores = self.add("Add", self.reshape(scores, [case.batch, case.heads, case.queries, -1]), "bias")
        weights = self.reshape(self.add("Softmax", scores, axis=-1), grouped)
        return self.reshape(self.add("MatMul", weights, v), case.shape("Q"))

    def step(self, q: str, step: int) -> str:
        case, operator = self.case, self.way.name.split(",")[0]
        if operator == "MatMul":
            return self.by_products(q, step)
        inputs = [q, f"K{step}", f"V{step}"]
        settings: dict[str, Any] = {"domain": "com.microsoft", "num_heads": case.heads}
        if operator == "MultiHeadAttention":
            inputs += ["", "", "bias"] if self.way.bias_shape else []
            return self.add(operator, *inputs, unidirectional=int(case.attributes.get("is_causal", 0)), **settings)
        total = case.past + case.keys
        inputs += [f"past_key{step}", f"past_value{step}"] if case.past else ["", ""]
        inputs += [self.constant([total - 1] * case.batch, np.int32), self.constant(total, np.int32)]
        if "left_window_size" in case.attributes:
            settings["local_window_size"] = int(case.attributes["left_window_size"]) + 1
        softcap = float(case.attributes.get("softcap", 0))
        return self.add(operator, *inputs, outputs=3, kv_num_heads=case.kv_heads, softcap=softcap, **settings)

    def model(self) -> ModelProto:
        q = "Q"
        for step in range(STEPS):
            self.step(q, step)
            q = self.nodes[-1].output[0] = f"Y{step}"
        shapes = {"Q": self.case.shape("Q")} | ({"bias": self.way.bias_shape} if self.way.bias_shape else {})
        for name, shape in self.case.inputs.items():
            shapes |= {f"{name}{step}": shape for step in range(STEPS) if name != "Q"}
        real = TensorProto.FLOAT16 if self.case.dtype == "f16" else TensorProto.FLOAT
        inputs = [helper.make_tensor_value_info(name, real, shape) for name, shape in shapes.items()]
        outputs = [helper.make_tensor_value_info(name, real, shapes["Q"]) for name in ("Y0", q)]
        graph = helper.make_graph(self.nodes, self.case.name, inputs, outputs, self.constants)
        opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)
