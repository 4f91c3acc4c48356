"""Making, finding, stopping and removing sandboxes."""

import json
import os
import shutil
import signal
import subprocess

import pytest

from harness import PATIENCE, Box, alive, until


@pytest.mark.vm
def test_run_reuses_the_folders_sandbox_until_it_is_removed(home):
    # Standard input stays open and silent, so a question would hang.
    read_end, write_end = os.pipe()
    first = home.attempt("run", "shell", "--", "touch", "/tmp/mark", stdin=read_end)
    assert first.returncode == 0
    assert home.attempt("run", "shell", "--", "ls", "/tmp/mark").returncode == 0
    home.sbx("run", "--name", "shell-work", "--", "ls", "/tmp/mark", cwd="/")
    assert home.sbx("run", "shell-work", "--", "pwd", cwd="/") == f"{home.workspace}\n"
    box = Box(home, "shell-work")
    processes = box.processes()

    assert home.json("stop", box.name)[0]["action"] == "stopped"
    assert not alive(processes)
    assert box.inspect()["status"] == "stopped" and not {"pid", "stop_reason"} & set(box.inspect())
    assert box.sh("ls /tmp/mark") == "/tmp/mark\n"

    (home.workspace / "file").touch()
    processes = box.processes()
    home.sbx("rm", box.name, stdin=read_end)
    assert not alive(processes) and home.leftovers() == []
    assert (home.workspace / "file").exists()
    os.close(read_end)
    os.close(write_end)


@pytest.mark.vm
def test_reuse_adds_rules_and_refuses_another_shape(home):
    box = home.create("named", ".", "--no-start", "--allow-network", "a.test")
    for flags in (["--cpus", "2"], ["-m", "600m"], ["--disk", "1g"], [".:ro"], [".", "/usr/share"]):
        result = home.attempt("run", "shell", *flags, "--", "true")
        assert result.returncode == 125 and "fixed at creation" in result.stderr
    flags = ["--deny-network", "b.test", "-e", "A=1"]
    assert home.sbx("run", "shell", *flags, "--", "printenv", "A") == "1\n"
    assert home.names() == ["named"]
    network = box.inspect()["network"]
    assert network == {"preset": None, "mode": None, "allow": ["a.test"], "deny": ["b.test"]}


@pytest.mark.vm
def test_two_folders_of_one_name_get_two_sandboxes(home):
    other = home.folder / "other/work"
    other.mkdir(parents=True)
    names = [home.sbx("create", "--no-start", "shell", path).strip() for path in (".", other)]
    assert names[0] == "shell-work" and names[1].startswith("shell-work-")
    assert home.sbx("run", "shell", "--", "hostname", cwd=other).strip() == names[1]


@pytest.mark.vm
def test_run_rm_leaves_nothing_and_spares_the_folders_own_sandbox(home):
    home.create("shell-work", ".", "--no-start")
    with home.popen("run", "--rm", "shell", "--", "sh", "-c", "echo; read x; exit 3",
                    stdin=subprocess.PIPE) as process:
        process.stdout.readline()
        (name,) = set(home.names()) - {"shell-work"}
        processes = Box(home, name).processes()
        process.stdin.close()
        assert process.wait(PATIENCE) == 3
    assert home.leftovers() == ["shell-work"] and not alive(processes)


@pytest.mark.vm
def test_run_rm_leaves_nothing_when_it_is_killed(home):
    with home.popen("run", "--rm", "shell", "--", "sh", "-c", "echo; sleep 900") as process:
        process.stdout.readline()
        processes = Box(home, home.names()[0]).processes()
        process.kill()
    until(lambda: not alive(processes) and home.leftovers() == [], "all has gone")


def test_an_interrupted_first_boot_leaves_nothing(home):
    with home.popen("run", "shell", "--", "true") as process:
        rows = until(lambda: [row for row in home.json("ls") if "pid" in row], "it boots")
        process.send_signal(signal.SIGTERM)
        assert process.wait(PATIENCE) == 128 + signal.SIGTERM
    assert home.leftovers() == [] and not alive([rows[0]["pid"]])


@pytest.mark.vm
def test_sizes_are_as_asked_and_a_new_disk_is_small(home):
    box = home.create("sized", "--cpus", "3", "--memory", "0.75g", "--disk", "50G")
    cpus, memory_kib, disk_gib = box.sh(
        "nproc; awk '/MemTotal/ {print $2}' /proc/meminfo; df -BG / | awk 'END {print +$2}'"
    ).split()
    assert cpus == "3" and 680 < int(memory_kib) / 1024 <= 768 and 48 <= int(disk_gib) <= 50
    details = box.inspect()
    assert (details["cpus"], details["memory_mib"], details["disk_mib"]) == (3, 768, 51200)
    assert details["disk_allocated_bytes"] < 16 << 20


@pytest.mark.vm
def test_rm_refuses_a_sandbox_in_use_unless_forced(home):
    box = home.create("busy")
    with box.begin("echo; sleep 900") as process:
        result = home.attempt("rm", box.name)
        assert result.returncode == 1 and "in use" in result.stderr
        home.sbx("rm", "-f", box.name)
        assert process.wait(PATIENCE) == 125 and "was stopped" in process.stderr.read()
    assert home.leftovers() == []


@pytest.mark.vm
def test_stop_lets_programs_save_their_work(home):
    box = home.create("polite")
    script = "trap 'echo saved > ~/note; exit' TERM; echo; while :; do sleep 0.1; done"
    with box.begin(script):
        home.sbx("stop", box.name)
    assert box.sh("cat ~/note") == "saved\n"


@pytest.mark.vm
def test_prune_removes_only_what_is_stopped_and_old_enough(home):
    home.create("running")
    home.create("recent", "--no-start")
    os.utime(home.create("old", "--no-start").folder / "used", (0, 0))
    assert home.sbx("prune", "--dry-run").split() == ["old", "recent"]
    assert [row["name"] for row in home.json("prune", "--filter", "until=168h")] == ["old"]
    assert home.sbx("prune") == "recent\n"
    assert home.names() == ["running"]


def test_one_failure_does_not_spare_the_other_sandboxes(home):
    home.create("present", "--no-start")
    result = home.attempt("rm", "absent", "present")
    assert (result.returncode, result.stdout, home.names()) == (1, "present\n", [])


@pytest.mark.vm
def test_of_many_creates_of_one_name_exactly_one_wins(home):
    racers = [home.popen("create", "--no-start", "--name", "twin", "shell") for _ in range(6)]
    errors = [racer.communicate()[1] for racer in racers]
    assert sorted(racer.returncode for racer in racers) == [0, 1, 1, 1, 1, 1]
    assert sum("exists" in error for error in errors) == 5
    assert home.leftovers() == ["twin"]
    assert Box(home, "twin").sh("echo works") == "works\n"


@pytest.mark.vm
def test_runs_that_race_share_one_sandbox(home):
    script = "cat /proc/sys/kernel/random/boot_id"
    racers = [home.popen("run", "shell", "--", "sh", "-c", script) for _ in range(4)]
    outputs = [racer.communicate() for racer in racers]
    assert [racer.returncode for racer in racers] == [0] * 4, outputs
    assert len({output for output, _ in outputs}) == 1 and home.leftovers() == ["shell-work"]


@pytest.mark.vm
def test_stop_and_run_racing_leave_one_consistent_sandbox(home):
    box = home.create("raced", ".")
    box.sh("echo kept > ~/note")
    for delay in ("0", "0.02", "0.2", "1"):
        stop = home.popen("stop", box.name)
        subprocess.run(["sleep", delay])
        run = home.attempt("run", "shell", "--", "cat", "/home/agent/note")
        assert stop.communicate()[1] == "" and stop.returncode == 0
        assert run.stdout == "kept\n" or (run.returncode == 125 and "stopped" in run.stderr)
        assert box.sh("cat ~/note") == "kept\n"
    assert home.leftovers() == ["raced"]
    assert sum(name.startswith("qemu") for name in box.processes().values()) == 1


@pytest.mark.vm
def test_replacing_the_programs_does_not_disturb_a_running_sandbox(home, installed):
    prefix = home.folder / "prefix"
    shutil.copytree(installed, prefix, symlinks=True)
    home.program = [prefix / "bin/sbx"]
    box = home.create("steady", ".")
    pid = box.inspect()["pid"]
    with box.begin("echo; read line; echo $line > file", "-i", stdin=subprocess.PIPE) as process:
        shutil.rmtree(prefix)
        shutil.copytree(installed, prefix, symlinks=True)
        process.communicate("still here\n")
    assert box.sh("cat file") == "still here\n" and box.inspect()["pid"] == pid
    box.restart()


@pytest.mark.parametrize("text, cause", [("{", "not valid JSON"), ('{"version": 99}', "newer")])
def test_an_unreadable_record_is_named_and_spoils_no_other(home, text, cause):
    home.create("sound", "--no-start")
    record = home.create("spoilt", "--no-start").folder / "sandbox.json"
    record.write_text(text)
    assert [row["status"] for row in home.json("ls")] == ["stopped", "error"]
    for args in (["exec", "spoilt", "true"], ["run", "--name", "spoilt"]):
        assert cause in home.attempt(*args).stderr
    home.sbx("prune")
    assert record.read_text() == text
    home.sbx("rm", "-f", "spoilt")
    assert home.leftovers() == []


def test_a_listing_follows_its_records(home):
    record = home.create("box", ".", "--no-start").folder / "sandbox.json"
    listing = home.sbx("ls")
    assert listing.split()[5:] == ["box", "shell", "vm", "stopped", str(home.workspace)]
    record.write_text(record.read_text().replace('"shell"', '"codex"'))
    assert home.sbx("ls") == listing.replace("shell", "codex")
    record.write_text("{")
    assert home.sbx("ls").split()[5:] == ["box", "error"]


@pytest.mark.vm
def test_a_bad_working_folder_leaves_no_new_sandbox(home):
    result = home.attempt("run", "shell", "-w", "/absent", "--", "true")
    assert result.returncode == 125 and "cannot enter the working folder" in result.stderr
    assert home.leftovers() == []


@pytest.mark.parametrize("isolation", ["vm", "process"])
def test_a_reused_sandbox_works_in_the_folder_that_has_replaced_its_own(home, isolation):
    box = home.create("box", ".", "--isolation", isolation)
    with box.begin("echo; read", "-i", stdin=subprocess.PIPE) as busy:
        old = home.workspace.rename(home.folder / "old")
        home.workspace.mkdir()
        assert "has been replaced" in home.refusal("exec", "box", "touch", "made")
        busy.communicate("\n")
    home.sbx("run", "shell", "--isolation", isolation, "--", "touch", "made")
    assert (home.workspace / "made").exists() and list(old.iterdir()) == []
    assert home.names() == ["box"]


@pytest.mark.parametrize("key", ["publish", "mcp", "guest_dirs"])
def test_a_damaged_list_in_a_record_is_refused_and_kept(home, key):
    path = home.create("box", "--isolation", "process", "--no-start").folder / "sandbox.json"
    damaged = json.dumps(json.loads(path.read_text()) | {key: [1]})
    path.write_text(damaged)
    assert "sandbox.json" in home.refusal("start", "box") and path.read_text() == damaged
