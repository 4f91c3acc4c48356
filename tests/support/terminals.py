"""A real terminal for sbx to run on."""

import fcntl
import itertools
import os
import pty
import select
import shlex
import subprocess
import termios
import time
from contextlib import contextmanager

from harness import PATIENCE, until

TMUX_NUMBERS = itertools.count()


class Terminal:
    def __init__(self, home, *args):
        self.master, self.slave = pty.openpty()
        termios.tcsetwinsize(self.master, (31, 97))
        self.modes = termios.tcgetattr(self.slave)
        self.seen = b""
        self.process = home.popen(
            *args,
            stdin=self.slave,
            stdout=self.slave,
            stderr=self.slave,
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        )

    def type(self, keys):
        os.write(self.master, keys)

    def expect(self, text):
        deadline = time.monotonic() + 60
        while text not in self.seen:
            assert time.monotonic() < deadline, f"no {text!r} in {self.seen!r}"
            if select.select([self.master], [], [], 1)[0]:
                self.seen += os.read(self.master, 65536)
        before, self.seen = self.seen.split(text, 1)
        return before

    def finish(self):
        status = self.process.wait(PATIENCE)
        assert termios.tcgetattr(self.master) == self.modes
        os.close(self.master)
        os.close(self.slave)
        return status


@contextmanager
def tmux(home, *args):
    """Yields what runs a command of tmux's, in which sbx runs on a terminal of 80 by 24."""
    # A server that is ending would hang up on the next one's first client.
    socket = home.folder / f"tmux{next(TMUX_NUMBERS)}"

    def run(*words, check=False):
        command = ["tmux", "-u", "-S", socket, "-f", "/dev/null", *words]
        return subprocess.run(command, env=home.env | {"LANG": "C.UTF-8"}, text=True, check=check,
                              capture_output=True, cwd=home.workspace).stdout

    line = shlex.join(map(str, [*home.program, *args]))
    run("new", "-d", "-x", "80", "-y", "24", f"{line}; echo status $?; sleep 999", check=True)
    try:
        yield run
    except AssertionError as error:
        error.add_note(f"The screen shows:\n{run('capture-pane', '-p')}")
        raise
    finally:
        run("kill-server")
        until(lambda: not run("ls"), "tmux has ended")
