"""Real data that are ready to fit, and simulated data with the truth behind them."""

from bayesembed.datasets.bundled import (
    digits,
    florentine_families,
    karate_club,
    les_miserables,
    southern_women,
    state_of_the_union,
    wine,
)
from bayesembed.datasets.fetching import FetchError
from bayesembed.datasets.latent_graphs import latent_space
from bayesembed.datasets.lfr_graphs import lfr
from bayesembed.datasets.public import (
    dolphins,
    facebook_pages,
    football,
    graph_products_authors,
    polblogs,
    primary_school,
    sampson_monks,
)

__all__ = [
    "FetchError",
    "digits",
    "dolphins",
    "facebook_pages",
    "florentine_families",
    "football",
    "graph_products_authors",
    "karate_club",
    "latent_space",
    "les_miserables",
    "lfr",
    "polblogs",
    "primary_school",
    "sampson_monks",
    "southern_women",
    "state_of_the_union",
    "wine",
]
