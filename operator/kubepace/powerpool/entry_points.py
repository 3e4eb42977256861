"""The loading of power drivers and resource managers, whose libraries are optional.

A class is imported on first use. A failure is returned as text, so that it is cached too.
"""

import logging
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import Any

from kubepace.plugins import POWER_DRIVERS, PowerDriver

logger = logging.getLogger(__name__)

BUILT_IN_DRIVERS = {
    "ipmi": f"{__package__}.drivers.ipmi:IpmiDriver",
    "redfish": f"{__package__}.drivers.redfish:RedfishDriver",
}


@cache
def load_built_in(name: str) -> type[PowerDriver] | str:
    """Returns the driver, or why there is none."""
    try:
        driver: type[PowerDriver] = EntryPoint(name, BUILT_IN_DRIVERS[name], POWER_DRIVERS).load()
    except ImportError as error:
        library = (error.name or "a library").partition(".")[0]
        return f"The {name} driver needs {library}: pip install 'kubepace[power]'"
    return driver


@cache
def load_plugin(group: str, name: str) -> type[Any] | str:
    """Returns the class that a package has registered in an entry point group, or why not."""
    installed, what = entry_points(group=group), group.partition(".")[2].replace("_", " ")[:-1]
    if name not in installed.names:
        others = ", ".join(sorted(installed.names)) or "none"
        return f"No installed package registers the {what} {name!r} (installed: {others})"
    try:
        loaded: type[Any] = installed[name].load()
    except Exception as error:
        logger.exception("The %s %s cannot be loaded", what, name)
        return f"The {what} {name!r} cannot be loaded ({type(error).__name__}); see the log"
    return loaded
