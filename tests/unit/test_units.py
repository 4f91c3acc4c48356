"""Runs each GLib test case under ASan and UBSan."""

import os
import subprocess
from pathlib import Path

import pytest

HERE = Path(__file__).resolve().parent
PROGRAMS = HERE.parents[1] / "build-sanitized/tests/unit"
# The ordinary build has the same cases, and is there before any test runs.
LISTED = HERE.parents[1] / "build/tests/unit"
ENV = {
    "PATH": os.defpath,
    "G_TEST_SRCDIR": str(HERE),
    "G_SLICE": "always-malloc",
    "UBSAN_OPTIONS": "halt_on_error=1:print_stacktrace=1",
}


def cases():
    for source in sorted(HERE.glob("test-*.c")):
        listing = subprocess.check_output([LISTED / source.stem, "-l"], env=ENV, text=True)
        yield from ((source.stem, word) for word in listing.split() if word.startswith("/"))


@pytest.mark.parametrize("program, case", cases())
def test_unit(sanitized_build, program, case):
    result = subprocess.run(
        [PROGRAMS / program, "-p", case], env=ENV, capture_output=True, text=True, timeout=120
    )
    assert result.returncode == 0 and f"ok 1 {case}" in result.stdout, result.stdout + result.stderr


@pytest.mark.parametrize("host", ["amd64-kvm", "amd64-tcg", "arm64-kvm", "arm64-tcg"])
def test_golden_domain_fits_libvirts_schema(host):
    schema = "/usr/share/libvirt/schemas/domain.rng"
    golden = HERE / f"golden/domain-{host}.xml"
    subprocess.run(["xmllint", "--noout", "--relaxng", schema, golden], check=True)
