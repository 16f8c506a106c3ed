import networkx as nx
import numpy as np
import pandas as pd
import pytest

import bayesembed as be


def test_nodes_agree_with_the_embedding_and_the_draws(karate):
    nodes, embedding = karate.nodes(prob=0.5), karate.embedding()
    assert list(embedding) == ["mean_0", "sd_0", "mean_1", "sd_1"]
    pd.testing.assert_frame_equal(nodes[list(embedding)], embedding, atol=1e-3)
    popularity = karate.idata.posterior["popularity"]
    np.testing.assert_allclose(nodes.popularity_upper, popularity.quantile(0.75, ["chain", "draw"]), atol=1e-5)
    assert set(nodes.popularity_mean.nlargest(2).index) == {0, 33}


def test_the_map_separates_the_two_clubs(karate):
    side = karate.embedding().mean_0 > 0
    agreement = (side == (karate.data.attributes.club == "Officer")).mean()
    assert max(agreement, 1 - agreement) > 0.9


def test_the_graph_carries_positions_for_networkx_to_draw(karate):
    graph = karate.to_networkx()
    assert nx.utils.edges_equal(graph.edges, nx.karate_club_graph().edges)
    assert graph.nodes[5]["club"] == "Mr. Hi"
    assert graph.nodes[5]["pos"] == tuple(karate.nodes().loc[5, ["mean_0", "mean_1"]])


def texts(figure):
    return {text.get_text() for text in figure.findobj(lambda artist: hasattr(artist, "get_text"))}


def test_the_plot_takes_attributes_estimates_and_mappings(karate):
    assert {"Mr. Hi", "Officer", "33"} <= texts(karate.plot(color="club", size="popularity_mean"))
    labelled = texts(karate.plot(color=pd.Series({3: "red team", 0: "blue team"}), labels={33: "John A."}))
    assert {"red team", "John A."} <= labelled
    assert "33" not in labelled | texts(karate.plot(labels=False))
    with pytest.raises(be.DataError, match=r"no attribute 'team'.*'club'"):
        karate.plot(color="team")


@pytest.mark.parametrize("dim", [1, 3])
def test_other_dimensions_are_plotted(quick_fit, dim):
    fit = quick_fit(nx.path_graph("abcd"), be.LatentSpace(dim))
    assert fit.embedding().shape == (4, 2 * dim)
    assert {"a", "d"} <= texts(fit.plot())


def test_checks_expose_a_model_without_popularity(quick_fit):
    network = be.Network(nx.les_miserables_graph(), weight=None)
    plain, popular = (quick_fit(network, be.LatentSpace(popularity=x), draws=300).check().table for x in (False, True))
    assert plain.p_value["max degree"] < 0.01
    assert popular.lower["max degree"] <= 36 <= popular.upper["max degree"]


def test_the_report_is_self_contained_and_keeps_ids_as_text(quick_fit, tmp_path):
    hub = "<script>alert($1 $2)</script>"
    fit = quick_fit([(hub, "b"), (hub, "c"), (hub, hub), ("d", "e")])
    page = fit.report(tmp_path / "report.html").read_text(encoding="utf-8")
    assert page.count("data:image/png") == 4
    assert "Not converged" in page
    for html in (page, fit._repr_html_()):
        assert "&lt;script&gt;" in html
        assert html.count("<script") == html.count("</script") == 1  # the map's own
        assert "http" not in html.replace("http-equiv", "")
