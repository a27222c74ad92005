"""Every setting, from the environment (`EVENHAND_…`) or else the TOML file `EVENHAND_SETTINGS`."""

import os
import tomllib
from pathlib import Path
from typing import Annotated, Any

from pydantic import ByteSize, Field, SecretStr, ValidationError, field_validator
from pydantic_settings import (
    BaseSettings,
    InitSettingsSource,
    PydanticBaseSettingsSource,
    SettingsConfigDict,
    SettingsError,
    TomlConfigSettingsSource,
)

from evenhand.core.environment import refuse_unknown, secret
from evenhand.core.errors import BadInput, describe_invalid
from evenhand.core.local_tokens import DEFAULT_STATE
from evenhand.core.outcomes import Outcomes
from evenhand.core.tolerances import Tolerances

SECRETS = ("token", "read_token", "previous_token", "previous_read_token", "redis_url")
"""Each may be given as a file, by `EVENHAND_<NAME>_FILE`."""
ELSEWHERE = ("settings", "url", "data", "image")
"""Variables that are not settings: those of this file, the client, the tests and Compose."""

Seconds = Annotated[float, Field(gt=0, allow_inf_nan=False)]


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="EVENHAND_",
        env_nested_delimiter="__",
        env_ignore_empty=True,
        frozen=True,
        coerce_numbers_to_str=True,
        hide_input_in_errors=True,
    )

    state: Path = Field(DEFAULT_STATE, description="Folder of the ledger.")
    redis_url: SecretStr | None = Field(None, description="Publish to Redis Streams at this URL.")
    token: SecretStr | None = Field(None, description="Opens every route.")
    read_token: SecretStr | None = Field(None, description="Opens the status and group series.")
    previous_token: SecretStr | None = Field(None, description="Still taken, during a rotation.")
    previous_read_token: SecretStr | None = Field(None, description="The same, for the read token.")
    protect_predict: bool = Field(False, description="Make `/predict…` need the token too.")
    positive: str | None = Field(None, description="The positive one of two classes.")
    threshold: float | None = Field(
        None, gt=0, le=1, description="The score from which the positive class is chosen."
    )
    favourable: str | None = Field(
        None, description="The class that people want. It turns `SelectionRateGap` on."
    )
    alerts: Tolerances = Field(Tolerances(), description="Tolerances and declared groups.")
    workers: int | None = Field(None, ge=1, description="Serving processes; else one a core, to 8.")
    ledger_days: float = Field(7, gt=0, description="How long an id can be labelled.")
    ledger_bytes: ByteSize = Field(
        ByteSize(2 << 30), ge=1 << 20, description="Past this size the oldest ids expire early."
    )
    feedback_days: float = Field(90, gt=0, description="How long labels are kept for export.")
    exported_groups: int = Field(
        32, ge=1, description="Groups of each attribute that have series, besides those alerting."
    )
    series_budget: int = Field(
        10_000, ge=100, description="Past this many series, group series lose their `class`."
    )
    root_path: str = Field(
        "", pattern=r"^(?-u:/[\w~-][\w.~-]*)*/?$", description="The path at which a proxy shows it."
    )
    upload_bytes: ByteSize = Field(
        ByteSize(128 << 20), ge=1 << 10, description="The largest body of a prediction."
    )
    table_bytes: ByteSize = Field(
        ByteSize(32 << 20), ge=1 << 10, description="The largest body of feedback or events."
    )
    decode_bytes: ByteSize | None = Field(
        None, ge=32 << 20, description="Memory for costly inputs; else it follows the machine's."
    )
    batch_decode_bytes: ByteSize = Field(
        ByteSize(8 << 30), ge=1, description="What one batch's costly inputs may take in all."
    )
    queued_jobs: int = Field(64, ge=1, description="Requests in any one queue of a worker.")
    queue_seconds: Seconds = Field(20, description="How long a costly input waits for memory.")
    header_seconds: Seconds = Field(15, description="How long a request's headers may take.")
    stall_seconds: Seconds = Field(30, description="The longest stall in a body or an answer.")
    keep_alive_seconds: Seconds = Field(75, description="How long an idle connection is kept.")
    hang_seconds: Seconds = Field(30, ge=2, description="When a stuck process is replaced.")
    start_seconds: Seconds = Field(120, description="How long a worker may take to start.")
    drain_seconds: Seconds = Field(
        25, ge=3, description="From SIGTERM to the server's end, at most."
    )
    json_logs: bool = Field(False, description="Write each line of the log as a JSON object.")
    access_log: bool = Field(False, description="Log every request.")

    @field_validator("root_path")
    @classmethod
    def _without_last_slash(cls, path: str) -> str:
        return path.removesuffix("/")

    @property
    def outcomes(self) -> Outcomes:
        return Outcomes(self.positive, self.threshold, self.favourable)

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        file = os.environ.get("EVENHAND_SETTINGS")
        if file and not Path(file).is_file():
            raise BadInput(f"EVENHAND_SETTINGS names {file}, which is not a file")
        nested = (f"alerts__{name}" for name in Tolerances.model_fields)
        files = (f"{name}_file" for name in SECRETS)
        refuse_unknown([name.upper() for name in (*cls.model_fields, *nested, *files, *ELSEWHERE)])
        secrets = {name: value for name in SECRETS if (value := secret(name))}
        from_files = InitSettingsSource(settings_cls, secrets)
        return (
            init_settings,
            from_files,
            env_settings,
            TomlConfigSettingsSource(settings_cls, file or None),
        )


def load_settings(**options: Any) -> Settings:
    """The settings, with any command-line options that were given laid over them."""
    try:
        return Settings(**{name: value for name, value in options.items() if value is not None})
    except ValidationError as error:
        raise BadInput(f"bad setting: {describe_invalid(error)}") from None
    except (SettingsError, tomllib.TOMLDecodeError) as error:
        raise BadInput(f"the settings cannot be read: {error}") from None
