"""Why the service turns a request down. The library's `InputError` covers bad values."""


class Refusal(Exception):
    """A request that was not carried out. The message names the cause and the remedy."""


class NotFound(Refusal):
    """The resource, or the part of it that was asked for, does not exist."""


class Conflict(Refusal):
    """The request contradicts what is stored."""


class Vacated(Conflict):
    """The resource was renamed or deleted while the request was on its way to it."""


class TooLarge(Refusal):
    """The request is past a limit on size."""


class Busy(Refusal):
    """Too much work is waiting. The same request can succeed later."""


class Unavailable(Exception):
    """The store did not answer. A write that ends this way may or may not have been committed."""


class Damaged(Exception):
    """Stored data cannot be read: it is corrupt, or a newer version wrote it."""
