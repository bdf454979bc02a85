"""Headless Chromium, kept off the network."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

_QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]

expect.set_options(timeout=30_000)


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


def painted_places(page):
    """For each cluster in the table, the mean position of the plot's pixels that have its colour, or None."""
    return page.evaluate(
        """() => {
            const plot = document.getElementById("plot");
            const { data } = plot.getContext("2d").getImageData(0, 0, plot.width, plot.height);
            return [...document.querySelectorAll("#clusters .swatch")].map((swatch) => {
                const colour = getComputedStyle(swatch).backgroundColor.match(/\\d+/g).map(Number);
                let [count, x, y] = [0, 0, 0];
                for (let pixel = 0; pixel < data.length / 4; pixel++) {
                    if (!colour.every((part, channel) => Math.abs(part - data[4 * pixel + channel]) < 4)) continue;
                    [count, x, y] = [count + 1, x + (pixel % plot.width), y + pixel / plot.width];
                }
                return count > 200 ? [x / count, y / count] : null;
            });
        }"""
    )
