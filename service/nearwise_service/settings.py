"""The service's settings. Each is also a `NEARWISE_*` environment variable."""

import socket
from ipaddress import ip_address
from typing import Annotated, Self

from pydantic import (
    BaseModel,
    ByteSize,
    Field,
    HttpUrl,
    PositiveFloat,
    PositiveInt,
    SecretStr,
    ValidationError,
    field_validator,
    model_validator,
)
from pydantic_settings import BaseSettings, SettingsConfigDict

MIB = 1 << 20
Bytes = Annotated[ByteSize, Field(gt=0)]


class Limits(BaseModel):
    """What one request, one resource and one worker may hold. Sizes read `64MiB` or `1GB` too."""

    max_body_bytes: Bytes = ByteSize(64 * MIB)
    max_rows: PositiveInt = 100_000
    max_features: PositiveInt = 10_000
    max_tags: PositiveInt = 1_000
    max_name_length: PositiveInt = 256
    max_meta_bytes: Bytes = ByteSize(16_384)
    max_nesting: Annotated[int, Field(ge=1, le=200)] = 32
    max_k: PositiveInt = 1_000
    max_clock_skew_seconds: PositiveFloat = 600
    max_resource_bytes: Bytes = ByteSize(2048 * MIB)
    max_waiting_writes: PositiveInt = 1_024
    max_waiting_bytes: Bytes = ByteSize(256 * MIB)
    memory_budget_bytes: Bytes = ByteSize(2048 * MIB)

    @property
    def max_values(self) -> int:
        """Cells in one request or answer: as many as the largest body can spell out."""
        return self.max_body_bytes // 2


class Settings(Limits, BaseSettings):
    """Everything that `nearwise serve` can be told."""

    model_config = SettingsConfigDict(env_prefix="NEARWISE_", env_ignore_empty=True)

    host: str = "127.0.0.1"
    port: Annotated[int, Field(ge=0, le=65_535)] = 8000
    store: str = Field("nearwise.db", repr=False)
    demo: bool = False
    api_key: SecretStr | None = None
    read_key: SecretStr | None = None
    no_auth: bool = False
    access_log: bool = False
    snapshot_every: PositiveInt = 2_000
    idle_seconds: PositiveFloat = 900
    notify: SecretStr | None = None
    public_url: HttpUrl | None = None

    @property
    def dashboard_url(self) -> str:
        """Where others find the service, with no slash at the end."""
        if self.public_url is not None:
            return str(self.public_url).rstrip("/")
        host = socket.gethostname() if self.host in ("0.0.0.0", "::") else self.host
        return url_of(host, self.port)

    @field_validator("api_key", "read_key")
    @classmethod
    def _check_key(cls, key: SecretStr | None) -> SecretStr | None:
        if key is None:
            return None
        text = key.get_secret_value().strip()  # A key read from a file ends in a newline.
        if not (text and text.isascii() and text.isprintable()):
            raise ValueError("a key is printable ASCII. `openssl rand -hex 32` makes a good one.")
        return SecretStr(text)

    @model_validator(mode="after")
    def _check_access(self) -> Self:
        if self.read_key and not self.api_key:
            raise ValueError("NEARWISE_READ_KEY needs NEARWISE_API_KEY too, or nobody can write.")
        if self.read_key and self.read_key == self.api_key:
            raise ValueError("NEARWISE_READ_KEY must differ from NEARWISE_API_KEY.")
        if not (self.api_key or self.no_auth or is_loopback(self.host)):
            raise ValueError(
                f"Listening on {self.host!r} without a key lets anyone on the network change "
                "your models. Set NEARWISE_API_KEY, or pass --no-auth."
            )
        return self


def read_settings(**flags: object) -> Settings:
    """Combine the flags that were given with the environment. An error never quotes a value."""
    try:
        return Settings(**{name: flag for name, flag in flags.items() if flag is not None})  # type: ignore[arg-type]
    except ValidationError as error:
        problem = error.errors()[0]
        variable = "".join(f"NEARWISE_{name}: ".upper() for name in problem["loc"][:1])
        raise ValueError(variable + problem["msg"].removeprefix("Value error, ")) from None


def url_of(host: str, port: int) -> str:
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def is_loopback(host: str) -> bool:
    """Whether a host name or address can only mean this machine."""
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"
