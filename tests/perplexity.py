"""Weft's perplexity beside llama.cpp's."""

import json
import re
import subprocess

import numpy as np
import pytest
from oracles import ENGLISH


def llama_cpp_perplexity(path, text_file, context):
    command = ["llama-perplexity", "-m", path, "-f", text_file, "-c", str(context), "--chunks", "2", "--no-warmup"]
    for _ in range(20):  # on a busy machine it often exits before its log is written out
        result = subprocess.run([*command, "-ngl", "0", "-t", "1"], capture_output=True, text=True, check=False)
        assert result.returncode == 0, result.stderr
        if found := re.search(r"Final estimate: PPL = ([\d.]+)", result.stdout + result.stderr):
            return float(found[1])
    pytest.fail(f"llama-perplexity printed no estimate: {result.stderr}")


def weft_perplexity(weft, path, text, context, bos):
    """As llama.cpp does it: the second half of each chunk is scored, and any BOS replaces a chunk's first token."""
    tokens = bos + json.loads(weft("tokenize", path, stdin=text).stdout)
    losses = []
    for start in (0, context):
        chunk = bos + tokens[start + len(bos) : start + context]
        logits = weft.logits(path, chunk)[context // 2 : -1].astype(np.float64)
        chosen = logits[np.arange(len(logits)), chunk[context // 2 + 1 :]]
        losses.append(np.logaddexp.reduce(logits, axis=-1) - chosen)
    return np.exp(np.mean(losses))


def assert_same_perplexity(weft, path, folder, bos, tolerance):
    text, context = ENGLISH[:2500].strip(), 128
    (folder / "text.txt").write_text(text)
    theirs = llama_cpp_perplexity(path, folder / "text.txt", context)
    assert weft_perplexity(weft, path, text, context, bos) == pytest.approx(theirs, rel=tolerance)
