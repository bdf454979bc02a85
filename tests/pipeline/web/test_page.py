"""The live view's page, on made-up data. test_service.py shows it real workers."""

import numpy as np
import pytest
from playwright.sync_api import expect

from streamproc.engine.texts import Texts
from streamproc.pipeline.web.protocol import ShardSample
from tests.pipeline.web.browser import open_page
from tests.pipeline.web.support import StandIn, Writer

pytestmark = pytest.mark.system("chromium")

MARKUP = "<b id='made'>bold</b>"


def test_the_page_asks_for_the_token_and_shows_users_text_as_text(serve_data, connection, app):
    sample = ShardSample(Texts.from_strings([MARKUP, "far"]), np.array([[5, 5], [1e30, 1e30]]), np.int32([3, -1]))
    url, writer = serve_data(StandIn(shards={0: sample}), token="sesame"), Writer(connection, app)
    members = {"exemplars": [MARKUP, "constructor"], "fields": {MARKUP: {"text": "<i>kept</i>"}}}
    writer.commit("clusters", [("3", {"cluster": 3, "size": 1234, "centroid": [5, 5], "radius": 0, **members})])
    writer.commit(
        "events", [("3", {"type": "merged", "cluster": 3, "parents": [1, 3], "model": 1, "time": 0, "size": 9})]
    )
    totals = {"model": 1, "points": 2, "clusters": 1, "outliers": 1, "advice": [MARKUP]}
    writer.commit("metrics", [("merge", totals | {"intake": {"upserts": 1502, "expired": 1200, "overtaken": 300}})])

    with open_page(url) as page:
        for token, status in (("wrong", "wrong token"), ("sesame", "live")):
            expect(page.locator("#clusters tr")).to_have_count(0)
            page.fill("#token", token)
            page.click("#login button")
            expect(page.locator("#status")).to_have_text(status)
        cells = ["3", "1,234", "0", "5, 5", f"{MARKUP} (<i>kept</i>), constructor"]
        expect(page.locator("#clusters td")).to_have_text(cells)
        expect(page.locator("#events li")).to_contain_text("Cluster 3 took in 1,")
        expect(page.locator("#advice")).to_have_text(MARKUP)
        expect(page.locator("#outlier-share")).to_have_text("50.0%")
        expect(page.locator("#dropped dd")).to_have_text("1,500 1,200 expired, 300 overtaken", use_inner_text=True)

        # The far outlier does not move the view: the cluster's one point is in the middle of the axes.
        box = page.locator("#plot").bounding_box()
        page.mouse.move(box["x"] + box["width"] / 2 + 22, box["y"] + box["height"] / 2 - 8)
        expect(page.locator("#tip")).to_have_text(f"{MARKUP} · cluster 3")
        assert page.locator("b, i").count() == 0
