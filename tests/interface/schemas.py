"""The parts of the interface that have a schema: resources, settings and chart values."""

import json

import yaml

from kubepace.api.crds import crd_files
from kubepace.api.settings import Settings
from tests.interface.snapshot import TOP
from tests.support.helm import CHART

# Pydantic leaves a second bound on one field under its own name.
_INCLUSIVE = {"ge": "minimum", "le": "maximum"}
_EXCLUSIVE = {"exclusiveMinimum": "minimum", "exclusiveMaximum": "maximum"}
_RENAMED = {
    "x-kubernetes-preserve-unknown-fields": "open",
    "x-kubernetes-list-type": "listType",
    "x-kubernetes-list-map-keys": "listKeys",
}
_NO_TRAITS = {"title", "description", "$schema", "$defs", "definitions", "required"}


def flatten(name, node, definitions=None, *, required=False):
    """One entry for each field, `[]` for the items of a list and `*` for the values of a map.

    A keyword that is not known here becomes a trait, and so may never change.
    """
    node = _resolved(node, definitions or {})
    fields, needed = node.pop("properties", {}), node.get("required", ())
    parts = {}
    for key, field in fields.items():
        parts |= flatten(f"{name}.{key}".lstrip("."), field, definitions, required=key in needed)
    if "items" in node:
        parts |= flatten(f"{name}[]", node.pop("items"), definitions)
    others = node.pop("additionalProperties", True)
    if isinstance(others, dict):
        parts |= flatten(f"{name}.*", others, definitions)
    traits = _traits(node) | ({"closed": True} if others is False else {})
    if fields and isinstance(traits.get("default"), dict):
        # Or each new field with a default would change the default of the whole.
        traits["default"] = {
            key: value
            for key, value in traits["default"].items()
            if not isinstance(value, dict) and value != parts[f"{name}.{key}"].get("default")
        }
    if required and "default" not in traits:
        traits["required"] = True
    return {name or TOP: traits} | parts


def _resolved(node, definitions):
    node = dict(node)
    if "$ref" in node:
        return _resolved(definitions[node.pop("$ref").rpartition("/")[2]], definitions) | node
    choices = [each for each in node.pop("anyOf", ()) if each != {"type": "null"}]
    if len(choices) == 1:
        return _resolved(choices[0], definitions) | node
    if choices and all(each.keys() == {"type"} for each in choices):
        return node | {"type": [each["type"] for each in choices]}
    return node | ({"anyOf": choices} if choices else {})


def _traits(node):
    traits = {_RENAMED.get(k, k): v for k, v in node.items() if k not in _NO_TRAITS}
    for exclusive, inclusive in _EXCLUSIVE.items():
        if not isinstance(traits.get(exclusive, False), bool):
            traits[inclusive], traits[exclusive] = traits[exclusive], True
    for short, keyword in _INCLUSIVE.items():
        if short in traits:
            traits[keyword] = traits.pop(short)
            traits.pop(f"exclusive{keyword.title()}", None)
    if "const" in traits:
        traits["enum"] = [traits.pop("const")]
    if rules := traits.pop("x-kubernetes-validations", None):
        traits["rules"] = sorted(each["rule"] for each in rules)
    traits.pop("x-kubernetes-int-or-string", None)  # `type` says so
    return {key: value for key, value in traits.items() if value is not None}


def of_crd(crd):
    spec, names, interface = crd["spec"], crd["spec"]["names"], {}
    kind = names["kind"]
    for version in filter(lambda each: each["served"], spec["versions"]):
        name = f"{version['name']}/{kind}"
        interface |= flatten(name, version["schema"]["openAPIV3Schema"])
        interface[name] |= {
            "resource": crd["metadata"]["name"],
            "scope": spec["scope"],
            "aliases": [names["singular"], *names["shortNames"]],
            "categories": names["categories"],
            "subresources": sorted(version.get("subresources", ())),
            "selectable": [each["jsonPath"] for each in version.get("selectableFields", ())],
        }
    return interface


def crds():
    return [yaml.load(text, yaml.CSafeLoader) for text in crd_files().values()]


def resources():
    return {name: traits for crd in crds() for name, traits in of_crd(crd).items()}


def public_resources():
    """Without the operator's working notes, which are the free-form fields of a status."""
    return {
        name: traits
        for name, traits in resources().items()
        if not (".status." in name and traits.get("open"))
    }


def settings():
    schema = Settings.model_json_schema()
    return flatten("", schema, schema["$defs"])


def chart_values():
    schema = json.loads((CHART / "values.schema.json").read_text())
    values = yaml.safe_load((CHART / "values.yaml").read_text())
    return flatten("", _with_defaults(schema, values, schema["definitions"]), schema["definitions"])


def _with_defaults(node, value, definitions):
    node = _resolved(node, definitions)
    if "properties" not in node:
        return node | {"default": value}
    fields = {
        key: _with_defaults(field, value[key], definitions) if key in value else field
        for key, field in node["properties"].items()
    }
    # Helm merges the user's values over these, so none of them has to be given.
    needed = [key for key in node.get("required", ()) if key not in value]
    return node | {"properties": fields, "required": needed}
