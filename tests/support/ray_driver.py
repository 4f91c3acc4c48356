"""What test_ray.py runs, in Ray's own Python. Usage: ray_driver.py ADDRESS SCENE"""

import json
import os
import pickle
import sys
import time
from pathlib import Path
from unittest import mock

import ray

import libsandbox
from libsandbox.ray import Secret, Spec, map, submit

LIGHT = Spec(isolation="process", memory="256m", preset="locked-down")


def report(value):
    print("report", json.dumps(value), flush=True)


def spread():
    def square(sandbox, number):
        began = time.time()
        output = sandbox.run(f"sleep 1; echo $(({number} * {number}))", shell=True,
                             capture_output=True).stdout
        return int(output), os.environ["NODE"], began, time.time()

    def shape(sandbox):
        held = ray.get_runtime_context().get_assigned_resources()
        details = sandbox.inspect()
        kernel = sandbox.run(["uname", "-r"], capture_output=True, text=True).stdout
        return held["CPU"], held["memory"], details["cpus"], details["memory_mib"], kernel.strip()

    report(map(LIGHT, square, range(8)))
    report(ray.get(submit(Spec(memory="512m"), shape)))
    # Each node has room for two by their CPUs, and for one by their memory.
    report(map(Spec(isolation="process", memory="1536m"), square, range(4)))


def fail():
    def work(sandbox, command):
        sandbox.run(command)

    with mock.patch.object(ray, "cancel", wraps=ray.cancel) as cancel:
        try:
            map(LIGHT, work, [["sleep", "900"], ["absent"]])
        except libsandbox.CommandNotFoundError:
            report(["typed", cancel.call_count])
    try:
        ray.get(submit(Spec(isolation="process", secrets=[Secret("github", env="UNSET")]), id))
    except libsandbox.NotFoundError as error:
        report("UNSET is not set" in str(error))
    input()


def secrets():
    def fetch(sandbox, unused):
        script = 'echo $TOKEN; curl -s -H "Authorization: $TOKEN" https://one.test/echo/'
        return sandbox.run(script, shell=True, capture_output=True, text=True).stdout

    spec = Spec(isolation="process", memory="256m", preset="locked-down",
                policy=libsandbox.Policy("/", allow_network="one.test"),
                secrets=[Secret("TOKEN", env="NODE_TOKEN", hosts="one.test")])
    spec = pickle.loads(pickle.dumps(spec))
    report([ray.get(submit(spec, fetch, 0, resources={node: 0.1})) for node in ("head", "second")])
    control = ray.put(b"dummy-planted-" + b"control" + bytes(1 << 20))
    report(control.hex())
    input()


def die():
    def work(sandbox, number):
        if os.environ["NODE"] == "second":
            sandbox.run(["sleep", "900"])
        return int(sandbox.run(["echo", str(number)], capture_output=True).stdout)

    report(map(LIGHT, work, range(4)))


def manual():
    page = Path(__file__).resolve().parents[2] / "docs/guides/ray.md"
    exec(page.read_text().split("```python")[1].split("```")[0], {"print": report})


ray.init(sys.argv[1], log_to_driver=False)
globals()[sys.argv[2]]()
