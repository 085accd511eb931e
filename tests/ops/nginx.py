"""Real nginx on docker/nginx.conf, with only its addresses changed."""

import os
import re
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import httpx

from tests.servers import DEADLINE_SECONDS, free_port, wait_until

NGINX = shutil.which("nginx", path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin")
SHIPPED = Path(__file__).parents[2] / "docker" / "nginx.conf"
MAIN = """
daemon off;
pid nginx.pid;
events {}
http {
    access_log access.log;
    client_body_temp_path body;
    proxy_temp_path proxy;
    fastcgi_temp_path fastcgi;
    scgi_temp_path scgi;
    uwsgi_temp_path uwsgi;
    include site.conf;
}
"""


class Proxy(NamedTuple):
    http: httpx.Client
    folder: Path

    def log(self):
        return "".join(path.read_text() for path in self.folder.glob("*.log"))


def site(port, worker_ports):
    def servers(match):
        return "".join(f"server 127.0.0.1:{each}{match[1]}" for each in worker_ports)

    text = SHIPPED.read_text().replace("listen 8000;", f"listen 127.0.0.1:{port};")
    text, count = re.subn(r"(?:server worker-\d:8000(.*\n) *)+", servers, text)
    assert count == 1
    return text


@contextmanager
def proxying(workers, edit=lambda text: text):
    """Run nginx before some workers. Callers skip first if `NGINX` is None."""
    port = free_port()
    with (
        tempfile.TemporaryDirectory() as name,
        httpx.Client(
            base_url=f"http://127.0.0.1:{port}",
            headers=workers[0].http.headers,
            timeout=DEADLINE_SECONDS,
            trust_env=False,
        ) as http,
    ):
        folder = Path(name)
        folder.chmod(0o755)  # Under root, nginx serves as another user.
        (folder / "main.conf").write_text(MAIN)
        (folder / "site.conf").write_text(edit(site(port, [worker.port for worker in workers])))
        proxy = Proxy(http, folder)
        with subprocess.Popen([NGINX, "-p", name, "-c", "main.conf", "-e", "error.log"]) as nginx:
            try:
                wait_until(lambda: (folder / "nginx.pid").exists() or nginx.poll(), "nginx")
                assert nginx.poll() is None, proxy.log()
                yield proxy
            finally:
                nginx.terminate()
