"""`nearwise` processes that start in a tenth of a second, forked from one warm parent."""

import multiprocessing
import os
import sys
import threading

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


def stall_rescores():
    """Have this process stop a rescore once it has stored some verdicts, for a kill to find."""
    from nearwise_service.monitors import rescoring

    next_step = rescoring.next_step

    def stalling(trial, history):
        if trial.rescore.done:
            threading.Event().wait()
        return next_step(trial, history)

    rescoring.next_step = stalling


def _run(words, variables, log, folder, prepare):
    from nearwise_service.cli import main

    if prepare:
        prepare()
    os.chdir(folder)
    output = os.open(log, os.O_WRONLY | os.O_CREAT | os.O_APPEND)
    os.dup2(output, 1)
    os.dup2(output, 2)
    os.environ.clear()
    os.environ.update(variables)
    sys.argv = ["nearwise", *map(str, words)]
    main()


def fork_command(words, variables, log, folder=".", prepare=None):
    """Start `nearwise` with these words after it, and append what it prints to the log.

    The new process first calls `prepare`, which must be a module's function.
    """
    log.touch()
    process = Fork(target=_run, args=(words, variables, log, folder, prepare), daemon=True)
    process.start()
    return process


class Worker(Server):
    def start(self, wait=True, prepare=None):
        words = ["serve", *self._flags]
        self.process = fork_command(words, self._variables, self._log, prepare=prepare)
        if wait:
            self.wait_until_ready()

    def restart(self, prepare=None):
        """Kill the process and start another, which knows only what is in the store."""
        self.kill()
        self.start(prepare=prepare)


working = Worker.running
