"""redlock run --check."""

import signal

from support import Command, is_gone, run_side_by_side, wait_for

JOB = "echo; read line"


class Check(Command):
    def checks(self):
        path = self.directory / "checks"
        return path.read_text().split() if path.exists() else []

    def test_a_job_whose_check_keeps_failing_is_stopped(self):
        (self.directory / "well").touch()
        job, _ = self.run_script(JOB, "--ttl", "4s", "--check", "echo $$ >> checks; echo noise; read line; test -e well")
        self.await_renewals(3)
        (self.directory / "well").unlink()
        self.assertEqual(job.wait(), 70)
        errors = job.stderr.read()
        self.assertEqual(errors.count("the check has failed with status 1"), 1)
        self.assertIn("its check kept failing", errors)
        self.assertEqual((job.stdout.read(), self.keys()), ("", 0))

    def test_a_check_that_fails_once_is_tried_again(self):
        job, _ = self.run_script(JOB, "--check", "test -e second || ! touch second")
        self.await_line(job, "passes again")
        self.await_renewals(2)
        self.finish(job, stdin="\n")

    def test_a_check_that_hangs_is_killed_with_all_that_it_started(self):
        job, _ = self.run_script(JOB, "--ttl", "2s", "--check", "sleep 600 & echo $! >> checks; wait")
        self.assertEqual(job.wait(), 70)
        self.assertIn("the check has taken over", job.stderr.read())
        self.assertTrue(self.checks())
        wait_for(lambda: all(is_gone(pid) for pid in self.checks()))

    def test_a_check_ends_with_redlock(self):
        job, _ = self.run_script(JOB, "--ttl", "6s", "--check", "sleep 0.2; sleep 600 & echo $! >> checks; wait")
        wait_for(self.checks)
        job.send_signal(signal.SIGKILL)
        wait_for(lambda: is_gone(self.checks()[0]))

    def test_a_job_that_is_shutting_down_keeps_its_grace(self):
        script = "trap 'touch stopping' TERM; echo; until read line; do :; done"
        job, _ = self.run_script(script, "--ttl", "4s", "--max-hold", "100ms", "--check", "false")
        wait_for((self.directory / "stopping").exists)
        self.await_renewals(5)
        self.assertIn("--max-hold", self.finish(job, 70, "\n")[1])

    def test_a_job_that_was_asked_to_end_is_not_checked_for_its_grace(self):
        script = "trap 'touch stopping' TERM; echo; until read line; do :; done"
        job, _ = self.run_script(script, "--ttl", "4s", "--check", "! test -e stopping")
        job.terminate()
        wait_for((self.directory / "stopping").exists)
        self.await_renewals(5)
        self.finish(job, 0, "\n")

        job, _ = self.run_script(script, "--ttl", "4s", "--grace", "100ms", "--check", "false")
        job.terminate()
        self.assertEqual(job.wait(), 70)

    def test_an_empty_check_is_refused(self):
        self.assertIn("would always pass", self.redlock("run", "--check", " ", "k", "--", "true", status=64)[1])


if __name__ == "__main__":
    run_side_by_side(6)
