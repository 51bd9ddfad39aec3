"""The report in a real browser, against the regions bag and the traffic that went in."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect, sync_playwright

from conformal_ros import agent_name, read_regions
from conformal_ros.cli import main
from conformal_ros.core.data.arrays import prediction_columns
from support import needs, wire
from support.plans import plan
from support.streams import LEADS, RATE, crowd

TOPIC, MARKUP = "/<b>objects</b>", "=<img src=x>"
CARS, SWERVE, UTM = 24, 20, 5e5 + 4e6j  # the first swerves so many seconds in
SHAPES = "shapes => shapes.map(s => [s.tagName, s.getAttribute('transform'), s.getBBox().width])"


@pytest.fixture(scope="module")
def traffic():
    traffic = crowd(30, CARS + 2, labels=[1] * CARS + [7] * 2, speed=3)
    traffic.places[SWERVE * RATE :, 0] += 4j * np.arange(10 * RATE) / RATE
    traffic.places += UTM
    return traffic


@pytest.fixture(scope="module")
def out(traffic, tmp_path_factory):
    folder, messages, times = tmp_path_factory.mktemp("report"), [], np.append(0, LEADS)
    for n in range(0, len(traffic.ids), 2):
        (ids, *arrays), details = traffic.arrays(n)
        columns = prediction_columns([MARKUP, *ids[1:]], *arrays, **details)
        path = traffic.places[n, 0] + 9 - times  # the ego drives at the first car
        messages.append((TOPIC, wire.CLOUD, wire.cloud(100 + n / RATE, columns, "map")))
        messages.append(("/plan", wire.PATH, plan(wire.PATH, 100 + n / RATE, path, times)))
    bag = wire.write_bag(folder / "<i>bag", messages)
    options = "-phorizon:=3", "-pplan_topic:=/plan", "--skip=8", "--scene=5@112", "--scene=nobody"
    assert main(["replay", str(bag), "--out", str(folder / "out"), *options]) == 0
    return folder / "out"


@pytest.fixture(scope="module")
def browser():
    program = needs.program("chromium", "chromium-browser", "google-chrome")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=program, args=["--host-resolver-rules=MAP * ~NOTFOUND"]
        )


@pytest.fixture
def page(browser, out):
    page, errors, requests = browser.new_page(viewport={"width": 1366, "height": 768}), [], []
    page.on("pageerror", lambda error: errors.append(error))
    page.on("request", lambda request: requests.append(request.url))
    page.goto((out / "report.html").as_uri())
    page.wait_for_selector("#view .pinned")
    yield page
    page.close()
    assert errors == []
    assert [url for url in requests if not url.startswith("data:")] == [page.url]


def drawn(page, selector):
    """Of each shape: its centre as x + iy, its yaw in degrees, and its length."""
    shapes = page.eval_on_selector_all(f"#view {selector}", SHAPES)
    x, y, yaw = np.array([re.findall(r"-?[\d.]+", s[1]) for s in shapes], float).T
    return x - 1j * y, -yaw, np.array([s[2] for s in shapes])


def published(out, stamp, name):
    tables = (read_regions(wire.deserialize(r, wire.CLOUD)) for r in wire.read_bag(out / "regions"))
    rows = next(table.rows for table in tables if abs(table.stamp / 1e9 - stamp) < 1e-3)
    return rows[[agent_name(each) == name for each in rows["id"]]]


def test_a_miss_from_the_list_is_drawn_as_the_bag_has_it_at_any_time(page, out, traffic):
    miss = pd.read_csv(out / "misses.csv", dtype={"id": str}).iloc[2]
    page.click("#rows tr:nth-child(3)")
    expect(page.locator("#figures b")).to_have_text(f"{miss['class']} {miss['id']}")
    rows, origin = published(out, miss["stamp"], miss["id"]), complex(miss["x"], miss["y"])

    def assert_regions(selector, rows):
        (centres, yaws, lengths), later = drawn(page, selector), rows[rows["t"] > 0]
        assert centres + origin == pytest.approx(later["x"] + 1j * later["y"], abs=0.02, rel=0)
        assert yaws == pytest.approx(np.degrees(later["yaw"]), abs=0.01)
        assert lengths == pytest.approx(2 * later["half_length"], abs=0.02)

    assert_regions(".pinned .region", rows)
    assert f"{miss['metres_outside']:.1f}"[:-1] in page.inner_text("#figures p")
    page.fill("#time", str(int(page.input_value("#time")) + 10))  # ten messages on
    expect(page.locator("#clock")).to_have_text("+2.0 s")
    assert_regions(".pinned .due", rows[rows["t"] == 2])
    assert_regions(
        f".live[data-id='{miss['id']}'] .region", published(out, miss["stamp"] + 2, miss["id"])
    )
    places = traffic.places[round((miss["stamp"] + 2 - 100) * RATE)]
    bodies = drawn(page, ".body")[0] + origin
    assert len(bodies) == len(places)
    assert abs(bodies[:, None] - places).min(axis=0).max() < 0.02


def test_the_worst_miss_is_explained_beside_the_egos_plan(page):
    assert re.search(
        r"° to the left\. It was first outside after 0\.5 s", page.inner_text("#figures")
    )
    assert re.fullmatch(r"ego: \d+\.\d% contact", page.text_content("#view .plan text"))
    assert drawn(page, ".plan ellipse")[0] == pytest.approx([9], abs=0.02)


def test_it_plays_zooms_and_shows_whoever_is_clicked(page):
    def width():
        return float(page.get_attribute("#view", "viewBox").split()[2])

    before = width()
    for _ in range(4):
        page.click("#further")
    assert width() == pytest.approx(before * 1.5**4)
    page.click("#view .body[data-id='1']")
    expect(page.locator("#figures b")).to_have_text("car 1")
    page.click("#play")
    expect(page.locator("#clock")).to_have_text("+3.2 s", timeout=20_000)


def test_the_list_has_every_miss_and_sorts_and_filters_them(page, out):
    misses = pd.read_csv(out / "misses.csv", dtype={"id": str}).fillna("")

    def listed():
        return [int(t.strip("▶ ")) for t in page.locator("#rows td:first-child").all_inner_texts()]

    assert listed() == misses["miss"].tolist()
    page.click("[data-by=predictions]")
    assert (
        listed()
        == misses.sort_values("predictions", ascending=False, kind="stable")["miss"].tolist()
    )
    page.click("[data-by=miss]")
    page.select_option("#class", "car")
    page.select_option("#situation", "changing velocity")
    page.fill("#least", "0.125")
    wanted = misses[misses["situations"].str.contains("changing velocity")]
    wanted = wanted.query("`class` == 'car' and metres_outside >= 0.125")["miss"].tolist()
    assert listed() == wanted
    assert 0 < len(wanted) < len(misses)


def test_a_miss_without_a_scene_says_how_to_get_one_and_a_named_one_is_there(page, out):
    last = pd.read_csv(out / "misses.csv", dtype=str).iloc[-1]
    page.click("#rows tr:last-child")
    expect(page.locator("#figures code")).to_have_text(f"--scene='{last['id']}@{last['stamp']}'")
    expect(page.locator("#view")).to_be_hidden()
    page.click("#moments >> text=5@112")
    expect(page.locator("#figures")).to_contain_text("predicted, at 112.00")
    assert "--scene nobody: no agent has that id" in page.inner_text("body")


def test_names_stay_text_and_the_page_fits_a_laptop(page, out):
    page.eval_on_selector_all("details", "all => all.forEach(each => each.open = true)")
    text, summary = page.inner_text("body"), json.loads((out / "summary.json").read_text())
    for words in (f"car {MARKUP}", "<i>bag", TOPIC, *summary["verdict"]["details"]):
        assert words in text
    assert page.locator("img:not([src^='data:']), i").count() == 0
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 500)")
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    assert page.locator("h2").first.bounding_box()["y"] < 768
    assert f",'{MARKUP}," in (out / "misses.csv").read_text()  # and no formula in a spreadsheet
