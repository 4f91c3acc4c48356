"""The shape of the tree: what includes, calls and links what."""

import json
import re
import subprocess
from pathlib import Path

import pytest

from harness import BUILD, ROOT

LIB = ROOT / "lib"
FOLDERS = sorted(path.parent for path in LIB.glob("**/meson.build") if path.parent != LIB)
CYCLE_MAX = 4


def uses(folder):
    listed = re.search(r"'uses': \[(.*?)\]", (folder / "meson.build").read_text(), re.S)
    return set(re.findall(r"'([\w-]+)'", listed[1])) if listed else set()


def symbols(path, *flags):
    listing = subprocess.check_output(["nm", *flags, path], text=True)
    return {line.split()[-1].split("@")[0] for line in listing.splitlines()}


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
def test_a_folder_includes_only_the_layers_that_it_names(folder):
    own = folder.relative_to(LIB).as_posix()
    is_shared = own == "programs/common"
    allowed = {own, *uses(folder)} | ({"programs/common"} if "/" in own else set())
    for path in folder.rglob("*.[ch]"):
        for layer in re.findall(r'#include "((?:programs/)?[\w-]+)/', path.read_text()):
            assert layer in allowed or (is_shared and layer in ("base", "ipc", "jail", "secret")), (
                f"{path} includes {layer}")


def test_the_supervisor_links_neither_the_client_nor_libyaml():
    client = {"sbx_sandbox_create", "sbx_client_new", "sbx_pool_start", "sbx_resolve",
              "sbx_yaml_parse"}
    assert client <= symbols(BUILD / "lib/libsandbox.so")
    assert b"libyaml" in subprocess.check_output(["ldd", BUILD / "lib/libsandbox.so"])
    supervisor = symbols(BUILD / "lib/sbx-supervisor")
    assert "sbx_record_load" in supervisor and not client & supervisor
    for layer in ("api", "client", "kit", "provision"):
        defined = symbols(BUILD / f"lib/lib{layer}.a", "--defined-only", "--extern-only", "-A")
        assert defined and not defined & supervisor
    assert b"libyaml" not in subprocess.check_output(["ldd", BUILD / "lib/sbx-supervisor"])


def test_the_library_has_no_part_of_the_proxy():
    defined = symbols(BUILD / "lib/libproxy.a", "--defined-only", "--extern-only", "-A")
    assert defined and not defined & symbols(BUILD / "lib/libsandbox.so")


def test_no_cycle_of_calls_is_wide():
    objects = {}
    for entry in json.loads((BUILD / "compile_commands.json").read_text()):
        if entry["file"].startswith(("../lib/", "../cli/")):
            objects.setdefault(entry["file"], BUILD / entry["output"])
    owners = {name: file for file, path in objects.items()
              for name in symbols(path, "--defined-only", "--extern-only")}
    calls = {file: {owners[name] for name in symbols(path, "-u") & owners.keys()
                    if owners[name].startswith(file[:7]) and name not in ("free", "realloc")}
             for file, path in objects.items()}
    reached = {}
    for file in calls:
        reached[file], edge = set(), {file}
        while edge := set().union(*(calls[each] for each in edge)) - reached[file]:
            reached[file] |= edge
    assert len(calls) > 300
    for file in calls:
        cycle = sorted(other for other in reached[file] if file in reached[other])
        assert len(cycle) <= CYCLE_MAX, cycle


def test_each_main_has_a_folder_under_programs():
    mains = [path for path in LIB.rglob("*.c") if re.search(r"^int main\(", path.read_text(), re.M)]
    assert len(mains) > 5
    assert {(path.parents[1], path.name) for path in mains} == {(LIB / "programs", "main.c")}


def test_the_map_has_each_folder():
    page = (ROOT / "docs/internals/source-map.md").read_text()
    mapped = {Path(name) for name in re.findall(r"^\| `([\w/.-]+)/` \| \S", page, re.M)}
    tops = ("lib", "cli", "include", "bindings", "tools", "examples", "debian", "docs")
    wanted = {path.parent.relative_to(ROOT) for top in (LIB, ROOT / "cli")
              for path in top.rglob("*.c")}
    wanted |= {path.relative_to(ROOT) for path in (ROOT / "tests").iterdir()
               if path.is_dir() and path.name != "__pycache__"}
    assert wanted | set(map(Path, tops)) <= mapped
    assert all((ROOT / folder).is_dir() for folder in mapped)
