"""Cases of ONNX Attention with their expected outputs: the onnx package's, and seeded ones against an f64 reference.

As a program, it writes both kinds to a folder for the tests in web/.
"""

import argparse
import json
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from ml_dtypes import bfloat16, finfo

INPUTS = ["Q", "K", "V", "attn_mask", "past_key", "past_value", "nonpad_kv_seqlen"]
OUTPUTS = ["Y", "present_key", "present_value", "qk_matmul_output"]
LENGTHS = [1, 2, 5, 63, 65]


@dataclass
class Case:
    name: str
    inputs: dict
    attributes: dict
    expected: dict = field(default_factory=dict)  # f64
    tolerance: dict = field(default_factory=dict)  # for each element

    def dtype_of(self, output):
        return self.inputs["V" if output == "present_value" else "Q"].dtype

    def check(self, outputs):
        assert outputs.keys() == self.expected.keys(), self.name
        for name, expected in self.expected.items():
            assert (outputs[name].shape, outputs[name].dtype) == (expected.shape, self.dtype_of(name)), self.name
            actual = outputs[name].astype(np.float64)
            with np.errstate(invalid="ignore"):
                right = (actual == expected) | (np.abs(actual - expected) <= self.tolerance[name])
            assert right.all(), f"{self.name}: {name} has {actual[~right][:4]} for {expected[~right][:4]}"


def reference(inputs, attributes):
    """Every output in f64, and bounds on what f32 arithmetic may add to Y and to the scores."""
    q, k, v = (inputs[name].astype(np.float64) for name in "QKV")
    if packed := q.ndim == 3:
        heads = [attributes[name] for name in ("q_num_heads", "kv_num_heads", "kv_num_heads")]
        q, k, v = (
            x.reshape(*x.shape[:2], n, x.shape[2] // n).swapaxes(1, 2) for x, n in zip((q, k, v), heads, strict=True)
        )
    offset, end = 0, np.inf
    if "past_key" in inputs:
        offset = inputs["past_key"].shape[2]
        k = np.concatenate([inputs["past_key"].astype(np.float64), k], 2)
        v = np.concatenate([inputs["past_value"].astype(np.float64), v], 2)
    outputs = {"present_key": k, "present_value": v}
    key = np.arange(k.shape[2])
    if "nonpad_kv_seqlen" in inputs:
        end = inputs["nonpad_kv_seqlen"].reshape(-1, 1, 1, 1)
        offset = end - q.shape[2]
        v = np.where(key[:, None] < end, v, 0)
    k, v = (np.repeat(x, q.shape[1] // x.shape[1], 1) for x in (k, v))

    scale = attributes.get("scale", max(q.shape[3], 1) ** -0.5)
    scaled = q @ k.swapaxes(2, 3) * scale
    capped = np.tanh(scaled / cap) * cap if (cap := attributes.get("softcap")) else scaled
    bias = np.zeros(len(key))
    if (mask := inputs.get("attn_mask")) is not None:
        bias = np.where(mask, 0, -np.inf) if mask.dtype == bool else mask.astype(np.float64)
        if bias.ndim and attributes.get("opset", 25) > 23:
            padding = np.full((*bias.shape[:-1], len(key) - bias.shape[-1]), -np.inf)
            bias = np.concatenate([bias, padding], -1)
    ahead = key - (np.arange(q.shape[2])[:, None] + offset)
    left, right = (attributes.get(f"{side}_window_size", -1) for side in ("left", "right"))
    right = 0 if attributes.get("is_causal") else right
    shown = (key < end) & ((-ahead <= left) | (left < 0)) & ((ahead <= right) | (right < 0)) & (bias > -np.inf)
    masked = np.where(shown, capped + bias, -np.inf)
    weights = np.exp(masked - masked.max(-1, keepdims=True, initial=np.finfo(np.float64).min))
    weights /= np.maximum(weights.sum(-1, keepdims=True), 1)

    # A score errs by a few roundings of its terms, and a weight by the errors of the scores that count.
    score_error = 2.0**-20 * (np.abs(q) @ np.abs(k).swapaxes(2, 3) * abs(scale) + np.where(shown, np.abs(bias), 0) + 1)
    if attributes.get("softmax_precision") == 10 and inputs["Q"].dtype.itemsize > 2:
        score_error = score_error + 2.0**-10 * (np.abs(capped) + np.where(shown, np.abs(bias), 0) + 1)
    counted = np.where(weights > 1e-9, score_error, 0)
    weight_error = weights * np.minimum(2 * counted.max(-1, keepdims=True, initial=0), 0.02) + 1e-12
    mode = attributes.get("qk_matmul_output_mode", 0)
    outputs |= {"Y": weights @ v, "qk_matmul_output": [scaled, capped, masked, weights][mode]}
    # Subgroup matrices round the weights of f16 values to f16.
    halved = (2.0**-10 * weights + 2.0**-24) * (inputs["Q"].dtype == inputs["V"].dtype == np.float16)
    errors = {"Y": (weight_error + halved) @ np.abs(v), "qk_matmul_output": weight_error if mode == 3 else score_error}
    if packed:
        for table in (outputs, errors):
            batch, heads, rows, size = table["Y"].shape
            table["Y"] = table["Y"].swapaxes(1, 2).reshape(batch, rows, heads * size)
    return outputs, errors


def checked_case(name, inputs, attributes, outputs=("Y",)):
    case = Case(name, inputs, attributes)
    values, errors = reference(inputs, attributes)
    for output in outputs:
        limits = finfo(case.dtype_of(output))
        with np.errstate(over="ignore"):
            overflows = np.isinf(values[output].astype(case.dtype_of(output)).astype(np.float64))
        case.expected[output] = np.where(overflows, np.copysign(np.inf, values[output]), values[output])
        rounding = float(limits.eps) / 2 * np.abs(values[output]) + float(limits.smallest_subnormal)
        bound = errors[output] + rounding if output in errors else np.zeros(rounding.shape)
        case.tolerance[output] = np.where(np.isfinite(case.expected[output]), bound, 0)
    return case


@dataclass
class Family:
    """What kernels are compiled for. The cases of a family differ in all else."""

    key_type: type
    value_type: type
    key_size: int
    value_size: int
    mask_type: type | None = None
    attributes: dict = field(default_factory=dict)


FAMILIES = [
    Family(np.float16, np.float16, 80, 96, np.float16),
    Family(np.float16, np.float16, 256, 1, bool),
    Family(np.float32, bfloat16, 1, 512, np.float32, {"softcap": 2.5}),
    Family(bfloat16, np.float32, 512, 40),
]


def random_family(random):
    floats = [np.float16, np.float16, np.float32, bfloat16]
    sizes = [0, 1, 7, 40, 64, 80, 96, 128, 256, 512, 600]
    masks = [None, None, bool, bool, np.float32, np.float16, bfloat16, np.int8, np.int64, np.uint16, np.int32]
    extras = [{}, {}, {}, {"softcap": 4.0}, {"softmax_precision": 10}]
    key_type = pick(random, floats)
    value_type = pick(random, [key_type, key_type, pick(random, floats)])
    return Family(key_type, value_type, *(pick(random, options) for options in (sizes, sizes, masks, extras)))


def pick(random, options):
    return options[random.integers(len(options))]


def random_mask(random, dtype, shape, plain):
    """Broadcasts, may be short, and may hide whole rows. A `plain` one only hides."""
    keys = shape[-1]
    shape = [pick(random, [1, length]) for length in shape[:-1]] + [pick(random, [keys, keys, keys * 2 // 3])]
    shape = shape[random.integers(4) :]
    hidden = (random.random(shape) < 0.3) | (random.random([*shape[:-1], 1]) < 0.2 * (len(shape) > 1))
    if dtype is bool:
        return ~hidden
    if np.issubdtype(dtype, np.integer):
        return (random.integers(-3 * np.issubdtype(dtype, np.signedinteger), 4, shape) * (not plain)).astype(dtype)
    # A steep ramp makes the peak rise again and again.
    bias = random.normal(size=shape) + pick(random, [0, 0.9]) * np.arange(shape[-1])
    floor = -np.inf if plain else pick(random, [-np.inf, float(finfo(dtype).min)])
    return np.where(hidden, floor, bias * (not plain)).astype(dtype)


def random_case(random, family, index):
    batch, kv_heads, group = pick(random, [1, 2]), pick(random, [1, 2]), pick(random, [1, 3])
    queries, keys, past = pick(random, LENGTHS), pick(random, [*LENGTHS, 130]), pick(random, LENGTHS)
    if index % 8 == 7:
        empty = index // 8 % 3
        batch, queries, keys, past = batch * (empty != 2), queries * (empty != 1), keys * (empty != 0), 0
    # Whole numbers keep huge scores exact, so that f32 and f64 agree on which are tied.
    huge = index % 8 == 3 and "softmax_precision" not in family.attributes

    def draw(dtype, *shape):
        return (random.integers(-2, 3, shape) if huge else random.normal(size=shape) * 1.5).astype(dtype)

    inputs = {
        "Q": draw(family.key_type, batch, kv_heads * group, queries, family.key_size),
        "K": draw(family.key_type, batch, kv_heads, keys, family.key_size),
        "V": draw(family.value_type, batch, kv_heads, keys, family.value_size),
    }
    attributes = family.attributes | {"is_causal": pick(random, [0, 1]), "qk_matmul_output_mode": index % 4}
    attributes |= {f"{side}_window_size": pick(random, [-1, -1, 0, 9]) for side in ("left", "right")}
    attributes |= {"scale": pick(random, [2.0**20, -(2.0**100)])} if huge else {}
    outputs = ["Y"] + ["qk_matmul_output"] * (random.random() < 0.4)
    cache = pick(random, ["none", "past", "lengths"])
    if cache == "past":
        inputs["past_key"] = draw(family.key_type, batch, kv_heads, past, family.key_size)
        inputs["past_value"] = draw(family.value_type, batch, kv_heads, past, family.value_size)
    if cache == "lengths":
        inputs["nonpad_kv_seqlen"] = random.integers(0, keys + 1, batch)
        for b, length in enumerate(inputs["nonpad_kv_seqlen"]):
            inputs["V"][b, :, length:] = np.nan
    else:
        outputs += [name for name in ("present_key", "present_value") if random.random() < 0.5]
    if len(outputs) > 1 and random.random() < 0.15:
        outputs = outputs[-1:]
    if family.mask_type:
        shape = [batch, kv_heads * group, queries, keys + past * (cache == "past")]
        inputs["attn_mask"] = random_mask(random, family.mask_type, shape, huge)
    if random.random() < 0.4:
        attributes |= {"q_num_heads": kv_heads * group, "kv_num_heads": kv_heads}
        for name in "QKV":
            _, heads, rows, size = inputs[name].shape
            inputs[name] = inputs[name].swapaxes(1, 2).reshape(batch, rows, heads * size)
    return checked_case(f"{family} case {index}", inputs, attributes, outputs)


def seeded_cases(more_families=0, each=12):
    random = np.random.default_rng(4)
    families = FAMILIES + [random_family(random) for _ in range(more_families)]
    return [random_case(random, family, n * each + i) for n, family in enumerate(families) for i in range(each)]


def suite_cases():
    """The onnx package's backend tests, at the tolerances of its runner."""
    from onnx import helper
    from onnx.backend.test.case import node as registry

    np.random.seed(0)
    registry._TargetOpType = "Attention"
    import onnx.backend.test.case.node.attention  # noqa: F401  importing generates them

    cases = []
    for test in registry._NodeTestCases:
        if "_expanded" in test.name:
            continue
        [node], [(inputs, outputs)] = test.model.graph.node, test.data_sets
        attributes = {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}
        given = [name for name, used in zip(INPUTS, node.input, strict=False) if used]
        wanted = [name for name, used in zip(OUTPUTS, node.output, strict=False) if used]
        case = Case(
            test.name, dict(zip(given, inputs, strict=True)), attributes | {"opset": test.model.opset_import[0].version}
        )
        for name, expected in zip(wanted, outputs, strict=True):
            case.expected[name] = expected.astype(np.float64)
            relative = max(test.rtol, 2**-6) if expected.dtype == bfloat16 else test.rtol
            case.tolerance[name] = np.where(
                np.isfinite(case.expected[name]), test.atol + relative * np.abs(case.expected[name]), 0
            )
        cases.append(case)
    return cases


def write_cases(path, cases):
    """PATH.json describes the cases, and PATH.bin holds their arrays."""
    blob = bytearray()

    def stored(array):
        blob.extend(bytes(-len(blob) % 8))
        start = len(blob)
        blob.extend(array.tobytes())
        return {"dtype": array.dtype.name, "shape": array.shape, "start": start, "end": len(blob)}

    def described(case):
        tables = {
            key: {name: stored(array) for name, array in getattr(case, key).items()}
            for key in ("inputs", "expected", "tolerance")
        }
        return {"name": case.name, "attributes": case.attributes} | tables

    path.with_suffix(".json").write_text(json.dumps([described(case) for case in cases]))
    path.with_suffix(".bin").write_bytes(blob)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--more-families", type=int, default=0, help="random ones, for a thorough run")
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    write_cases(arguments.folder / "attention-suite", suite_cases())
    write_cases(arguments.folder / "attention-seeded", seeded_cases(arguments.more_families))
