"""A cluster beside three standalone nodes, and what a crowd of clients costs the referees."""

import json
import resource
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from statistics import median

import rig

CLIENTS = 500


def free_port() -> str:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return str(listener.getsockname()[1])


def start(stack: ExitStack, build: Path, is_cluster: bool) -> tuple[rig.Nodes, str]:
    """Three primaries with no replica, and their node list."""
    nodes, buses = rig.Nodes(build, [], guard=True), []
    for _ in range(3):
        buses.append(free_port())
        directory = stack.enter_context(tempfile.TemporaryDirectory(prefix="redlock-bench-"))
        nodes.servers.append(rig.Server(directory, ["--cluster-enabled", "yes", "--cluster-port", buses[-1]] * is_cluster))
        stack.callback(nodes.servers[-1].stop)
    for third, port in enumerate(nodes.ports if is_cluster else ()):
        nodes.ask(port, f"CLUSTER ADDSLOTSRANGE {third * 16384 // 3} {(third + 1) * 16384 // 3 - 1}")
        nodes.ask(port, f"CLUSTER MEET 127.0.0.1 {nodes.ports[0]} {buses[0]}")
    while is_cluster and not all("cluster_state:ok" in nodes.ask(port, "CLUSTER INFO") for port in nodes.ports):
        time.sleep(0.05)
    node_list = "redis+cluster://" * is_cluster + nodes.addresses()
    subprocess.run([build / "cli/redlock", "init", "--nodes", node_list], stdout=subprocess.DEVNULL, check=True)
    return nodes, node_list


def cluster_against_standalone(build: Path, pairs: int, duration_ms: int) -> rig.Figures:
    ratios: dict[str, list[float]] = {}
    with ExitStack() as stack:
        both = [start(stack, build, is_cluster) for is_cluster in (True, False)]
        for repeat in range(pairs):
            rig.progress(f"[{repeat + 1}/{pairs}] a cluster and three servers")
            for who in ("us", "us fenced"):
                order = -1 if repeat % 2 else 1
                commands = [nodes.command(who, "throughput", duration_ms) + ["--nodes", node_list] for nodes, node_list in both]
                runs = [json.loads(subprocess.check_output(command, stderr=subprocess.DEVNULL)) for command in commands[::order]][::order]
                cluster, standalone = (run["throughput"]["cycles_per_s"] for run in runs)
                ratios.setdefault("throughput" + who.removeprefix("us"), []).append(cluster / standalone)
    return {figure: round(median(values), 3) for figure, values in ratios.items()}


def cpu_shares(build: Path, setup: str, duration_ms: int) -> list[float]:
    """Of each server in a sandbox, while each client holds one lock."""
    script = 'echo "$REDLOCK_SANDBOX_PIDS"; exec "$@" --nodes "$REDLOCK_NODES"'
    workload = [str(build / "bench/redlock-bench"), "clients", f"--clients={CLIENTS}", f"--duration={duration_ms}ms"]
    command = [str(build / "cli/redlock"), "sandbox", f"--{setup}", "--", "sh", "-c", script, "sh", *workload]
    marks = []
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as sandbox:
        assert sandbox.stdout and sandbox.stderr
        pids = sandbox.stdout.readline().split()
        for line in sandbox.stderr:
            if line in ("measuring\n", "measured\n"):
                marks.append([time.monotonic_ns(), *(int(Path(f"/proc/{pid}/schedstat").read_text(encoding="ascii").split()[0]) for pid in pids)])
    if sandbox.returncode != 0:
        raise SystemExit(f"{' '.join(command)} failed")
    elapsed_ns, *spent_ns = (after - before for before, after in zip(*marks))
    return [round(each / elapsed_ns, 3) for each in spent_ns]


def measure(build: Path) -> dict[str, rig.Figures]:
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    group, cluster = cpu_shares(build, "sentinel", 20000), cpu_shares(build, "cluster", 20000)
    return {"a cluster against three servers": cluster_against_standalone(build, 11, 1000),
            f"share of a core with {CLIENTS} clients": {"a sentinel": max(group[2:]), "their primary": group[0], "a primary of a cluster": max(cluster[:3])}}
