"""Loads the operator's settings from a YAML file, `KUBEPACE_` variables and flags.

Flags outrank the variables, which outrank the file. Maps are merged key by key, and a list is
replaced whole.
"""

import os
from collections.abc import Hashable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError, create_model
from pydantic.alias_generators import to_camel
from pydantic_core import ErrorDetails
from pydantic_settings import BaseSettings, EnvSettingsSource, SettingsError

from kubepace.api.base import Json
from kubepace.api.settings import Settings
from kubepace.common.errors import TerminalError
from kubepace.common.text import decode_text

MAX_FILE_BYTES = 2**20

_bad_setting = partial(TerminalError, "BadSetting")
_PLAIN_CAUSES = {
    "extra_forbidden": "there is no such setting",
    "model_type": "must be a map of settings",
    "float_type": "must be a duration such as 10s, or a number of seconds",
}


class _Loader(yaml.SafeLoader):
    """A YAML loader that refuses a repeated key, where PyYAML would silently keep the last."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    problem = f"{key.value} is set twice"
                    raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
                seen.add(key.value)
        return super().construct_mapping(node, deep)


def load_settings(file: Path | None, flags: Json) -> Settings:
    """Load this process's settings. A flag that is None or an empty list was not given."""
    return _settings(_read_file(file) if file else {}, os.environ, flags)


def parse_settings(text: str, environment: Mapping[str, str], flags: Json) -> Settings:
    """Work out another process's settings, from the text of its file and its variables."""
    return _settings(_parse(text.encode(), "The operator's settings file"), environment, flags)


def _settings(in_file: Json, environment: Mapping[str, str], flags: Json) -> Settings:
    given = {key: value for key, value in flags.items() if value not in (None, "", [])}
    try:
        merged = _merge(in_file, _read_environment(environment))
        return Settings.model_validate(_merge(merged, given))
    except SettingsError as error:
        raise _bad_setting(f"{error}; write a list or a map as JSON") from None
    except ValidationError as error:
        causes = "; ".join(map(_cause, error.errors()))
        raise _bad_setting(f"The configuration is wrong: {causes}") from None


def _cause(error: ErrorDetails) -> str:
    message = _PLAIN_CAUSES.get(error["type"], error["msg"].removeprefix("Value error, "))
    return f"{'.'.join(map(str, error['loc']))}: {message}" if error["loc"] else message


def _read_environment(environment: Mapping[str, str]) -> Json:
    # A field with an alias would be read without the prefix too, from a variable such as WORKERS.
    fields: Json = {name: (each.annotation, None) for name, each in Settings.model_fields.items()}
    shape = create_model("Environment", __base__=BaseSettings, **fields)
    source = EnvSettingsSource(shape, env_prefix="KUBEPACE_", env_nested_delimiter="__")
    source.env_vars = {name.lower(): value for name, value in environment.items() if value}
    return source()


def _read_file(file: Path) -> Json:
    try:
        with file.open("rb") as stream:
            raw = stream.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise _bad_setting(f"Cannot read {file}: {error.strerror}") from None
    return _parse(raw, str(file))


def _parse(raw: bytes, file: str) -> Json:
    if len(raw) > MAX_FILE_BYTES:
        raise _bad_setting(f"{file} is larger than 1 MiB")
    try:
        content = yaml.load(decode_text(raw, "strict"), _Loader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else "?"
        problem = ", ".join(filter(None, (error.context, error.problem)))
        raise _bad_setting(f"{file}, line {line}: {problem}") from None
    except (yaml.YAMLError, RecursionError, UnicodeError):
        raise _bad_setting(f"{file} is not YAML in UTF-8 or UTF-16") from None
    except ValueError as error:
        raise _bad_setting(f"{file} has a bad date or number: {error}") from None
    if not isinstance(content, dict | None):
        raise _bad_setting(f"{file} must hold a map of settings")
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
