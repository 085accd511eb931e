"""The smallest resource: a list of items. It lets the runtime be tested apart from learning."""

import asyncio
from contextlib import asynccontextmanager

from nearwise.errors import InputError
from nearwise.snapshot import pack, unpack
from nearwise_service.runtime.registry import Runtime
from nearwise_service.runtime.resource import Command, Resource
from nearwise_service.runtime.retries import RequestKey
from nearwise_service.settings import Settings


class Tally(Resource):
    kind = "tally"

    def __init__(self, items):
        self.items = items

    @classmethod
    def create(cls, settings):
        return cls([])

    @classmethod
    def restore(cls, data):
        return cls(unpack(data)[0]["items"])

    def dump(self):
        return pack({"items": self.items}, {})

    def apply(self, command):
        item = command.fields["item"]
        if item == "refused":
            raise InputError("refused")
        if command.op == "remove":
            if item not in self.items:
                raise InputError("absent")
            return self.items.remove(item)
        self.items.append(item)
        if item == "crash":
            raise RuntimeError("half done")
        return len(self.items)

    def summary(self):
        return {"count": len(self.items)} | ({"job": len(self.items)} if self.is_counting else {})

    @property
    def is_counting(self):
        return "count" in self.items and "done" not in self.items

    @property
    def nbytes(self):
        return 1000

    @classmethod
    def retention(cls, summary):
        return {"brief": 0}


def keyed(key, request="request", series=None):
    return RequestKey(key, lambda name: f"{request} to {name}", series)


def adding(item):
    return lambda _, transaction: transaction.run(Command("add", {"item": item}))


async def add(runtime, item, name="t", key=None):
    return await runtime.write(Tally, name, adding(item), create={}, request_key=key)


async def items(runtime, name="t"):
    return await runtime.read(Tally, name, lambda tally: list(tally.items), quick=True)


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():
            await asyncio.sleep(0.01)


@asynccontextmanager
async def worker(location, *, clean_stop=False, job=None, first=None, **settings):
    """A runtime that by default ends as a crash would, with no last snapshot."""
    jobs = {Tally: job} if job else {}
    runtime = Runtime(Settings(store=location, **settings), [Tally], jobs, first)
    try:
        yield runtime
    finally:
        if not clean_stop:
            for queue in runtime._queues.values():
                queue.replica.save_snapshot = lambda: None
        await runtime.close()
