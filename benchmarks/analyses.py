"""Rerun the worked analyses of docs/analyses.md from the published files, and draw their figures.

python benchmarks/analyses.py DATA [school monks authors]    reads DATA/<name>/raw, and writes docs/<analysis>.png
"""

import argparse
from pathlib import Path

import networkx as nx
import pandas as pd
from common import cpu_timed
from PIL import Image

import bayesembed as be


def fitted(model, network):
    """Fit, and print what a methods section reports."""
    fit, seconds = cpu_timed(model.fit, network, progress=False)
    print(fit, f"{seconds:.0f} CPU seconds, with any compiling", sep="\n")
    check = fit.check()
    single = [name for name, bins in check.panels.items() if name in bins]
    show(fit.coefficients(), fit.summary(), check.table.loc[single])
    return fit


def show(*tables):
    for table in tables:
        print(table.to_string(float_format="{:.4g}".format), end="\n\n", flush=True)


def school(data):
    path = data / "primary-school/raw/sp_data_school_day_1_g.gexf"
    network = be.Network(path, weight="count")
    people = network.attributes
    people["teacher"] = people["classname"] == "Teachers"
    # A value that is one's own matches nobody's: teachers are no class, and "Unknown" is no gender.
    people["class"] = people["classname"].mask(people["teacher"], people["label"])
    people["grade"] = people["classname"].str[0].mask(people["teacher"], people["label"])
    people["gender"] = people["gender"].mask(people["gender"] == "Unknown", people["label"])
    fit = fitted(be.LatentSpace(formula="match(class) + match(grade) + match(gender) + node(teacher)"), network)
    return fit.plot(color="classname", labels=False)


def monks(data):
    path = data / "sampson-monks/raw/Sampson.zip"
    choices = pd.concat([be.Network(path, part="Sampson", weight=f"time {wave}").edges for wave in (2, 3, 4)])
    liked = choices[choices["weight"] > 0].groupby(["source", "target"]).size().reset_index(name="weight")
    fit = fitted(be.LatentSpace(family="ordinal", clusters=3), be.Network(liked, directed=True))
    codes = be.Network(path, part="Sampson_T4").attributes["Sampson_factions_T4"]
    factions = codes.map({1: "Young Turks", 2: "Loyal Opposition", 3: "Outcasts", 4: "Interstitial"})
    communities = fit.communities()
    show(pd.crosstab(communities["community"], factions), communities.nsmallest(3, "probability"))
    show(fit.rank_nodes("receiver", k=3))
    return fit.plot()


def authors(data):
    network = be.Network(data / "graph-products-authors/raw/sandi.net")
    largest, ties = max(nx.connected_components(network.to_networkx()), key=len), network.edges
    fitted(be.LatentSpace(), be.Network(ties[ties["source"].isin(largest)], bipartite=True))
    fit = fitted(be.LatentSpace(kernel="inner"), network)
    show(fit.rank_nodes("degree", k=5, progress=False))
    kinds = pd.Series("paper", network.nodes).mask(network.nodes.isin(ties["source"]), "author")
    return fit.plot(color=kinds)


def save(figure, path):
    """With a palette, which keeps the file small."""
    figure.savefig(path, dpi=90, bbox_inches="tight")
    Image.open(path).convert("RGB").quantize().save(path, optimize=True)


if __name__ == "__main__":
    analyses = {analysis.__name__: analysis for analysis in (school, monks, authors)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("names", nargs="*", help="by default, all three")
    parser.add_argument("--figures", type=Path, default=Path(__file__).parents[1] / "docs")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(analyses):
        parser.error(f"choose among {', '.join(analyses)}, not {', '.join(unknown)}")
    for name in arguments.names or analyses:
        save(analyses[name](arguments.data), arguments.figures / f"{name}.png")
