"""The Python package's streams. The cases are in python_scenarios.py."""

import re
import signal
import sys
from pathlib import Path

import pytest

from braidlab import build, topology, training
from braidlab.cable import Cable
from braidlab.host import Host
from braidlab.process import Process
from braidlab.system import wait_until

SCENARIOS = Path(__file__).with_name("python_scenarios.py")


def start(host: Host, *arguments: str | Path) -> Process:
    """Unlike `training.start_python`, this needs no PyTorch."""
    variables = training.environment(host)
    variables["PYTHONPATH"] += f":{build.SOURCE_DIR / 'scripts'}"
    return host.start("env", *map("=".join, variables.items()), sys.executable, *arguments)


@pytest.mark.parametrize("name", re.findall(r"^def scenario_(\w+)", SCENARIOS.read_text(), re.MULTILINE))
def test_scenario(pair, name):
    a, b = pair
    scenario = start(a, SCENARIOS, name, b.run_dir)
    scenario.finish()
    assert scenario.log() == ""


def test_a_connect_that_gets_no_answer_times_out(lab):
    a, _ = hosts = topology.direct(lab, [Cable()])
    topology.start_daemons(hosts, paths=1)
    a.daemon.freeze()
    try:
        program = start(a, "-c", "import braid; braid.connect('b', 7000, timeout=0.05)")
        assert program.wait() == 1
    finally:
        a.daemon.send_signal(signal.SIGCONT)
    assert program.log().splitlines()[-1].startswith("TimeoutError")


def test_the_manuals_example_runs(pair):
    a, b = pair
    manual = (build.SOURCE_DIR / "docs/python.md").read_text().replace("node-b", "b")
    server_code, client_code = re.findall(r"```python\n(.*?)```", manual, re.DOTALL)
    server = start(b, "-c", server_code)
    wait_until(lambda: "listening" in server.output(), "the server to listen")
    client = start(a, "-c", client_code)
    client.finish()
    server.finish()
    assert client.output() == "b'HELLO'\n"
