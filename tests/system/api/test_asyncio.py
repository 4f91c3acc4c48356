"""libsandbox.aio."""

import asyncio
import gc
import os
import random
import subprocess
import threading
from pathlib import Path

import pytest

import libsandbox
from harness import STORE, alive, family, process_table, until
from libsandbox import EventKind, aio


def in_sandbox(box, work):
    async def main():
        async with aio.Client(box.home.path, STORE) as client:
            await work(await client.open(box.name))

    asyncio.run(main(), debug=True)


def public(thing):
    return {name for name in dir(thing) if not name.startswith("_")}


def test_it_has_all_that_the_blocking_api_has(home):
    async def main():
        async with aio.Client(home.path, STORE) as client:
            sandbox = await client.create(isolation="process")
            job = await sandbox.jobs.start(["true"])
            async with await client.proxy() as proxy:
                groups = [client, sandbox, job, proxy]
            groups += [value for owner in groups for value in vars(owner).values()
                       if hasattr(value, "sync")]
            missing = set().union(*(public(group.sync) - public(group) for group in groups))
            assert len(groups) > 20 and missing == {"dispatch", "fileno", "subscribe"}
            assert await job.wait() == 0

    asyncio.run(main())


def test_run_and_streams(either):
    async def work(sandbox):
        data = os.urandom(3 << 20)
        result = await sandbox.run("cat; echo $A >&2; exit 2", shell=True, input=data,
                                   env={"A": "b"}, capture_output=True)
        assert (result.returncode, result.stdout, result.stderr) == (2, data, b"b\n")
        result = await sandbox.run("echo a; echo b >&2", shell=True, input=data, text=True,
                                   stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        assert (result.stdout, result.stderr) == ("a\nb\n", None)
        with pytest.raises(subprocess.CalledProcessError):
            await sandbox.run(["false"], check=True)
        with pytest.raises(subprocess.TimeoutExpired):
            await sandbox.run(["sleep", "900"], timeout=1)
        with pytest.raises(libsandbox.CommandNotFoundError):
            await sandbox.spawn(["absent"])
        async with await sandbox.spawn(["cat"]) as process:
            process.stdin.write(b"line\n")
            await process.stdin.drain()
            assert await process.stdout.readline() == b"line\n"
            process.terminate()
            assert (await process.wait(), process.signal) == (143, 15)
        await sandbox.files.write_text("/tmp/a", "text")
        assert await sandbox.files.read_text("/tmp/a") == "text"

    in_sandbox(either, work)


def test_commands_take_no_threads_and_unread_output_no_memory(either):
    async def work(sandbox):
        before = threading.active_count()
        flood = await sandbox.spawn(["head", "-c", "8000000", "/dev/zero"])
        others = [await sandbox.spawn(["cat"]) for _ in range(8)]
        waits = [asyncio.create_task(process.wait()) for process in others]
        await asyncio.sleep(1)
        assert threading.active_count() <= before
        assert len(flood.stdout._buffer) < 1 << 19 and flood.returncode is None
        assert await flood.communicate() == (bytes(8_000_000), b"")
        for process in others:
            process.stdin.close()
        assert await asyncio.gather(*waits) == [0] * 8

    in_sandbox(either, work)


def test_cancelling_a_run_kills_its_command_and_a_stop_is_an_error(either):
    async def work(sandbox):
        count = ["sh", "-c", "grep -la '^sleep.9871' /proc/[0-9]*/cmdline"]
        task = asyncio.create_task(sandbox.run("trap '' HUP; sleep 9871", shell=True))
        while (await sandbox.run(count, capture_output=True)).stdout == b"":
            pass
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        while (await sandbox.run(count, capture_output=True)).stdout != b"":
            pass
        process = await sandbox.spawn(["sleep", "900"])
        await sandbox.stop(force=True)
        with pytest.raises(libsandbox.StoppedError):
            await process.wait()

    in_sandbox(either, work)


def test_events_and_approvals(routed):
    async def decide(question):
        await asyncio.sleep(0)
        return question.destination == "one.test:443"

    async def main():
        async with aio.Client(routed.path, STORE, on_event=told.append) as client:
            async with await client.wrap(routed.workspace, network_mode="ask") as sandbox:
                sandbox.on_approval(decide)
                events = sandbox.events()
                result = await sandbox.run(["curl", "-s", "https://one.test", "https://two.test"],
                                           capture_output=True, text=True)
                assert "hello from one.test" in result.stdout and "not approved" in result.stdout
                async for event in events:
                    if event.record.get("decision") == "deny":
                        break
                assert event.destination == "two.test:443"
        assert all([event.kind is EventKind.AUDIT async for event in events])

    told = []
    asyncio.run(main())
    assert EventKind.APPROVAL_NEEDED in [event.kind for event in told]


def test_a_create_that_is_cancelled_at_any_moment_leaves_nothing(home):
    async def main():
        client = aio.Client(home.path, STORE)
        for step in range(40):
            task = asyncio.create_task(client.create(isolation="process"))
            await asyncio.sleep(step / 4000)
            while task.cancel():
                await asyncio.sleep(0)
            if not task.cancelled():
                await task.result().remove()
            assert home.leftovers() == []

    asyncio.run(main())


@pytest.mark.vm
def test_fifty_process_sandboxes_and_four_vms_at_once_leave_nothing(home):
    async def live(client, number):
        options = {"memory": "384m", "cpus": 1} if number < 4 else {"isolation": "process"}
        async with await client.create("shell", home.workspace, ephemeral=True, **options) as box:
            process = await box.spawn(f"echo {number}; cat; hostname", shell=True)
            assert await process.stdout.readline() == b"%d\n" % number
            await everyone.wait()
            await go.wait()
            assert await process.communicate(b"in ") == (f"in {box.name}\n".encode(), b"")
        return number

    async def main():
        async with aio.Client(home.path, STORE) as client:
            await client.set_setting("timeout.boot", "10m")
            await client.set_setting("timeout.request", "2m")
            tasks = [asyncio.create_task(live(client, number)) for number in range(54)]
            # These are cancelled while they start.
            early = [asyncio.create_task(live(client, number)) for number in (0, 60, 61, 62)]
            for task in early:
                await asyncio.sleep(chance.uniform(0, 0.02))
                task.cancel()
            gate = asyncio.create_task(everyone.wait())
            await asyncio.wait([gate, *tasks], return_when=asyncio.FIRST_COMPLETED)
            assert [task.result() for task in tasks if task.done()] == []
            await asyncio.wait(early)
            rows = await client.list()
            assert sorted(row["isolation"] for row in rows) == ["process"] * 50 + ["vm"] * 4
            pids.update(pid for row in rows for pid in family(row["pid"]))
            cancelled = {1, *chance.sample(range(4, 54), 15)}
            for number in cancelled:
                tasks[number].cancel()
            go.set()
            await asyncio.wait(tasks)
            assert {task.result() for task in tasks if not task.cancelled()} == (
                set(range(54)) - cancelled)

    def mentions_home(pid):
        try:
            return str(home.folder).encode() in Path(f"/proc/{pid}/cmdline").read_bytes()
        except OSError:
            return False

    everyone, go, pids, chance = asyncio.Barrier(55), asyncio.Event(), set(), random.Random(9)
    gc.collect()
    mounts, descriptors = Path("/proc/self/mountinfo").read_text(), os.listdir("/proc/self/fd")
    asyncio.run(main())
    until(lambda: not alive(pids) and not any(map(mentions_home, process_table())), "all end")
    assert Path("/proc/self/mountinfo").read_text() == mounts
    gc.collect()
    assert len(os.listdir("/proc/self/fd")) == len(descriptors)
    assert home.leftovers() == []
    # This removes the empty store of held files that a VM's workspace gets.
    home.sbx("prune", "-f")
    left = {path.name for path in home.folder.rglob("*") if not path.is_dir()}
    audit_log = {"000000000001.jsonl", "head"}
    assert left <= {"settings.json", "tcg-announced", *audit_log, "history.json", "trimmed"}
