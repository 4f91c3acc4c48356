"""libsandbox.ray, on a cluster of two nodes with a home each."""

import json
import os
import signal
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from itertools import combinations
from pathlib import Path

import pytest

import libsandbox
from harness import ROOT, Home, alive, family, files_with, memory_holds, until
from libsandbox.ray import Secret, Spec
from servers import HERE, accepts, free_port, http_server

pytestmark = pytest.mark.slow

RAY = ROOT / "build/ray/bin"
SETTINGS = {
    "PYTHONPATH": str(ROOT / "bindings/python"), "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_health_check_initial_delay_ms": "0", "RAY_health_check_period_ms": "1000",
    "RAY_memory_monitor_refresh_ms": "0",
}


class Node(Home):
    def __init__(self, folder, name, web, *arguments):
        (folder / name).mkdir()
        super().__init__(folder / name)
        web.serve(self)
        self.token = f"dummy-token-of-{name}"
        self.process = subprocess.Popen(
            [RAY / "ray", "start", "--block", "--num-cpus=2",
             f"--memory={2 << 30}", f"--object-store-memory={100 << 20}",
             "--resources", json.dumps({name: 1}), *arguments],
            env=self.env | SETTINGS | {"NODE": name, "NODE_TOKEN": self.token},
            cwd=self.workspace, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        assert any("block forever" in line for line in self.process.stdout)

    def pid_of(self, name):
        return next(pid for pid, found in family(self.process.pid).items() if found == name)

    def end(self):
        for pid in family(self.process.pid) if self.process.poll() is None else ():
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        self.process.communicate()
        self.clean()


@pytest.fixture(scope="module")
def cluster(scratch, web, ray_package, images):
    if not RAY.exists() and not os.environ.get("CI"):
        pytest.skip("tools/provide installs Ray where it finds micromamba")
    folder, port = Path(tempfile.mkdtemp(dir=scratch)), free_port()
    nodes = [Node(folder, "head", web, "--head", f"--port={port}", "--include-dashboard=false",
                  f"--temp-dir={folder}/r", "--node-ip-address=127.0.0.1")]
    try:
        until(lambda: accepts(port), "the head listens")
        nodes.append(Node(folder, "second", web, f"--address=127.0.0.1:{port}",
                          "--node-ip-address=127.0.0.2"))
        yield nodes, f"127.0.0.1:{port}"
    finally:
        for node in reversed(nodes):
            node.end()


@contextmanager
def scene(cluster, name):
    """Yields what waits for the driver's next report. The driver has no secret."""
    command = [RAY / "python", HERE / "ray_driver.py", cluster[1], name]
    with subprocess.Popen(command, env=SETTINGS | {"PATH": os.defpath}, text=True,
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE) as driver:
        try:
            # Ray prints its own warnings there too.
            yield lambda: next(json.loads(line.removeprefix("report "))
                               for line in driver.stdout if line.startswith("report "))
            driver.communicate("\n", timeout=60)
        finally:
            driver.kill()
    assert driver.returncode == 0


def test_a_spec_is_checked_at_once():
    for make in (lambda: Spec(ephemeral=False), lambda: Spec(memroy="1g"), lambda: Spec(cpus=0.5),
                 lambda: Spec(secrets={"github": "dummy"}), lambda: Secret("github")):
        with pytest.raises(libsandbox.InvalidError):
            make()


def test_map_spreads_within_the_reservations(cluster):
    with scene(cluster, "spread") as hear:
        rows = hear()
        assert [row[0] for row in rows] == [number * number for number in range(8)]
        assert {row[1] for row in rows} == {"head", "second"}
        *sizes, kernel = hear()
        assert sizes == [1, 512 << 20, 1, 512] and kernel != os.uname().release
        for one, other in combinations(hear(), 2):
            assert one[1] != other[1] or one[3] <= other[2] or other[3] <= one[2]
    assert [node.leftovers() for node in cluster[0]] == [[], []]


def test_the_manuals_sample(cluster):
    with scene(cluster, "manual") as hear:
        assert hear() == [1, 2]


def test_a_failure_is_typed_and_ends_the_other_tasks(cluster):
    with scene(cluster, "fail") as hear:
        # Only the sleeping task is cancelled.
        assert (hear(), hear()) == (["typed", 1], True)
        until(lambda: not any(node.leftovers() for node in cluster[0]), "the sandboxes are gone")


def test_each_node_finds_its_own_secret_and_ray_holds_none(cluster, web):
    def serve(request):
        seen.append(request.headers["Authorization"])
        request.answer(seen[-1].encode())

    (head, second), seen = cluster[0], []
    with http_server(serve, web.echo), scene(cluster, "secrets") as hear:
        for output in hear():
            stand_in, echoed = output.split()
            assert stand_in == echoed and "dummy" not in output
        assert seen == [head.token, second.token]
        hear()
        wanted = (head.token, second.token, "dummy-planted-control")
        stores = [fd for node in (head, second)
                  for fd in Path(f"/proc/{node.pid_of('raylet')}/fd").iterdir()
                  if fd.exists() and "plasma" in os.readlink(fd) and fd.is_file()]
        held = {text for store in stores for text in wanted if text.encode() in store.read_bytes()}
        assert held == {"dummy-planted-control"}
        # The head's own variable is in the environment of all that it starts.
        assert memory_holds(head.pid_of("gcs_server"), second.token) == set()
        assert files_with(head.folder.parent / "r", "dummy-token") == []


def test_a_dead_nodes_sandboxes_go_and_its_tasks_run_elsewhere(cluster):
    def busy():
        return [row["pid"] for row in second.json("ls") if "pid" in row
                and "sleep" in family(row["pid"]).values()]

    head, second = cluster[0]
    with scene(cluster, "die") as hear:
        pids = family(until(busy, "the second node is at work")[0])
        os.kill(second.pid_of("raylet"), signal.SIGKILL)
        assert hear() == [0, 1, 2, 3]
    until(lambda: not alive(pids) and not second.names(), "its sandboxes are gone")
    assert head.leftovers() == []
