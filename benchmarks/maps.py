"""The size of a simulated network's map, and its speed in headless Chromium. Positions are the true ones."""

import argparse
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from common import show
from playwright.sync_api import sync_playwright

import bayesembed as be
from bayesembed.plots.point_map import PointMap
from bayesembed.plots.report import Section, render_fragment, render_page

FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--no-first-run"]
DRAWN = "async () => { for (let frame = 0; frame < 3; frame++) await new Promise(requestAnimationFrame); }"


def simulated_map(n):
    network, truth = be.datasets.latent_space(n, position_scale=n**0.5 / 9)
    rng, degrees = np.random.default_rng(0), np.bincount(network.pairs.ravel(), minlength=n)
    points = pd.DataFrame(truth.values["position"], [f"node {node}" for node in range(n)], ["mean_0", "mean_1"])
    points = points.assign(sd_0=rng.uniform(0.3, 1, n), sd_1=rng.uniform(0.3, 1, n), corr=rng.uniform(-0.5, 0.5, n))
    values = {"popularity": truth.values["popularity"], "sd of popularity": rng.uniform(0.2, 0.4, n), "ties": degrees}
    return PointMap(points, pd.DataFrame(values), weight=degrees, links=network.pairs)


def milliseconds(page, actions):
    """The processor time of the page's main thread in each action, until it has drawn."""
    session = page.context.new_cdp_session(page)
    session.send("Performance.enable", {"timeDomain": "threadTicks"})

    def spent():
        return next(
            x["value"] for x in session.send("Performance.getMetrics")["metrics"] if x["name"] == "TaskDuration"
        )

    for name, act in actions.items():
        before = spent()
        act()
        page.evaluate(DRAWN)
        yield f"{name} (ms)", round(1000 * (spent() - before))


def measure(browser, html, path):
    path.write_text(f"<meta charset=utf-8>{html}", "utf-8")
    page = browser.new_page(viewport={"width": 1000, "height": 900})
    actions = {
        "open": lambda: page.goto(path.as_uri()),
        "hover": lambda: page.mouse.move(500, 450),
        "zoom": lambda: page.mouse.dblclick(500, 450),
        "search": lambda: page.locator("input").fill("node 12"),
    }
    row = {"MB": path.stat().st_size / 1e6, **dict(milliseconds(page, actions))}
    page.close()
    return row


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("nodes", type=int, nargs="+")
    sizes, rows = parser.parse_args().nodes, []
    with sync_playwright() as playwright, tempfile.TemporaryDirectory() as folder:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=FLAGS)
        for n in sizes:
            sections = [Section("", point_map=simulated_map(n))]
            for form, render in {"notebook": render_fragment, "report": render_page}.items():
                html = render("A map", "", True, sections)
                rows.append({"nodes": n, "form": form, **measure(browser, html, Path(folder) / f"{n}{form}.html")})
    show(rows)
