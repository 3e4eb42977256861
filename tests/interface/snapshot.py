"""The public interface as text, and which changes to it break a user.

An interface maps each public name to its traits. See docs/compatibility.md.
"""

import json
import re
from pathlib import Path

FOLDER = Path(__file__).with_name("public")
HEADER = "# `make generate` adds to this. See docs/compatibility.md before you change a line.\n"
GAP = "  "
TOP = "(top)"
CHANGELOG = Path(__file__).parents[2] / "CHANGELOG.md"

LOWER_BOUNDS = {"minimum", "minLength", "minItems", "minProperties"}
UPPER_BOUNDS = {"maximum", "maxLength", "maxItems", "maxProperties"}
# No program can tell whether another pattern is a looser one, so these may only stay or go.
DEMANDS = {
    "required",
    "closed",
    "pattern",
    "uniqueItems",
    "exclusiveMinimum",
    "exclusiveMaximum",
    "dependencies",
}
OFFERS = {"open", "repeatable", "variable"}
GROWING_LISTS = {"aliases", "categories", "selectable", "bases"}


class BrokenPromiseError(Exception):
    pass


def dump(interface):
    def line(name):
        traits = sorted(interface[name].items())
        return GAP.join([name, *(f"{key}={json.dumps(v, sort_keys=True)}" for key, v in traits)])

    return HEADER + "".join(f"{line(name)}\n" for name in sorted(interface))


def load(text):
    interface = {}
    for line in text.splitlines():
        if line and not line.startswith("#"):
            name, _, rest = line.partition(GAP)
            traits = interface[name] = {}
            while rest:
                key, _, rest = rest.partition("=")
                traits[key], end = json.JSONDecoder().raw_decode(rest)
                rest = rest[end:].lstrip()
    return interface


def breaks(old, new):
    """Each name with which what worked with `old` may fail with `new`, and how, in words."""
    found = [(name, f"{name} is gone") for name in old.keys() - new.keys()]
    for name in new.keys() - old.keys():
        # What a new part requires binds only those who use that part.
        whole = re.sub(r"[. ]?[^. ]*$", "", name, count=1) or TOP
        if new[name].get("required") and whole in old:
            found.append((name, f"{name} is new and required"))
    for name in old.keys() & new.keys():
        for trait in old[name].keys() | new[name].keys():
            if not _is_kept(trait, old[name], new[name]):
                was, now = (_said(each[name], trait) for each in (old, new))
                found.append((name, f"{name}: {trait} was {was} and is {now}"))
    return sorted(found)


def _said(traits, trait):
    return json.dumps(traits[trait]) if trait in traits else "absent"


def _is_kept(trait, old, new):
    was, now = old.get(trait), new.get(trait)
    if was == now:
        return True
    if trait in LOWER_BOUNDS:
        return now is None or (was is not None and now < was)
    if trait in UPPER_BOUNDS:
        return now is None or (was is not None and now > was)
    if trait == "enum":
        return now is None or (was is not None and set(was) <= set(now))
    if trait == "rules":
        return set(now or ()) <= set(was or ())
    if trait in GROWING_LISTS:
        return set(was or ()) <= set(now or ())
    if trait == "default":
        return was is None and old.get("required", False)
    return (trait in DEMANDS and now is None) or (trait in OFFERS and was is None)


def has_upgrade_step(name, changelog):
    """Whether the coming release's upgrade steps quote the name, or what it is a field of."""
    unreleased = changelog.partition("\n## Unreleased\n")[2].partition("\n## ")[0]
    steps = unreleased.partition("\n### Upgrade steps\n")[2].partition("\n### ")[0]
    return any(
        name == quoted or ("/" in quoted and name.startswith((f"{quoted}.", f"{quoted}[]")))
        for quoted in re.findall("`([^`]+)`", steps)
    )


def check(file, interface):
    """Whether the file holds the interface. A break with no upgrade step raises an error."""
    promised = load(file.read_text()) if file.exists() else {}
    present = load(dump(interface))
    changelog = CHANGELOG.read_text()
    found = breaks(promised, present)
    if broken := [how for name, how in found if not has_upgrade_step(name, changelog)]:
        raise BrokenPromiseError(
            f"This breaks what {file.name} promises. If users gain by it, quote each name in an"
            " upgrade step in CHANGELOG.md (see docs/compatibility.md):\n  " + "\n  ".join(broken)
        )
    return promised == present


def extend(file, interface):
    if not check(file, interface):
        file.parent.mkdir(exist_ok=True)
        file.write_text(dump(interface))
