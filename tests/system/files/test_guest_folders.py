"""Folders of the workspace that live on the VM's disk."""

import os
import shutil
import subprocess

import pytest

from harness import write_files

pytestmark = pytest.mark.vm
IS_ON_DISK = "test $(stat -fc %T {}) = ext2/ext3"


@pytest.fixture(scope="module")
def fast(module_home):
    write_files(module_home.workspace, {"modules/hosts": "the host's"})
    return module_home.create("fast", ".", *(f"--guest-dir={name}" for name in
                                             ("modules", "target", "build/out", "target/inner")))


@pytest.mark.parametrize("remove", ["rm -rf modules", "rm -r $PWD/modules/", "mv modules ~/away",
                                    "python3 -c 'import shutil; shutil.rmtree(\"modules\")'"])
def test_it_can_be_removed_and_made_again(fast, remove):
    listing = fast.sh(f"""mkdir -p modules/a/b; touch modules/a/b/old; {remove}
        test ! -e modules; ls | grep -c modules || true
        mkdir modules; echo new >modules/new; ls modules; {IS_ON_DISK.format('modules')}""")
    assert listing == "0\nnew\n" and os.listdir(fast.workspace / "modules") == ["hosts"]


def test_it_is_removed_only_when_empty_and_only_a_folder_takes_its_place(fast):
    assert "not empty" in fast.attempt("touch modules/x; rmdir modules").stderr
    result = fast.attempt("rm -r modules; echo x >modules; ln -s x modules; mkdir modules")
    assert result.returncode == 0 and result.stderr.count("not permitted") == 2
    assert (fast.workspace / "modules/hosts").read_text() == "the host's"


def test_a_folder_can_be_renamed_to_it_and_it_can_be_moved_aside(fast):
    script = """rm -rf modules; mkdir -p draft/sub; echo tag >draft/sub/file; ln -s sub draft/link
        python3 -c 'import os; os.rename("draft", "modules")'
        cat modules/link/file; test ! -e draft
        stat -c %U modules/sub/file; mv modules aside; mkdir modules; cat aside/sub/file"""
    assert fast.sh(f"{script}; {IS_ON_DISK.format('modules')}") == "tag\nagent\ntag\n"
    assert os.listdir(fast.workspace / "modules") == ["hosts"]


@pytest.mark.parametrize("name, replaced", [("target", "target"), ("build/out", "build")])
def test_it_survives_the_host_replacing_its_own(fast, name, replaced):
    fast.sh(f"echo kept >{name}/file")
    script = f"echo; while read; do echo more >{name}/written; cat {name}/file; done 2>&1"
    with fast.begin(script, "-i", stdin=subprocess.PIPE) as reader:
        for replace in (shutil.rmtree, lambda path: path.rename(path.with_suffix(".old"))):
            replace(fast.workspace / replaced)
            write_files(fast.workspace, {f"{name}/file": "the host's"})
            assert fast.sh(f"cat {name}/file") == "kept\n"
            print(file=reader.stdin, flush=True)
            assert reader.stdout.readline() == "kept\n"
    assert os.listdir(fast.workspace / name) == ["file"]
    shutil.rmtree(fast.workspace / name)
    assert fast.sh(f"cd {name}/..; ls | grep -cx {name.split('/')[-1]}") == "1\n"


def test_it_stays_when_the_host_removes_its_parent(fast):
    fast.sh("echo kept >build/out/file; touch build/beside")
    shutil.rmtree(fast.workspace / "build")
    assert fast.sh("cat build/out/file; ls build; ls | grep -x build") == "kept\nout\nbuild\n"
    assert not (fast.workspace / "build").exists()
    fast.sh("echo new >build/beside; test -e build/out/file")
    assert os.listdir(fast.workspace / "build") == ["beside"]
    shutil.rmtree(fast.workspace / "build")
    assert fast.sh("rm -r build; test ! -e build; mkdir -p build/out; ls build/out") == ""


def test_it_moves_with_its_parent_until_the_next_start(fast):
    fast.sh("echo kept >build/out/file; echo inner >target/inner/file; mv build moved")
    assert fast.sh("cat moved/out/file; mkdir build; ls build") == "kept\n"
    fast.restart()
    assert fast.attempt("test -e moved/out/file").returncode == 1
    assert fast.sh("cat build/out/file target/inner/file") == "kept\ninner\n"
