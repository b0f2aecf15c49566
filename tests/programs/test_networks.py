"""The command behind proxies that add distance, or forget their connections.

With FULL=1 it runs at default settings and at full length, which needs a machine that is not busy."""

import os
import sys
import time
import unittest
from collections import Counter

from support import BUILD, Case, stop

FULL = os.environ.get("FULL") == "1"
REDLOCK = [os.environ.get("COMMAND", BUILD / "cli/redlock"), "run"]


class Networks(Case):
    def behind_proxies(self, round_trip_ms):
        proxy = self.start([BUILD / "bench/delay-proxy", *(word for node in self.nodes for word in (node.port, round_trip_ms))])
        return proxy, proxy.stdout.readline().strip().split(",")

    def count_holders(self, name, callers, far):
        """Each caller is next to one node. A holder keeps the lock until all have had their answer."""
        jobs = []
        for caller in range(callers):
            nodes = [node.address if place == caller % 3 else far[place] for place, node in enumerate(self.nodes)]
            run = [*REDLOCK, "--nodes", ",".join(nodes), *["--timeout", "30s"] * (not FULL), "--wait", "0", name]
            jobs.append(self.start(["sh", "-c", 'read go; exec "$@"', "sh", *run, "--", "sh", "-c", "echo; read end"]))
        for job in jobs:
            print(file=job.stdin, flush=True)
        holds = [job.stdout.readline() != "" for job in jobs]
        for job, held in zip(jobs, holds):
            self.finish(job, 0 if held else 75, "\n")
        return sum(holds)

    def try_at_once(self):
        distances = [self.behind_proxies(round_trip_ms)[1] for round_trip_ms in (30, 60)]
        rounds = 1000 if FULL else 9
        holders = Counter(self.count_holders(f"job{number}", 2 + number % 9, distances[number % 2]) for number in range(rounds))
        print(f"rounds by their number of holders: {dict(holders)}", file=sys.stderr)
        self.assertEqual(holders, {1: rounds})

    def test_of_callers_who_try_at_once_one_runs_the_job(self):
        self.try_at_once()

    def test_one_runs_it_with_a_node_down(self):
        stop(self.nodes[2].process)
        self.try_at_once()

    def test_jobs_outlive_a_silent_drop_at_any_phase(self):
        proxy, nodes = self.behind_proxies(0)
        count, ttl_s = (100, 10) if FULL else (3, 15)
        jobs = []
        for number in range(count):
            run = [*REDLOCK, "--nodes", ",".join(nodes), "--ttl", f"{ttl_s}s", f"job{number}"]
            jobs.append(self.start([*run, "--", "sh", "-c", f"echo; read go; sleep {ttl_s}"]))
            # This spreads them over one period of renewal.
            time.sleep(ttl_s / 3 / count)
        for job in jobs:
            job.stdout.readline()
        print("forget", file=proxy.stdin, flush=True)
        for job in jobs:
            print(file=job.stdin, flush=True)
        statuses = Counter(job.wait() for job in jobs)
        print(f"jobs by their exit status: {dict(statuses)}", file=sys.stderr)
        self.assertEqual(statuses, {0: count})


if __name__ == "__main__":
    unittest.main()
