"""Loads the settings: flags outrank the environment, which outranks the file."""

from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError
from pydantic.alias_generators import to_camel
from pydantic_settings import BaseSettings, EnvSettingsSource, SettingsError

from kubepace.adapters.errors import MistakeError
from kubepace.api.base import Json
from kubepace.api.settings import Settings

MAX_FILE_BYTES = 2**20


class _Environment(Settings, BaseSettings):  # type: ignore[misc]
    """The shape of the settings, for pydantic-settings to read variables into."""


def load_settings(file: Path | None, flags: Json) -> Settings:
    try:
        variables = EnvSettingsSource(
            _Environment, env_prefix="KUBEPACE_", env_nested_delimiter="__"
        )
        layers = (_read_file(file) if file else {}, variables(), flags)
        merged: Json = {}
        for layer in layers:
            merged = _merge(merged, layer)
        return Settings.model_validate(merged)
    except SettingsError as error:
        raise MistakeError("BadSetting", f"{error}; write a list or a map as JSON") from None
    except ValidationError as error:
        causes = (
            f"{'.'.join(map(str, e['loc']))}: {e['msg']}".lstrip(": ") for e in error.errors()
        )
        raise MistakeError(
            "BadSetting", f"The configuration is wrong: {'; '.join(causes)}"
        ) from None


def _read_file(file: Path) -> Json:
    try:
        with file.open("rb") as stream:
            raw = stream.read(MAX_FILE_BYTES + 1)
        if len(raw) > MAX_FILE_BYTES:
            raise MistakeError("BadSetting", f"{file} is larger than 1 MiB")
        # From bytes, the parser detects UTF-16 and byte-order marks.
        content = yaml.safe_load(raw)
    except OSError as error:
        raise MistakeError("BadSetting", f"Cannot read {file}: {error.strerror}") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else "?"
        raise MistakeError("BadSetting", f"{file}, line {line}: {error.problem}") from None
    except (yaml.YAMLError, RecursionError):
        raise MistakeError("BadSetting", f"{file} is not YAML in UTF-8 or UTF-16") from None
    if not isinstance(content, dict | None):
        raise MistakeError("BadSetting", f"{file} must hold a map of settings")
    return content or {}


def _merge(under: Any, over: Any) -> Any:
    if not isinstance(under, dict) or not isinstance(over, dict):
        return over
    merged = dict(under)
    for key, value in over.items():
        # Variables spell a key as snake_case, and the file as camelCase.
        name = to_camel(key) if key not in under and to_camel(str(key)) in under else key
        merged[name] = _merge(merged.get(name), value)
    return merged
