"""Settings, read from `DUECAST_*` environment variables. docs/settings.md describes each."""

from functools import cached_property
from pathlib import Path
from typing import Annotated, Literal
from zoneinfo import ZoneInfo

import msgspec
from pydantic import BeforeValidator, Field, PositiveFloat, PositiveInt, SecretStr, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict, SettingsError

from duecast.core.cohorts import Priors
from duecast.core.policy import DEFAULT_POLICY, Policy
from duecast.core.warnings import Thresholds
from duecast.errors import DuecastError

WireForm = Literal["avro", "registry", "json"]
# JSON objects may hold numbers and booleans, which the clients also take as text.
ClientOption = Annotated[SecretStr, BeforeValidator(str)]
Token = Annotated[SecretStr, Field(min_length=16)]


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="DUECAST_", env_nested_delimiter="__", frozen=True)

    zone: ZoneInfo = ZoneInfo("UTC")
    warnings: Thresholds = Thresholds()
    reasons: bool = True
    fraud_budget: float = Field(default=0.005, gt=0, lt=1)
    kickstart: Path | None = None
    policy: Path | None = None

    kafka_servers: str = "127.0.0.1:9092"
    kafka_options: dict[str, ClientOption] = {}
    group: str = "duecast"
    topic_prefix: str = ""
    partitions: PositiveInt = 8
    replication_factor: PositiveInt | None = None  # None: three, or as many nodes as there are

    output_form: WireForm = "json"
    registry_options: dict[str, ClientOption] = {}
    writer_schemas: Path | None = None

    cassandra_hosts: str = "127.0.0.1"
    cassandra_port: int = 9042
    cassandra_keyspace: str = Field(default="duecast", pattern=r"^[a-z][a-z0-9_]{0,47}$")
    cassandra_shards: PositiveInt = 512
    cassandra_username: str | None = None
    cassandra_password: SecretStr | None = None
    cassandra_tls_ca: Path | None = None
    cassandra_tls_cert: Path | None = None
    cassandra_tls_key: Path | None = None

    triton_url: str = "127.0.0.1:8001"
    triton_headers: dict[str, ClientOption] = {}
    triton_tls_ca: Path | None = None
    triton_tls_cert: Path | None = None
    triton_tls_key: Path | None = None

    http_host: str = "127.0.0.1"
    http_port: int = 6066
    api_token: Token | None = None
    decision_token: Token | None = None

    timeout_seconds: PositiveFloat = 10
    session_seconds: PositiveFloat = 6  # the least that Kafka allows by default
    stall_seconds: PositiveFloat = 120
    batch_records: PositiveInt = 4096
    buffer_megabytes: PositiveInt = 128
    cache_megabytes: PositiveInt = 640

    @cached_property
    def priors(self) -> Priors | None:
        """Read at first use, so that the command that writes the file can run without it."""
        if self.kickstart is None:
            return None
        try:
            return Priors.from_json(self.kickstart.read_text("utf-8-sig"))
        except (OSError, UnicodeError, DuecastError) as error:
            raise DuecastError(f"DUECAST_KICKSTART names an unusable file: {error}") from None

    @cached_property
    def credit_policy(self) -> Policy:
        if self.policy is None:
            return DEFAULT_POLICY
        try:
            return msgspec.toml.decode(self.policy.read_text("utf-8-sig"), type=Policy)
        except (OSError, UnicodeError, msgspec.MsgspecError) as error:
            raise DuecastError(f"DUECAST_POLICY names an unusable file: {error}") from None


def load_settings() -> Settings:
    try:
        return Settings()
    except ValidationError as error:
        # Never echo the value: it may be a password.
        problem = error.errors()[0]
        name = "__".join(map(str, problem["loc"])).upper()
        raise DuecastError(f"DUECAST_{name} is not valid: {problem['msg']}") from None
    except SettingsError as error:
        raise DuecastError(f"a setting is not valid JSON: {error}") from None


def revealed(options: dict[str, SecretStr]) -> dict[str, str]:
    return {name: value.get_secret_value() for name, value in options.items()}
