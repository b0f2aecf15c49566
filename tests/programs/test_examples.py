"""The examples, and the benchmark's harness. No timing is asserted."""

import json
import signal
import sys
import unittest

from support import BUILD, SOURCE, Case


class Examples(Case):
    def test_those_that_take_a_lock_and_end(self):
        for name, output in [("minimal", "mine for"), ("epoll", "is held"), ("threads", "40 steps done")]:
            with self.subTest(name):
                self.assertIn(output, self.call(BUILD / "examples" / name, self.node_list))

    def test_a_stalled_leader_is_replaced_and_stands_again(self):
        def fence_of(process):
            while not (line := process.stdout.readline()).startswith("leading"):
                self.assertTrue(line)
            return int(line.split()[-1])

        command = [BUILD / "examples/leader", self.node_list, "store"]
        first = self.start(command)
        fences = [fence_of(first)]
        second = self.start(command)
        first.send_signal(signal.SIGSTOP)
        fences.append(fence_of(second))
        first.send_signal(signal.SIGCONT)
        second.kill()
        fences.append(fence_of(first))
        self.assertEqual(fences, sorted(set(fences)))
        self.assertEqual(int.from_bytes((self.directory / "store").read_bytes(), sys.byteorder), fences[-1])


class Benchmark(Case):
    def test_every_workload_runs(self):
        result = json.loads(self.call(SOURCE / "bench/compare", "--smoke", "--json", "--build", BUILD, "--chart", "c.svg"))
        self.assertEqual(len(result["ratios"]), 6)
        self.assertEqual(result["scale"]["holding 1000, in one burst"]["lost"], 0)
        self.assertIn("<rect", (self.directory / "c.svg").read_text())

    def test_prints_a_table_and_fails_on_errors(self):
        command = [BUILD / "bench/redlock-bench", "--duration", "200ms", "latency"]
        self.assertRegex(self.call(*command), r"acquire_p50_us +\d")
        for node in self.nodes:
            node.config_set("maxmemory", "1")
        self.call(*command, status=1)


if __name__ == "__main__":
    unittest.main()
