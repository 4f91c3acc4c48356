"""Makes random changes of every kind in the current folder. Its arguments are a seed and a count.

It runs inside a sandbox, and prints the name of each call that succeeded.
"""

import ctypes
import mmap
import os
import random
import shutil
import sys

NAMES = ["a", "b", "c", "d", ".env", ".mcp.json", ".vscode", ".git", "config", "node_modules"]
EXCHANGE = 2
chance = random.Random(sys.argv[1])
libc = ctypes.CDLL(None, use_errno=True)
kept_open = []


def list_paths():
    return sorted(os.path.join(folder, name)
                  for folder, folders, files in os.walk(".") for name in folders + files)


def old():
    return chance.choice(list_paths() or ["a"])


def new():
    folders = [path for path in list_paths() if os.path.isdir(path) and not os.path.islink(path)]
    return os.path.join(chance.choice(["."] + folders), chance.choice(NAMES))


def data():
    return chance.randbytes(chance.choice([1, 100, 5000, 300000]))


def write():
    with open(chance.choice([old, new])(), chance.choice(["wb", "ab", "r+b"])) as file:
        file.write(data())


def write_later():
    kept_open.append(open(old(), "r+b", buffering=0))
    chance.choice(kept_open).write(data())


def write_mapped():
    with open(old(), "r+b") as file, mmap.mmap(file.fileno(), 0) as memory:
        memory[0] ^= 0xff


def exchange():
    if libc.renameat2(-100, old().encode(), -100, old().encode(), EXCHANGE):
        raise OSError(ctypes.get_errno(), "exchange")


def change_mode():
    path = old()
    os.chmod(path, chance.choice([0o500, 0o700, 0o755] + [0o400, 0o644] * os.path.isfile(path)))


CALLS = {
    "write": write,
    "write_later": write_later,
    "mmap": write_mapped,
    "exchange": exchange,
    "chmod": change_mode,
    "rename": lambda: os.rename(old(), new()),
    "rename_over": lambda: os.rename(old(), old()),
    "link": lambda: os.link(old(), new(), follow_symlinks=False),
    "symlink": lambda: os.symlink(chance.choice(NAMES), new()),
    "truncate": lambda: os.truncate(old(), chance.randrange(200)),
    "mkdir": lambda: os.mkdir(new()),
    "unlink": lambda: os.unlink(old()),
    "utime": lambda: os.utime(old(), (1, 1)),
    "rmtree": lambda: shutil.rmtree(old()),
}

for _ in range(int(sys.argv[2])):
    name = chance.choice(list(CALLS))
    try:
        CALLS[name]()
        print(name, flush=True)
    except (OSError, ValueError):
        pass
