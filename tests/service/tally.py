"""The smallest resource: a list of items. It lets the runtime be tested apart from learning."""

from contextlib import asynccontextmanager

from nearwise.errors import InputError
from nearwise.snapshot import pack, unpack
from nearwise_service.runtime.registry import Runtime
from nearwise_service.runtime.resource import Command, Resource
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
        self.items.append(item)
        if item == "crash":
            raise RuntimeError("half done")
        return len(self.items)

    def summary(self):
        return {"count": len(self.items)}

    @property
    def nbytes(self):
        return 1000

    @classmethod
    def retention(cls, summary):
        return {"brief": 0}


def adding(item):
    return lambda _, transaction: transaction.run(Command("add", {"item": item}))


async def add(runtime, item, name="t", key=None):
    return await runtime.write(Tally, name, adding(item), create={}, request_key=key)


async def items(runtime, name="t"):
    return await runtime.read(Tally, name, lambda tally: list(tally.items), quick=True)


@asynccontextmanager
async def worker(location, *, clean_stop=False, **settings):
    """A runtime that by default ends as a crash would, with no last snapshot."""
    runtime = Runtime(Settings(store=location, **settings), [Tally])
    try:
        yield runtime
    finally:
        if not clean_stop:
            for queue in runtime._queues.values():
                queue.replica.save_snapshot = lambda: None
        await runtime.close()
