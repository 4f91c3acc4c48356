"""What all tests share: their isolation, their tiers, and the steps that set them up."""

import shutil
import signal
import tempfile
import time
from pathlib import Path

import pytest

import isolation
from isolation import as_root, provide

# Each is a step of tools/provide, and a fixture of the same name.
STEPS = ["images", "docker_image", "agents", "mcp_packages", "claude_sdk", "ray_package",
         "debian_13", "cpython_tests", "host_cpython_tests", "git_packages", "watcher_packages",
         "sanitized_build", "threads_build", "packages"]


def make_step(name):
    return pytest.fixture(scope="session", name=name)(lambda scratch: provide(name))


globals().update({f"step_{name}": make_step(name) for name in STEPS})


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="also run the tests marked vm or slow")
    parser.addoption("--all", action="store_true", help="as --full, with the other agents too")


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node):
    """Tests need the main thread for signals, and execnet gives them another while that is busy."""
    while node.gateway.remote_status().numexecuting:
        time.sleep(0.01)
    # The count drops just before the thread is marked as free.
    time.sleep(0.2)


def is_in_full_tier(item):
    return item.get_closest_marker("vm") or item.get_closest_marker("slow")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    for item in items:
        if hasattr(item, "callspec") and "vm" in item.callspec.params.values():
            item.add_marker("vm")
        if item.get_closest_marker("other_agents") and not config.getoption("--all"):
            item.add_marker(pytest.mark.skip(reason="slow: run tools/test --all"))
    # A test that is asked for by name, by mark or by its place in a file runs whatever its tier.
    is_chosen = any(config.getoption(name) for name in ("--full", "--all", "-k", "-m"))
    if not is_chosen and not any("::" in argument for argument in config.args):
        config.hook.pytest_deselected(items=[item for item in items if is_in_full_tier(item)])
        items[:] = [item for item in items if not is_in_full_tier(item)]
    # A machine has one worker, and its list has an order.
    if isolation.IS_MACHINE:
        return
    # The files with the most VMs come first, so that neither worker is left with one at the end.
    weights = {}
    for item in items:
        weights[item.path] = weights.get(item.path, 0) + bool(is_in_full_tier(item))
    items.sort(key=lambda item: -weights[item.path])


@pytest.hookimpl(trylast=True)
def pytest_runtest_logreport(report):
    """A run can be too long to wait for its end, or be cut short."""
    if report.failed:
        print(f"\n{report.nodeid} has failed:\n{report.longreprtext}", flush=True)


@pytest.fixture(scope="session", autouse=True)
def scratch():
    """A folder for everything. From here on the worker is an ordinary user with no network."""
    folder = Path(tempfile.mkdtemp(prefix="sbx-test-")).resolve()
    folder.chmod(0o755)
    isolation.enter(folder)
    yield folder
    isolation.leave(folder)


@pytest.fixture
def tmp_path(scratch):
    """pytest's own belongs to whoever started the tests. This one is apart from any sandbox's."""
    folder = Path(tempfile.mkdtemp(prefix="sbx-test-")).resolve()
    yield folder
    as_root(shutil.rmtree, folder)


@pytest.fixture(autouse=True)
def signals():
    """Undoes what nohup or a shell has had us ignore, and fails a test that hangs."""
    def give_up(*_):
        signal.alarm(30)
        pytest.fail("the test hangs")

    for number in (signal.SIGHUP, signal.SIGQUIT):
        signal.signal(number, signal.SIG_DFL)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGALRM, give_up)
    signal.alarm(1200)
    yield
    signal.alarm(0)


@pytest.fixture(autouse=True)
def tier(request):
    """Keeps the quick tier quick: only the shared `box` may boot for a test without a mark."""
    yield
    may_boot = is_in_full_tier(request.node) or "box" in request.fixturenames
    assert not isolation.has_booted_a_vm() or may_boot, "it boots a VM: add @pytest.mark.vm"


@pytest.hookimpl(trylast=True)
def pytest_unconfigure(config):
    """Ends the run on one line."""
    if hasattr(config, "workerinput"):
        return
    stats = config.pluginmanager.get_plugin("terminalreporter").stats
    passed, failed, errors, skipped = (
        len(stats.get(kind, ())) for kind in ("passed", "failed", "error", "skipped")
    )
    skips = f", {skipped} skipped" if skipped else ""
    print(f"{passed} passed, {failed + errors} failed{skips}")
