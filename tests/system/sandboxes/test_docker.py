"""The Docker Engine inside a sandbox."""

import pytest

from harness import Box, on_host, write_files
from oci import BUSYBOX, ask, tar, write_kit

SLOW = {"patience": 600}


@pytest.mark.vm
def test_the_engine_starts_on_first_use_and_its_containers_obey_the_policy(
    stocked, web, docker_image
):
    web.serve(stocked)
    # The container borrows curl from the sandbox, and has no CA or proxy settings of its own.
    service = {"image": "borrowed", "volumes": ["/usr:/usr:ro"], "command": [
        "/usr/bin/curl", "-sS", "-w", "%{http_code} ", "-o", "/dev/null", "https://two.test/",
        "https://api.github.com/repos/a"]}
    write_files(
        stocked.workspace,
        {
            "compose.yaml": {"services": {"probe": service}},
            "Dockerfile": """
        FROM scratch
        ADD root.tar /
        RUN busybox ln -s usr/lib usr/lib64 / && busybox wget -O /fetched http://one.test/""",
        },
    )
    (stocked.workspace / "root.tar").write_bytes(tar(BUSYBOX))
    box = stocked.create(
        "box",
        ".",
        "-t",
        "default-docker",
        "-m",
        "1g",
        "--allow-network",
        "one.test",
        "--allow-network",
        "GET api.github.com /repos/**",
    )
    assert box.sh("pgrep -c dockerd || df --output=size -BG /var/lib/docker").split()[::2] == [
        "0",
        "10G",
    ]
    assert (box.folder / "docker.qcow2").stat().st_blocks * 512 < 50 << 20
    box.sh("docker version || { cat /var/log/dockerd.log >&2; false; }", **SLOW)
    shown = box.sh(
        "docker buildx build -q -t borrowed . >&2; docker compose run -T --rm probe", **SLOW
    )
    assert shown == "403 GET /repos/a200 "
    box.restart()
    assert box.sh("docker run --rm borrowed cat /fetched", **SLOW) == "hello from one.test"


@pytest.mark.vm
def test_an_engine_that_fails_to_start_gets_three_tries_for_each_use(stocked, docker_image):
    write_files(stocked.workspace, {"dockerd": """#!/bin/sh
        echo >>/run/tries; [ $(wc -l </run/tries) = 6 ] && exec /usr/sbin/dockerd "$@"
        """})
    box = stocked.create("box", ".", "-t", "default-docker", "-m", "1g")
    ping = "curl -s --unix-socket /run/docker.sock http://engine/_ping"
    assert box.sh(f"sudo install dockerd /usr/local/sbin; {ping} || wc -l </run/tries") == "3\n"
    assert box.sh(ping, **SLOW) == "OK"


@pytest.mark.vm
def test_a_granted_engine_answers_before_hooks_and_keeps_its_store(stocked, docker_image):
    kit = write_kit(stocked, "engine", ask("dockerd@1"), ask("lifecycle@1", startup=[
        {"command": "docker volume ls -q >~/volumes"}]))
    flags = ("--kit", kit, "--accept-grants", "-m", "1g")
    assert "dockerd" in stocked.refusal("create", "shell", *flags)
    stocked.sbx("create", "--name", "box", "-t", "default-docker", "shell", *flags, **SLOW)
    box = Box(stocked, "box")
    assert box.sh("cat ~/volumes; docker volume create kept") == "kept\n"
    assert "SCHED_OTHER" in box.sh("chrt -p $(pidof dockerd)")
    stocked.sbx("kit", "recreate", "box", **SLOW)
    assert box.sh("cat ~/volumes") == "kept\n"
    assert box.inspect()["kits"]["surface"] == {
        "privileged": True, "storagePaths": ["/var/lib/docker"]}
    assert stocked.json("volume", "ls") == []


@pytest.mark.vm
def test_compose_brings_up_a_built_service_that_the_host_reaches(home, docker_image):
    service = {"build": ".", "ports": ["127.0.0.1:8080:80"]}
    write_files(home.workspace, {"compose.yaml": {"services": {"web": service}}, "Dockerfile": """
        FROM scratch
        ADD root.tar /
        RUN echo composed >/index.html
        CMD ["busybox", "httpd", "-f"]"""})
    (home.workspace / "root.tar").write_bytes(tar(BUSYBOX))
    box = home.create("box", ".", "-t", "default-docker", "-m", "1g", "-p", "8080")
    box.sh("docker build -q -t work-web . && docker compose up -d", **SLOW)
    url = f"http://127.0.0.1:{home.json('ports', 'box')[0]['host_port']}/"
    assert on_host(home, "curl", "-s", "--retry", "20", "--retry-all-errors", url) == "composed\n"
