import ssl
import threading
from decimal import Decimal
from fractions import Fraction
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pandas as pd
import pytest

from nearwise_service.client import Client, ServiceError
from tests.bridges.certificates import Identity


class Celsius(float):
    pass


class Empty(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b"{}")


def test_a_number_of_any_type_is_sent(monitor):
    numbers = [Decimal("1.5"), Fraction(3, 2), np.longdouble(1.5), np.float16(1.5), Celsius(1.5)]
    numbers += [np.array(1.5), np.ma.array([1.5])[0]]
    gaps = [pd.NA, Decimal("NaN"), np.ma.masked]
    values = {f"t{place}": value for place, value in enumerate(numbers + gaps)}
    whole = {"on": True, "also": np.True_, "count": 2**70}
    monitor.send([{"time": Decimal("1767225600.5"), "values": values | whole}])
    del values[f"t{len(values) - 1}"]  # NumPy warns when a masked value is made a float.
    monitor.observe(values | whole, Decimal("1767225601.5"))
    expected = {f"t{place}": 1.5 for place in range(len(numbers))} | whole
    assert [(reading["time"], reading["values"]) for reading in monitor.readings()] == [
        ("2026-01-01T00:00:00.500000Z", expected),
        ("2026-01-01T00:00:01.500000Z", expected),
    ]


@pytest.mark.parametrize("host", ["localhost", "127.0.0.1"])
def test_the_environments_authority_is_trusted_on_this_machine(tmp_path, monkeypatch, host):
    authority = Identity(tmp_path, "authority")
    identity = Identity(tmp_path, "server", authority, host)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(identity.pem, identity.key)
    with HTTPServer(("127.0.0.1", 0), Empty) as server:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        url = f"https://{host}:{server.server_port}"
        try:
            with Client(url) as client, pytest.raises(ServiceError, match="CERTIFICATE_VERIFY"):
                client.call("GET", "models")
            monkeypatch.setenv("SSL_CERT_FILE", str(authority.pem))
            with Client(url) as client:
                assert client.call("GET", "models") == {}
        finally:
            server.shutdown()
