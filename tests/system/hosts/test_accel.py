"""The choice of KVM or emulation, as far as a host without a working KVM can show it."""

import grp
import json
import os
import re
import time
from pathlib import Path

import pytest

import libsandbox
from harness import diagnose
from isolation import as_root, needs_real_root, run_as_root

needs_device = pytest.mark.skipif(not os.path.exists("/dev/kvm"), reason="there is no /dev/kvm")


def told(home, **options):
    result = home.attempt("prepare", **options)
    assert result.returncode == 0, result.stderr
    return "".join(re.findall("software emulation.*", result.stderr))


@needs_device
@pytest.mark.vm
@needs_real_root("giving the device another group")
def test_each_new_reason_for_emulation_is_said_once_with_its_remedy(home, mount):
    chosen = {"SBX_VM_ACCEL": "tcg"}
    assert "remedy: unset SBX_VM_ACCEL" in told(home, env=chosen) and not told(home, env=chosen)
    device = home.folder / "device"
    run_as_root("install", "-m", "600", "/dev/null", device)
    mount("--bind", device, "/dev/kvm")
    assert re.search("groupadd.*chgrp kvm /dev/kvm.*usermod", told(home)) and not told(home)
    as_root(os.chown, device, 0, grp.getgrnam("disk").gr_gid)
    as_root(os.chmod, device, 0o660)
    assert "usermod -aG disk" in told(home) and not told(home)
    assert "usermod -aG disk" in diagnose(home)["KVM"]["fix"]
    said = home.attempt("diagnose", env=chosen).stdout
    assert "vm.accel is tcg" in said and "fix: unset SBX_VM_ACCEL; sudo usermod -aG disk" in said
    home.sbx("settings", "set", "vm.accel", "kvm")
    refusal = home.refusal("create", "shell")
    assert "KVM does not work" in refusal and "usermod -aG disk" in refusal
    home.sbx(*re.search("`sbx (.*)` allows emulation", refusal)[1].split())
    assert home.sbx("settings", "get", "vm.accel").strip() == "auto"
    assert home.leftovers() == []


@needs_device
@pytest.mark.vm
def test_a_failure_is_remembered_for_a_day_and_binds_only_auto(home):
    home.own_store(shares_host_cache=False)
    if not os.access("/dev/kvm", os.W_OK):
        pytest.skip("/dev/kvm does not open")
    home.sbx("prepare")
    (verdict,) = home.store.glob("hosts/*/kvm.json")

    def prepare_after(**fields):
        verdict.write_text(json.dumps({"version": 1, "problem": "a fluke"} | fields))
        return home.attempt("prepare").stderr

    now = int(time.time())
    assert "a fluke" in prepare_after(probed_at=now - 3600)
    assert home.attempt("prepare", env={"SBX_VM_ACCEL": "kvm"}).returncode == 0
    # The first release noted no time.
    for fields in ({"probed_at": now - 25 * 3600}, {}):
        assert "booting a test kernel" in prepare_after(**fields)
        assert "a fluke" not in verdict.read_text()


@needs_device
@pytest.mark.vm
def test_a_kvm_that_has_stopped_working_fails_one_start_and_is_then_probed_again(home, mount):
    home.own_store(shares_host_cache=False)
    home.create("box", "--no-start", env={"SBX_VM_ACCEL": "tcg"})
    (host,) = home.store.glob("hosts/*")
    (host / "kvm.json").write_text(json.dumps({"version": 1, "problem": None}))
    mount("--bind", "/dev/null", "/dev/kvm")
    assert "KVM, which `sbx diagnose` tests" in home.refusal("start", "box")
    assert "software emulation" in home.attempt("start", "box").stderr
    assert home.json("inspect", "box")["accelerator"] == "tcg"


@pytest.mark.vm
def test_each_launch_and_listing_shows_emulation(home, home_client):
    home.env["SBX_VM_ACCEL"] = "tcg"
    for _ in range(2):
        said = home.attempt("run", "--name", "box", "shell", "--", "true").stderr
        assert said.count("box is emulated") == 1
    assert home.attempt("exec", "box", "true").stderr == ""
    home.create("light", "--isolation", "process")
    assert [row.get("accelerator") for row in home.json("ls")] == ["tcg", None]
    assert home.sbx("ls").count("running (emulated)") == 1
    assert "running (emulated)" in home.sbx("inspect", "box")
    assert home_client.open("box").inspect()["accelerator"] == "tcg"
    home.sbx("stop", "box")
    assert "accelerator" not in home.json("inspect", "box")
    assert "box is emulated" in home.attempt("start", "box").stderr
    home.sbx("stop", "box")
    events = []
    libsandbox.Client(on_event=events.append).open("box").start()
    assert [event.sandbox for event in events if "is emulated" in event.message] == ["box"]


@pytest.mark.vm
def test_notes_that_libvirt_no_longer_accepts_are_taken_anew(home):
    home.own_store(shares_host_cache=False)
    home.env["SBX_VM_ACCEL"] = "tcg"
    box = home.create("box")
    (notes,) = home.store.glob("hosts/*/tcg/*")
    good = notes.read_text()
    box.restart()
    assert notes.read_text() == good
    # As after a further package of QEMU's modules has been installed.
    stale, count = re.subn(r"<qemumoddirmtime>\d+", "<qemumoddirmtime>1", good)
    notes.write_text(stale)
    box.restart()
    box.restart()
    assert count == 1 and notes.read_text() == good
    inside = Path(f"/proc/{box.pid_of('qemu')}/root/vm/libvirt/cache/qemu/capabilities")
    assert (inside / notes.name).read_text() == good


@pytest.mark.vm
def test_libvirt_does_not_ask_qemu_for_each_flag_of_the_cpu(home):
    """With those questions, libvirt writes over 4,000 times on x86-64. Without, about 300."""
    counts = Path(f"/proc/{home.create('box').pid_of('sbx-vmm')}/io").read_text()
    assert int(re.search(r"syscw: (\d+)", counts)[1]) < 1500
