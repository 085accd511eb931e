"""`nearwise serve` processes that start in a tenth of a second, forked from one warm parent."""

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


def _serve(flags, variables, log):
    from nearwise_service.cli import main

    output = os.open(log, os.O_WRONLY | os.O_CREAT | os.O_APPEND)
    os.dup2(output, 1)
    os.dup2(output, 2)
    os.environ.clear()
    os.environ.update(variables)
    sys.argv = ["nearwise", "serve", *flags]
    main()


class Worker(Server):
    def start(self, wait=True):
        self._log.touch()
        arguments = self._flags, self._variables, self._log
        self.process = Fork(target=_serve, args=arguments, daemon=True)
        self.process.start()
        if wait:
            self.wait_until_ready()

    def restart(self):
        """Kill the process and start another, which knows only what is in the store."""
        self.kill()
        self.start()


working = Worker.running
