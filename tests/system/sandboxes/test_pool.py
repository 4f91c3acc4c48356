"""Spare VMs, and the memory of an idle one."""

import os
import re
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness import alive, family, until
from oci import BUSYBOX, Image


def spares(home):
    return {row["pid"] for row in home.json("pool", "status")["spares"]}


def await_full(home):
    until(lambda: (status := home.json("pool", "status"))["ready"] == status["size"], "it is full")
    return spares(home)


@pytest.mark.vm
def test_a_spare_has_nothing_and_serves_one_sandbox(home, web):
    home.sbx("secret", "set", "anthropic", input="dummy-pooled-key")
    assert home.json("pool", "start")["ready"] == 1
    (first,) = spares(home)
    for pid in family(first):
        mounts = Path(f"/proc/{pid}/mountinfo").read_text() if pid != first else ""
        assert "/vm/disks" not in mounts and str(home.workspace) not in mounts
    web.serve(home)
    (home.workspace / ".env").write_text("hidden")
    box = home.create("box", ".", "--hide", ".env", "--allow-network", "one.test",
                      "-t", "libsandbox/default", env={"SBX_TIMEOUT_STOP": "77s"})
    assert box.inspect()["pid"] == first
    fetch = "curl -s -o /dev/null -w '%{http_code} ' http://"
    shown = box.sh(f"{fetch}one.test; {fetch}two.test; cat .env || true; touch made ~/kept")
    assert shown == "200 403 " and (home.workspace / "made").exists()
    (second,) = await_full(home)
    home.sbx("snapshot", "save", "box")
    box.restart()
    assert box.inspect()["pid"] == second != first and box.sh("cd; ls kept") == "kept\n"
    waiting = [pid for spare in await_full(home) for pid in family(spare)]
    home.sbx("pool", "stop")
    until(lambda: not alive(waiting), "the spares have ended")
    assert home.json("pool", "status")["size"] == 0 and box.sh("echo on") == "on\n"


@pytest.mark.vm
def test_a_spare_shows_the_workspace_as_any_images_user(stocked):
    image = Image(BUSYBOX, config={"User": "1234:77"}).load(stocked, "localhost/other-user")
    stocked.sbx("pool", "start")
    (spare,) = spares(stocked)
    assert stocked.create("box", ".", "-t", image).inspect()["pid"] == spare
    assert stocked.sbx("exec", "box", "sh", "-c", "touch made; stat -c %u:%g made") == "1234:77\n"


@pytest.mark.vm
def test_racing_starts_other_shapes_and_dead_spares_boot_as_usual(home, home_client):
    assert home_client.pool.start(1, cpus=1, memory="512m") == home_client.pool.status()
    (spare,) = spares(home)
    assert home.create("large", "--memory", "640m").inspect()["pid"] != spare
    home.sbx("rm", "large")
    with ThreadPoolExecutor(2) as threads:
        pids = [box.inspect()["pid"] for box in threads.map(home.create, ["one", "two"])]
    assert pids.count(spare) == 1
    home.sbx("rm", "one", "two")
    (dead,) = await_full(home)
    os.kill(dead, signal.SIGKILL)
    assert home.sbx("run", "--rm", "shell", "--", "echo", "up") == "up\n"
    assert len(spares(home) - {dead}) == 1
    home_client.pool.stop()
    assert spares(home) == set()


@pytest.mark.vm
def test_a_pool_that_cannot_be_is_refused(home):
    assert "1 to 32" in home.refusal("pool", "start", "--size", "33")
    assert "whole number" in home.refusal("pool", "start", "--cpus", "many")
    assert "timeout.boot" in home.refusal("pool", "start", env={"SBX_TIMEOUT_BOOT": "100ms"})
    assert home.json("pool", "status") == dict(size=0, cpus=0, memory_mib=0, ready=0, spares=[])


@pytest.mark.vm
def test_an_idle_guest_gives_its_cache_back(home):
    box = home.create("box", "--memory", "1g")
    descriptors = Path(f"/proc/{box.pid_of('qemu')}/fd").iterdir()
    # Under KVM, the guest's memory is a file with huge pages, and the memfd stays empty.
    files = [path for path in descriptors if re.search("memory-backend|^/vm/memory/",
                                                       os.readlink(path))]

    def held():
        return sum(path.stat().st_blocks for path in files) * 512

    box.sh("head -c 300M /dev/zero >~/big")
    full = held()
    until(lambda: held() < full - (200 << 20), "the host has its memory back", 180)
    assert box.sh("wc -c <~/big") == f"{300 << 20}\n"
