import shutil

import pytest
from playwright.sync_api import sync_playwright

from tests.pipeline.web.view.stage import QUIET


@pytest.fixture(scope="module")
def browser():
    """For one module only, as Playwright keeps an event loop running in this thread."""
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)
