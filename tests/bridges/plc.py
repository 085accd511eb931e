"""asyncua's OPC UA server on loopback, in a thread of its own."""

import asyncio
import threading

from asyncua import Server, ua
from asyncua.common.utils import ServiceError
from asyncua.crypto.permission_rules import User, UserRole

from tests.servers import DEADLINE_SECONDS, free_port

NAMESPACE = "urn:test:plant"
USER, PASSWORD = "operator", "opc-s3cret"
VALUES = {
    "Pump.Flow": 12.5,
    "Pump.Running": True,
    "Pump.Motor.Speed": 1450,
    "Tank.Level": 3.25,
    "Tank.Flow": 0.5,
    "Tank.Recipe": "lager",
}


class Users:
    def get_user(self, iserver, username=None, password=None, certificate=None):
        return (
            User(UserRole.User)
            if (username, password) in {(None, None), (USER, PASSWORD)}
            else None
        )


class Plc:
    """Each of `VALUES` is the node ns=2;s=NAME. It trusts only the client certificate `trusted`."""

    def __init__(self, identity, trusted):
        self.url = f"opc.tcp://127.0.0.1:{free_port()}"
        self._trusted = trusted.certificate
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self._run(self._build(identity))

    def start(self, *policies):
        """Listen, and offer the named policies: by default, only NoSecurity."""
        offered = [ua.SecurityPolicyType[name] for name in policies or ["NoSecurity"]]
        self._server.set_security_policy(offered)
        # The server adds to these at every start.
        self._server._policies.clear()
        self._server.iserver.endpoints.clear()
        self._run(self._server.start())

    def stop(self):
        self._run(self._server.stop())

    def close(self):
        self._run(self._cancel_sessions())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def write(self, name, value, quality="Good"):
        status = ua.StatusCode(getattr(ua.StatusCodes, quality))
        data = ua.DataValue(ua.Variant(value), status)
        self._run(self._server.write_attribute_value(ua.NodeId(name, 2), data))

    def add(self, name, value):
        self._run(self._add(name, value))

    def remove(self, name):
        self._run(self._server.delete_nodes([self._server.get_node(ua.NodeId(name, 2))]))

    def _run(self, work):
        return asyncio.run_coroutine_threadsafe(work, self._loop).result(DEADLINE_SECONDS)

    async def _cancel_sessions(self):
        tasks = asyncio.all_tasks() - {asyncio.current_task()}
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def _build(self, identity):
        server = self._server = Server(user_manager=Users())
        await server.init()
        await server.set_application_uri(identity.uri)
        await server.register_namespace(NAMESPACE)
        await server.load_certificate(identity.der)
        await server.load_private_key(identity.key, format="pem")
        server.set_certificate_validator(self._validate)
        server.set_endpoint(self.url)
        self._folders = {"": server.nodes.objects}
        for name, value in VALUES.items():
            await self._add(name, value)

    async def _add(self, name, value=None):
        above, _, own = name.rpartition(".")
        if above not in self._folders:
            self._folders[above] = await self._add(above)
        parent, names = self._folders[above], (ua.NodeId(name, 2), f"2:{own}")
        if value is None:
            return await parent.add_object(*names)
        return await parent.add_variable(*names, value)

    async def _validate(self, certificate, application):
        if certificate != self._trusted:
            raise ServiceError(ua.StatusCodes.BadCertificateUntrusted)
        if application.ApplicationUri != "urn:test:bridge":
            raise ServiceError(ua.StatusCodes.BadCertificateUriInvalid)
