"""`sbx diagnose`, on this host and on ones with a fault."""

import json
import os
import shutil
from datetime import datetime, timedelta, timezone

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


def test_a_bad_setting_is_mended_where_it_was_made(home, mount):
    mount("-t", "tmpfs", "tmpfs", "/dev/net")
    home.env["SBX_VM_ACCEL"] = "fast"
    assert find_failures(home)["settings"] == "unset SBX_VM_ACCEL"
    del home.env["SBX_VM_ACCEL"]
    home.sbx("settings", "set", "vm.accel", "tcg")
    (home.path / "settings.json").write_text('{"version": 1, "vm.accel": "fast"}')
    assert find_failures(home)["settings"].endswith(f"'{home.path}/settings.json'")


@pytest.mark.parametrize("days, words", [(29, None), (45, "45 days"), (None, "no record")])
def test_old_images_and_an_old_kernel_are_named_in_a_copied_store_too(stocked, mount, days, words):
    mount("-t", "tmpfs", "tmpfs", "/dev/net")
    stocked.attempt("template", "rm", "default-docker")
    path = stocked.store / "index.json"
    index = json.loads(path.read_text())
    (entry,) = [one for one in index["manifests"] if "/default:" in json.dumps(one)]
    del entry["annotations"]["io.libsandbox.refreshed"]
    if days:
        then = datetime.now(timezone.utc) - timedelta(days=days + 0.5)
        entry["annotations"]["io.libsandbox.refreshed"] = then.isoformat()
    # The store's files are links to those of the other tests.
    path.unlink()
    path.write_text(json.dumps(index))
    rows = diagnose(stocked)
    for row in rows["default image"], rows["guest kernel"]:
        assert (row["status"], row["fix"]) == (
            ("warn", "sbx template pull default") if words else ("pass", None))
        assert (words or "29 days") in row["message"]
    (listed,) = [row for row in stocked.json("template", "ls") if "/default:" in row["name"]]
    assert listed.get("refreshed_at") == (days and then.strftime("%Y-%m-%dT%H:%M:%SZ"))
    assert (f"{days} days ago" in stocked.sbx("template", "ls")) == bool(days)
