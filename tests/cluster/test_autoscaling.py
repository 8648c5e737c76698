"""Ray's real autoscaler, with local nodes, in a network namespace that has only loopback."""

import contextlib
import json
import os
import secrets
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
import pytest

from cgray.base.files import cache_folder
from search.store.status import read

ADDRESS = "127.0.0.1:6379"
HEAD_ID = "f" * 51 + "00000"
PROVIDER = "ray.autoscaler._private.fake_multi_node.node_provider.FakeMultiNodeProvider"
NODE = {"resources": {"CPU": 1, "object_store_memory": 100_000_000}, "node_config": {}}
CONFIG = {
    "cluster_name": "test",
    "max_workers": 6,
    "idle_timeout_minutes": 0.05,
    "upscaling_speed": 10,
    # Ray's wheel lacks the defaults that the type fake_multinode needs, so its class is named.
    "provider": {"type": "external", "module": PROVIDER, "head_node_id": HEAD_ID},
    "available_node_types": {
        "ray.head.default": {"resources": {"CPU": 0}, "node_config": {}, "max_workers": 0},
        "small": NODE | {"min_workers": 0, "max_workers": 6},
    },
    "head_node_type": "ray.head.default",
    "auth": {},
    "file_mounts": {},
    "cluster_synced_files": [],
    **{f"{x}_commands": [] for x in ("initialization", "setup", "head_setup", "worker_setup")},
    **{f"{x}_start_ray_commands": [] for x in ("head", "worker")},
}
CONFIG["provider"] |= dict.fromkeys(
    (
        "launch_multiple",
        "use_node_id_as_ip",
        "disable_node_updaters",
        "disable_launch_config_check",
    ),
    True,
)


class Cluster:
    def __init__(self, home):
        self.home, self.space = home, f"cgray{os.getpid()}-autoscaling"
        (home / "ray_bootstrap_config.yaml").write_text("{}")
        (home / "config.json").write_text(json.dumps(CONFIG))
        self.environment = os.environ | {
            **dict.fromkeys(("HOME", "TMPDIR", "RAY_TMPDIR"), str(home)),
            **dict.fromkeys(("RAY_FAKE_CLUSTER", "RAY_enable_autoscaler_v2"), "1"),
            **dict.fromkeys(("RAY_USAGE_STATS_ENABLED", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"), "0"),
            "AUTOSCALER_UPDATE_INTERVAL_S": "1",
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
            "CGRAY_CACHE": str(cache_folder()),
        }

    def start(self, *line, cwd=None, **more):
        return subprocess.Popen(
            ["ip", "netns", "exec", self.space, *map(str, line)],
            cwd=cwd or self.home,
            env=self.environment | more,
            stdout=subprocess.DEVNULL,
            stderr=(self.home / "errors").open("a"),
        )

    def ray(self, *words, **more):
        done = self.start(Path(sys.executable).with_name("ray"), *words, **more)
        assert done.wait() == 0, self.errors

    @property
    def errors(self):
        return (self.home / "errors").read_text()

    def processes(self):
        for pid in subprocess.check_output(["ip", "netns", "pids", self.space]).split():
            with contextlib.suppress(psutil.Error):
                process = psutil.Process(int(pid))
                yield process, process.cmdline() or [""]

    def nodes(self):
        """The raylet of each node but the head, by the node's id."""
        raylets = ((x, line) for x, line in self.processes() if line[0].endswith("/raylet"))
        ids = ((x, word) for x, line in raylets for word in line if word.startswith("--node_id="))
        return {word.partition("=")[2]: x for x, word in ids if HEAD_ID not in word}

    def working(self):
        """The ids of the nodes that have a worker."""
        workers = {x.pid for x, line in self.processes() if line[0].startswith("ray::Worker")}
        found = set()
        for name, raylet in self.nodes().items():
            with contextlib.suppress(psutil.Error):
                found |= {name for child in raylet.children() if child.pid in workers}
        return found


@pytest.fixture
def cluster():
    with tempfile.TemporaryDirectory(prefix="a", dir="/tmp") as folder:
        made = Cluster(Path(folder))
        try:
            subprocess.run(["ip", "netns", "add", made.space], check=True, capture_output=True)
        except (OSError, subprocess.CalledProcessError):
            pytest.skip("needs root and iproute2, for a network namespace")
        try:
            subprocess.run(["ip", "-n", made.space, "link", "set", "lo", "up"], check=True)
            options = [
                "--num-cpus=0",
                "--include-dashboard=false",
                "--object-store-memory=100000000",
            ]
            ids = dict.fromkeys(
                ("RAY_CLOUD_INSTANCE_ID", "RAY_OVERRIDE_NODE_ID_FOR_TESTING"), HEAD_ID
            )
            made.ray("start", "--head", "--autoscaling-config=config.json", *options, **ids)
            yield made
        finally:
            while found := list(made.processes()):
                for process, _ in found:
                    with contextlib.suppress(psutil.Error):
                        process.kill()
            subprocess.run(["ip", "netns", "delete", made.space], check=True)


def test_a_sweep_goes_from_no_nodes_to_four_and_back_whatever_is_taken_away(
    cluster, gates, cgray, tmp_path, wait_until, assert_same_run
):
    # The four held searches keep up the demand for four workers, however quick the others are.
    keys = [*gates.sweep(held=4), "budget.evaluations=50"]
    on_cluster = [f"cluster.address={ADDRESS}", "cluster.workers_per_coordinator=2"]
    assert cluster.nodes() == {}
    driver = cluster.start(
        *cgray, *keys, *on_cluster, "cluster.max_workers=4", "out=run", cwd=tmp_path
    )

    def until(condition):
        wait_until(lambda: driver.poll() is not None or condition())
        assert driver.poll() is None, cluster.errors

    until(lambda: len(cluster.working()) == 4 and read(tmp_path / "run").evaluations)
    nodes = cluster.nodes()
    assert len(nodes) == 4
    killed, drained, *_ = sorted(nodes)
    for process in (*nodes[killed].children(recursive=True), nodes[killed]):
        with contextlib.suppress(psutil.Error):
            process.kill()
    reason = ["--reason=DRAIN_NODE_REASON_PREEMPTION", "--reason-message=test"]
    cluster.ray("drain-node", f"--address={ADDRESS}", f"--node-id={drained}", *reason)
    until(
        lambda: len(cluster.working() - {killed, drained}) == 4 and drained not in cluster.working()
    )

    # Another search's work may wait behind a held candidate, for as long as that one lasts.
    gates.remove(1, 2, 3)
    for tick in range(1, 1400):
        if read(tmp_path / "run").finished == 11:
            break
        time.sleep(0.1)
        if tick % 100 == 0:
            gates.let_one_through()
    # Only one held search is left, which has no use for four workers.
    until(lambda: read(tmp_path / "run").finished == 11 and read(tmp_path / "run").workers < 4)
    gates.remove(0)
    assert driver.wait(300) == 0, cluster.errors
    wait_until(lambda: not cluster.nodes())
    subprocess.run([*cgray, *keys, "workers=0", "out=calm"], cwd=tmp_path, check=True)
    assert_same_run(tmp_path / "run", tmp_path / "calm", ignore=["error"])
