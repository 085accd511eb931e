"""A loopback relay in front of PostgreSQL or a worker, which can interfere at an exact moment."""

import socket
import socketserver
import threading
from contextlib import contextmanager, suppress

# The tags with which PostgreSQL reports a finished statement. A write begins by swapping the head.
SWAPPED, COMMITTED = b"UPDATE 1\0", b"COMMIT\0"


class Relay(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, target):
        super().__init__(("127.0.0.1", 0), _Connection)
        self.port = self.server_address[1]
        self.target = target
        self.trap = None
        self.ending = None

    def cut_after(self, ending):
        """Pass on the next reply only as far as these bytes, and cut its connection."""
        self.ending = ending

    def before(self, reply, action):
        """Call `action` once, when the next write gets this reply. True cuts the connection."""
        self.trap = reply, action

    def url(self, direct):
        return direct.replace(f":{self.target}/", f":{self.port}/")


class _Connection(socketserver.BaseRequestHandler):
    def handle(self):
        with socket.create_connection(("127.0.0.1", self.server.target)) as target:
            for end in (target, self.request):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            questions = threading.Thread(target=_pump, args=(self.request, target), daemon=True)
            questions.start()
            self._writing = False
            _pump(target, self.request, self._cuts)
            questions.join()

    def _cuts(self, data):
        ending = self.server.ending
        if ending is not None and ending in data:
            self.server.ending = None
            self.request.sendall(data[: data.index(ending) + len(ending)])
            return True
        self._writing |= SWAPPED in data
        trap = self.server.trap if self._writing else None
        self._writing &= COMMITTED not in data
        if trap and trap[0] in data:
            self.server.trap = None
            return trap[1]()
        return False


def _pump(source, sink, cuts=lambda data: False):
    with suppress(OSError):
        while (data := source.recv(1 << 16)) and not cuts(data):
            sink.sendall(data)
    for end in (source, sink):
        with suppress(OSError):
            end.shutdown(socket.SHUT_RDWR)


@contextmanager
def relaying(port):
    with Relay(port) as relay:
        threading.Thread(target=relay.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield relay
        finally:
            relay.shutdown()
