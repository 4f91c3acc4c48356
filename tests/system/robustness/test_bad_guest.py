"""The host stays up, bounded and responsive, whatever is at the far end of the control channel."""

import os

import pytest

from harness import BUILD, PATIENCE, alive, cpu_seconds, family, read_status, until


@pytest.fixture
def haunted(home, mount):
    """Yields a healthy sandbox. Those that start later get tests/doubles/bad-init.c as init."""
    healthy = home.create("healthy", "--isolation", "process")
    mount("--bind", BUILD / "tests/doubles/bad-init", BUILD / "lib/sbx-init")
    yield home
    assert healthy.sh("echo fine") == "fine\n"


def create(home, name, **env):
    return home.create(name, "--isolation", "process", env=env)


@pytest.mark.parametrize("way", ["mute", "ready-first"])
def test_one_that_never_greets_times_out(haunted, way):
    said = haunted.refusal("create", "--name", way, "shell", "--isolation", "process",
                           env={"SBX_TIMEOUT_BOOT": "1s"})
    assert "timeout.boot" in said and haunted.leftovers() == ["healthy"]


def test_one_that_falls_silent_is_named_and_can_be_stopped(haunted):
    box = create(haunted, "deaf", SBX_TIMEOUT_STOP="1s")
    processes = box.processes()
    for _ in range(2):
        assert "timed out" in haunted.refusal("exec", "deaf", "true",
                                              env={"SBX_TIMEOUT_REQUEST": "1s"})
    assert "power was cut" in haunted.attempt("stop", "deaf").stderr
    until(lambda: not alive(processes), "its processes have gone")


@pytest.mark.parametrize("way, cause", [
    ("oversized", "frame"), ("unknown-frame", "frame"), ("malformed", "malformed message"),
    ("backwards", "flow control"), ("overrun", "flow control"), ("unread", "stopped reading"),
])
def test_one_that_breaks_the_protocol_is_cut_off(haunted, way, cause):
    box = create(haunted, way)
    processes = box.processes()
    # Nobody reads its output.
    reader, writer = os.pipe()
    with haunted.popen("exec", "-i", way, "true", stdin=reader, stdout=writer) as command:
        until(lambda: not alive(processes), "its processes have gone", PATIENCE)
        command.kill()
    os.close(reader)
    os.close(writer)
    reason = box.inspect()["stop_reason"]
    assert "broke the control protocol" in reason and cause in reason


def test_it_cannot_speak_out_of_turn_or_for_the_host(haunted):
    box = create(haunted, "out-of-order")
    said = haunted.refusal("exec", box.name, "true")
    assert "a line of its own" in said and said.count("\n") == 1
    assert "forged" not in said and "\033" not in said
    assert box.inspect()["status"] == "running"


def test_a_flood_costs_little_and_keeps_nobody_out(haunted):
    box = create(haunted, "flooding")
    pid, log = box.inspect()["pid"], box.folder / "logs/supervisor.log"
    with open(haunted.folder / "said", "w+") as said, \
            haunted.popen("exec", box.name, "true", stderr=said) as command:
        until(lambda: cpu_seconds([pid]) > 3, "the flood has gone on for a while")
        assert command.poll() is None
        haunted.sbx("policy", "allow", "network", "--sandbox", box.name, "one.test")
        processes = family(pid)
        assert sum(read_status(each, "VmHWM") for each in processes) < 200 << 10
        assert len(processes) < 10 and len(os.listdir(f"/proc/{pid}/fd")) < 1000
        assert sum(file.stat().st_size for file in log.parent.iterdir()) < 3 << 20
        haunted.sbx("stop", "-f", box.name)
        assert command.wait(PATIENCE) == 125 and 0 < said.tell() < 1 << 20
    until(lambda: not alive(processes), "its processes have gone")
