"""Chromium or Chrome, driven by Playwright, which downloads no browser of its own.

`CHROME_BIN` names the program. Otherwise it is looked for on PATH and among a Mac's applications.
`python -m tests.support.browser` installs it where it is missing, and only `make` calls that.
"""

import os
import shutil
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

from kubepace.sandbox.prepare import install

QUIET = (
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
)
NAMES = ("chromium", "chromium-browser", "google-chrome", "google-chrome-stable")
MAC_NAMES = ("Google Chrome", "Chromium", "Microsoft Edge")


def find_chromium():
    if chosen := os.environ.get("CHROME_BIN"):
        assert shutil.which(chosen), f"CHROME_BIN is {chosen!r}, which is not a program"
        return shutil.which(chosen)
    on_a_mac = (
        f"{folder}/{name}.app/Contents/MacOS/{name}"
        for folder in ("/Applications", Path.home() / "Applications")
        for name in MAC_NAMES
    )
    return next(filter(None, map(shutil.which, (*NAMES, *on_a_mac))), None)


@contextmanager
def chromium():
    path = find_chromium()
    if not path and sys.platform != "linux":
        pytest.skip("needs Chrome: install it, or name its program in CHROME_BIN")
    assert path, (
        "The status page's tests need Chromium: apt-get install chromium, or set CHROME_BIN"
    )
    with sync_playwright() as playwright:
        # Chromium will not start its sandbox as root.
        browser = playwright.chromium.launch(
            executable_path=path, args=QUIET, chromium_sandbox=os.geteuid() != 0
        )
        try:
            yield browser
        finally:
            browser.close()


if __name__ == "__main__" and not find_chromium() and shutil.which("apt-get"):
    print("The status page's tests need: chromium", flush=True)
    install(["chromium", "fonts-liberation"])
