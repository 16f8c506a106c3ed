"""Read the Pajek project of Sampson's monastery, whose arcs carry time stamps such as [2-4] and [2,3]."""

import re

import pandas as pd

LAST_TIME = 5
FACTIONS = {"1": "Young Turks", "2": "Loyal Opposition", "3": "Outcasts", "4": "Interstitial"}


def read_project(text: str) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The novices' attributes by name, and a row of `source`, `target`, `weight` and `time` for each choice."""
    parts = dict(re.findall(r"^\*(?:Network|Partition) +(\S+)(.*?)(?=^\*Network|^\*Partition|\Z)", text, re.M | re.S))

    def names(network: str) -> dict[str, str]:
        return dict(re.findall(r'(\d+) +"(.*?)"', parts[network]))

    def partition(name: str, network: str) -> pd.Series:
        return pd.Series(parts[name].split()[2:], index=list(names(network).values()))

    novices = pd.DataFrame({"cloisterville": partition("Sampson_cloisterville", "Sampson") == "1"})
    novices.insert(0, "group", partition("Sampson_factions_T4", "Sampson_T4").map(FACTIONS))
    name, arcs = names("Sampson"), parts["Sampson"].partition("*Arcs")[2]
    choices = [
        (name[source], name[target], int(weight), time)
        for source, target, weight, stamp in re.findall(r"(\d+) +(\d+) +(-?\d+) +\[(.*?)\]", arcs)
        for time in _times(stamp)
    ]
    return novices, pd.DataFrame(choices, columns=["source", "target", "weight", "time"])


def _times(stamp: str) -> list[int]:
    spans = (span.split("-") for span in stamp.replace("*", str(LAST_TIME)).split(","))
    return [time for ends in spans for time in range(int(ends[0]), int(ends[-1]) + 1)]
