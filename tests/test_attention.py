"""`weft attention`. The tiers that only Dawn has, and buffers with guard bytes, are tested in web/."""

import base64
import hashlib
import json
import re
from pathlib import Path

import numpy as np
import pytest
from attention_cases import checked_case, seeded_cases, suite_cases
from ml_dtypes import bfloat16
from safetensors.numpy import load_file, save_file

GPU = ["--device", "gpu", "--kernels", "portable"]
CPU = ["--device", "cpu"]
NATIVE_VARIANTS = ["online", "split_k", "flash", "flash_split_kv", "materialized"]


def arguments(weft, inputs, attributes):
    path = weft.scratch / "inputs.safetensors"
    save_file({name: np.array(array, order="C") for name, array in inputs.items()}, path)
    return ["attention", path, *(word for name, value in attributes.items() for word in ("--attr", f"{name}={value}"))]


def check(weft, case, *flags):
    output = weft.scratch / "outputs.safetensors"
    weft(*arguments(weft, case.inputs, case.attributes), "-o", output, "--outputs", ",".join(case.expected), *flags)
    case.check(load_file(output))


def normal(dtype=np.float32, **shapes):
    random = np.random.default_rng(1)
    return {name: random.normal(size=shape).astype(dtype) for name, shape in shapes.items()}


@pytest.fixture(scope="module")
def suite():
    return suite_cases()


@pytest.mark.parametrize(
    "flags",
    [CPU, GPU, pytest.param(["--device", "gpu", "--kernels", "fast"], marks=pytest.mark.thorough)],
    ids=" ".join,
)
def test_the_onnx_suite(weft, suite, flags):
    assert len(suite) >= 93
    for case in suite:
        check(weft, case, *flags)


def test_seeded_cases_on_the_cpu(weft):
    for case in seeded_cases(more_families=12):
        check(weft, case, *CPU)


@pytest.mark.thorough
@pytest.mark.parametrize("variant", NATIVE_VARIANTS)
def test_seeded_cases_on_the_gpu(weft, variant):
    for case in seeded_cases(more_families=12, each=8):
        heads = case.attributes.get("kv_num_heads", 1)
        if variant.startswith(("flash", "mat")) or max(case.inputs[name].shape[-1] // heads for name in "KV") <= 512:
            check(weft, case, *GPU, "--variant", variant)


@pytest.mark.parametrize("flags", [CPU, GPU], ids=" ".join)
def test_masks_that_are_staged(weft, flags):
    inputs = normal(Q=(2, 2, 3, 8), K=(2, 1, 6, 8), V=(2, 1, 6, 8))
    column = np.array([[0.5], [-np.inf], [2]], np.float32)
    masks = [np.array(-1.5, np.float32), column, np.array([3, -2, 0, -128, 1, 1], np.int8)]
    masks += [np.array([0, -(2**40), 2, -1, 0, 1], np.int64), np.array([0, 1, 2, 3, 2, 1], np.uint16)]
    for mask in masks:
        check(weft, checked_case(str(mask), inputs | {"attn_mask": mask}, {"opset": 23}), *flags)
    check(weft, checked_case("a last axis of one is short", inputs | {"attn_mask": column}, {}), *flags)


@pytest.mark.parametrize("flags", [CPU, GPU], ids=" ".join)
def test_a_narrow_softmax_rounds_its_scores(weft, flags):
    # The scores 1024 and 1026 are one number in bf16.
    inputs = {"Q": np.ones((1, 1, 1, 1)), "K": np.reshape([1024, 1026], (1, 1, 2, 1)), "V": np.eye(2)[None, None]}
    inputs = {name: array.astype(np.float32) for name, array in inputs.items()}
    case = checked_case("bf16", inputs, {"softmax_precision": 16})
    case.expected["Y"][:] = 0.5
    check(weft, case, *flags)
    check(weft, checked_case("f32", inputs, {"softmax_precision": 1}), *flags)


def test_f64_is_exact_on_the_cpu_and_refused_on_the_gpu(weft):
    case = checked_case("f64", normal(np.float64, Q=(1, 4, 70, 9), K=(1, 2, 300, 9), V=(1, 2, 300, 5)), {"softcap": 2})
    case.tolerance["Y"] = 1e-14
    check(weft, case, *CPU)
    words = arguments(weft, case.inputs, {})
    assert "Q is f64, which WGSL lacks" in weft.error(*words, "-o", weft.scratch / "no", *GPU)


def test_tensors_beyond_the_largest_binding_run_in_parts(weft):
    inputs = normal(K=(1, 3, 512), V=(1, 3, 1))
    rows = normal(Q=(1, 1000, 1024))["Q"]
    case = checked_case("large", inputs | {"Q": rows}, {"q_num_heads": 2, "kv_num_heads": 1})
    case.inputs["Q"] = np.tile(rows, (1, 33, 1))
    assert case.inputs["Q"].nbytes > 128 << 20
    case.expected["Y"], case.tolerance["Y"] = (
        np.tile(table["Y"], (1, 33, 1)) for table in (case.expected, case.tolerance)
    )
    check(weft, case, *GPU)


SHAPES = {"Q": (2, 4, 3, 8), "K": (2, 2, 5, 8), "V": (2, 2, 5, 6)}
PAST = {"past_key": (2, 2, 7, 8), "past_value": (2, 2, 7, 6)}
PACKED = {"Q": (2, 3, 32), "K": (2, 5, 16), "V": (2, 5, 12)}


@pytest.mark.parametrize(
    ("changes", "attributes", "message"),
    [
        ({"V": None}, {}, "the input V is missing"),
        ({"bias": (1,)}, {}, "no input 'bias'"),
        ({"q": SHAPES["Q"]}, {}, "Q is given twice"),
        ({"Q": (3, 8)}, {}, "Q has rank 2"),
        ({"K": (2, 5, 16)}, {}, "K has rank 3, but must have Q's rank, 4"),
        ({"K": (2, 2, 5, 9)}, {}, "K's head size, 9, must equal Q's, 8"),
        ({"V": (2, 2, 4, 6)}, {}, "V's sequence length, 4, must equal K's, 5"),
        ({"Q": (2, 3, 3, 8)}, {}, "Q's number of heads, 3, must be a multiple of K's, 2"),
        ({"K": np.zeros(SHAPES["K"], np.float16)}, {}, "K's dtype, f16, must equal Q's, f32"),
        ({"Q": np.zeros(SHAPES["Q"], np.int32)}, {}, "Q has the dtype i32"),
        (PACKED, {}, "Q has rank 3, which needs the attribute q_num_heads"),
        (PACKED, {"q_num_heads": 5, "kv_num_heads": 2}, "Q's hidden size, 32, must be a multiple of q_num_heads, 5"),
        ({}, {"kv_num_heads": 4}, "K has 2 heads, but kv_num_heads is 4"),
        ({"attn_mask": (2, 5)}, {}, "attn_mask does not broadcast: its sequence length, 2, must be 1 or Q's, 3"),
        ({"attn_mask": (3, 6)}, {}, "attn_mask's last axis, 6, must not exceed the number of keys, 5"),
        ({"attn_mask": (3, 4)}, {"opset": 23}, "an attn_mask shorter than the keys needs opset 24"),
        ({"past_key": PAST["past_key"]}, {}, "past_key and past_value must be given together"),
        (PAST | {"past_value": (2, 2, 6, 6)}, {}, "past_value's sequence length, 6, must equal past_key's, 7"),
        (PAST | {"nonpad_kv_seqlen": np.array([1, 1])}, {}, "nonpad_kv_seqlen cannot be given with past_key"),
        ({"nonpad_kv_seqlen": np.array([1])}, {}, "nonpad_kv_seqlen must have the shape [2]"),
        ({"nonpad_kv_seqlen": np.array([1, 6])}, {}, "nonpad_kv_seqlen[1] is 6"),
        ({}, {"causal": 1}, "no attribute 'causal'"),
        ({}, {"is_causal": 2}, "is_causal must be a whole number from 0 to 1"),
        ({}, {"is_causal": "yes"}, "'is_causal=yes' is not a name, '=' and a number"),
        ({}, {"scale": "nan"}, "scale must be a finite"),
        ({}, {"left_window_size": -2}, "left_window_size must be -1 or a whole number"),
        ({}, {"softmax_precision": 7}, "softmax_precision must be 1 (f32)"),
    ],
)
def test_a_broken_rule_is_named(weft, changes, attributes, message):
    given = {name: value for name, value in (SHAPES | changes).items() if value is not None}
    inputs = {name: np.zeros(value, np.float32) if isinstance(value, tuple) else value for name, value in given.items()}
    output = weft.scratch / "refused.safetensors"
    assert message in weft.error(*arguments(weft, inputs, attributes), "-o", output, *CPU)
    assert not output.exists()


def test_variants_are_refused_where_they_cannot_run(weft):
    words = [*arguments(weft, normal(**SHAPES), {}), "-o", weft.scratch / "no", "--variant"]
    assert "there is no variant 'quick'" in weft.error(*words, "quick", *CPU)
    assert "applies only to the device gpu" in weft.error(*words, "flash", *CPU)
    assert "flash_matrices needs subgroup matrices" in weft.error(*words, "flash_matrices", *GPU)


def test_the_export_matches_the_catalogue(weft, tmp_path):
    catalogue = json.loads(weft("attention", "--list", "--json").stdout)
    weft("attention", "--export", tmp_path)
    assert json.loads((tmp_path / "metadata.json").read_text()) == catalogue
    files = [path for path in tmp_path.iterdir() if path.name != "metadata.json"]
    digests = {path.name: base64.b64encode(hashlib.sha256(path.read_bytes()).digest()).decode() for path in files}
    assert catalogue["digest"] == {"algorithm": "sha256", "files": digests}
    assert re.fullmatch("[0-9a-f]{40}|unknown", catalogue["provenance"]["kernel"]["sha"])

    variants = catalogue["webgpu"]["variants"]
    assert list(variants) == [line.split()[0] for line in weft("attention", "--list").stdout.splitlines()]
    assert {name for names in variants.values() for name in names} == {name for name in digests if ".wgsl" in name}
    features = catalogue["webgpu"]["requiredFeatures"]
    assert [name for name in variants if not features[name]] == NATIVE_VARIANTS
    page = (Path(__file__).parents[1] / "docs/attention.md").read_text()
    assert all(f"`{name}`" in page for name in variants)

    dtypes = {"f32": np.float32, "f16": np.float16, "bf16": bfloat16, "bool": bool, "i64": np.int64}
    tests = json.loads((tmp_path / "test.json").read_text())
    for test in tests["cases"]:
        inputs = {
            name: np.reshape(x["data"], x["shape"]).astype(dtypes[x["dtype"]]) for name, x in test["inputs"].items()
        }
        case = checked_case(test["name"], inputs, test["attributes"], test["outputs"])
        for name, expected in case.expected.items():
            output = test["outputs"][name]
            np.testing.assert_allclose(np.reshape(output["data"], output["shape"]), expected, atol=1e-7)
            case.tolerance[name] = tests["tolerance"][output["dtype"]]
        check(weft, case, *GPU)


@pytest.mark.parametrize("packed", [False, True])
def test_the_plan_for_32768_tokens_keeps_default_limits_and_linear_memory(weft, tmp_path, packed):
    # Only the header is read, so the file can be sparse.
    shape, size = [1, 32768, 4096] if packed else [1, 32, 32768, 128], 256 << 20
    entries = {
        name: {"dtype": "F16", "shape": shape, "data_offsets": [i * size, (i + 1) * size]}
        for i, name in enumerate("QKV")
    }
    header = json.dumps(entries).encode()
    with (tmp_path / "long.safetensors").open("wb") as file:
        file.write(len(header).to_bytes(8, "little") + header)
        file.truncate(file.tell() + 3 * size)
    attributes = ["--attr=is_causal=1", "--attr=q_num_heads=32", "--attr=kv_num_heads=32"]
    weft("attention", tmp_path / "long.safetensors", *attributes, "--export", tmp_path)

    plan = json.loads((tmp_path / "plan.json").read_text())
    assert sum(buffer["bytes"] for buffer in plan["buffers"].values() if buffer["role"] == "scratch") < size / 4
    assert len(plan["submissions"]) >= 88  # of at most 1e11 operations
    for dispatch in (dispatch for dispatches in plan["submissions"] for dispatch in dispatches):
        assert max(dispatch["workgroups"]) <= 65535
        assert sum(kind != "uniform" for kind in plan["kernels"][dispatch["kernel"]]["layout"]) <= 8
        for binding in dispatch["bindings"]:
            assert binding["size"] <= 128 << 20 and binding["offset"] % 256 == 0
            assert binding["offset"] + binding["size"] <= plan["buffers"][binding["buffer"]]["bytes"]
