"""./weft's set-up, in a copy of the scripts, with stand-ins for the installer and the build tools."""

import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
TOOLS = {
    "micromamba": 'echo install | tee -a "$LOG"; sleep 0.3; [ ! -e "$LOG.fail" ] && mkdir -p "$5"',
    "cmake": 'mkdir -p build/native; touch build/native/build.ninja; cp "$(command -v program)" build/native/weft',
    "ninja": 'echo "ninja: no work to do."; [ ! -e "$LOG.broken" ]',
    "program": 'echo "$PWD $*"; cat',
}


@pytest.fixture
def start(tmp_path):
    """Starts the copy of ./weft from another folder."""
    shutil.copytree(ROOT / "toolchain", tmp_path / "a repo/toolchain")
    shutil.copy(ROOT / "weft", tmp_path / "a repo")
    (tmp_path / "bin").mkdir()
    for name, script in TOOLS.items():
        (tmp_path / "bin" / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "bin" / name).chmod(0o755)
    env = {"PATH": f"{tmp_path}/bin:/usr/bin:/bin", "LOG": str(tmp_path / "log")}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return lambda: subprocess.Popen(["a repo/weft", "chat"], cwd=tmp_path, env=env, text=True, **pipes)


def test_two_at_once_install_once_and_later_runs_are_silent(start, tmp_path):
    for process in [start(), start()]:
        assert process.communicate("hi")[0] == f"{tmp_path} chat\nhi"
    assert start().communicate()[1] == ""
    assert (tmp_path / "log").read_text() == "install\n"


def test_a_failed_install_or_a_changed_list_installs_again(start, tmp_path):
    (tmp_path / "log.fail").touch()
    assert start().communicate()[0] == ""
    (tmp_path / "log.fail").unlink()
    for line, installs in [("", 2), ("# a comment", 2), ("  - zlib  # only on Plan9", 2), ("  - zlib", 3)]:
        with open(tmp_path / "a repo/toolchain/build.yml", "a") as packages:
            print(line, file=packages, end="\n" if line else "")
        assert start().communicate()[0]
        assert (tmp_path / "log").read_text().count("install") == installs


def test_a_failed_build_does_not_run_the_old_program(start, tmp_path):
    assert start().communicate()[0]
    (tmp_path / "log.broken").touch()
    process = start()
    assert process.communicate()[0] == ""
    assert process.returncode != 0
