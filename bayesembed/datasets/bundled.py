"""Real data that come with this package, networkx and scikit-learn, and need no download."""

from collections.abc import Callable
from importlib.resources import files
from typing import Any

import pandas as pd

from bayesembed.data.network import Network
from bayesembed.data.table import Table
from bayesembed.deferred import nx


def karate_club() -> Network:
    """34 members of a club that split (Wayne Zachary, 1977). A weight counts the settings in which two met.

    `group` is the club that each joined afterwards.
    """
    graph = nx.karate_club_graph()
    for attributes in graph.nodes.values():
        attributes["group"] = attributes.pop("club")
    return Network(graph)


def les_miserables() -> Network:
    """77 characters of Victor Hugo's novel (Donald Knuth, 1993). A weight counts the chapters that two share."""
    return Network(nx.les_miserables_graph())


def florentine_families() -> Network:
    """Marriages among 15 families of Renaissance Florence (Padgett; Breiger and Pattison, 1986)."""
    return Network(nx.florentine_families_graph())


def southern_women() -> Network:
    """Which of 18 women (the sources) went to which of 14 events (Davis, Gardner and Gardner, 1941)."""
    return Network(nx.davis_southern_women_graph(), bipartite=True)


def wine() -> tuple[Table, pd.Series]:
    """13 chemical measures of 178 wines, and each one's cultivar (Forina and colleagues, through UCI)."""
    from sklearn.datasets import load_wine

    return _with_groups(load_wine)


def digits() -> tuple[Table, pd.Series]:
    """1,797 handwritten digits of 8 by 8 pixels, and each one's value (Alpaydin and Kaynak, through UCI)."""
    from sklearn.datasets import load_digits

    return _with_groups(load_digits)


def state_of_the_union() -> pd.DataFrame:
    """The `year`, `president` and `text` of 60 addresses to the US Congress, of 1881 to 1912 and of 1985 to 2016.

    Of a long one, evenly spaced paragraphs with about 5,500 words are kept. The speeches are in the public domain.
    Credit: transcripts by the American Presidency Project, as packaged by Mark Alfano and Brian Ballsun-Stanton.
    """
    with (files("bayesembed.datasets") / "state_of_the_union.csv.xz").open("rb") as file:
        return pd.read_csv(file, compression="xz")


def _with_groups(load: Callable[..., Any]) -> tuple[Table, pd.Series]:
    measures, groups = load(return_X_y=True, as_frame=True)
    return Table(measures), groups.rename("group")
