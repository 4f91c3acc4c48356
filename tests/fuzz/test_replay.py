"""Runs each fuzz target on its seeds and on variations of them, under ASan and UBSan."""

import os
import subprocess

import pytest

import seeds


@pytest.mark.parametrize("target", seeds.TARGETS)
def test_replay(sanitized_build, target, tmp_path):
    seeds.write(target, tmp_path)
    inputs = sorted(tmp_path.iterdir())
    program = seeds.ROOT / f"build-sanitized/tests/fuzz/fuzz-{target}"
    result = subprocess.run(
        [program, *inputs],
        env={"PATH": os.defpath + ":/sbin", "HOME": str(tmp_path), "G_SLICE": "always-malloc",
             "UBSAN_OPTIONS": "halt_on_error=1:print_stacktrace=1"},
        capture_output=True, text=True, errors="replace", timeout=300,
    )
    assert result.returncode == 0, result.stdout + result.stderr
    assert int(result.stdout.split()[0]) > len(inputs) > 0
