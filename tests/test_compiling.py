import os
import subprocess
import sys

PROGRAM = """
from carecast.learn.rbf import similarities
import numpy as np
print(similarities(np.zeros((1, 2)), np.zeros((1, 2))).item())
"""


def run(**environment):
    done = subprocess.run(
        [sys.executable, "-c", PROGRAM],
        env=os.environ | environment,
        capture_output=True,
        text=True,
        check=True,
    )
    assert float(done.stdout) == 1
    return done.stderr


def test_only_a_first_run_says_that_it_compiles(tmp_path):
    first, second = (run(NUMBA_CACHE_DIR=str(tmp_path)) for _ in range(2))
    assert (first.count("Compiling"), second) == (1, "")


def test_kernels_run_with_nowhere_to_keep_them():
    only_one_place = {"NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator", "NUMBA_CACHE_DIR": ""}
    assert "NUMBA_CACHE_DIR" in run(**only_one_place)


def test_compile_fails_where_nothing_could_be_kept():
    nowhere = {"NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator", "NUMBA_CACHE_DIR": ""}
    words = [sys.executable, "-m", "carecast", "compile"]
    done = subprocess.run(words, env=os.environ | nowhere, capture_output=True, text=True)
    assert (done.returncode, "NUMBA_CACHE_DIR" in done.stderr) == (1, True)
