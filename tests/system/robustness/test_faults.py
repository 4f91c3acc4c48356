"""Parts that hang, die or run out of room."""

import json
import os
import signal
import time

import pytest

import libsandbox
from harness import PATIENCE, STORE, alive, cpu_seconds, until
from isolation import run_as_root

IMPATIENT = {"SBX_TIMEOUT_REQUEST": "2s"}


@pytest.mark.vm
@pytest.mark.parametrize("part", ["qemu", "sbx-supervisor"])
def test_a_suspended_sandbox_holds_up_no_other(home, part):
    healthy = home.create("healthy")
    stuck = home.create("stuck", ".")
    processes = stuck.processes()
    os.kill(stuck.pid_of(part), signal.SIGSTOP)

    # It would wait far longer than the test does.
    with home.popen("exec", "stuck", "true", env={"SBX_TIMEOUT_REQUEST": "1h"}) as waiting:
        assert home.names() == ["healthy", "stuck"]
        assert healthy.sh("echo fine") == "fine\n"
        assert waiting.poll() is None
        waiting.terminate()
    for args, status in ((["exec", "stuck", "true"], 125), (["start", "stuck"], 1)):
        result = home.attempt(*args, env=IMPATIENT)
        assert result.returncode == status and "timed out waiting for sandbox" in result.stderr

    result = home.attempt("diagnose", "--json")
    checks = {check["name"]: check for check in json.loads(result.stdout)}
    assert result.returncode == 1 and checks["sandbox healthy"]["status"] == "pass"
    assert checks["sandbox stuck"]["status"] == "fail"
    assert checks["sandbox stuck"]["fix"] == "sbx stop -f stuck"

    home.sbx("rm", "-f", "stuck")
    assert home.leftovers() == ["healthy"]
    until(lambda: not alive(processes), "its processes have gone")


@pytest.mark.vm
def test_stop_returns_when_qemu_dies_during_it(home):
    box = home.create("dying")
    qemu = box.pid_of("qemu")
    os.kill(qemu, signal.SIGSTOP)
    with home.popen("stop", box.name) as stop:
        until(lambda: "shutting down" in (box.folder / "logs/supervisor.log").read_text(), "so")
        os.kill(qemu, signal.SIGKILL)
        assert stop.wait(PATIENCE) == 0
    assert box.inspect()["status"] == "stopped"


@pytest.mark.vm
def test_a_guest_that_will_not_shut_down_has_its_power_cut(home):
    box = home.create("stubborn", env={"SBX_TIMEOUT_STOP": "1s"})
    os.kill(box.pid_of("qemu"), signal.SIGSTOP)
    result = home.attempt("stop", box.name)
    assert result.returncode == 0 and "power was cut" in result.stderr
    assert box.inspect()["status"] == "stopped"


@pytest.mark.vm
@pytest.mark.parametrize("part", ["qemu", "sbx-vmm", "sbx-fs", "sbx-supervisor"])
def test_killed_during_writes_it_boots_again_with_its_synced_files(home, part):
    box = home.create("killed", ".")
    processes = box.processes()
    script = "cd; for n in $(seq 9999); do seq $n 9999 > f$n; sync f$n .; echo $n; done"
    with box.begin(script) as writer:
        for _ in range(20):
            writer.stdout.readline()
        os.kill(box.pid_of(part), signal.SIGKILL)
        synced = int(["21", *writer.stdout.read().split()][-1])
        assert writer.wait(PATIENCE) == 125 and "'killed' stopped" in writer.stderr.read()
    until(lambda: not alive(processes), "no process is left")
    assert box.inspect()["status"] == "stopped"
    assert part != "sbx-fs" or "its file server, sbx-fs, ended" in box.inspect()["stop_reason"]
    check = f"cd; for n in $(seq {synced}); do seq $n 9999 | cmp - f$n; done; echo whole"
    assert box.sh(check) == "whole\n"


@pytest.mark.vm
def test_a_failed_boot_says_why_with_the_end_of_the_console(home):
    box = home.create("broken", "--no-start")
    os.system(f"qemu-img create -q -f qcow2 {box.folder}/disk.qcow2 1G")
    result = home.attempt("exec", box.name, "true")
    assert result.returncode == 125
    assert "did not boot: the writable disk: cannot mount" in result.stderr
    assert "sbx-init: the writable disk" in result.stderr.split("the end of the console log:")[1]
    assert "cannot mount" in box.inspect()["stop_reason"]


@pytest.mark.vm
def test_a_kernel_panic_is_shown(home):
    box = home.create("panicky")
    result = box.attempt("sleep 1; echo c > /proc/sysrq-trigger", "-u", "root")
    assert result.returncode == 125 and "the VM ended unexpectedly" in result.stderr
    assert "Kernel panic" in (box.folder / "logs/console.log").read_text()
    assert "Kernel Offset" in result.stderr.split("the end of the console log:")[1]


@pytest.mark.vm
def test_a_slow_boot_times_out_and_leaves_nothing(home):
    result = home.attempt("create", "shell", env={"SBX_TIMEOUT_BOOT": "250ms"})
    assert result.returncode == 1 and "timeout.boot" in result.stderr
    assert home.leftovers() == []


def clock_is_right(box):
    before = time.time()
    inside = float(box.sh("date +%s.%N"))
    return before - 0.5 < inside < time.time() + 0.5


@pytest.mark.vm
def test_the_clock_is_put_right_after_a_pause_or_a_sleep(home):
    box = home.create("timely")
    assert clock_is_right(box)
    processes = box.processes()
    for number in (signal.SIGSTOP, signal.SIGCONT):
        for pid in processes:
            os.kill(pid, number)
        time.sleep(4 if number == signal.SIGSTOP else 0)
    until(lambda: clock_is_right(box), "the clock is right", seconds=15)
    # After a host's sleep, the guest's clock is behind like this.
    assert float(box.sh("sudo date -s '-3 hours' +%s")) < time.time() - 10000
    until(lambda: clock_is_right(box), "the clock is right", seconds=15)


@pytest.mark.vm
def test_out_of_memory_is_reported_and_survived(home):
    box = home.create("hungry", "--memory", "256m")
    result = box.attempt("python3 -c 'held = [bytearray(150 << 20) for _ in range(9)]'")
    assert result.returncode == 137 and "ran out of memory" in result.stderr
    result = box.attempt("kill -9 $$")
    assert (result.returncode, result.stderr) == (137, "")


@pytest.mark.vm
def test_a_full_disk_is_reported_and_survived_even_across_a_restart(home):
    box = home.create("stuffed", "--disk", "64m")
    result = box.attempt("cat /dev/zero > /big; mkdir /big{1..2000} 2>/dev/null", "-u", "root")
    assert result.returncode == 1 and "the sandbox's disk is full" in result.stderr
    box.restart()
    assert box.sh("sudo rm /big; echo room > ~/file; cat ~/file") == "room\n"


@pytest.mark.vm
def test_a_full_host_disk_pauses_the_sandbox_until_there_is_room(home, mount):
    home.path.mkdir()
    mount("-t", "tmpfs", "-o", "size=40m", "tmpfs", home.path)
    box = home.create("squeezed")
    script = "echo; cd; head -c 60M /dev/zero | tr '\\0' x > big; sync; tr -d x < big; wc -c < big"
    with box.begin(script) as writer:
        assert "the host's disk is full" in writer.stderr.readline()
        assert "the host's disk is full" in box.attempt("true").stderr
        run_as_root("mount", "-o", "remount,size=200m", home.path)
        assert writer.stdout.read() == f"{60 << 20}\n"
    home.clean()


def test_a_create_on_a_full_host_disk_says_so_and_leaves_nothing(home, mount):
    home.path.mkdir()
    mount("-t", "tmpfs", "-o", "size=64k", "tmpfs", home.path)
    result = home.attempt("create", "shell")
    assert result.returncode == 1 and "disk is full" in result.stderr
    assert home.leftovers() == []


def footprint(box):
    """Threads, descriptors and KiB of memory: the supervisor's, then init's."""
    script = ("cd /proc/{}; ls task | wc -l; ls fd | wc -l; "
              "awk '/RssAnon/ {{print $2}}' status")
    outside = run_as_root("sh", "-c", script.format(box.inspect()["pid"]))
    return [int(n) for n in (outside + box.sh(script.format(1), "-u", "root")).split()]


@pytest.mark.vm
def test_idle_uses_no_cpu_and_thousands_of_execs_leave_nothing(home):
    box = home.create("flat", ".")
    sandbox = libsandbox.Client(home.path, STORE).open(box.name)

    def execs(count):
        for number in range(count):
            with sandbox.spawn(["true"], terminal=(24, 80) if number % 4 == 0 else None) as process:
                assert process.wait() == 0

    execs(100)
    before = footprint(box)
    execs(2000)
    for name, old, new in zip(["threads", "descriptors", "memory"] * 2, before, footprint(box)):
        assert new <= old + {"threads": 0, "descriptors": 4, "memory": 128}[name], name

    # Anything that polls or spins would use many times this.
    processes = box.processes()
    time.sleep(3)
    used = cpu_seconds(processes)
    time.sleep(6)
    assert cpu_seconds(processes) - used < 0.3


def test_a_sandbox_whose_image_is_gone_says_so(home):
    box = home.create("orphan", "--no-start")
    result = box.attempt("true", env={"SBX_STORE": str(home.folder / "empty")})
    assert result.returncode == 125 and "the store lacks the image" in result.stderr
    assert not (home.folder / "empty").exists()
