"""`nearwise` processes that start in a tenth of a second, forked from one warm parent."""

import multiprocessing
import os
import sys

from tests.servers import Server

_forks = multiprocessing.get_context("forkserver")
_forks.set_forkserver_preload(["tests.ops.warm"])


class Fork(_forks.Process):
    """Answers like the `Popen` that `Server` expects."""

    def poll(self):
        return self.exitcode

    def wait(self, timeout=None):
        self.join(timeout)
        return self.exitcode


def _run(words, variables, log, folder):
    from nearwise_service.cli import main

    os.chdir(folder)
    output = os.open(log, os.O_WRONLY | os.O_CREAT | os.O_APPEND)
    os.dup2(output, 1)
    os.dup2(output, 2)
    os.environ.clear()
    os.environ.update(variables)
    sys.argv = ["nearwise", *map(str, words)]
    main()


def fork_command(words, variables, log, folder="."):
    """Start `nearwise` with these words after it, and append what it prints to the log."""
    log.touch()
    process = Fork(target=_run, args=(words, variables, log, folder), daemon=True)
    process.start()
    return process


class Worker(Server):
    def start(self, wait=True):
        self.process = fork_command(["serve", *self._flags], self._variables, self._log)
        if wait:
            self.wait_until_ready()

    def restart(self):
        """Kill the process and start another, which knows only what is in the store."""
        self.kill()
        self.start()


working = Worker.running
