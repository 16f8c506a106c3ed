"""Reports and notebook views in headless Chromium, as pages on disk."""

import shutil
import warnings
from io import BytesIO
from itertools import combinations

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from PIL import Image

import bayesembed as be
from bayesembed.plots.point_map import PointMap
from bayesembed.plots.report import Section, render_fragment, render_page

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--no-first-run"]
pytestmark = [
    pytest.mark.system,
    pytest.mark.skipif(not CHROMIUM, reason="There is no `chromium` on the PATH. On Debian: apt-get install chromium"),
]


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=CHROMIUM, args=FLAGS) as browser:
        yield browser


@pytest.fixture
def complaints():
    """Messages on the console, errors, dialogs and requests. A test must leave none."""
    heard = []
    yield heard
    assert heard == []


@pytest.fixture
def show(browser, tmp_path, complaints):
    def show(html, **options):
        path = tmp_path / f"{len(browser.contexts)}.html"
        path.write_text(html if html.startswith("<!") else f"<!DOCTYPE html><meta charset=utf-8>{html}", "utf-8")
        page = browser.new_page(viewport={"width": 1000, "height": 1100}, **options)
        for event in ("console", "pageerror", "dialog", "requestfinished"):
            page.on(event, lambda what: getattr(what, "url", "") == path.as_uri() or complaints.append(what))
        page.on("requestfailed", lambda request: complaints.append(request))
        page.goto(path.as_uri())
        return settled(page) if options.get("java_script_enabled", True) else page

    yield show
    for context in browser.contexts:
        context.close()


def settled(page):
    page.evaluate("async () => { for (let frame = 0; frame < 3; frame++) await new Promise(requestAnimationFrame); }")
    return page


def labels(page):
    """The box of each name on the map."""
    boxes = "nodes => nodes.map((node) => [node.textContent, node.getBoundingClientRect().toJSON()])"
    return dict(settled(page).locator(".label").evaluate_all(boxes))


def card(page):
    box = settled(page).locator(".card:visible")
    facts = zip(box.locator("dt").all_text_contents(), box.locator("dd").all_text_contents(), strict=True)
    return {"name": box.locator(".title").text_content(), **dict(facts)} if box.count() else None


def choose(page, query):
    page.locator("input").fill(query)
    page.keyboard.press("Enter")
    return card(page)


def centre(page):
    box = page.locator(".overlay").first.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def page_of(point_map, render=render_page):
    return render("Title", "Fine.", True, [Section("", point_map=point_map)])


@pytest.fixture(scope="module")
def star():
    """A hub in the middle, whose region runs from the lower left to the upper right."""
    places = {"hub": (0, 0), "José": (-9, 0), "JOSEPH": (9, 0), "San Jose": (0, 9), "Łódź Straße": (0, -9)}
    points = pd.DataFrame(places, ["mean_0", "mean_1"]).T.assign(sd_0=2.0, sd_1=2.0, corr=0.9)
    values = pd.DataFrame({"score": [0.12345, 1, 2, 3, 4], "town": ["Oslo", "Lima", "Rome", None, "Bern"]})
    team = pd.Series(list("aabbb"), name="team")
    return PointMap(points, values, links=np.array([(0, 1), (2, 0)]), directed=True, color=team)


@pytest.fixture(scope="module")
def odd_fit(quick_fit, odd_labels):
    graph = nx.relabel_nodes(nx.barbell_graph(5, 0), dict(enumerate(odd_labels)))
    nx.set_node_attributes(graph, odd_labels[0], odd_labels[2])
    return quick_fit(graph)


@pytest.fixture(scope="module")
def odd_view(odd_fit):
    with warnings.catch_warnings(action="error"):  # as of glyphs that matplotlib lacks
        return odd_fit._repr_html_()


def test_a_search_ignores_case_and_accents_and_lists_the_best_first(show, star):
    page = show(page_of(star))
    expected = {"jose": ["José", "JOSEPH", "San Jose"], "LODZ STRASSE": ["Łódź Straße"], "rómé": ["JOSEPH"], ".*": []}
    for query, names in expected.items():
        page.locator("input").fill(query)
        assert page.locator(".option .name").all_text_contents() == names
        assert page.get_by_role("status").text_content().startswith(f"{len(names)} match")
        assert set(labels(page)) == set(names or star.points.index)


def test_the_keyboard_alone_searches_chooses_and_moves(show, star):
    page = show(page_of(star))
    page.keyboard.press("Tab")
    page.keyboard.type("jos")
    for key in ("ArrowDown", "ArrowDown", "ArrowUp", "Enter"):
        page.keyboard.press(key)
    assert card(page)["name"] == "JOSEPH"
    page.keyboard.press("Escape")
    assert card(page) is None
    before = labels(page)["hub"]["x"]
    page.locator(".overlay").press("ArrowLeft")
    assert labels(page)["hub"]["x"] > before + 50


def test_hovering_shows_the_values_the_region_and_the_neighbours(show, star):
    page = show(page_of(star))
    page.mouse.move(*centre(page))
    assert card(page) == {
        "name": "hub",
        "team": "a",
        "score": "0.123",
        "town": "Oslo",
        "position": "0, 0",
        "90% region": "±4.29, ±4.29",
        "sends to": "José",
        "receives from": "JOSEPH",
    }
    shot, (x, y) = Image.open(BytesIO(page.screenshot())), centre(page)
    assert shot.getpixel((x + 50, y - 50))[0] < 240 < shot.getpixel((x + 50, y + 50))[0]
    page.mouse.move(0, 0)
    assert card(page) is None
    page.mouse.click(*centre(page))
    page.locator(".card").get_by_role("button", name="JOSEPH").click()
    assert card(page)["town"] == "Rome"


def test_the_legend_picks_out_a_group(show, star):
    page = show(page_of(star))
    page.locator(".legend").get_by_role("button", name="a").click()
    assert set(labels(page)) == {"hub", "José"}


def test_the_wheel_scrolls_the_page_and_zooms_only_with_control(show, star):
    page = show(page_of(star, render_fragment) + "<div style='height: 3000px'></div>")

    def width():
        boxes = labels(page)
        return boxes["JOSEPH"]["x"] - boxes["José"]["x"]

    at_first, (x, y) = width(), centre(page)
    page.mouse.move(x + 30, y + 30)
    page.keyboard.down("Control")
    page.mouse.wheel(0, -100)
    page.keyboard.up("Control")
    assert width() > 1.3 * at_first
    assert page.evaluate("scrollY") == 0
    page.get_by_role("button", name="Reset").click()
    page.mouse.move(x + 30, y + 30)
    page.mouse.down()
    page.mouse.move(x + 70, y + 30)
    page.mouse.up()
    assert labels(page)["hub"]["x"] == pytest.approx(x + 48, abs=1)
    page.mouse.wheel(0, 100)
    page.wait_for_function("scrollY > 0")
    assert width() == pytest.approx(at_first, abs=0.1)


def test_names_of_thousands_never_overlap_and_appear_on_zooming(show, make_points):
    links = np.random.default_rng(0).integers(5000, size=(25_000, 2))
    page, seen = show(page_of(PointMap(make_points(5000), links=links), render_fragment)), set()
    for _ in range(6):
        boxes = labels(page)
        assert len(set(boxes) - seen) >= 5
        for a, b in combinations(boxes.values(), 2):
            assert (
                max(a["left"] - b["right"], b["left"] - a["right"], a["top"] - b["bottom"], b["top"] - a["bottom"]) >= 0
            )
        seen |= set(boxes)
        page.get_by_role("button", name="Zoom in").click()
    assert choose(page, "node 4999")["name"] == "node 4999"
    assert "node 4999" in labels(page)


def test_a_capped_map_says_what_a_search_cannot_find(show, make_points):
    page = show(page_of(PointMap(make_points(6000), links=np.zeros((0, 2), int)), render_fragment))
    assert choose(page, "node 5999") is None
    assert page.get_by_role("status").text_content() == "0 matches among the 5,000 shown"
    assert "other 1,000 are left out" in page.locator(".notes").text_content()


def test_a_thing_is_followed_across_frames(show):
    points = pd.DataFrame({"mean_0": [0, 1, 2, 3.0], "mean_1": [0, 1, 2, 3.0]}, ["a", "gone", "a", "b"])
    page = show(page_of(PointMap(points, frame=pd.Series([2001, 2001, 2002, 2002], name="year"), timed=True)))
    assert choose(page, "a")["position"] == "2, 2"
    page.get_by_label("year").select_option("2001")
    assert card(page) == {"name": "a", "position": "0, 0", "nearest": "gone"}
    assert choose(page, "b")["name"] == "b"
    assert page.locator("select").input_value() == "2002"


@pytest.mark.parametrize("form", ["report", "notebook"])
def test_odd_labels_stay_text(show, odd_fit, odd_view, odd_labels, tmp_path, form):
    checked = odd_fit.check({label: lambda network: network.n_ties for label in odd_labels}, n=3)
    report = form == "report" and odd_fit.report(tmp_path / "report.html", attributes=odd_labels[2]).read_text("utf-8")
    page = show(report or odd_view + checked._repr_html_())
    assert set(odd_labels) >= set(labels(page)) > set()
    for label in odd_labels:
        shown = choose(page, label)
        assert (shown["name"], shown.get(odd_labels[2])) == (label, odd_labels[0] if report else None)
        assert report or label in page.get_by_role("rowheader").all_text_contents()
    assert page.evaluate("window.hacked") is None
    assert page.locator("img:not([src^='data:'])").count() == 0
    assert page.evaluate("document.querySelectorAll('body > :not(main, .tex2jax_ignore.mathjax_ignore)').length") == 0


def test_a_report_lets_nothing_else_load_or_run(show, star, tmp_path, complaints):
    (tmp_path / "other.js").write_text("window.hacked = 1")
    intruders = "<script src='other.js'></script><script>window.hacked = 1</script><img src='other.png'>"
    page = show(page_of(star).replace("</main>", f"{intruders}</main>"))
    assert page.evaluate("window.hacked") is None
    assert "hub" in labels(page)
    assert sum("Content Security Policy" in getattr(each, "text", "") for each in complaints) == 3
    complaints.clear()


def test_views_in_one_page_keep_to_themselves(show, star, odd_view):
    page = show("<style>.label, .card { display: none } input { width: 0 }</style><button>Theirs</button>")
    names = "[...Object.keys(window), ...[...document.querySelectorAll('[id]')].map((node) => node.id)]"
    before, theirs = set(page.evaluate(names)), page.get_by_text("Theirs").bounding_box()
    page.evaluate("document.addEventListener('keydown', () => (window.command = 1))")  # as a notebook's shortcuts do
    # JupyterLab runs a script's copy in its place, VS Code at the output's end, and the classic notebook in the head.
    insert = """([html, place]) => {
        const output = Object.assign(document.createElement("div"), { className: "output", innerHTML: html });
        const old = document.body.appendChild(output).querySelector("script");
        const copy = Object.assign(document.createElement("script"), { text: old.text });
        if (place === "same") old.replaceWith(copy);
        else (place === "end" ? output : document.head).appendChild(copy).remove();
    }"""
    for html, place in zip([*2 * [page_of(star, render_fragment)], odd_view], ["same", "end", "head"], strict=True):
        page.evaluate(insert, [html, place])
    page.locator("input").nth(1).press_sequentially("hub\n")
    outputs = settled(page).locator(".output").all()
    assert [output.locator(".card:visible").count() for output in outputs] == [0, 1, 0]
    assert all(output.locator(".label:visible").count() for output in outputs)
    assert set(page.evaluate(names)) - before == set()
    assert page.get_by_text("Theirs").bounding_box()["width"] == theirs["width"]


def test_the_still_picture_shows_without_scripts_or_on_request(show, odd_view):
    assert show(odd_view, java_script_enabled=False).locator("img").is_visible()
    page = show(odd_view)
    assert not page.locator("img").is_visible()
    page.get_by_role("button", name="still picture").click()
    assert page.locator("img").is_visible()
    assert not page.locator(".stage").is_visible()


def test_the_map_is_sharp_and_follows_the_theme(show, star):
    page = show(page_of(star, render_fragment), device_scale_factor=2)
    assert page.locator("canvas").evaluate_all("all => all.map((c) => c.width / c.clientWidth)") == [2, 2]
    stage, paper = page.locator(".stage"), "node => getComputedStyle(node).backgroundColor"
    assert stage.evaluate(paper) == "rgb(255, 255, 255)"
    page.add_style_tag(content="body { color: #eee }")
    page.wait_for_function(f"node => ({paper})(node) === 'rgb(27, 30, 35)'", arg=stage.element_handle())


def test_networks_of_every_kind_have_maps(show, quick_fit, karate):
    network = be.Network(nx.karate_club_graph(), weight=None)
    shown = choose(show(karate._repr_html_()), "11")
    assert (shown["linked to"], shown["ties"], shown.get("club")) == ("0", "1", None)
    assert float(shown["popularity"]) == pytest.approx(karate.nodes().popularity_mean[11], abs=0.01)

    assert "90% interval" in choose(show(quick_fit(network, be.LatentSpace(1))._repr_html_()), "11")
    placed = quick_fit(network, be.LatentSpace(3, clusters=2)).place([("new", 0)], progress=False)
    page = show(placed._repr_html_())
    assert choose(page, "new")["community"] == str(placed.communities().community["new"])
    assert "newcomer" in page.locator(".legend").text_content()

    blocks = quick_fit(be.Network([(1, 1), (1, 2), (2, 2), (3, 3)], bipartite=True), be.BlockModel())
    page = show(blocks._repr_html_())
    assert choose(page, "1")["linked to"] == "2, 1"
    assert page.locator(".option").all_text_contents() == ["1source", "1target"]
