"""What compiling costs users, and what the loops rely on Numba for."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest
from numba import TypingError, njit

from streams.compiled import compiled, is_compiling


@pytest.fixture
def replay(tmp_path):
    (path := tmp_path / "scores.csv").write_text("h1,machine\n1,2\n3,3\n4,2\n")

    def run(**variables):
        command = [sys.executable, "-m", "raterwatch", "replay", path, "--scale", "1-4", "--json"]
        env = os.environ | {"NUMBA_DISABLE_JIT": "0"} | variables
        done = subprocess.run(command, env=env, capture_output=True, text=True, check=True)
        assert json.loads(done.stdout)["overall"]["mean_diff"] == pytest.approx(1 / 3)
        return done.stderr

    return run


def test_the_first_run_says_that_it_compiles_and_leaves_nothing_for_the_second(replay, tmp_path):
    folder = tmp_path / "cache"
    assert "Compiling the monitor's loops" in replay(NUMBA_CACHE_DIR=str(folder))
    kept = {path: path.stat().st_mtime_ns for path in folder.rglob("*.nb?")}
    assert kept and "Compiling" not in replay(NUMBA_CACHE_DIR=str(folder))
    assert kept == {path: path.stat().st_mtime_ns for path in folder.rglob("*.nb?")}


def test_it_works_with_nowhere_to_keep_the_machine_code(replay):
    assert "set NUMBA_CACHE_DIR" in replay(NUMBA_CACHE_DIR=f"{os.devnull}/cache")


def test_it_works_as_ordinary_python(replay):
    assert "Compiling" not in replay(NUMBA_DISABLE_JIT="1")


def allocate():
    return np.zeros(3)


@pytest.mark.skipif(not is_compiling(), reason="the loops run as Python")
def test_loops_are_compiled_without_reference_counting():
    assert len(njit(allocate)()) == 3
    with pytest.raises(TypingError):
        compiled(allocate)()


@pytest.mark.parametrize(
    "words", ["--help", "simulate --candidates 5", "simulate --cases --out exam", "model features table.csv"]
)
def test_commands_that_count_nothing_do_not_import_numba(words, tmp_path):
    (tmp_path / "table.csv").write_text("record,case,harmful,rating\n1,a,1,2\n2,a,3,1\n3,a,0,4\n")
    command = [sys.executable, "-X", "importtime", "-m", "raterwatch", *words.split()]
    imported = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stderr
    assert "raterwatch.cli" in imported and "numba" not in imported


@pytest.mark.parametrize("command", ["send", "rejected", "scorer"])
def test_nor_do_those_that_only_use_kafka(command):
    script = f"import sys, raterwatch.cli.{command}; sys.exit('numba' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
