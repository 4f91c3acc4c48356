"""sbx on a real terminal."""

import copy
import termios
from contextlib import contextmanager

import pytest

from harness import until
from terminals import Terminal


def test_an_interactive_shell_with_resize_and_ctrl_c(box):
    terminal = Terminal(box.home, "run", "shell")
    terminal.expect(b"agent@shared")
    assert not termios.tcgetattr(terminal.slave)[3] & (termios.ICANON | termios.ISIG)
    terminal.type(b"stty size; echo $TERM\r")
    terminal.expect(b"31 97\r\nxterm-256color")
    terminal.type(b"sh -c 'echo wait$?; until [ \"$(stty size)\" = \"40 120\" ]; do :; done; "
                  b"echo new$?; exec sleep 900'\r")
    terminal.expect(b"wait0")
    termios.tcsetwinsize(terminal.master, (40, 120))
    terminal.expect(b"new0")
    terminal.type(b"\x03")
    terminal.expect(b"agent@shared")
    terminal.type(b"echo status=$?; exit 9\r")
    terminal.expect(b"status=130")
    assert terminal.finish() == 9


def test_every_byte_passes_through_a_raw_terminal(box):
    script = "stty raw -echo; printf go; head -c 256 > /tmp/bytes; cat /tmp/bytes"
    terminal = Terminal(box.home, "exec", "-it", box.name, "sh", "-c", script)
    terminal.expect(b"go")
    terminal.type(bytes(range(256)))
    terminal.expect(bytes(range(256)))
    assert terminal.finish() == 0


def test_ctrl_d_ends_the_input(box):
    terminal = Terminal(box.home, "exec", "-it", box.name, "sh", "-c", "echo go; wc -l")
    terminal.expect(b"go")
    terminal.type(b"a\rb\r\x04")
    terminal.expect(b"2\r\n")
    assert terminal.finish() == 0


def test_piped_input_to_a_terminal_ends(box):
    assert box.sh("test -t 0; wc -c", "-it", input="no newline").endswith("10\n")


def test_all_output_of_a_terminal_arrives(box):
    assert box.sh("seq 100000", "-t").split() == [str(n) for n in range(1, 100001)]


def test_pipes_get_no_terminal(box):
    assert box.home.attempt("run", "shell", "--", "test", "-t", "1").returncode == 1


@pytest.mark.parametrize("verb", [["rm", "precious"], ["prune"]])
def test_a_removal_asks_on_a_terminal(home, verb):
    home.create("precious", "--no-start")
    for answer, status, left in ((b"\r", 1, ["precious"]), (b"y\r", 0, [])):
        terminal = Terminal(home, *verb)
        terminal.expect(b"[y/N]")
        terminal.type(answer)
        assert (terminal.finish(), home.names()) == (status, left)


def test_a_command_that_closes_its_terminal_is_not_hung_up_on(box):
    assert box.attempt("exec <&- >&- 2>&-; sleep 0.3; exit 7", "-t").returncode == 7


@contextmanager
def users_shell(home):
    """An interactive bash on the host, in which `sbx` is ours."""
    outer = copy.copy(home)
    outer.program = ["bash", "--norc", "-i"]
    outer.env = home.env | {"PS1": "prompt> ", "PATH": f"{home.program[0].parent}:/usr/bin:/bin"}
    terminal = Terminal(outer)
    terminal.expect(b"prompt> ")
    yield terminal
    terminal.type(b"exit 0\r")
    assert terminal.finish() == 0


LAUNCHES = pytest.mark.parametrize("launch", ["wrap --", "exec box", "exec -it box"])


@LAUNCHES
def test_ctrl_c_stops_a_script_around_sbx(either, launch):
    with users_shell(either.home) as terminal:
        for handler, status in (("", 130), ("trap exit\\ 0 INT;", 7)):
            script = f"sbx {launch} sh -c \"{handler} echo go\\$?; sleep 900 & wait\"; exit 7"
            terminal.type(f"bash -c '{script}'\r".encode())
            terminal.expect(b"go0")
            terminal.type(b"\x03")
            terminal.expect(b"prompt> ")
            terminal.type(b"echo status=$?\r")
            terminal.expect(b"status=%d" % status)
            terminal.expect(b"prompt> ")


@LAUNCHES
def test_ctrl_z_stops_the_command_and_fg_goes_on_with_it(either, launch):
    beats, over = either.workspace / "beats", either.workspace / "over"
    over.unlink(missing_ok=True)
    with users_shell(either.home) as terminal:
        script = "echo go$?; until [ -e over ]; do echo >>beats; sleep .05; done; exit 5"
        terminal.type(f"sbx {launch} bash -c '{script}'\r".encode())
        terminal.expect(b"go0")
        terminal.type(b"\x1a")
        terminal.expect(b"Stopped")
        terminal.expect(b"prompt> ")
        either.sh("sleep .5")
        beats.unlink(missing_ok=True)
        either.sh("sleep .5")
        assert not beats.exists()
        terminal.type(b"fg; echo status=$?\r")
        until(beats.exists, "it goes on")
        over.touch()
        terminal.expect(b"status=5")
        terminal.expect(b"prompt> ")


def test_a_command_cannot_interrupt_or_stop_the_script_around_it(either):
    with users_shell(either.home) as terminal:
        script = b'sbx exec -it box sh -c "kill -TSTP 0; kill -INT 0"; echo on$?'
        terminal.type(b"bash -c '%s'\r" % script)
        terminal.expect(b"on130")
        terminal.expect(b"prompt> ")


def test_a_command_runs_in_a_shells_background_and_reads_once_it_is_in_front(home):
    with users_shell(home) as terminal:
        terminal.type(b"sbx wrap -c 'echo go$?; sleep 1; touch on; read a; echo got $a$?' &\r")
        terminal.expect(b"go0")
        terminal.type(b"echo typed$?\r")
        terminal.expect(b"typed0")
        until((home.workspace / "on").exists, "it has gone on")
        terminal.type(b"jobs; fg\r")
        terminal.expect(b"Running")
        until(lambda: not termios.tcgetattr(terminal.slave)[3] & termios.ISIG, "it is raw")
        terminal.type(b"word\r")
        terminal.expect(b"got word0")
        terminal.expect(b"prompt> ")
