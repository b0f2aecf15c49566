"""What crowds of clients cost the nodes and a bystander, with today's library and with an earlier one."""

from pathlib import Path
from typing import Callable

import rig

Case = Callable[[rig.Nodes, list[str]], rig.Figures]


def workload(name: str, seconds: int, *options: str, fault: rig.Fault = "none") -> Case:
    def case(nodes: rig.Nodes, launcher: list[str]) -> rig.Figures:
        command = launcher + nodes.command("us", name, 1000 * seconds) + list(options)
        return nodes.measure(command, fault, limit_s=300, allow_leftovers=True)

    return case


CASES: dict[str, Case] = {
    "500 clients, a node restarts": workload("clients", 20, "--clients=500", fault="restart"),
    "500 fenced clients, a node restarts": workload("clients", 20, "--clients=500", "--fence", fault="restart"),
}


def measure(build: Path, old_library: Path, wanted: list[str]) -> dict[str, dict[str, rig.Figures]]:
    results: dict[str, dict[str, rig.Figures]] = {}
    for name, case in CASES.items():
        if any(text in name for text in wanted or [""]):
            for release, launcher in (("today", ["env"]), ("earlier", ["env", f"LD_LIBRARY_PATH={old_library}"])):
                rig.progress(f"{name}: {release}")
                with rig.five_nodes(build, guard=True) as nodes:
                    figures = case(nodes, launcher)
                results.setdefault(name, {})[release] = {figure: round(value, 3) for figure, value in figures.items()}
    return results
