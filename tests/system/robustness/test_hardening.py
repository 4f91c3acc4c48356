"""How our own programs are built and confined."""

import os
import signal
import subprocess

import pytest

from harness import ROOT, alive, read_status, until

PROGRAMS = [ROOT / "build/cli/sbx", ROOT / "build/lib/libsandbox.so.0",
            *sorted(path for path in ROOT.glob("build/lib/sbx-*")
                    if path.is_file() and path.name != "sbx-apparmor")]


@pytest.mark.parametrize("program", PROGRAMS, ids=lambda path: path.name)
def test_each_program_is_built_hardened(program):
    facts = subprocess.check_output(["readelf", "-Whld", "--dyn-syms", program], text=True)
    rows = {line.split()[0]: line.split()[1:] for line in facts.splitlines() if line.strip()}
    assert rows["Type:"][0] == "DYN" and "GNU_RELRO" in rows and "BIND_NOW" in facts
    assert rows["GNU_STACK"][-2] == "RW"
    assert "(NEEDED)" not in facts or "__stack_chk_fail" in facts
    assert program.name != "sbx-supervisor" or "__memcpy_chk" in facts


def test_each_thread_of_the_supervisor_is_confined(either):
    threads = os.listdir(f"/proc/{either.inspect()['pid']}/task")
    inherited = read_status(either.pid_of("sbx-launcher"), "Seccomp_filters")
    for thread in threads:
        assert read_status(thread, "NoNewPrivs") == 1
        assert read_status(thread, "Seccomp_filters") == inherited + 1


def test_a_secrets_command_is_not_confined_with_it(routed):
    seen = routed.folder / "seen"
    routed.sbx("secret", "set", "github", "--refresh", "on-demand",
               "--command", f"grep NoNewPrivs /proc/self/status >{seen}; echo dummy-token")
    seen.unlink()
    routed.wrapped('curl -fs -H "Authorization: Bearer proxy-managed" https://api.github.com/',
                   "--allow-network", "api.github.com")
    assert int(seen.read_text().split()[1]) == read_status("self", "NoNewPrivs")


def test_from_its_first_secret_the_supervisor_is_not_dumpable(routed):
    # The flag that forbids a core dump also shuts out a reader without privileges.
    box = routed.create("box", "--isolation", "process", "--allow-network", "api.github.com")
    read = ["readlink", "-v", f"/proc/{box.inspect()['pid']}/exe"]
    assert subprocess.run(read, capture_output=True).returncode == 0
    routed.sbx("secret", "set", "github", "--token", "dummy-token")
    box.sh('curl -fs -H "Authorization: Bearer proxy-managed" https://api.github.com/')
    assert b"Permission denied" in subprocess.run(read, capture_output=True).stderr


def test_without_its_launcher_a_sandbox_stops(home):
    box = home.create("box", "--isolation", "process")
    processes = box.processes()
    os.kill(box.pid_of("sbx-launcher"), signal.SIGKILL)
    until(lambda: not alive(processes), "its processes have gone")
    assert "sbx-launcher ended" in box.inspect()["stop_reason"]
    assert box.sh("echo again") == "again\n"


def test_a_slow_launcher_does_not_hold_up_the_proxy(routed):
    routed.sbx("secret", "set", "github", "--token", "dummy-token")
    box = routed.create("box", "--isolation", "process",
                        "--allow-network", "api.github.com,one.test")
    launcher = box.pid_of("sbx-launcher")
    script = "echo; read; curl -sS https://api.github.com/ & sleep 1; curl -sS https://one.test/"
    with box.begin(f"{script}; echo; wait", "-i", stdin=subprocess.PIPE) as command:
        os.kill(launcher, signal.SIGSTOP)
        command.stdin.close()
        assert command.stdout.readline() == "hello from one.test\n"
        os.kill(launcher, signal.SIGCONT)
        assert command.stdout.read() == "hello from api.github.com"
