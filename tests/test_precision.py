"""`weft precision` against the same recipes in NumPy."""

import hashlib
import io
import json
import xml.etree.ElementTree as ElementTree

import gguf
import numpy as np
import pytest
from safetensors.numpy import save_file

MODES = ["fp32", "bf16", "int8", "f16", "int8_g32", "q4_0"]
CPU = ["--device", "cpu"]


def seeded(m, k, n, seed=17):
    random = np.random.default_rng(seed)
    x = random.standard_normal((m, k))
    return x.astype(np.float32), (random.standard_normal((k, n)) / np.sqrt(k)).astype(np.float32)


def sha256(x, w):
    return hashlib.sha256(x.tobytes() + w.tobytes()).hexdigest()


def to_int8(values):
    scales = np.abs(values).max(-1, keepdims=True) / np.float32(127)
    return np.rint(values / np.where(scales > 0, scales, 1)).astype(np.int64), scales


def round_trip(values, kind):
    return gguf.dequantize(gguf.quantize(np.ascontiguousarray(values), kind), kind).astype(np.float64)


def recipe(mode, x, w):
    """The mode's output, and its operands' bytes."""
    (m, k), n = x.shape, w.shape[1]
    types = gguf.GGMLQuantizationType
    if mode == "int8":
        (a, row_scales), (b, column_scales) = to_int8(x), to_int8(w.T)
        return (a @ b.T).astype(np.float32) * row_scales * column_scales.T, (m + n) * (k + 4)
    if mode in ("fp32", "bf16", "f16"):
        kind, size = {"fp32": (types.F32, 4), "bf16": (types.BF16, 2), "f16": (types.F16, 2)}[mode]
        return round_trip(x, kind) @ round_trip(w, kind), (m + n) * k * size
    x, w_rows = (np.pad(rows, ((0, 0), (0, -k % 32))) for rows in (x, w.T))
    codes, scales = to_int8(x.reshape(m, -1, 32))
    kind, size = (types.Q8_0, 34) if mode == "int8_g32" else (types.Q4_0, 18)
    return (codes * scales).reshape(m, -1) @ round_trip(w_rows, kind).T, codes.shape[1] * (m * 36 + n * size)


def expect_recipe(report, x, w, factor=30):
    assert report["dimensions"] == {"batch": x.shape[0], "features": x.shape[1], "outputs": w.shape[1]}
    outlier = x.copy()
    outlier[:, 0] *= np.float32(factor)
    for result in report["results"]:
        mode, given = result["mode"], {"balanced": x, "outlier": outlier}[result["case"]]
        reference = given.astype(np.float64) @ w.astype(np.float64)
        output, stored_bytes = recipe(mode, given, w)
        # Only int8's sums do not depend on their order.
        slack = 0 if mode == "int8" else 1e-6
        largest = pytest.approx(np.abs(output - reference).max(), rel=1e-6, abs=2 * slack * np.abs(reference).max())
        relative = pytest.approx(np.linalg.norm(output - reference) / np.linalg.norm(reference), rel=1e-6, abs=slack)
        assert (mode, result["max_absolute_error"], result["relative_l2_error"]) == (mode, largest, relative)
        assert result["stored_operand_bytes"] == stored_bytes
        assert result["input_sha256"] == sha256(given, w)
        assert result["integer_accumulation_checked"] == (mode == "int8")


@pytest.fixture
def reports(weft):
    def run(*flags, backend="cpu-fast"):
        device, kernels = backend.split("-")
        result = weft("precision", "--json", "-r", 1, "--device", device, "--kernels", kernels, *flags)
        return [json.loads(line) for line in result.stdout.splitlines()]

    return run


@pytest.fixture
def npy(tmp_path):
    def write(x, w):
        np.save(tmp_path / "x.npy", x)
        np.save(tmp_path / "w.npy", w)
        return ["--operands", tmp_path / "x.npy", tmp_path / "w.npy"]

    return write


def test_the_default_report(weft):
    report = json.loads(weft("precision", "--json", *CPU).stdout)
    expect_recipe(report, *seeded(64, 128, 64))
    assert report["outlier_rule"] == "multiply input feature zero by 30 for every row"
    assert [(r["case"], r["mode"]) for r in report["results"]] == [
        (c, m) for c in ("balanced", "outlier") for m in MODES
    ]
    for result in report["results"]:
        assert result["mode"] != "fp32" or result["relative_l2_error"] < 4e-7
        assert len(result["samples_ms"]) == 10
        assert result["median_ms"] == pytest.approx(np.median(result["samples_ms"]))
        assert result["gops_per_s"] == pytest.approx(2 * 64 * 128 * 64 / result["median_ms"] / 1e6)
        assert result["quantization_ms"] > result["quantization_x_ms"] > 0
        assert result["compiler_memory_estimate"]["argument_size_in_bytes"] == result["stored_operand_bytes"]
        assert result["compiler_memory_estimate"]["output_size_in_bytes"] == 64 * 64 * 4

    rows = [line.split() for line in weft("precision", *CPU).stdout.splitlines()[2:]]
    assert [row[3] for row in rows] == [f"{result['relative_l2_error']:.2e}" for result in report["results"]]


def test_ragged_shapes(reports, backend):
    shapes = [(3, 200, 9), (37, 301, 70)]
    flags = ["--shape", *(",".join(map(str, shape)) for shape in shapes), "--seed", 5, "--outlier", 12.5]
    for shape, report in zip(shapes, reports(*flags, backend=backend), strict=True):
        assert report["platform"] == backend[:3]
        expect_recipe(report, *seeded(*shape, seed=5), factor=12.5)


@pytest.mark.thorough
def test_random_shapes(reports, backend):
    for m, k, n in np.exp(np.random.default_rng(1).uniform(0, [5.5, 7.5, 6], (12, 3))).astype(int):
        expect_recipe(reports("--shape", f"{m},{k},{n}", backend=backend)[0], *seeded(m, k, n))


@pytest.mark.parametrize("backend, rows", [("cpu-fast", 2), ("gpu-fast", 2), ("gpu-fast", 17)])
def test_a_k_that_would_overflow_int32(reports, npy, backend, rows):
    flags = npy(np.ones((rows, 140_000), np.float32), np.ones((140_000, 1), np.float32))
    for result in reports(*flags, "--modes", "int8", "--outlier", 1, backend=backend)[0]["results"]:
        assert result["integer_accumulation_checked"]
        assert result["relative_l2_error"] < 3e-7


@pytest.mark.parametrize("backend", ["cpu-fast", "gpu-fast"])
def test_rows_of_zeros(reports, npy, backend):
    x, w = seeded(3, 200, 9)
    x[1] = w[:, 4] = x[2, 32:64] = 0
    expect_recipe(reports(*npy(x, w), backend=backend)[0], x, w)
    for result in reports(*npy(0 * x, w), backend=backend)[0]["results"]:
        assert result["max_absolute_error"] == result["relative_l2_error"] == 0


def test_values_too_large_for_a_mode(weft, reports, npy):
    x, w = seeded(2, 40, 3)
    overflows = {
        (r["case"], r["mode"]): r for r in reports(*npy(x, w), "--outlier", 1e6)[0]["results"] if "overflow" in r
    }
    assert list(overflows) == [("outlier", "f16")]
    assert overflows["outlier", "f16"]["relative_l2_error"] is None
    table = weft("precision", *CPU, *npy(x * 1e30, w * 1e30), "--modes", "FP32,q4_0").stdout
    assert table.count("the sums are too large for f32") == table.count("x has values too large") + 2 == 2
    assert table.count("w has values too large for Q4_0") == 2


def test_every_kind_of_file_gives_the_same_operands(reports, npy, tmp_path):
    x, w = (values.astype(np.float16).astype(np.float32) for values in seeded(3, 5, 2))

    def read(*flags):
        return reports(*flags, "--modes", "fp32")[0]["results"][0]["input_sha256"]

    assert read(*npy(x.astype(np.float64), np.asfortranarray(w))) == sha256(x, w)
    assert read(*npy(x.astype(np.float16), np.asfortranarray(w.astype(">f8")))) == sha256(x, w)
    flags = npy(x, w)
    for version in ((2, 0), (3, 0)):
        with flags[1].open("wb") as file:
            np.lib.format.write_array(file, x, version)
        assert read(*flags) == sha256(x, w)
    save_file({"x": x, "w": w.astype(np.float16), "other": np.arange(3)}, tmp_path / "both.safetensors")
    assert read("--operands", tmp_path / "both.safetensors") == sha256(x, w)
    (tmp_path / "both.F32").write_bytes(x.tobytes() + w.tobytes())
    assert read("--operands", tmp_path / "both.F32", "--shape", "3x5x2") == sha256(x, w)


def test_sweeps(reports, tmp_path):
    plot = tmp_path / "sweep.svg"
    swept = reports("--shape", "4,64,8", "--outlier", "100,1", "--modes", "bf16,int8", "--plot", plot)
    for report, factor in zip(swept, (1, 100), strict=True):
        expect_recipe(report, *seeded(4, 64, 8), factor=factor)
    assert {"outlier factor", "bf16", "int8"} <= set(ElementTree.parse(plot).getroot().itertext())
    reports("--shape", "1,32,8", "--shape", "2,32,8", "--modes", "f16", "--plot", plot)
    assert {"1x32x8", "2x32x8", "Gops/s"} <= set(ElementTree.parse(plot).getroot().itertext())


def spoiled(index, value):
    values = np.ones((2, 2))
    values[index] = value
    return values


@pytest.mark.parametrize(
    "x, w, cause",
    [
        (spoiled((1, 0), np.nan), np.ones((2, 2)), "x[1, 0] is NaN"),
        (np.ones((2, 2)), spoiled((0, 1), -np.inf), "w[0, 1] is infinite"),
        (spoiled((1, 0), 1e38), np.ones((2, 2)), "with the outlier factor 30, x[1, 0] is infinite"),
        (spoiled((0, 0), 1e300), np.ones((2, 2)), "too large for f32"),
        (np.ones((0, 2)), np.ones((2, 2)), "0x2x2 is empty"),
        (np.ones((2, 0)), np.ones((0, 2)), "2x0x2 is empty"),
        (np.ones((2, 3)), np.ones((4, 3)), "w needs 3 rows, but it is [4, 3]; transpose it"),
        (np.ones(2), np.ones((2, 2)), "x must be a matrix"),
        (np.ones((2, 2), np.int8), np.ones((2, 2)), "dtype |i1"),
        (np.ones((2, 2), object), np.ones((2, 2)), "dtype |O"),
    ],
)
def test_bad_operands(weft, npy, x, w, cause):
    assert cause in weft.error("precision", *CPU, *npy(x, w), "--modes", "fp32")


def test_damaged_files(weft, npy, tmp_path):
    flags = npy(*seeded(2, 2, 2))
    whole = flags[1].read_bytes()
    archive = io.BytesIO()
    np.savez(archive, x=np.ones(1))
    for damaged, cause in [
        (b"", "it is empty"),
        (whole[:9], "truncated"),
        (whole[:60], "truncated"),
        (whole[:-1], "has 15 bytes of values, but its shape needs 16"),
        (whole.replace(b"(2, 2)", b"(2,-2)"), "no valid shape"),
        (whole.replace(b"descr", b"other"), "no valid descr"),
        (archive.getvalue(), "unzip it"),
    ]:
        flags[1].write_bytes(damaged)
        assert cause in weft.error("precision", *CPU, *flags)
    save_file({"x": np.ones((2, 2), np.float32)}, tmp_path / "half.safetensors")
    assert "no tensor named w" in weft.error("precision", *CPU, "--operands", tmp_path / "half.safetensors")


@pytest.mark.parametrize(
    "flags, cause",
    [
        ("--shape 2,3", "not three whole numbers"),
        ("--shape 2,3,4,5", "not three whole numbers"),
        ("--shape 1,-1,1", "not three whole numbers"),
        ("--shape 0,1,1", "is empty"),
        ("--shape 1,1,99999999999", "over the limit"),
        ("--shape 99999,99999,99999", "over the limit"),
        ("--shape 1,1000000,1000000", "MiB of memory"),
        ("--outlier nan", "finite factors"),
        ("--modes fp8", "choose from fp32, bf16"),
        ("--operands x.npy", "two .npy files"),
        ("--operands a.safetensors --shape 1,1,1", "set the shape"),
        ("--plot a.png", ".svg"),
        ("--plot a.svg --shape 1,1,1 2,2,2 --outlier 1,2", "not both"),
    ],
)
def test_bad_flags(weft, flags, cause):
    assert cause in weft.error("precision", *CPU, *flags.split())
