import itertools
from pathlib import Path

import networkx as nx
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from scipy.spatial.distance import pdist

import bayesembed as be

pytestmark = pytest.mark.filterwarnings("ignore::bayesembed.ConvergenceWarning")


@pytest.fixture(scope="module")
def fit(office, short_fit):
    return short_fit(be.TPME(2), office)


def template(messages, people, words=100, length=10):
    rng = np.random.default_rng(0)
    texts = [[f"w{k}" for k in rng.integers(words, size=length)] for _ in range(messages)]
    table = pd.DataFrame({"sender": rng.integers(people, size=messages), "recipients": None, "text": texts})
    return be.Messages(table, people=range(people))


def test_recipients_follow_the_subject_of_a_new_message(fit):
    for text, expected in (("tax1 tax5 neverseen", "p3"), ("Parks2, PARKS3!", "p6")):
        best = fit.rank(sender="p2", text=text, k=20)
        assert (best.index[0], len(best)) == (expected, 8)
        assert best["mean"].iloc[0] > 0.7 > 0.2 > best["mean"].iloc[1]


def test_empty_texts_mail_to_oneself_and_mere_readers_work(fit):
    table = pd.DataFrame({"sender": ["p2", "p2", "reader", "p1"], "text": ["", None, "tax1", "tax1"]})
    means = fit.predict(table.assign(recipient=["p3", "p3", "p0", "p1"]))["mean"]
    assert 0.1 < means[0] == means[1] < 0.9
    assert 0 == means[3] < means[2] < 1
    assert np.isfinite(fit.embedding().loc[(0, "reader")]).all()
    with pytest.raises(be.DataError, match="'p99'"):
        fit.rank(sender="p99", text="tax1")


def test_the_recipients_of_an_empty_message_tell_its_topic(office, short_fit):
    table = pd.concat([office.table, pd.DataFrame({"sender": "p2", "recipients": ["p3", "p6"], "text": ""})])
    mixtures = short_fit(be.TPME.published(2), table.reset_index(drop=True)).mixtures()
    assert abs(mixtures[0].iloc[-1] - mixtures[0].iloc[-2]) > 0.8


def test_a_text_with_no_known_word_goes_where_its_senders_mail_goes(short_fit):
    rows = [("ann", "bob", "budget audit"), ("ann", "cy", "park bench"), ("bob", "ann", "tax"), ("cy", "ann", "pond")]
    fit = short_fit(be.TPME(2), pd.DataFrame(20 * rows, columns=["sender", "recipients", "text"]))
    for text in ("", "neverseen"):
        assert fit.rank(sender="ann", text=text)["mean"].between(0.25, 0.75).all()
        assert fit.rank(sender="bob", text=text)["mean"]["ann"] > 0.75


def test_stop_words_that_the_archive_lacks_change_nothing(fit):
    pd.testing.assert_frame_equal(fit.rank(sender="p2", text="tax1"), fit.rank(sender="p2", text="Is it the tax1?"))


def test_a_list_of_texts_is_not_taken_for_tokens(fit):
    with pytest.raises(be.DataError, match="rank_rows"):
        fit.rank(sender="p2", text=["tax1 tax2", "parks1"])


def test_assortativity_matches_networkx(fit, office, short_fit):
    assert sorted(fit.assortativity("team")["mean"]) == pytest.approx([-1, 1], abs=0.05)
    graph = nx.MultiDiGraph((s, r) for s, rs in office.table.to_numpy()[:, :2] for r in rs if r != "reader")
    nx.set_node_attributes(graph, office.attributes.team.to_dict(), "team")
    pooled = short_fit(be.TPME(1), office, engine=be.Gibbs(warmup=0), draws=4).assortativity("team").iloc[0]
    assert pooled["mean"] == pytest.approx(nx.attribute_assortativity_coefficient(graph, "team"), abs=0.015)
    assert pooled.sd == pytest.approx(1 / np.sqrt(pooled.links), rel=0.15)  # as for the mean of coins worth 1 and -1


def test_each_link_of_a_mixed_message_counts_for_the_topic_that_explains_it(office, short_fit):
    mixed = [
        (f"p{k % 8}", [f"p{k % 8 ^ 1}", f"p{(k + 4) % 8}"], f"tax{k % 10} tax{k % 7} parks{k % 9} parks{k % 10}")
        for k in range(160)
    ]
    table = pd.concat([office.table, pd.DataFrame(mixed, columns=office.table.columns)], ignore_index=True)
    found = short_fit(be.TPME.published(2), table).assortativity(office.attributes.team)
    assert sorted(found["mean"]) == pytest.approx([-1, 1], abs=0.1)


def test_mail_within_one_group_has_no_assortativity(fit):
    found = fit.assortativity({"p2": "a", "p3": "a", "p4": "b"})
    assert found.links.sum() > 10
    assert found["mean"].isna().all()


def test_the_chances_of_every_set_of_recipients_sum_to_that_of_the_words(short_fit):
    fit = short_fit(be.TPME(3), be.TPME(3).simulate(template(30, 4, words=5), seed=0)[0], draws=20)
    sets = [list(people) for size in range(4) for people in itertools.combinations([1, 2, 3], size)]
    for texts in ([[]], [[word] for word in fit.data.corpus.vocabulary]):
        new = pd.DataFrame(itertools.product([0], sets, texts), columns=["sender", "recipients", "text"])
        assert np.exp(fit.log_predictive(new)).sum() == pytest.approx(1, abs=1e-4)


@pytest.mark.slow
def test_topic_maps_are_recovered_beside_the_effects_of_words(short_fit):
    values = {"topic_concentration": 0.3, "word_concentration": 0.1, "position_scale": 2, "word_scale": 1}
    priors = {name: dist.LogNormal(np.log(value), 0.01) for name, value in (values | {"effect_scale": 0.4}).items()}
    messages, truth = be.TPME(3, level=dist.Normal(1, 0.01), **priors).simulate(template(1500, 15), seed=0)
    fit = short_fit(be.TPME(3), messages)
    found = fit.idata.posterior["word_chances"].mean(["chain", "draw"]).to_numpy()
    for chances, places in zip(truth.values["word_chances"], truth.values["position"], strict=True):
        ours = fit.embedding().loc[np.minimum(found, chances).sum(axis=1).argmax(), ["mean_0", "mean_1"]]
        assert stats.pearsonr(pdist(ours), pdist(places)).statistic > 0.8


@pytest.mark.slow
@pytest.mark.parametrize(
    ("size", "archives", "engine"),
    [
        ((120, 8), 12, be.Gibbs(warmup=200, thin=3, max_draws=100)),
        ((500, 20), 10, "auto"),
    ],
)
def test_intervals_cover_simulated_truth(size, archives, engine):
    model, shares = be.TPME(3), []
    for seed in range(archives):
        messages, truth = model.simulate(template(*size), seed=seed)
        rng = np.random.default_rng(seed)
        table = pd.DataFrame(rng.integers(size[1], size=(200, 2)), columns=["sender", "recipient"])
        table = table.assign(text=rng.choice(messages.corpus.texts, 200)).query("sender != recipient")
        predicted, true = model.fit(messages, engine=engine, progress=False).predict(table), truth.score(table)
        shares.append(((predicted.lower <= true) & (true <= predicted.upper)).mean())
    print(f"Coverage is {np.mean(shares):.3f}, with a standard error of {stats.sem(shares):.3f}.")
    assert stats.sem(shares) < 0.025
    assert 0.85 <= np.mean(shares) <= 0.95


@pytest.mark.slow
@pytest.mark.parametrize(
    "engine",
    [be.NUTS(warmup=150, max_depth=6), be.SVI(steps=600)],
    ids=lambda e: e.name,
)
def test_the_smooth_form_comes_close_to_gibbs(office, short_fit, engine, tmp_path):
    few = office.table.head(40)
    smooth, exact = short_fit(be.TPME(2), few, engine=engine, chains=2), short_fit(be.TPME(2), few)
    table = few.head(10)[["sender", "text"]].merge(pd.Series(exact.data.people, name="recipient"), how="cross")
    assert abs(smooth.predict(table)["mean"] - exact.predict(table)["mean"]).mean() < 0.03
    assert "smooth form" in repr(smooth)
    smooth.save(tmp_path / "fit.nc")
    assert be.load(tmp_path / "fit.nc").mixtures().shape == (40, 2)
    assert next(smooth.simulate()).n_messages == 40


def test_threads_change_nothing_and_a_loaded_fit_goes_on_alike(office, short_fit, tmp_path):
    table, engine = pd.DataFrame({"sender": "p0", "text": ["tax1 novel", ""], "recipient": "p1"}), be.Gibbs(45, 2)
    short_fit(be.TPME(2), office, engine=engine, draws=5, threads=1).save(tmp_path / "fit.nc")
    extended = be.load(tmp_path / "fit.nc").extend(7, progress=False)
    unbroken = short_fit(be.TPME(2), office, engine=engine, draws=12, threads=3)
    np.testing.assert_array_equal(extended.score_draws(table), unbroken.score_draws(table))


def test_checks_expose_what_a_single_symmetric_map_misses(short_fit):
    ring = pd.DataFrame([(k % 6, [(k + 1) % 6], "") for k in range(120)], columns=["sender", "recipients", "text"])
    plain, full = (short_fit(model, ring).check().table for model in (be.TPME.published(1), be.TPME(1)))
    assert plain.lower["mutual pairs"] > 3 > full.upper["mutual pairs"]


def test_each_topic_has_a_map_with_its_own_mail(fit):
    found = fit._point_map()
    topics, names = found.frame.to_numpy()[found.links], found.points.index.to_numpy()[found.links]
    assert (topics[:, 0] == topics[:, 1]).all()
    from_p0 = {
        ("tax" in topic, target) for topic, (source, target) in zip(topics[:, 0], names, strict=True) if source == "p0"
    }
    assert {link for link in from_p0 if link[1] != "reader"} == {(True, "p1"), (False, "p4")}


def test_the_report_and_the_pictures_hold_no_message(fit, office, tmp_path):
    page = fit.report(tmp_path / "report.html").read_text(encoding="utf-8") + fit._repr_html_()
    assert "tax1" in page
    assert not any(text in page for text in ["secretword", *filter(None, office.corpus.texts)])
    for figure, expected in ((fit.plot(color="team"), "team"), (fit.plot_assortativity("team"), "by team")):
        written = " ".join(text.get_text() for text in figure.findobj(lambda artist: hasattr(artist, "get_text")))
        assert expected in written
        assert "parks" in written
        assert "secretword" not in written


def test_copies_of_one_message_do_not_give_its_words_away(office, short_fit):
    copies = pd.DataFrame(30 * [("p0", "p1", "secretword tax1")], columns=office.table.columns)
    fit = short_fit(be.TPME(2), pd.concat([office.table.head(99), copies], ignore_index=True), draws=4)
    titles = " ".join(ax.get_title("left") for ax in fit.plot().axes)
    assert "tax1" in titles
    assert "secretword" not in titles


@settings(deadline=None, derandomize=True, max_examples=25)
@given(
    st.lists(
        st.tuples(st.integers(0, 2), st.lists(st.integers(0, 2)), st.lists(st.sampled_from("abc"), max_size=3)),
        min_size=1,
        max_size=4,
    ),
    st.builds(
        be.TPME, st.integers(1, 3), st.integers(1, 3), dyads=st.booleans(), receivers=st.booleans(), words=st.booleans()
    ),
)
def test_any_small_archive_gives_probabilities(short_fit, rows, model):
    messages = be.Messages(pd.DataFrame(rows, columns=["sender", "recipients", "text"]), people=range(3))
    fit = short_fit(model, messages, engine=be.Gibbs(warmup=35), draws=5, chains=2)
    assert fit.rank(sender=0, text="a z")["mean"].between(0, 1, inclusive="neither").tolist() == [True, True]
    assert np.isfinite(fit.log_predictive(messages)).all()
    assert sum(ax.get_frame_on() for ax in fit.plot().axes) == model.topics


def test_bad_settings_and_sizes_are_refused_by_name():
    for setting in ({"topics": 0}, {"dim": 99}, {"words": "no"}, {"word_scale": dist.Normal()}):
        with pytest.raises((TypeError, ValueError), match=next(iter(setting))):
            be.TPME(**setting)
    with pytest.raises(be.DataError, match="most_active"):
        be.TPME().fit(template(3, 2001))
    with pytest.raises(be.DataError, match="engine='gibbs'"):
        be.TPME().fit(template(2000, 100), engine="nuts")


def test_a_file_of_format_1_still_opens():
    fit = be.load(Path(__file__).parent / "tpme_format_1.nc")
    assert fit.rank(sender="ann", text="tax novel")["mean"][["bob", "cy"]].tolist() == pytest.approx(
        [0.54732, 0.77511], abs=1e-4
    )
    assert fit.extend(2, progress=False).idata.posterior.sizes["draw"] == 7
