"""Settings: from flags, then RATERWATCH_* variables, then the config file."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import msgspec
from msgspec import Meta

from streams.config import Config
from streams.errors import InputError
from streams.scale import Scale

if TYPE_CHECKING:
    from streams.kafka.cluster import Cluster
    from streams.store.redis import RedisStore

Port = Annotated[int, Meta(ge=0, le=65535)]
Namespace = Annotated[str, Meta(pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]{0,99}\Z")]
SECRETS = ("token", "redis", "redis_password", "kafka_password")
_DEPLOYMENT = ("local", "console_url", "runbook_url")  # variables that deploy/ reads


class Settings(Config, frozen=True):
    """A programme, and where its services are."""

    namespace: Namespace = "raterwatch"
    source: Namespace | None = None  # whose topics to read, after a rebuild into a new namespace
    batch_records: Annotated[int, Meta(ge=1000, le=10**6)] = 44_000
    close_after_days: Annotated[float, Meta(ge=2, le=10**5)] | None = None
    kafka: str = "127.0.0.1:9092"
    kafka_tls: bool | None = None  # unless set, on with kafka_ca or kafka_username
    kafka_ca: str = ""
    kafka_mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] = "SCRAM-SHA-512"
    kafka_username: str = ""
    kafka_password: str = ""
    redis: str = "redis://127.0.0.1:6379"
    redis_password: str = ""
    host: str = "127.0.0.1"
    port: Port = 9717
    token: str = ""  # for the console and /metrics
    scorer_port: Port = 9718

    # The clients are imported late, since a replay needs neither.
    def cluster(self) -> "Cluster":
        from streams.kafka.cluster import Cluster
        from streams.kafka.security import Security

        login = self.kafka_mechanism, self.kafka_username, self.kafka_password
        return Cluster(self.kafka, self.namespace, self.source or "", Security(self.kafka_tls, self.kafka_ca, *login))

    def store(self) -> "RedisStore":
        from streams.store.redis import RedisStore

        return RedisStore(self.redis, self.namespace, self.redis_password)


def load(
    config: str | Path | None = None,
    overrides: Mapping[str, Any] | None = None,
    environ: Mapping[str, str] | None = None,
    base: Config | None = None,
) -> Settings:
    """A variable names a key of a table with two underscores: RATERWATCH_THRESHOLDS__BIAS."""
    environ = environ or {}
    config = config or environ.get("RATERWATCH_CONFIG")
    values, sources = msgspec.to_builtins(base) if base else {}, {}
    for name, value in (_read(Path(config)) if config else {}).items():
        _merge(values, name, value)
        sources[name] = str(config)
    for variable, value in _with_secrets(environ).items():
        name, _, key = variable.removeprefix("RATERWATCH_").lower().partition("__")
        if variable.startswith("RATERWATCH_") and name in Settings.__struct_fields__ and value:
            _merge(values, name, {key: value} if key else value)
            sources[name] = variable
    for name, value in (overrides or {}).items():
        if value is not None:
            _merge(values, name, value)
            sources.pop(name, None)
    try:
        return msgspec.convert(_expand(values), Settings, strict=False, from_attributes=True)
    except (msgspec.ValidationError, InputError) as error:
        cause, _, path = str(error).partition(" - at `$.")
        named = [source for name, source in sources.items() if name in (path or cause)]
        raise InputError(": ".join(filter(None, [*named[:1], path.rstrip("`"), cause]))) from None


def unknown_variables(environ: Mapping[str, str]) -> list[str]:
    known = {*Settings.__struct_fields__, *(f"{name}_file" for name in SECRETS), "config", *_DEPLOYMENT}
    ours = [name for name in environ if name.startswith("RATERWATCH_")]
    return [name for name in ours if name.removeprefix("RATERWATCH_").lower().partition("__")[0] not in known]


def _with_secrets(environ: Mapping[str, str]) -> dict[str, str]:
    """RATERWATCH_TOKEN_FILE names a file that holds RATERWATCH_TOKEN, as container platforms mount secrets."""
    found = dict(environ)
    for name in SECRETS:
        if path := environ.get(f"RATERWATCH_{name.upper()}_FILE"):
            try:
                found[f"RATERWATCH_{name.upper()}"] = Path(path).read_text().strip()
            except (OSError, UnicodeError):
                raise InputError(f"RATERWATCH_{name.upper()}_FILE: cannot read text from {path}") from None
    return found


def _read(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: is not valid TOML: {error}") from None


def _merge(values: dict[str, Any], name: str, value: Any) -> None:
    old = values.get(name)
    values[name] = old | value if isinstance(old, dict) and isinstance(value, dict) else value


def _expand(values: dict[str, Any]) -> dict[str, Any]:
    """Read the scales, and let each item inherit the thresholds that it does not set."""

    def with_scale(table: Any) -> Any:
        written = isinstance(table, dict) and not isinstance(table.get("scale"), Scale | dict | None)
        return table | {"scale": Scale.parse(str(table["scale"]))} if written else table

    def item(table: Any) -> Any:
        if isinstance(table, dict) and isinstance(table.get("thresholds"), dict) and isinstance(usual, dict):
            table = table | {"thresholds": usual | table["thresholds"]}
        return with_scale(table)

    usual = values.get("thresholds", {})
    if isinstance(values.get("items"), dict):
        values = values | {"items": {name: item(table) for name, table in values["items"].items()}}
    return dict(with_scale(values))
