import pytest

import bayesembed as be


@pytest.mark.parametrize(
    ("name", "description"),
    [
        ("karate_club", "34 nodes and 78 ties (weights from 1 to 7)"),
        ("les_miserables", "77 nodes and 254 ties (weights from 1 to 31)"),
        ("florentine_families", "15 nodes and 20 ties (binary)"),
        ("southern_women", "18 sources, 14 targets and 89 ties (binary)"),
    ],
)
def test_networks_have_their_published_sizes(name, description):
    assert description in getattr(be.datasets, name)().describe()


def test_known_groups_come_along():
    assert be.datasets.karate_club().attributes["group"].value_counts().to_dict() == {"Mr. Hi": 17, "Officer": 17}
    for (table, groups), sizes in ((be.datasets.wine(), (178, 13, 3)), (be.datasets.digits(), (1797, 64, 10))):
        assert (*table.values.shape, groups.nunique()) == sizes
        assert table.index.equals(groups.index)


def test_the_addresses_span_two_periods():
    addresses = be.datasets.state_of_the_union()
    assert addresses.groupby(addresses.year > 1950).year.agg(["min", "max", "size"]).values.tolist() == [
        [1881, 1912, 32],
        [1985, 2016, 28],
    ]
    assert addresses.text.str.split().str.len().between(2000, 8000).all()
