"""What the tests of git share."""

from pathlib import Path

import pytest

from harness import git

KINDS = pytest.mark.parametrize("isolation", ["vm", "process"])
PROCESS = ("--isolation", "process")


def commit(name):
    return f"echo {name} >{name}; git add {name}; git commit -qm {name}"


def host_commit(folder, name):
    (folder / name).write_text(name)
    git(folder, "add", name)
    git(folder, "commit", "-qm", name)


def subjects(folder, ref):
    return git(folder, "log", "--format=%s", ref).split()


def tree_of(box):
    return Path(box.inspect()["mounts"][0]["host"])


def in_vm(*values):
    """A test's parameters, for a case that boots a VM."""
    return pytest.param(*values, marks=pytest.mark.vm)
