"""`sbx diagnose`, on this host and on ones with a fault."""

import os
import shutil
import time

import pytest

from harness import BUILD, diagnose
from isolation import IS_PC, needs_real_root, run_as_root


def find_failures(home):
    return {name: row["fix"] for name, row in diagnose(home).items() if row["status"] == "fail"}


@pytest.mark.vm
def test_diagnose_passes_here_and_leaves_nothing(home, home_client):
    rows = {row["name"]: row["status"] for row in home_client.diagnose()}
    assert "fail" not in rows.values() and "KVM" in rows
    for name in ("user namespaces", "/dev/net/tun", "gateway", "libvirt", "libcurl", "CA bundle",
                 "sbx-fs", "process sandbox", "VM"):
        assert rows[name] == "pass"
    assert home.leftovers() == [] and not list(home.path.glob("history/runs/*"))


@pytest.mark.vm
@pytest.mark.parametrize("helper, row", [("sbx-fs", "VM"), ("sbx-keeper", "process sandbox")])
def test_a_helper_that_is_there_and_does_not_work_is_found_out(home, mount, helper, row):
    mount("--bind", "/usr/bin/false", BUILD / "lib" / helper)
    failures = find_failures(home)
    assert row in failures and helper not in failures


@pytest.mark.parametrize(
    "program, package",
    [
        ("bwrap", "bubblewrap"),
        ("qemu-img", "qemu-utils"),
        ("qemu-system-x86_64", "qemu-system-x86") if IS_PC else
        ("qemu-system-aarch64", "qemu-system-arm"),
    ],
)
def test_a_missing_dependency_is_named_and_nothing_runs(home, mount, program, package):
    mount("--bind", "/dev/null", shutil.which(program, path="/usr/bin"))
    assert find_failures(home)[program] == f"sudo apt-get install {package}"
    result = home.attempt("run", "shell", "--", "touch", "ran")
    assert result.returncode == 125 and f"apt-get install {package}" in result.stderr
    assert home.leftovers() == [] and os.listdir(home.workspace) == []


def test_diagnose_finds_a_missing_tun_device(home, mount):
    mount("-t", "tmpfs", "tmpfs", "/dev/net")
    assert find_failures(home) == {"/dev/net/tun": "sudo modprobe tun"}
    assert "cannot open /dev/net/tun" in home.attempt("create", "shell").stderr


def test_diagnose_finds_that_user_namespaces_are_refused(home):
    refuse = 'echo 0 > /proc/sys/user/max_user_namespaces; exec "$@"'
    home.program = ["unshare", "--map-root-user", "sh", "-c", refuse, "sh", *home.program]
    assert "max_user_namespaces" in find_failures(home)["user namespaces"]
    result = home.attempt("create", "shell")
    assert result.returncode == 1 and "sbx diagnose" in result.stderr


@needs_real_root("a /dev without KVM")
def test_wsl_is_recognised_and_its_faults_get_its_remedies(home, mount):
    mount("-t", "tmpfs", "tmpfs", "/run")
    run_as_root("mkdir", "/run/WSL")
    home.program = ["bwrap", "--dev-bind", "/", "/", "--dev", "/dev",
                    BUILD / "tests/doubles/odd-host", "--listener", *home.program]
    rows = diagnose(home)
    assert "WSL 2" in rows["WSL"]["message"]
    assert "networkingMode=nat" in rows["process sandbox"]["fix"]
    assert "nestedVirtualization=true" in rows["KVM"]["fix"]


def test_wsl_1_is_refused_by_name(home, mount):
    mount("-t", "tmpfs", "tmpfs", "/dev/net")
    home.env["LD_PRELOAD"] = str(BUILD / "tests/doubles/wsl1.so")
    assert "wsl --set-version" in find_failures(home)["WSL"]


def test_old_images_and_an_old_kernel_are_named(stocked, mount):
    mount("-t", "tmpfs", "tmpfs", "/dev/net")
    (image,) = [row for row in stocked.json("template", "ls") if "/default:" in row["name"]]
    manifest = stocked.store / "blobs" / image["digest"].replace(":", "/")
    stocked.attempt("template", "rm", "default-docker")
    # The store's files are links to those of the other tests.
    text = manifest.read_bytes()
    manifest.unlink()
    manifest.write_bytes(text)
    assert diagnose(stocked)["guest kernel"]["status"] == "pass"
    os.utime(manifest, (time.time() - 45.5 * 86400,) * 2)
    rows = diagnose(stocked)
    for row in rows["default image"], rows["guest kernel"]:
        assert (row["status"], row["fix"]) == ("warn", "sbx template pull default")
        assert "45 days" in row["message"]
