"""A user's visits to real workers, in Chromium."""

import json
import re
import signal
import time
from collections import Counter

import numpy as np
import pytest
from confluent_kafka import Producer
from playwright.sync_api import expect

from tests.pictures.embeddings import embeddings, mixed_share
from tests.pipeline.web.view.stage import middle_of, open_page, painted, proxy
from tests.pipeline.workers import Output, Workers
from tests.support import call, eventually

pytestmark = pytest.mark.system("chromium")

FAULTS = {"Fiji": (-18, 180, 3000), "Alaska": (61, -150, 2000), "Chile": (-30, -71, 1000)}
SUBJECTS = "card pin limit fee refund parcel courier address label box login password".split()  # noqa: SIM905
TOKEN = "пароль’s"  # noqa: RUF001


def send(connection, app, records):
    with Producer(connection.confluent()) as producer:
        for key, value in records:
            producer.produce(f"{app}-points", value and json.dumps(value), key)


def quakes():
    rng = np.random.default_rng(0)
    for place, (*centre, count) in FAULTS.items():
        for row, (lat, lon) in enumerate(rng.normal(centre, 1, (count, 2))):
            yield f"{place}-{row}", {"lat": lat, "lon": (lon + 180) % 360 - 180, "place": f"near {place}"}
    yield "..", {"lat": 10, "lon": 80, "place": "all alone"}


def shown_points(page):
    return int(page.inner_text("#caption").split()[0].replace(",", ""))


def turn_pages(page, section, length):
    """Two pages on and back, which must give the same rows again."""
    seen = []
    for number, turn in (0, "Older"), (1, "Older"), (2, "Newer"), (1, "Newer"), (0, None):
        place = f"^{number * length + 1}–{(number + 1) * length} of "  # noqa: RUF001
        expect(page.locator(f"{section} .place")).to_have_text(re.compile(place))
        seen.append(page.locator(f"{section} .id").all_inner_texts())
        if turn:
            page.click(f"{section} >> text='{turn}'")
    assert seen == seen[::-1] and len({name for names in seen for name in names}) == 3 * length


def test_earthquakes_from_an_empty_app_to_a_stopped_worker(browser, connection, app):
    options = "--features", "lat,lon", "--metric", "haversine", "--keep", "place", "--shards", "2"
    with Workers(connection.broker, app, *options, forked=True) as workers:
        worker = workers.start().wait_ready()
        with open_page(browser, worker.url + "/") as page:
            send(connection, app, [("bad", {"lat": 120, "lon": 0})])
            expect(page.locator("#empty")).to_contain_text(f"send FILE --broker {connection.broker} --app {app}")
            expect(page.locator("#rejects")).to_contain_text("the latitude is outside -90 to 90")

            send(connection, app, quakes())
            expect(page.locator("#point-count")).to_have_text("6,001")
            expect(page.locator("#clusters .text")).to_have_text([f"near {place}" for place in FAULTS])
            expect(page.locator("#caption")).to_contain_text("4,000 points shown")
            expect(page.locator("#credit")).to_have_text("Made with Natural Earth")
            for theme, land in ("dark", "#1e2734"), ("light", "#fdfcf8"):
                page.emulate_media(color_scheme=theme)
                # The view is of the Pacific, so most of it is sea.
                eventually(lambda: 0.1 < painted(page, "#ground", land)["share"] < 0.35)  # noqa: B023

            page.click("#clusters a:has-text('near Fiji')")
            expect(page.locator(".facts")).to_contain_text(" km")
            expect(page.locator("#breakdown li")).to_have_text([re.compile("near Fiji[0-9,]+100%")])
            turn_pages(page, "#members", 25)

            # The whole picture has 2,000 of these, on both sides of the date line.
            page.click("#locate")
            eventually(lambda: 2980 < shown_points(page) <= 3000)
            colour = page.locator("h2 .swatch").evaluate("swatch => swatch.style.background")
            before, (x, y) = painted(page, "#plot", colour)["across"], middle_of(page.locator("#frame"))
            page.mouse.move(x + 300, y)
            page.mouse.down()
            page.mouse.move(x + 200, y)
            page.mouse.up()
            eventually(lambda: painted(page, "#plot", colour)["across"] == pytest.approx(before - 100, abs=15))
            page.click("#reset")
            eventually(lambda: shown_points(page) >= 4000)

            page.click("nav >> text=Outliers")
            page.click("#panel li:first-child:has-text('all alone') a")
            expect(page.locator(".facts")).to_contain_text("lat 10 lon 80")
            send(connection, app, [("..", None)])
            expect(page.locator("#panel")).to_have_text("No live point has this id.")

            expect(page.locator("#status")).to_have_text("live")
            worker.send_signal(signal.SIGSTOP)
            expect(page.locator("#status")).to_have_text("not live")
            expect(page.locator("#rate")).to_have_text("–")  # noqa: RUF001
            worker.send_signal(signal.SIGCONT)


def ticket_text(row, topic):
    return f"Hello, I have a long question about my {SUBJECTS[topic]}." + " I live in Ridgecrest, Cañon Road." * (
        row < 7
    )


def test_tickets_through_a_proxy_over_two_workers_with_a_token(browser, connection, app):
    vectors, topics = embeddings(12, 1800, dimensions=48)
    tickets = [
        (
            f"ticket-{row}",
            {"vector": vector.tolist(), "text": ticket_text(row, topic), "plan": ["free", "pro"][row % 2]},
        )
        for row, (vector, topic) in enumerate(zip(vectors, topics, strict=True))
    ]
    options = "--features", "vector", "--dimensions", "48", "--metric", "cosine", "--text", "text"
    options += "--keep", "text,plan", "--shards", "2", "--http-token", TOKEN
    with Workers(connection.broker, app, *options, forked=True) as workers:
        pair = [workers.start() for _ in range(2)]
        eventually(lambda: [len(worker.wait_ready().series("shard_points")) for worker in pair] == [1, 1])
        send(connection, app, [ticket for ticket, topic in zip(tickets, topics, strict=True) if topic])
        with Output(connection, app) as output:
            output.settle(1650, quiet=0.2)

        def frame(worker):
            answer = call(worker.url, "/view/plot", Authorization=f"Bearer {TOKEN}".encode()).json()
            assert answer.get("answered") == 2, answer  # a busy broker gives a 503, and a client asks again
            return answer

        # A worker that first looks after a topic has begun must go on from the other's layout.
        before = {cluster: place for cluster, *place, _ in eventually(lambda: frame(pair[0]))["islands"]}
        send(connection, app, [ticket for ticket, topic in zip(tickets, topics, strict=True) if not topic])
        with Output(connection, app) as output:
            output.settle(1800, quiet=0.2)
        after = eventually(lambda: frame(pair[1]))
        moves = [np.hypot(*np.subtract(place, before[one])) for one, *place, _ in after["islands"] if one in before]
        assert len(after["islands"]) > len(moves) >= 11 and np.median(moves) < 0.1
        _, labels, *places = map(np.array, zip(*after["points"], strict=True))
        assert len(labels) == 1800 and mixed_share(np.transpose(places), labels) < 0.05

        cluster = output.labels["ticket-0"]["cluster"]
        with proxy([worker.url for worker in pair]) as url, open_page(browser, f"{url}#cluster={cluster}") as page:
            page.fill("#token", "wrong’")  # noqa: RUF001
            page.click("#login button")
            expect(page.locator("#status")).to_have_text("wrong token")
            page.reload()
            page.fill("#token", TOKEN)
            page.click("#login button")
            expect(page.locator("#typical li").first).to_contain_text(f"text {ticket_text(99, topics[0])}")
            expect(page.locator(".facts")).to_contain_text("in cosine distance")
            expect(page.locator("#history")).to_contain_text(f"cluster {cluster}")

            page.fill("#name", "<b>Lost</b> cards")
            page.click("#rename button")
            expect(page.locator("#titles .named")).to_have_text("<b>Lost</b> cards")
            page.reload()
            page.fill("#search", "lost")
            expect(page.locator("#clusters strong")).to_have_text(["<b>Lost</b> cards"])
            page.fill("#search", "ticket-0")
            page.click("#panel-head .row")
            expect(page.locator(".facts a")).to_have_text(f"<b>Lost</b> cards (cluster {cluster})")
            explore(page, output.labels, [SUBJECTS[topic] for topic in topics])
            correct(page, cluster, next(one for one in labels.tolist() if one not in (cluster, -1)))
            expect(page.locator("#status")).to_have_text("live")

        pair[1].send_signal(signal.SIGSTOP)
        time.sleep(0.4)  # while answers are shared
        overview = call(pair[0].url, "/view/overview", Authorization=f"Bearer {TOKEN}".encode()).json()
        assert overview["trouble"] == "1 of 2 shards did not answer"


def explore(page, labels, subjects):
    """Searches, charts and themes."""
    page.fill("#search", "CANON ridgecrest")
    wanted = Counter(labels[f"ticket-{row}"]["cluster"] for row in range(7))
    expect(page.locator("#clusters .match small")).to_have_text(
        [re.compile(f"in {n} ") for _, n in wanted.most_common()]
    )
    expect(page.locator("#clusters mark")).to_have_text(["Ridgecrest", "Cañon"] * len(wanted))
    cluster = labels["ticket-0"]["cluster"]
    page.click(f"#clusters [data-cluster='{cluster}']")
    expect(page.locator("#matches li")).to_have_count(wanted[cluster])
    expect(page.locator("#title")).to_contain_text(subjects[0])
    expect(page.locator("#arrivals")).to_contain_text("150 points; the tallest bar has")
    expect(page.locator("#breakdown .what")).to_have_text([re.compile("free|pro")] * 2)
    page.click("#arrivals >> text=weeks")
    expect(page.locator("#arrivals")).to_contain_text("in a week")

    page.click("nav >> text=Clusters")
    page.click(".columns >> text=Rise")
    expect(page.locator(".columns [aria-current=true]")).to_have_text("Rise")
    expect(page.locator("#clusters .spark")).to_have_count(12)
    rises = [float(rise[1:]) for rise in page.locator("#clusters .rise").all_inner_texts()]
    assert rises == sorted(rises, reverse=True)

    page.click("nav >> text=Themes")
    page.click("#themes .row")
    expect(page.locator("#arrivals figure")).to_be_visible()
    page.fill("#name", "<i>Money</i>")
    page.click("#rename button")
    expect(
        page.locator("#titles .theme:text-is('<i>Money</i>'), #titles .theme :text-is('<i>Money</i>')")
    ).to_be_visible()
    page.click("#parts .row")
    expect(page.locator(".facts a")).to_have_text("<i>Money</i>")


def correct(page, named, other):
    """Each kind of correction, and an undo."""

    def visit(address):
        page.evaluate("address => location.hash = address", address)

    count = page.locator("#cluster-count")
    visit("list=clusters")
    for cluster in named, other:
        page.click(f"#clusters .tickbox[data-id='{cluster}']")
    page.click("text=Merge 2 clusters")
    expect(count).to_have_text("11")
    page.click("nav >> text=Ended")
    page.click(f"#ended .row[href='#cluster={other}']")
    expect(page.locator("#fate")).to_contain_text(f"merged into <b>Lost</b> cards (cluster {named})")
    page.click("#corrections >> text=Undo")
    expect(count).to_have_text("12")
    expect(page.locator("#history li").first).to_contain_text("parted again from <b>Lost</b> cards")

    visit("point=ticket-0")
    page.click("#panel-head >> text=Move")
    page.click(f"#clusters .tickbox[data-id='{other}']")
    page.click(f"text=Move 1 point to cluster {other}")
    expect(page.locator("#outcome")).to_contain_text("is saved")
    visit("point=ticket-0")
    expect(page.locator(".facts a")).to_contain_text(f"(cluster {other})")

    visit(f"cluster={named}")
    page.click("#panel-head >> text=Split")
    expect(count).to_have_text("13")
    page.click("nav >> text=Corrections")
    expect(page.locator("#panel li")).to_contain_text(["Split <b>Lost</b> cards", "Move ticket-0 to"])
