"""Compares folders by all that an undo must bring back."""

import os
import stat


def describe(path):
    info = path.lstat()
    if stat.S_ISLNK(info.st_mode):
        return "link", os.readlink(path)
    if not stat.S_ISREG(info.st_mode):
        return stat.filemode(info.st_mode),
    return stat.filemode(info.st_mode), info.st_mode & 0o400 and path.read_bytes()


def read_tree(folder):
    """Each path's kind, mode and content."""
    found = {}
    for path in folder.iterdir():
        found[path.name] = describe(path)
        if found[path.name][0].startswith("dr"):
            found |= {f"{path.name}/{name}": rest for name, rest in read_tree(path).items()}
    return found


def changes(home, *args, **options):
    """What `sbx diff` lists, with a star for what is held."""
    return {row["path"]: row["change"] + "*" * row["held"]
            for row in home.json("diff", *args, **options)}


def held(home, **options):
    return sorted(path for path, change in changes(home, **options).items() if "*" in change)
