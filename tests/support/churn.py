"""Changes a tree at random, or describes it. It runs on the host and in a guest.

churn.py change SEED COUNT | describe | watch
"""

import ctypes
import hashlib
import json
import os
import random
import select
import shutil
import stat
import sys

libc = ctypes.CDLL(None, use_errno=True)


def walk():
    for folder, folders, files in os.walk("."):
        yield from (os.path.join(folder, name) for name in folders + files)


def rewrite_unseen(path, chance):
    """Changes the content, and neither the size nor the time."""
    before = os.stat(path)
    with open(path, "r+b") as file:
        file.write(chance.randbytes(before.st_size))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def write(path, mode, chance):
    with open(path, mode) as file:
        file.write(chance.randbytes(chance.choice((0, 7, 7, 5000, 70000))))


def change(chance):
    def pick():
        folders = chance.choices("ab", k=chance.randrange(3))
        return os.path.join(*folders, chance.choice("abcdef"))

    path, other = pick(), pick()
    chance.choice((
        lambda: write(path, "wb", chance), lambda: write(path, "wb", chance),
        lambda: write(path, "ab", chance), lambda: write(path, "r+b", chance),
        lambda: (write("draft", "wb", chance), os.rename("draft", path)),
        lambda: rewrite_unseen(path, chance), lambda: os.truncate(path, chance.randrange(9000)),
        lambda: os.makedirs(os.path.dirname(path)), lambda: os.makedirs(os.path.dirname(path)),
        lambda: os.unlink(path), lambda: os.rmdir(path), lambda: os.rename(path, other),
        lambda: libc.renameat2(-100, path.encode(), -100, other.encode(), 2),
        lambda: chance.random() < 0.3 and shutil.rmtree(path),
        lambda: os.link(path, other, follow_symlinks=False),
        lambda: os.symlink(f"nowhere/{chance.random()}", path),
        lambda: os.chmod(path, chance.choice((0o700, 0o755))),
        lambda: os.setxattr(path, "user.mark", chance.randbytes(3)),
        lambda: os.stat(path), lambda: os.listdir(os.path.dirname(path) or "."),
    ))()


def describe(path):
    info = os.lstat(path)
    row = [info.st_mode, info.st_size, info.st_nlink, info.st_mtime_ns, info.st_ino % 2 ** 32]
    if stat.S_ISLNK(info.st_mode):
        return row + [os.readlink(path)]
    if stat.S_ISREG(info.st_mode):
        with open(path, "rb") as file:
            row.append(hashlib.sha1(file.read()).hexdigest())
    return row + [os.getxattr(path, name).hex() for name in os.listxattr(path)]


def watch():
    """Keeps files in the guest's cache, as an editor and a server would, until its input ends."""
    watches, held = libc.inotify_init(), []
    print("watching", flush=True)
    while not select.select([sys.stdin], [], [], 0.2)[0]:
        for path in walk():
            libc.inotify_add_watch(watches, path.encode(), 0x2000fc6)
            try:
                held.append(os.open(path, os.O_RDONLY))
            except OSError:
                continue
        while len(held) > 40:
            os.close(held.pop(0))


if sys.argv[1] == "change":
    chance, done = random.Random(sys.argv[2]), 0
    for _ in range(int(sys.argv[3])):
        try:
            change(chance)
            done += 1
        except OSError:
            continue
    print(done)
elif sys.argv[1] == "describe":
    names = [os.path.join(".", a, b, c).rstrip("/") for a in "abcdef" for b in ["", *"abcdef"]
             for c in (["", *"abcdef"] if b else [""])]
    print(json.dumps({"listed": {path: describe(path) for path in walk()},
                      "found": [path for path in names if os.path.lexists(path)]}))
else:
    watch()
