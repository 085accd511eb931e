"""asyncua's OPC UA server on loopback, in a thread of its own."""

import asyncio
import struct
import threading
from contextlib import contextmanager
from dataclasses import replace
from unittest.mock import patch

from asyncua import Server, ua
from asyncua.common.structures104 import load_custom_struct, new_struct, new_struct_field
from asyncua.common.utils import ServiceError
from asyncua.crypto.permission_rules import User, UserRole
from asyncua.server.monitored_item_service import MonitoredItemService
from cryptography import x509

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
        self.trusted = trusted.certificate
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

    def add_structure(self, name, **members):
        """Add, or define anew, a variable whose one value is a structure of numbers."""
        self._run(self._add_structure(name, members))

    def write_structure(self, name, *numbers):
        """Give a structure these bytes, whether or not they fit its definition."""
        old = self._run(self._folders[name].read_value())
        self.write(name, ua.ExtensionObject(old.TypeId, struct.pack(f"<{len(numbers)}d", *numbers)))

    def redefine(self, name, **members):
        """Change a structure's definition and value in place, as a download to a PLC may."""
        kind = self._structures[name][1]
        definition = self._run(kind.read_data_type_definition())
        fields = [new_struct_field(member, ua.VariantType.Double) for member in members]
        self._run(kind.write_data_type_definition(replace(definition, Fields=fields)))
        self.write_structure(name, *members.values())

    def define(self, name, fields, is_union=False):
        """Add a structure's type. Returns its node, and the class that asyncua encodes it from."""
        kind, _ = self._run(new_struct(self._server, 2, name, fields, is_union))
        return kind, self._run(load_custom_struct(kind))

    def delete_subscriptions(self):
        """Drop them without a word to their sessions."""
        service = self._server.iserver.subscription_service
        self._run(service.delete_subscriptions(list(service.subscriptions)))

    @contextmanager
    def limited(self, per_call, unreadable):
        """Enforce MaxMonitoredItemsPerCall and a node's access, which asyncua's server does not."""
        create = MonitoredItemService.create_monitored_items

        async def limited(service, request):
            if len(items := request.ItemsToCreate) > per_call:
                raise ServiceError(ua.StatusCodes.BadTooManyOperations)
            denied = [item.ItemToMonitor.NodeId.Identifier in unreadable for item in items]
            request.ItemsToCreate = [item for item, no in zip(items, denied, strict=True) if not no]
            results = iter(await create(service, request))
            refusal = ua.MonitoredItemCreateResult(ua.StatusCode(ua.StatusCodes.BadNotReadable))
            return [refusal if no else next(results) for no in denied]

        with patch.object(MonitoredItemService, "create_monitored_items", limited):
            yield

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
        self._structures = {}
        self._folders = {"": server.nodes.objects}
        for name, value in VALUES.items():
            await self._add(name, value)

    async def _add(self, name, value=None, kind=None):
        above, _, own = name.rpartition(".")
        if above not in self._folders:
            self._folders[above] = await self._add(above)
        parent, names = self._folders[above], (ua.NodeId(name, 2), f"2:{own}")
        if value is None:
            return await parent.add_object(*names)
        self._folders[name] = await parent.add_variable(*names, value, datatype=kind)
        return self._folders[name]

    async def _add_structure(self, name, members):
        fields = [new_struct_field(member, ua.VariantType.Double) for member in members]
        await self._server.delete_nodes(self._structures.get(name, []))
        kind, nodes = await new_struct(self._server, 2, name.replace(".", ""), fields)
        encoding = (await kind.read_data_type_definition()).DefaultEncodingId
        body = struct.pack(f"<{len(members)}d", *members.values())
        variable = await self._add(name, ua.ExtensionObject(encoding, body), kind.nodeid)
        self._structures[name] = [variable, kind, *nodes]

    async def _validate(self, certificate, application):
        if certificate != self.trusted:
            raise ServiceError(ua.StatusCodes.BadCertificateUntrusted)
        names = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
        if [application.ApplicationUri] != names.get_values_for_type(
            x509.UniformResourceIdentifier
        ):
            raise ServiceError(ua.StatusCodes.BadCertificateUriInvalid)
