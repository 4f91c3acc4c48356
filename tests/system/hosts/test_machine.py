"""A whole host, with KVM, systemd and AppArmor. tools/test-host makes it, and runs these in it."""

import json
import os
import re
import signal
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from harness import diagnose, read_status
from isolation import IS_MACHINE, IS_PC, SOURCE, UID, needs_real_root, run_as_root, run_outside

in_machine = pytest.mark.skipif(not IS_MACHINE, reason="tools/test-host runs it")
pytestmark = pytest.mark.vm
YAMA = "kernel.yama.ptrace_scope"


@pytest.mark.slow
@needs_real_root("making a machine")
@pytest.mark.skipif(not IS_PC, reason="it needs an x86-64 host to emulate one")
@pytest.mark.skipif("SBX_TEST_HOST" in os.environ, reason="tools/test-host is running already")
def test_a_short_run_under_kvm_on_debian_13():
    signal.alarm(3000)
    result = run_outside(SOURCE / "tools/test-host", "debian-13", "--short")
    assert result.returncode == 0, result.stdout
    assert re.search(r"^[1-9]\d* passed, 0 failed$", result.stdout, re.M)


@pytest.fixture
def plain(home):
    """A home with no setting of the tests', and with no verdict on KVM yet."""
    home.own_store(shares_host_cache=False)
    home.env = {name: home.env[name] for name in ("PATH", "HOME", "SBX_HOME", "SBX_STORE")} | {
        "XDG_RUNTIME_DIR": f"/run/user/{UID}"}
    return home


def accelerator(home, **options):
    home.sbx("start", "box", **options)
    chosen = home.json("inspect", "box")["accelerator"]
    home.sbx("stop", "box")
    return chosen


@in_machine
def test_the_machine_is_an_ordinary_users_desktop():
    assert subprocess.check_output(["id", "-Gn"], text=True).split() == ["tester", "kvm"]
    assert Path("/dev/kvm").stat().st_mode & 0o777 == 0o660
    assert f"user-{UID}.slice/session-" in Path("/proc/self/cgroup").read_text()
    assert Path(f"/run/user/{UID}/bus").is_socket()
    profiles = run_as_root("cat", "/sys/kernel/security/apparmor/profiles")
    assert "libsandbox-bwrap (unconfined)" in profiles


@in_machine
def test_a_user_with_default_settings_gets_kvm(plain, web):
    web.serve(plain)
    script = "nproc; sudo dmesg | grep -ci 'kvm'; grep -cwE 'vmx|svm' /proc/cpuinfo; " \
             "curl -s https://one.test/ >fetched"
    result = plain.attempt("run", "--name", "box", "--allow-network", "one.test", "shell", "--",
                           "sh", "-c", script)
    assert result.returncode == 0 and "emulat" not in result.stderr, result.stderr
    cpus, mentions, nesting = map(int, result.stdout.split())
    assert cpus == os.cpu_count() > 1 and mentions > 0 and nesting == 0
    assert (plain.workspace / "fetched").read_text() == "hello from one.test"
    assert plain.json("ls")[0]["accelerator"] == "kvm" and "emulated" not in plain.sbx("ls")
    assert plain.wrapped("cat fetched /proc/self/attr/current").startswith(
        "hello from one.testlibsandbox-bwrap")
    plain.sbx("stop", "box")
    assert "stop_reason" not in plain.json("inspect", "box")


@in_machine
def test_diagnose_finds_nothing_but_the_missing_npm(plain):
    rows = diagnose(plain)
    assert {name for name, row in rows.items() if row["status"] != "pass"} == {"npm"}
    assert rows.keys() >= {"KVM", "VM", "process sandbox", "AppArmor profile"}


@in_machine
def test_a_guest_has_huge_pages_and_libvirt_asks_qemu_nothing_twice(home):
    assert "[never]" in Path("/sys/kernel/mm/transparent_hugepage/shmem_enabled").read_text()
    box = home.create("box")
    qemu = box.pid_of("qemu")
    usage = Path(f"/proc/{qemu}/smaps_rollup").read_text()
    huge = int(re.search(r"ShmemPmdMapped: *(\d+)", usage)[1])
    assert huge > read_status(qemu, "RssShmem") * 0.9
    # libvirt would have written its notes anew, had it not accepted them.
    (used,) = Path(f"/proc/{qemu}/root/vm/libvirt/cache/qemu/capabilities").iterdir()
    (kept,) = home.store.glob(f"hosts/*/kvm/{used.name}")
    assert used.read_bytes() == kept.read_bytes()
    # Reading those notes keeps sbx-vmm on one CPU for a moment.
    assert os.sched_getaffinity(qemu) == os.sched_getaffinity(0)


@contextmanager
def busy_processors():
    spin = ["sh", "-c", "while :; do :; done"]
    hogs = [subprocess.Popen(spin) for _ in range(os.cpu_count() * 2)]
    try:
        yield
    finally:
        for hog in hogs:
            hog.kill()
            hog.wait()


@in_machine
def test_a_busy_host_keeps_kvm(plain):
    with busy_processors():
        said = plain.attempt("prepare", patience=900, env={"SBX_TIMEOUT_BOOT": "10m"})
    assert said.returncode == 0 and "test kernel" in said.stderr, said.stderr
    assert "emulation" not in said.stderr


@in_machine
def test_a_failed_probe_expires_and_the_setting_overrules_it(plain):
    plain.create("box", "--no-start", "-m", "512m")
    (verdict,) = plain.store.glob("hosts/*/kvm.json")
    failure, now = {"version": 1, "problem": "a fluke"}, int(time.time())
    verdict.write_text(json.dumps(failure | {"probed_at": now}))
    assert "a fluke" in plain.attempt("prepare").stderr
    assert accelerator(plain, env={"SBX_VM_ACCEL": "kvm"}) == "kvm"
    verdict.write_text(json.dumps(failure | {"probed_at": now - 2 * 86400}))
    assert accelerator(plain) == "kvm" and json.loads(verdict.read_text())["problem"] is None


@in_machine
def test_a_user_outside_the_group_is_told_how_to_join_and_then_gets_all_cpus(plain):
    def without_group(*command):
        return run_as_root("setpriv", f"--reuid={UID}", f"--regid={UID}", "--clear-groups", "sh",
                           "-c", '"$@" 2>&1', "sh", *plain.program, *command, env=plain.env,
                           cwd=plain.workspace)

    run_as_root("gpasswd", "--delete", "tester", "kvm")
    try:
        assert "usermod -aG kvm" in without_group("create", "--name=box", "--no-start", "shell")
    finally:
        run_as_root("usermod", "-aG", "kvm", "tester")
    assert "The remedy: log in again" in without_group("prepare")
    assert plain.sbx("exec", "box", "nproc") == f"{os.cpu_count()}\n"
    assert plain.json("inspect", "box")["cpus"] == os.cpu_count()


@in_machine
def test_a_host_without_kvm_emulates(home):
    # The machine is emulated itself, so every step of this guest is very slow.
    home.env |= {"SBX_VM_ACCEL": "tcg", "SBX_SANDBOX_CPUS": "1"} | {
        f"SBX_TIMEOUT_{step}": "15m" for step in ("BOOT", "REQUEST", "STOP")}
    home.sbx("run", "--rm", "shell", "--", "sh", "-c", "uname -m >machine", patience=1000)
    assert (home.workspace / "machine").read_text().strip() == os.uname().machine


@in_machine
def test_apparmors_refusal_is_recognised_and_its_fix_works(home):
    """Ubuntu loads this profile, and a build from source has no profile of ours at first."""
    stock = "/usr/share/apparmor/extra-profiles/bwrap-userns-restrict"
    (manage,) = Path("/usr/lib").glob("*/libsandbox/sbx-apparmor")
    run_as_root("apparmor_parser", "--replace", stock)
    run_as_root(manage, "remove")
    try:
        row = diagnose(home)["user namespaces"]
        assert row["status"] == "fail" and "AppArmor refuses" in row["message"]
        run_as_root("sh", "-c", row["fix"])
        assert home.wrapped("echo ran | tee file") == "ran\n"
        assert home.sbx("run", "--rm", "shell", "--", "cat", "file") == "ran\n"
    finally:
        run_as_root(manage, "install")
        run_as_root("apparmor_parser", "--remove", stock)


@in_machine
def test_yama_is_obeyed_and_its_last_level_is_recognised(home):
    """Nothing lowers the last level again, so this must be a machine's last test."""
    for level in (1, 2):
        run_as_root("sysctl", f"{YAMA}={level}")
        assert home.wrapped(f"echo {level} >file; cat file") == f"{level}\n"
    run_as_root("sysctl", f"{YAMA}=3")
    assert "Yama" in home.refusal("wrap", "touch", "ran") and not (home.workspace / "ran").exists()
    rows = diagnose(home)
    assert rows["process sandbox"]["status"] == "fail" and YAMA in rows["process sandbox"]["fix"]
    assert rows["VM"]["status"] == "pass"
