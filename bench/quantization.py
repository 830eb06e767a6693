#!/usr/bin/env python3
"""Scores `weft quantize` beside llama-quantize with llama.cpp's own KL, and prints a Markdown table.

A case is `llama:TYPE`, `llama:pure:TYPE`, or `weft:FLAGS`, where `--bits TYPE` stands for the size of `llama:TYPE`.
Files and scores are kept in the folder, so a run that is repeated or given more cases only does what is new.
"""

import argparse
import math
import re
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import gguf
from model_files import output_of

ROOT = Path(__file__).resolve().parent.parent
PEER_TYPES = ["IQ4_XS", "IQ4_NL", "Q4_K_S", "Q4_K_M"]
MEAN_KL = re.compile(r"Mean +KLD: +([\d.]+) ± +([\d.]+)")
CASES = [
    "weft:--type q4_0 --method nearest",
    "llama:pure:Q4_0",
    "weft:--type q4_0",
    "weft:--type q4_0 --effort max",
    *(f"llama:{name}" for name in PEER_TYPES),
    *(f"weft:--bits {name} --effort max" for name in PEER_TYPES),
]


def made(path: Path, write: Callable[[Path], object]) -> Path:
    """The file, after writing it if it is not there. An interrupted write does not count."""
    if not path.exists():
        partial = path.with_name(f"partial-{path.name}")
        write(partial)
        partial.rename(path)
    return path


def tensor_bytes(path: Path) -> int:
    return sum(int(tensor.n_bytes) for tensor in gguf.GGUFReader(path).tensors)


@dataclass
class Comparison:
    model: str
    folder: Path
    weft: Path
    chunks: int
    threads: int

    def quantize(self, output: Path, *flags: str | Path) -> None:
        calibrated = "nearest" not in flags
        work: list[str | Path] = ["--work", self.folder / "work"] if calibrated else []
        output_of([self.weft, "quantize", self.model, "-o", output, "--threads", str(self.threads), *work, *flags])

    def llama(self, program: str, model: Path, text: Path, *flags: str | Path) -> str:
        common = ["-c", "512", "-b", "512", "-ngl", "0", "-t", str(self.threads)]
        return output_of([program, "-m", model, "-f", text, *common, *flags])

    def source(self) -> Path:
        return made(self.folder / "f32.gguf", lambda path: self.quantize(path, "--type", "f32", "--method", "nearest"))

    def importance_matrix(self) -> Path:
        """From the text that Weft's default effort calibrates on."""

        def save_text(path: Path) -> None:
            self.quantize(self.path_of("weft:--type q4_0"), "--type", "q4_0", "--save-calibration", path)

        text = made(self.folder / "calibration.txt", save_text)
        return made(
            self.folder / "imatrix.gguf",
            lambda path: self.llama("llama-imatrix", self.source(), text, "--parse-special", "--no-ppl", "-o", path),
        )

    def bits_of(self, peer_type: str) -> str:
        """The most bits a matrix weight with which the tensors take no more bytes than the peer's."""
        tensors = gguf.GGUFReader(self.source()).tensors
        vector_bytes = sum(int(tensor.n_bytes) for tensor in tensors if len(tensor.shape) == 1)
        weights = sum(int(tensor.n_elements) for tensor in tensors if len(tensor.shape) == 2)
        return str(math.floor(8000 * (tensor_bytes(self.file(f"llama:{peer_type}")) - vector_bytes) / weights) / 1000)

    def path_of(self, case: str) -> Path:
        return self.folder / (re.sub(r"[^\w.]+", "-", case) + ".gguf")

    def file(self, case: str) -> Path:
        maker, *options = re.split(r"[: ]", case)

        def write(path: Path) -> None:
            if maker == "weft":
                self.quantize(path, *(self.bits_of(word) if word in PEER_TYPES else word for word in options))
                return
            flags: list[str | Path] = ["--imatrix", self.importance_matrix(), *["--pure"] * ("pure" in options)]
            output_of(["llama-quantize", *flags, self.source(), path, options[-1], str(self.threads)])

        return made(self.path_of(case), write)

    def kl(self, case: str, text: Path) -> tuple[float, float]:
        """The mean and its standard error."""
        name = f"{text.stem}-{self.chunks}"
        flags = ["--chunks", str(self.chunks), "--no-warmup", "--kl-divergence-base"]

        def score(path: Path) -> None:
            base = made(
                self.folder / f"{name}.logits",
                lambda logits: self.llama("llama-perplexity", self.source(), text, *flags, logits),
            )
            for _ in range(5):  # on a busy machine it may exit before its log is written out
                log = self.llama("llama-perplexity", self.file(case), text, *flags, base, "--kl-divergence")
                if MEAN_KL.search(log):
                    path.write_text(log)
                    return
            raise RuntimeError(f"llama-perplexity printed no KL for {case}")

        mean, error = MEAN_KL.findall(made(self.path_of(case).with_suffix(f".{name}.txt"), score).read_text())[0]
        return float(mean), float(error)


def series_of(case: str) -> str:
    if case.startswith("llama"):
        return "llama.cpp with an importance matrix"
    if "nearest" in case:
        return "nearest rounding"
    return "Weft, max effort" if "max" in case else "Weft"


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", help="a hub name or a checkpoint folder")
    parser.add_argument("cases", nargs="*", default=CASES)
    parser.add_argument("--text", type=Path, action="append", required=True, help="to score on; may be repeated")
    parser.add_argument("--folder", type=Path, required=True, help="one for each model")
    parser.add_argument("--chunks", type=int, default=16, help="of 512 tokens, whose second halves are scored")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--weft", type=Path, default=ROOT / "build/native/weft")
    return parser.parse_intermixed_args()


def main() -> None:
    arguments = parse_arguments()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    comparison = Comparison(arguments.model, arguments.folder, arguments.weft, arguments.chunks, arguments.threads)
    print("| case | MB |", " | ".join(f"KL, {text.stem}" for text in arguments.text), "|")
    print("|---" * (2 + len(arguments.text)) + "|")
    points = []
    try:
        for case in arguments.cases:
            megabytes = tensor_bytes(comparison.file(case)) / 1e6
            scores = [comparison.kl(case, text) for text in arguments.text]
            cells = " | ".join(f"{mean:.4f} ± {error:.4f}" for mean, error in scores)
            print(f"| `{case}` | {megabytes:.1f} | {cells} |", flush=True)
            title = f"{Path(arguments.model).name}, {arguments.text[0].stem}"
            points.append(f"{title}\t{series_of(case)}\t{megabytes}\t{scores[0][0]}\n")
    except (OSError, RuntimeError) as error:
        sys.exit(str(error))
    (arguments.folder / "points.tsv").write_text("".join(points))


if __name__ == "__main__":
    main()
