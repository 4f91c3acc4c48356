"""The headers, the exports, the manual, the bindings and the released ABI say the same."""

import ctypes
import os
import re
import subprocess

import pytest

import libsandbox
from harness import ROOT
from isolation import as_root
from libsandbox import _native

HEADERS = sorted((ROOT / "include/sandbox").glob("*.h"))
TEXT = "".join(path.read_text() for path in HEADERS)
CODE = re.sub(r"/\*.*?\*/", "", TEXT, flags=re.S)
LIBRARY = ROOT / "build/lib/libsandbox.so"
PYTHON_PAGE = ROOT / "docs/reference/python.md"
BASELINE = ROOT / "tests/abi/libsandbox.abi"
CONSTANTS = ROOT / "tests/abi/constants.txt"
DECLARATION = r"^(?!typedef)([A-Za-z][\w *]*?)\b(sbx_\w+)\(([^;]*)\);"
FUNCTIONS = {
    name: (result.strip(), [re.sub(r"\w+$", "", " ".join(part.split())).strip()
                            for part in arguments.split(",") if part != "void"])
    for result, name, arguments in re.findall(DECLARATION, CODE, re.M)
}
# Python has its own ways to do these.
UNBOUND = {"sbx_escape", "sbx_parse_duration_ms"}


def test_the_exports_and_the_version_script_are_the_declared_functions():
    assert set(FUNCTIONS) == set(re.findall(r"\b(sbx_\w+)\(", CODE)) and len(FUNCTIONS) > 150
    script = (ROOT / "lib/libsandbox.map").read_text()
    nodes = re.findall(r"([\w.]+) \{(.*?)\}", script, re.S)
    listed = [f"{name}@@{node}" for node, body in nodes for name in re.findall(r"(sbx_\w+);", body)]
    assert sorted(name.split("@")[0] for name in listed) == sorted(FUNCTIONS)
    symbols = subprocess.check_output(["nm", "-D", "--defined-only", LIBRARY], text=True)
    assert sorted(re.findall(r" [^A] (\S+)$", symbols, re.M)) == sorted(listed)


def test_the_manual_lists_each_function_under_its_header():
    manual = (ROOT / "docs/reference/c-api.md").read_text()
    rows = dict(re.findall(r"^\| `(\w+\.h)` \|.*?\|(.*)\|$", manual, re.M))
    for path in HEADERS:
        declared = [match[1] for match in re.findall(DECLARATION, path.read_text(), re.M)]
        listed = [f"sbx_{name}" for name in re.findall(r"`(\w+)`", rows.get(path.name, ""))]
        assert listed == declared, path
    pages = {ROOT / "README.md", *ROOT.glob("docs/*/*.md")} - set(ROOT.glob("docs/internals/*"))
    for page in [*pages, *HEADERS]:
        assert set(re.findall(r"\b(sbx_[a-z_]+)\(", page.read_text())) <= set(FUNCTIONS), page


def test_each_function_states_a_contract_that_fits_its_signature():
    contracts = {name: words for words, _, name, _ in re.findall(
        r"^/\* ([^\n]*) \*/\n" + DECLARATION, TEXT, re.M)}
    for name, (result, arguments) in FUNCTIONS.items():
        ownership, failure, threads = contracts[name].removesuffix(".").split(". ")
        if name.endswith("_free"):
            assert ownership == "Frees its argument, which may be NULL", name
        elif result.startswith("const") or "_get_fd" in name:
            assert ownership == "The result is borrowed", name
        elif result.endswith("*"):
            freed = FUNCTIONS[re.fullmatch(r"Free with (\w+)\(\)", ownership)[1]][1]
            assert freed == [result.replace("char", "void")], name
        else:
            assert ("destroy" in ownership) == ("SbxDestroyFunc" in arguments), name
        value = "NULL" if result.endswith("*") else "false" if result == "bool" else "-1"
        fails = arguments[-1:] == ["SbxError **"]
        assert failure == (f"Fails with {value}" if fails else "Cannot fail"), name
        assert not (fails and "_get_" in name) and "SbxError **" not in arguments[:-1], name
        assert threads in ("Any thread", "One thread per object", "One thread per stream",
                           "Dispatching thread", "In the handler", "After all other calls on it")


def as_ctype(kind):
    known = {"void": None, "const char *": ctypes.c_char_p, "SbxError **": _native.ERROR,
             "SbxEventFunc": _native.EventFunc, "SbxConsentFunc": _native.ConsentFunc,
             "SbxLogFunc": _native.LogFunc}
    if kind in known:
        return known[kind]
    if kind.endswith(("*", "Func")):
        return ctypes.c_void_p
    if kind.startswith("Sbx"):
        return ctypes.c_int
    return getattr(ctypes, "c_" + (kind if kind == "size_t" else kind.removesuffix("_t")))


def test_the_bindings_have_each_function_with_its_types():
    assert set(FUNCTIONS) - set(_native.SIGNATURES) == UNBOUND
    for name, bound in _native.SIGNATURES.items():
        result, arguments = FUNCTIONS[name]
        assert bound == tuple(map(as_ctype, (result, *arguments))), name
    codes = {int(code) for code in re.findall(r"SBX_ERROR_\w+ = (\d+)", CODE)}
    assert codes == {kind.code for kind in (libsandbox.Error, *libsandbox.Error.__subclasses__())}
    kinds = {name: int(value) for name, value in re.findall(r"SBX_EVENT_(\w+) = (\d+)", CODE)}
    assert kinds == {kind.name: kind.value for kind in libsandbox.EventKind}


def test_the_manual_names_all_of_python():
    words = set(re.findall(r"\w+", " ".join(
        re.findall(r"`[^`]+`", PYTHON_PAGE.read_text().replace("```", "")))))
    for name in libsandbox.__all__:
        thing = getattr(libsandbox, name)
        members = vars(thing) if isinstance(thing, type) and "Error" not in name else ()
        public = {member for member in members if not member.startswith("_")}
        assert {name} | public <= words, name


@pytest.mark.parametrize("compiler", [["gcc", "-xc", "-std=c99"], ["g++", "-xc++", "-std=c++17"]])
def test_each_header_compiles_alone(compiler):
    flags = ["-Wall", "-Wextra", "-Wpedantic", "-Werror", "-fsyntax-only", f"-I{ROOT}/include"]
    subprocess.run([*compiler, *flags, *HEADERS], check=True)


def test_the_headers_state_the_librarys_version():
    major, minor, patch = map(int, libsandbox.version().split("."))
    asked = [(major, minor), (major - 1, minor + 1), (major, minor + 1), (major + 1, 0)]
    source = "#include <sandbox/base.h>\nSBX_VERSION_MAJOR SBX_VERSION_MINOR SBX_VERSION_PATCH\n"
    source += "".join(f"#if SBX_VERSION_AT_LEAST{pair}\nyes\n#else\nno\n#endif\n" for pair in asked)
    words = subprocess.check_output(["cpp", "-P", f"-I{ROOT}/include"], input=source, text=True)
    assert words.split()[-7:] == f"{major} {minor} {patch} yes yes no no".split()


@pytest.fixture(scope="module")
def interface(scratch):
    path = scratch / "now.abi"
    subprocess.run(["abidw", "--headers-dir", ROOT / "include/sandbox", "--drop-private-types",
                    "--exported-interfaces-only", "--drop-undefined-syms", "--no-corpus-path",
                    "--no-comp-dir-path", "--no-show-locs", "--no-elf-needed", "--short-locs",
                    "--no-parameter-names", "--type-id-style", "hash", "--out-file", path, LIBRARY],
                   check=True)
    path.write_text(make_opaque(path.read_text()))
    return path


def make_opaque(text):
    """The headers show no struct's members, but abidw reads them from the debug information."""
    return re.sub(r"(<class-decl name='\w+') size[^>]*( id='\w+')>.*?</class-decl>",
                  r"\1 is-struct='yes' visibility='default' is-declaration-only='yes'\2/>", text,
                  flags=re.S)


def compare(old, new):
    return subprocess.run(["abidiff", "--no-added-syms", "--no-architecture", old, new],
                          capture_output=True, text=True)


def test_the_released_abi_holds(interface):
    # Flags travel as integers, so abidiff does not see their values.
    pairs = re.findall(r"\b(SBX_\w+) =\s+(\d+)", CODE)
    constants = sorted(f"{name} {value}\n" for name, value in pairs)
    if os.environ.get("SBX_REGENERATE"):
        as_root(BASELINE.write_text, interface.read_text())
        as_root(CONSTANTS.write_text, "".join(constants))
    result = compare(BASELINE, interface)
    assert result.returncode == 0, result.stdout + result.stderr
    assert set(CONSTANTS.read_text().splitlines(keepends=True)) <= set(constants)
    described = set(re.findall(r"<function-decl name='(\w+)' mangled", BASELINE.read_text()))
    assert described == set(FUNCTIONS), "add the new functions with SBX_REGENERATE=1"


@pytest.mark.parametrize("pattern, change", [
    ("sbx_sandbox_stop", "sbx_sandbox_halt"),
    (r"(name='sbx_sandbox_stop' mangled.*\n).*\n", r"\1"),
    ("(SBX_ERROR_LIMIT' value=)'17'", r"\1'99'"),
])
def test_a_break_would_be_found(interface, tmp_path, pattern, change):
    (tmp_path / "broken.abi").write_text(re.sub(pattern, change, interface.read_text()))
    assert compare(BASELINE, tmp_path / "broken.abi").returncode & 4
