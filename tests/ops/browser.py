"""Headless Chromium, kept off the network."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

_QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@contextmanager
def open_page(url, **options):
    """The page at `url`. Fails if a script throws, or if anything is fetched from elsewhere."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=_QUIET)
        page = browser.new_page(viewport={"width": 1360, "height": 820}, **options)
        faults, fetched = [], []
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda line: line.type == "error" and "401" not in line.text and faults.append(line.text))
        page.on("request", lambda request: fetched.append(request.url))
        page.goto(url)
        yield page
        browser.close()
    assert faults == []
    assert [address for address in fetched if not address.startswith(url)] == []


def painted_columns(page):
    """For each cluster in the table, the mean x of the plot's pixels that have its colour; None if there are none."""
    return page.evaluate(
        """() => {
            const plot = document.getElementById("plot");
            const { data } = plot.getContext("2d").getImageData(0, 0, plot.width, plot.height);
            return Object.fromEntries([...document.querySelectorAll("#clusters .swatch")].map((swatch) => {
                const colour = getComputedStyle(swatch).backgroundColor.match(/\\d+/g).map(Number);
                const columns = [];
                for (let at = 0; at < data.length; at += 4) {
                    const same = colour.every((part, channel) => Math.abs(part - data[at + channel]) < 4);
                    if (same && data[at + 3] > 200) columns.push((at / 4) % plot.width);
                }
                const mean = columns.reduce((sum, x) => sum + x, 0) / columns.length;
                return [swatch.parentNode.textContent, columns.length > 100 ? mean : null];
            }));
        }"""
    )
