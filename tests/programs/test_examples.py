"""The examples."""

import shutil
import signal
import sys
import unittest

from support import BUILD, Case, wait_for


class Examples(Case):
    def test_those_that_take_a_lock_and_end(self):
        for name, output in [("minimal", "mine for"), ("epoll", "is held"), ("threads", "40 steps done"), ("libevent", "working\n" * 3)]:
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
        while second.stdout.readline() != f"standing by: the leader is process {first.pid}\n":
            self.assertIsNone(second.poll())
        first.send_signal(signal.SIGSTOP)
        fences.append(fence_of(second))
        first.send_signal(signal.SIGCONT)
        second.kill()
        fences.append(fence_of(first))
        self.assertEqual(fences, sorted(set(fences)))
        self.assertEqual(int.from_bytes((self.directory / "store").read_bytes(), sys.byteorder), fences[-1])

    def test_workers_share_partitions_and_another_count_is_refused(self):
        def start_worker(count=9):
            path = self.directory / f"worker{len(workers)}"
            with path.open("w") as output:
                workers.append((self.start([BUILD / "examples/partitions", self.node_list, "set", count], stdout=output), path))
            return workers[-1][0]

        def shares():
            return [text.count("+") - text.count("-") for text in (path.read_text() for _, path in workers)]

        workers = []
        self.call(BUILD / "cli/redlock", "init", "--timeout", "30s")
        first = start_worker()
        wait_for(lambda: shares() == [9])
        start_worker(), start_worker()
        wait_for(lambda: shares() == [3, 3, 3])
        self.assertIn("it has 10 partitions, and the other members have 9", self.finish(start_worker(10), 1)[1])
        first.terminate()
        self.finish(first)
        wait_for(lambda: sorted(shares()) == [0, 0, 4, 5])
        self.assertRegex(workers[0][1].read_text(), r"^(\+\d \d{16}\n|-\d\n)+$")

    def test_metrics_are_in_the_format_of_prometheus(self):
        text, log = self.finish(self.start([BUILD / "examples/metrics", self.node_list]))
        self.assertRegex(log, r'^(lock="measured" owner="the example" fence=\d{16} wait_us=\d+ hold_us=\d+ outcome=released status="ok"\n){10}$')
        self.assertIn('redlock_hold_seconds_bucket{le="5000"} 10\nredlock_hold_seconds_bucket{le="+Inf"} 10\n', text)
        self.assertRegex(text, r'redlock_round_trip_seconds_count\{node="2",\} [1-9]')
        if shutil.which("promtool"):
            self.finish(self.start(["promtool", "check", "metrics"]), 0, text)

    def test_transfers_keep_their_total_through_pauses_and_restarts(self):
        def count(word):
            return (self.directory / "log").read_text().count(word)

        def await_transfers(number):
            goal = count("done") + number
            wait_for(lambda: count("done") >= goal)

        with open(self.directory / "log", "a") as log:
            tellers = [self.start([BUILD / "examples/bank", self.node_list, "books"], stdout=log) for _ in range(4)]
        # It goes on until the store has had to refuse a holder that was paused.
        for turn in range(200):
            await_transfers(20)
            if turn < 3:
                self.nodes[turn].restart()
            elif count("refused"):
                break
            tellers[turn % 4].send_signal(signal.SIGSTOP)
            await_transfers(100)
            tellers[turn % 4].send_signal(signal.SIGCONT)
        for teller in tellers:
            self.finish(teller, 0, "")
        self.assertEqual((count("the total is 0"), count("refused") > 0), (4, True))


if __name__ == "__main__":
    unittest.main()
