"""Five nodes, and running one client on them."""

import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Iterator, Optional, Sequence

ROOT = Path(__file__).resolve().parent.parent
Figures = dict[str, float]
LASTING_KEYS = ("redlock:fences", "redlock:fences:redlock:state", "redlock:fences:witness:redlock:fences")


def progress(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def describe_machine() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text(encoding="utf-8"))
    server = subprocess.check_output([os.environ.get("REDIS_SERVER", "redis-server"), "--version"], text=True)
    return f"{os.cpu_count()} cores of {model[1] if model else 'an unnamed CPU'}; {server.split(' sha=')[0]}"


@dataclass
class Nodes:
    build: Path
    ports: list[str]
    pids: list[int]
    guard: bool

    def ask(self, port: str, command: str) -> str:
        with socket.create_connection(("127.0.0.1", int(port)), timeout=30) as connection:
            connection.sendall(f"{command}\r\n".encode())
            return connection.recv(4096).decode().strip()

    def keys_left(self) -> int:
        return sum(
            int(self.ask(port, "DBSIZE")[1:]) - int(self.ask(port, f"EXISTS {' '.join(LASTING_KEYS)}")[1:]) for port in self.ports
        )

    def cpu_ns(self) -> int:
        return sum(int(Path(f"/proc/{pid}/schedstat").read_text(encoding="ascii").split()[0]) for pid in self.pids)

    def addresses(self) -> str:
        return ",".join(f"127.0.0.1:{port}" for port in self.ports)

    def command(self, who: str, workload: str, duration_ms: int) -> list[str]:
        if who.startswith("npm"):
            return ["node", str(self.build / "peers/peer.js"), who[-1], workload, str(duration_ms), *self.ports]
        if not who.startswith("us"):
            return [str(self.build / "bench" / who), "1" if workload == "latency" else "256", str(duration_ms), *self.ports]
        options = ["--fence"] * (who == "us fenced") + ["--restart-guard=off"] * (not self.guard)
        return [str(self.build / "bench/redlock-bench"), workload, "--json", f"--duration={duration_ms}ms", "--nodes", self.addresses(), *options]

    def measure(self, command: Sequence[str], freeze: bool = False, limit_s: int = 120) -> Figures:
        """Clients say "measuring" and "measured" around the time that counts."""
        environment = {name: value for name, value in os.environ.items() if not name.startswith("REDLOCK_")}
        said, marks = "", []
        bounded = ["timeout", "--foreground", str(limit_s), *command]
        with subprocess.Popen(bounded, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, env=environment) as client:
            assert client.stdout and client.stderr
            try:
                for line in client.stderr:
                    said += line
                    if line in ("measuring\n", "measured\n"):
                        marks.append(self.cpu_ns())
                        if freeze:
                            os.kill(self.pids[-1], signal.SIGSTOP if line == "measuring\n" else signal.SIGCONT)
                output = client.stdout.read()
            except BaseException:
                client.terminate()
                raise
        if client.returncode != 0:
            sys.exit(f"{' '.join(command)} failed:\n{said}")
        figures: Figures = next(iter(json.loads(output).values()))
        if len(marks) == 2 and "cycles" in figures:
            figures["server_cpu_us_per_cycle"] = (marks[1] - marks[0]) / 1000 / figures["cycles"]
        # A client may end while its last deletes are on their way. No key expires this soon.
        end = time.monotonic() + 2
        while self.keys_left() > 0:
            if time.monotonic() > end:
                sys.exit(f"{' '.join(command)} left {self.keys_left()} keys on the nodes")
            time.sleep(0.01)
        return figures

    @contextmanager
    def delayed(self, round_trips_ms: Sequence[int]) -> Iterator[str]:
        """Yields a node list that reaches each node after its delay."""
        arguments = [word for port, delay in zip(self.ports, round_trips_ms) for word in (port, str(delay))]
        command = [str(self.build / "bench/delay-proxy"), *arguments]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as proxy:
            assert proxy.stdout
            yield proxy.stdout.readline().strip()


def install_peers(directory: Path) -> None:
    subprocess.run([ROOT / "scripts/setup", "bench"], check=True)
    shutil.copytree(ROOT / "bench/peers", directory, dirs_exist_ok=True)
    if not (directory / "node_modules").exists():
        progress("installing the peers")
        command = ["npm", "install", "--silent", "--no-package-lock", "--ignore-scripts", "--no-audit", "--no-fund"]
        subprocess.run(command, cwd=directory, stdout=sys.stderr, check=True)


def build_revision(revision: str) -> Path:
    commit = subprocess.check_output(["git", "-C", ROOT, "rev-parse", "--short", revision], text=True).strip()
    tree = ROOT / "build-bench" / commit
    tree.mkdir(parents=True, exist_ok=True)
    subprocess.run(["tar", "-x", "-C", tree], input=subprocess.check_output(["git", "-C", ROOT, "archive", commit]), check=True)
    subprocess.run([tree / "scripts/build", "build", "-Dbench=true"], check=True)
    return tree / "build"


@contextmanager
def five_nodes(build: Optional[Path], peers: bool, guard: bool) -> Iterator[Nodes]:
    state = Path(tempfile.mkdtemp(prefix="redlock-bench-"))
    script, environment = str(ROOT / "scripts/nodes"), os.environ | {"REDLOCK_NODES_DIR": str(state)}
    try:
        addresses = subprocess.check_output([script, "start"], env=environment, text=True).strip().split(",")
        old_enough = time.monotonic() + 11.5 * guard
        if build is None:
            build = ROOT / "build-bench"
            progress("building")
            subprocess.run([ROOT / "scripts/setup", "demo"], check=True)
            subprocess.run([ROOT / "scripts/build", build, "-Dbench=true"], check=True)
        if peers:
            install_peers(build / "peers")
        if guard:
            progress("letting the nodes outgrow the restart guard")
        time.sleep(max(0, old_enough - time.monotonic()))
        pids = [int((state / str(node) / "pid").read_text(encoding="ascii")) for node in range(1, 6)]
        yield Nodes(build.resolve(), [address.split(":")[1] for address in addresses], pids, guard)
    finally:
        subprocess.run([script, "stop"], env=environment, check=False)
