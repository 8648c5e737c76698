"""Real Ray nodes, each in a network namespace with no route out, and with folders of its own."""

import contextlib
import os
import secrets
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil
import pytest

HEAD = "10.77.0.1:6379"


def ip(*words):
    return subprocess.run(["ip", *words], check=True, capture_output=True, text=True).stdout


class Network:
    def __init__(self, folder):
        self.folder, self.prefix, self.token = folder, f"cgray{os.getpid()}", secrets.token_hex(32)
        self.spaces, self.started = [], []

    def add_space(self, name):
        ip("netns", "add", space := f"{self.prefix}-{name}")
        self.spaces.append(space)
        ip("-n", space, "link", "set", "lo", "up")
        return space

    def add_hub(self):
        self.hub = self.add_space("hub")
        ip("-n", self.hub, "link", "add", "bridge", "up", "type", "bridge")

    def add_node(self, number, **environment):
        space, port = self.add_space(number), f"port{number}"
        ip("-n", self.hub, "link", "add", port, "type", "veth", "peer", "eth0", "netns", space)
        ip("-n", self.hub, "link", "set", port, "master", "bridge", "up")
        ip("-n", space, "addr", "add", f"10.77.0.{number}/24", "dev", "eth0")
        ip("-n", space, "link", "set", "eth0", "up")
        home = self.folder / str(number)
        home.mkdir()
        (home / "ray_bootstrap_config.yaml").write_text("{}")
        role = ["--head", "--include-dashboard=false"] if number == 1 else [f"--address={HEAD}"]
        line = [Path(sys.executable).with_name("ray"), "start", *role, "--num-cpus=1"]
        line += [f"--node-ip-address=10.77.0.{number}", "--object-store-memory=100000000"]
        node = self.start(number, [*line, f"--temp-dir={home}"], cwd=home, **environment)
        assert node.wait() == 0, self.output(node)

    def start(self, number, line, cwd, **environment):
        home = str(self.folder / str(number))
        own = {"HOME": home, "TMPDIR": home, "CGRAY_CACHE": f"{home}/cache", "RAY_TMPDIR": home}
        own |= {"RAY_AUTH_TOKEN": self.token, "RAY_USAGE_STATS_ENABLED": "0"}
        with (self.folder / f"output{len(self.started)}").open("w") as output:
            line = ["ip", "netns", "exec", f"{self.prefix}-{number}", *line]
            environment = os.environ | own | environment
            process = subprocess.Popen(line, cwd=cwd, env=environment, stdout=output, stderr=output)
        self.started.append(process)
        return process

    def output(self, process):
        return (self.folder / f"output{self.started.index(process)}").read_text()

    def processes(self, space):
        for pid in ip("netns", "pids", space).split():
            with contextlib.suppress(psutil.Error):
                process = psutil.Process(int(pid))
                yield process, " ".join(process.cmdline())

    def actors(self, *numbers, kinds=("ray::Worker",)):
        listed = (x for number in numbers for x in self.processes(f"{self.prefix}-{number}"))
        return [process for process, line in listed if line.startswith(kinds)]

    def kill(self, space):
        while found := list(self.processes(space)):
            for process, _ in found:
                with contextlib.suppress(psutil.Error):
                    process.kill()


@pytest.fixture
def network():
    with tempfile.TemporaryDirectory(prefix="n", dir="/tmp") as folder:
        made = Network(Path(folder))
        try:
            try:
                made.add_hub()
            except (OSError, subprocess.CalledProcessError):
                pytest.skip("needs root and iproute2, for network namespaces")
            yield made
        finally:
            for space in made.spaces:
                made.kill(space)
                ip("netns", "delete", space)


def test_a_sweep_outlives_nodes_and_its_driver(
    network, gates, cgray, tmp_path, wait_until, rows_logged, assert_same_run
):
    out, keys = tmp_path / "run", [*gates.sweep(held=1), "seeds=2", "budget.evaluations=40"]
    on_cluster = [*cgray, *keys, f"cluster.address={HEAD}", "cluster.workers_per_coordinator=2"]
    for number in (1, 2, 3):
        network.add_node(number)

    driver = network.start(1, [*on_cluster, "out=run"], cwd=tmp_path)
    wait_until(lambda: driver.poll() or (len(network.actors(1, 2, 3)) == 3 and rows_logged(out)))
    network.kill(f"{network.prefix}-2")
    network.add_node(4)
    wait_until(lambda: driver.poll() or network.actors(4))
    assert driver.poll() is None, network.output(driver)
    driver.kill()
    wait_until(lambda: not network.actors(1, 3, 4, kinds=("ray::Worker", "ray::Coord")), seconds=30)

    gates.remove(0)
    driver = network.start(1, [*on_cluster, "out=run", "resume=true"], cwd=tmp_path)
    assert driver.wait(600) == 0, network.output(driver)
    subprocess.run([*cgray, *keys, "workers=1", "out=calm"], cwd=tmp_path, check=True)
    assert_same_run(out, tmp_path / "calm")

    older = tmp_path / "older/cgray-0.0.1.dist-info"
    older.mkdir(parents=True)
    (older / "METADATA").write_text("Name: cgray\nVersion: 0.0.1\n")
    (older.parent / "sitecustomize.py").write_text(
        "import importlib.metadata as m, pathlib\nusual = m.distribution\n"
        f"m.distribution = lambda x: m.PathDistribution(pathlib.Path({str(older)!r}))"
        " if x == 'cgray' else usual(x)"
    )
    network.add_node(5, PYTHONPATH=str(older.parent))
    endless = ["search", "random", "budget.seconds=300", f"cluster.address={HEAD}", "out=refused"]
    driver = network.start(1, [*cgray, *endless], cwd=tmp_path)
    assert driver.wait(600) == 2
    assert "cgray 0.0.1 there" in network.output(driver)
