"""A headless Chromium that reaches nothing but this machine."""

import os
import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import sync_playwright

_NAMES = ("chromium", "chromium-browser", "google-chrome")
_PROGRAM = os.environ.get("SUPERBAG_BROWSER") or next(filter(None, map(shutil.which, _NAMES)), None)
_OFFLINE = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]

needs_browser = pytest.mark.skipif(_PROGRAM is None, reason="needs Chromium on PATH or in SUPERBAG_BROWSER")


@contextmanager
def open_page(width=1280):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=_PROGRAM, args=_OFFLINE)
        page = browser.new_page(viewport={"width": width, "height": 900})
        page.set_default_timeout(120_000)  # on a busy machine, MLflow's page takes its time
        yield page
        browser.close()
