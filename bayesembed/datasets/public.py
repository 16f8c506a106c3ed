"""Public networks, each downloaded on first use from a fixed commit.

Each takes `cache`, the folder that keeps the files, and `mirror`, a server that holds a copy of such a folder.
"""

from pathlib import Path

import pandas as pd

from bayesembed.data.errors import DataError
from bayesembed.data.network import Network
from bayesembed.datasets.fetching import Folder, Remote, fetch

_GITHUB = "https://raw.githubusercontent.com"
_GRAPHS = f"{_GITHUB}/vlivashkin/community-graphs/e282fe406e8b0c7b09a1d0c59af95632b8757b31/raw_graphs"
_PAJEK = f"{_GITHUB}/bavla/Nets/7ec138b740b86f4455687eabfc51ba949b5346cf/data/Pajek"
_CLUSTERS = f"{_GITHUB}/altsoph/community_loglike/ea8800217097575558f8bfb97f7737d12cad2339/datasets"
_PAGES = (
    f"{_GITHUB}/benedekrozemberczki/karateclub/cb46a91df8dcbeb2570debcf6a9d0c518107a2de/dataset/node_level/facebook"
)

FILES = {
    "dolphins": [
        Remote(f"{_PAJEK}/bio/dolphins.net", "c2e3396db4d88e8ded4d9712b85ca2ac33989f1277665a8399fdd1da7c4d783b"),
        Remote(
            f"{_CLUSTERS}/dolphins/dolphins.clusters",
            "3fed6acd54117b3eb1c0c4b83ebc013e6b7416b3bfd9510309fb86c9229ab513",
        ),
    ],
    "facebook_pages": [
        Remote(f"{_PAGES}/edges.csv", "7c50d8f02a75cc0829577814a1fc14535164daa38d79c3612340c9e9cdbd4022"),
        Remote(f"{_PAGES}/target.csv", "95987f6c9246f461511673041c88aa20cbd8596bc52b9688fdaab7bd5a720000"),
    ],
    "football": [
        Remote(f"{_GRAPHS}/football/football.gml", "48bc58e19bf674cc9064e60fe7128f0b95a908e684fed575178f1388ac34e949"),
    ],
    "graph_products_authors": [
        Remote(f"{_PAJEK}/2mode/sandi/sandi.net", "a9cf194e2f7a7dd9a8eaddee90514cf94311c1c0f0f858f2f5acd5100ee40985"),
    ],
    "polblogs": [
        Remote(f"{_GRAPHS}/polblogs/polblogs.gml", "bd83e3dd2397a57d2252cc212524c21fee6708663136898d4ace523224bdc632"),
    ],
    "primary_school": [
        Remote(
            f"{_GRAPHS}/sp_data_school_day_1_g.gexf", "9139cefd24cc8a550da8b1cb7307f86b1f37937e0c2b45b86078fac5470753c4"
        ),
    ],
    "sampson_monks": [
        Remote(f"{_PAJEK}/esna/Sampson.zip", "b6cdf6498a6a0567ff9a22cf79ca58ce420316dca9dd2ef8b33405e32dd8a4ee"),
    ],
}
_FACTIONS = {1: "Young Turks", 2: "Loyal Opposition", 3: "Outcasts", 4: "Interstitial"}


def dolphins(*, cache: Folder = None, mirror: str | None = None) -> Network:
    """Frequent associations among 62 bottlenose dolphins of Doubtful Sound. `group` is their split in two.

    Credit: David Lusseau and colleagues (2003); the file by Vladimir Batagelj; the groups as distributed by
    Prokhorenkova and Tikhonov. Licence: CC BY-NC-SA 2.5, **non-commercial**; the groups' repository is BSD-3-Clause.
    """
    ties, groups = _paths("dolphins", cache, mirror)
    network = Network(ties)
    return _with_attributes(network, group=pd.read_csv(groups, sep="\t", header=None, index_col=0)[1].sort_index())


def facebook_pages(*, cache: Folder = None, mirror: str | None = None) -> Network:
    """Mutual likes among 22,470 verified Facebook pages. `group` is one of four unnamed categories.

    Credit: Benedek Rozemberczki, Carl Allen and Rik Sarkar (2019). Licence: none is stated for the data, and the
    repository is GPL-3.0.
    """
    ties, pages = _paths("facebook_pages", cache, mirror)
    nodes = pd.read_csv(pages, header=0, names=["node", "group"], index_col="node")
    return Network(pd.read_csv(ties), directed=False, nodes=nodes)


def football(*, cache: Folder = None, mirror: str | None = None) -> Network:
    """Games among 115 college football teams in autumn 2000. `group` is the conference, where 5 means none.

    Credit: Michelle Girvan and Mark Newman (2002). Licence: none is stated for the data, and the repository is MIT.
    """
    network = Network(*_paths("football", cache, mirror), weight=None)
    return _with_attributes(network, group=network.attributes["value"])


def graph_products_authors(*, cache: Folder = None, mirror: str | None = None) -> Network:
    """314 authors (the sources) and their 360 papers, from the bibliography of a book on products of graphs.

    Credit: Wilfried Imrich and Sandi Klavžar (1999); the Pajek collection of Vladimir Batagelj and Andrej Mrvar.
    Licence: CC BY-NC-SA 2.5, **non-commercial**.
    """
    return _with_attributes(Network(*_paths("graph_products_authors", cache, mirror), bipartite=True))


def polblogs(*, cache: Folder = None, mirror: str | None = None) -> Network:
    """Directed links among 1,490 political blogs in the US of 2004. `group` is "liberal" or "conservative".

    Credit: Lada Adamic and Natalie Glance (2005). Licence: none is stated for the data, and the repository is MIT.
    """
    network = Network(*_paths("polblogs", cache, mirror), weight=None)
    return _with_attributes(network, group=network.attributes["value"].map({0: "liberal", 1: "conservative"}))


def primary_school(weight: str | None = "count", *, cache: Folder = None, mirror: str | None = None) -> Network:
    """A day's face-to-face contacts among 236 pupils and teachers, with their `group` (the class) and `gender`.

    `weight` is the "count" of contacts, their "duration" in seconds, or None.

    Credit: the SocioPatterns collaboration; Juliette Stehlé and colleagues (2011). Licence: the repository is MIT and
    states none for the data, so see SocioPatterns' own terms.
    """
    if weight not in ("count", "duration", None):
        raise DataError(f"`weight` must be 'count', 'duration' or None, not {weight!r}.")
    network = Network(*_paths("primary_school", cache, mirror), weight=weight)
    return _with_attributes(network, group=network.attributes["classname"], gender=network.attributes["gender"])


def sampson_monks(
    time: int | None = None, *, signed: bool = False, cache: Folder = None, mirror: str | None = None
) -> Network:
    """Whom the novices of a monastery named as liked: by default the usual 18, at any of the times 2 to 4.

    `time`, from 1 to 5, gives one survey. With `signed`, its weights run from 3 (most liked) to -3 (least liked).
    `group` is the faction at time 4, and `cloisterville` tells who had been to that seminary.

    Credit: Samuel F. Sampson (1968); coded by Wouter de Nooy (2001). Licence: CC BY-NC-SA 2.5, **non-commercial**.
    """
    if isinstance(time, bool) or time not in (None, 1, 2, 3, 4, 5):
        raise DataError(f"`time` must be None or a whole number from 1 to 5, not {time!r}.")
    if signed and time is None:
        raise DataError("Signed ranks belong to one survey. Give its `time`, such as 4.")
    (path,) = _paths("sampson_monks", cache, mirror)
    surveys = [Network(path, part="Sampson", weight=f"time {each:.0f}") for each in ([time] if time else [2, 3, 4])]
    factions = Network(path, part="Sampson_T4").attributes["Sampson_factions_T4"].map(_FACTIONS)
    seminary = surveys[0].attributes["Sampson_cloisterville"] == 1
    novices = pd.DataFrame({"group": factions, "cloisterville": seminary}, index=seminary.index)
    choices = pd.concat([survey.edges for survey in surveys])
    present = novices[novices.index.isin(choices["source"]) | novices.index.isin(choices["target"])]
    ties = choices if signed else choices.loc[choices["weight"] > 0, ["source", "target"]].drop_duplicates()
    return Network(ties, directed=True, nodes=present)


def _paths(name: str, cache: Folder, mirror: str | None) -> list[Path]:
    return [fetch(remote, name, cache, mirror) for remote in FILES[name]]


def _with_attributes(network: Network, **columns: pd.Series) -> Network:
    """Keep these attributes alone, given in the order of the nodes: the files' own are mostly for drawing."""
    network.attributes = pd.DataFrame({name: column.array for name, column in columns.items()}, index=network.nodes)
    return network
