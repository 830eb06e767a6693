#!/usr/bin/env python3
"""Draws the headline chart from run.py's JSON: chart.py RESULTS.json CHART.svg"""

import json
import re
import sys
from pathlib import Path
from typing import Any

from jobs import SHAPES

# The job, its label and its colour.
SERIES = [
    ("weft:{}:kernels=matrix", "Weft, subgroup matrices", "#4f46e5"),
    ("weft:{}:kernels=fast", "Weft", "#818cf8"),
    ("ort:{}", "ONNX Runtime Web, subgroup matrices", "#6b7280"),
    ("ort:{}:hide=matrices", "ONNX Runtime Web", "#9ca3af"),
    ("wllama:{}", "wllama", "#9ca3af"),
]
RUN_OPTIONS = re.compile(r":(runs|check|generate)=\d+")
PANELS = {"decode_tokens_per_s": "Decode, tokens/s", "prefill_tokens_per_s": "Prefill, tokens/s"}
LABEL_WIDTH, PANEL_WIDTH, BAR_WIDTH, ROW_HEIGHT = 285, 310, 240, 20
STYLE = """text { font: 13px system-ui, sans-serif; fill: #1f2328 } .title { font-weight: 600 }
@media (prefers-color-scheme: dark) { text { fill: #e6edf3 } }"""


def text(x: float, y: float, words: str, style: str = "") -> str:
    attribute = f' class="{style}"' if style else ""
    return f'<text x="{x:.0f}" y="{y:.0f}"{attribute}>{words}</text>'


def draw(results: list[dict[str, Any]]) -> str:
    timings = {RUN_OPTIONS.sub("", result["job"]): result["timings"][0] for result in results if "error" not in result}
    parts = [text(LABEL_WIDTH + i * PANEL_WIDTH, 16, title, "title") for i, title in enumerate(PANELS.values())]
    y = 16
    for shape in SHAPES:
        rows = [
            (timings[name], label, colour) for job, label, colour in SERIES if (name := job.format(shape)) in timings
        ]
        if not rows:
            continue
        y += ROW_HEIGHT + 8
        parts.append(text(0, y, shape, "title"))
        for timing, label, colour in rows:
            y += ROW_HEIGHT
            parts.append(text(10, y, label))
            for i, rate in enumerate(PANELS):
                x = LABEL_WIDTH + i * PANEL_WIDTH
                width = BAR_WIDTH * timing[rate] / max(row[0][rate] for row in rows)  # a scale for each group
                parts.append(f'<rect x="{x}" y="{y - 12}" width="{width:.1f}" height="15" rx="2" fill="{colour}"/>')
                parts.append(text(x + width + 6, y, f"{timing[rate]:,.0f}"))
    if y == 16:
        raise SystemExit("the results hold none of the headline jobs")
    box = f"0 0 {LABEL_WIDTH + len(PANELS) * PANEL_WIDTH} {y + 10}"
    head = f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="{box}" role="img">'
    return "\n".join(
        [head, "<title>Tokens a second in Chromium</title>", f"<style>{STYLE}</style>", *parts, "</svg>\n"]
    )


if __name__ == "__main__":
    if len(sys.argv) != 3:
        raise SystemExit(__doc__)
    Path(sys.argv[2]).write_text(draw(json.loads(Path(sys.argv[1]).read_text())["results"]))
