"""Jobs, attaching, and the stop of an unused sandbox."""

import os
import re
import signal

import pytest

import libsandbox
from harness import until
from isolation import UID
from terminals import Terminal, tmux

PROCESS = ("--isolation", "process")
PAINTER = r"""
printf '\033[?1049h\033[?2004h\033[3;5H\033[1;31mtitle é界\033[0m'
for i in $(seq 30000); do printf '\033[9;2Hcount %s' $i; done
printf '\033[12;7H'; read -r word; printf '\033[?1049lgot %s\n' "$word"; exit 4"""


def detach(box, script, *flags):
    return box.sh(script, "-d", *flags).strip()


def jobs(home, name):
    return {job["id"]: job for job in home.json("jobs", name)}


def test_a_job_outlives_its_client_and_keeps_its_output_and_status(either):
    home, gate = either.home, either.workspace / "gate"
    job = detach(either, r"cat; echo out; echo err >&2; until [ -e gate ]; do sleep .1; done;"
                         r"printf '\0\377'; exit 3")
    with home.popen("logs", "-f", "box", job, text=False) as follower:
        assert follower.stdout.read(8) == b"out\nerr\n"
        assert jobs(home, "box")[job]["status"] == "running"
        assert home.attempt("wait", "box", job, "--timeout", "100ms").returncode == 124
        assert "in use" in home.refusal("rm", "box")
        gate.touch()
        assert follower.stdout.read() == b"\0\377" and follower.wait() == 0
    assert home.attempt("wait", "box").returncode == 3
    assert {"status": "exited", "exit_code": 3, "program": "bash"}.items() <= jobs(
        home, "box")[job].items()
    assert "has ended" in home.refusal("attach", "box", job)
    assert "no job 999" in home.refusal("logs", "box", "999")
    assert home.attempt("exec", "-d", "box", "no-such-program").returncode == 127
    assert list(jobs(home, "box"))[-1] == job


def test_a_signal_or_a_stop_ends_a_job_and_its_log_stays(either):
    home = either.home
    killed = detach(either, "trap 'exit 9' USR1; echo set; while :; do sleep .1; done")
    until(lambda: home.sbx("logs", "box", killed), "its trap is set")
    home.sbx("kill", "-s", "usr1", "box", killed)
    assert home.attempt("wait", "box", killed).returncode == 9
    cut = detach(either, "curl -s http://blocked.test >/dev/null; echo begun; sleep 999")
    until(lambda: "begun" in home.sbx("logs", "box"), "it has begun")
    home.sbx("stop", "box")
    assert "blocked.test" in home.sbx("logs", "-f", "box", cut)
    assert "stopped before" in home.refusal("wait", "box", cut)
    home.sbx("start", "box")
    assert jobs(home, "box")[cut]["status"] == "stopped"


def test_a_flood_keeps_the_end_of_its_output_and_bounded_room(home):
    box = home.create("box", ".", *PROCESS)
    detach(box, "seq 5000000")
    home.sbx("wait", "box")
    numbers = home.sbx("logs", "box").split()[1:]
    assert numbers == [str(n) for n in range(5000001 - len(numbers), 5000001)]
    assert 8 << 20 < sum(path.stat().st_size for path in box.folder.glob("jobs/*")) < 17 << 20


def test_closing_the_terminal_leaves_the_agent_and_attaching_restores_its_screen(either):
    home = either.home
    state = ("display", "-p", "#{alternate_on} #{cursor_x} #{cursor_y}")
    with tmux(home, "run", "box", "--", "bash", "-c", PAINTER) as first:
        until(lambda: first(*state) == "1 6 11\n", "it has painted")
        screen = first("capture-pane", "-pe")
    assert "title é界" in screen and "count 30000" in screen
    job = list(jobs(home, "box"))[-1]
    until(lambda: not jobs(home, "box")[job]["attached"], "it has been left")
    with tmux(home, "attach", "box") as second:
        until(lambda: second(*state) == "1 6 11\n", "it is drawn again")
        assert second("capture-pane", "-pe") == screen
        second("send-keys", "C-]")
        until(lambda: "status 0" in second("capture-pane", "-p"), "it has detached")
        assert second(*state).startswith("0 ")
    with tmux(home, "attach", "box", job) as third:
        until(lambda: third(*state) == "1 6 11\n", "it is drawn a third time")
        third("send-keys", "word", "Enter")
        until(lambda: "got word\nstatus 4" in third("capture-pane", "-p"), "it has ended")


@pytest.mark.parametrize("keys, typed", [
    ((), b"\x1d"), ((), b"\x1b[93;5u"), (("--detach-keys", "ctrl-p,ctrl-q"), b"\x10\x11"),
])
def test_run_comes_back_to_the_agent_that_was_left(home, keys, typed):
    first = Terminal(home, "run", "shell", *PROCESS, *keys)
    first.type(b"mark=kept; echo $((6*7))\r")
    first.expect(b"42")
    first.type(typed)
    first.expect(b"sbx attach shell-work 1")
    assert first.finish() == 0
    second = Terminal(home, "run", "shell", *PROCESS)
    second.expect(b"42")
    second.type(b"echo is-$mark; exit 5\r")
    second.expect(b"is-kept")
    assert second.finish() == 5 and list(jobs(home, "shell-work")) == ["1"]


def test_a_detached_terminal_answers_questions_and_a_signal_to_the_client_leaves_it(home):
    box = home.create("box", ".", *PROCESS)
    script = r"stty -echo; printf 'abc\033[6n'; read -rdR at; echo at ${at#*[}; read"
    job = detach(box, script, "-t")
    until(lambda: "at 1;4" in home.sbx("logs", "box"), "it has its answer")
    viewer = Terminal(home, "attach", "box")
    viewer.expect(b"at 1;4")
    viewer.process.terminate()
    assert viewer.finish() == 128 + signal.SIGTERM
    assert jobs(home, "box")[job]["status"] == "running"
    assert home.attempt("attach", "box", input="\n").returncode == 0


@pytest.mark.parametrize("isolation", ["vm", "process"])
def test_a_sandbox_stops_when_it_has_no_client_and_no_job(home, isolation):
    home.env["SBX_TIMEOUT_UNUSED"] = "1s"
    job = home.sbx("run", "-d", "--name", "box", "shell", "--isolation", isolation, "--",
                   "sleep", "4")
    assert home.attempt("wait", "box", job.strip()).returncode == 0
    until(lambda: home.json("inspect", "box")["status"] == "stopped", "it has stopped")
    assert home.json("inspect", "box")["stop_reason"] == "it had no client and no job"


def test_python_runs_jobs(home, home_client):
    sandbox = home_client.create("shell", home.workspace, isolation="process")
    job = sandbox.jobs.start(["sh", "-c", "echo $A; read x; stty size; exit $x"], env={"A": "a"},
                             terminal=(10, 30))
    with pytest.raises(libsandbox.DeadlineError):
        job.wait(timeout=0.1)
    with job.attach((20, 50)) as process:
        process.write(b"7\n")
        assert process.relay(-1, os.open(os.devnull, os.O_WRONLY), -1) == 7
    assert job.wait() == 7 and job.log().split() == [b"a", b"7", b"20", b"50"]
    sleeper = sandbox.jobs.start(["sleep", "99"])
    sandbox.jobs[sleeper.id].kill()
    assert sleeper.wait() == 137
    assert [row["exit_code"] for row in sandbox.jobs.list()] == [7, 137]


def test_a_job_that_ends_on_a_full_disk_has_its_status_and_names_lost_output(home, mount):
    home.path.mkdir()
    mount("-t", "tmpfs", "-o", f"size=8m,mode=700,uid={UID}", "none", home.path)
    box = home.create("box", ".", *PROCESS)
    job = detach(box, "until [ -e go ]; do sleep .1; done; seq 50000; exit 3")
    with pytest.raises(OSError, match="No space"):
        (home.path / "filling").write_bytes(bytes(9 << 20))
    (home.workspace / "go").touch()
    assert home.attempt("wait", "--timeout", "30s", "box", job).returncode == 3
    (home.path / "filling").unlink()
    assert "output are missing" in home.attempt("logs", "box", job).stderr
    home.clean()


def test_following_a_log_gives_every_byte_or_counts_it_as_skipped(home):
    box = home.create("box", ".", *PROCESS)
    size = 60 << 20
    job = detach(box, f"echo; until [ -e go ]; do sleep .1; done; yes | head -c {size}")
    with home.popen("logs", "-f", "box", job) as reader:
        reader.stdout.readline()
        (home.workspace / "go").touch()
        home.sbx("wait", "box", job)
        output, said = reader.stdout.read(), reader.stderr.read()
    skipped = sum(map(int, re.findall(r"(\d+) bytes of the job's output are skipped", said)))
    assert skipped > 0 and len(output) + skipped == size
