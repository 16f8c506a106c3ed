"""The verbs of a fit, as a user meets them."""

import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from scipy import sparse

import bayesembed as be
from bayesembed.plots.point_map import PAGE_CAP

CANDIDATES = ["t4 t5 t6", "t1 t2 t3", "t7 t8 t9"]


def test_unseen_texts_find_their_partner_in_both_directions(fit):
    assert fit.diagnostics.ok
    assert fit.diagnostics.uncertainty == "approximate"
    best = fit.rank(source="s3 s1 s2", candidates=CANDIDATES, k=1)
    assert best.index.tolist() == ["t1 t2 t3"]
    assert best["p_top_k"].item() > 0.95
    assert fit.rank(target="t8 t9", candidates=["s1 s2", "s9 s8"]).index.tolist() == ["s9 s8", "s1 s2"]
    assert set(fit.rank(source="s1 s2", k=3).index) <= set(fit.data.table["target"])
    assert fit.rank(source="s1", candidates=[]).empty


def test_a_pair_scores_the_same_in_any_form_and_any_table(fit):
    cells = ["s1 s2", ["s2", "s1"], {"s1", "s2"}, "S2, s1!"]
    table = pd.DataFrame({"source": ["s9", *cells], "target": "t1 t3"})
    scores = fit.score_draws(table)[..., 1:]
    alone = fit.score_draws(pd.DataFrame({"source": [{"s1": 1, "s2": 1}], "target": [["t3", "t1"]]}))
    np.testing.assert_allclose(scores, alone.repeat(4, axis=-1), atol=1e-6)
    assert len(fit.rank_rows(table, within="source")) == 5
    tied = fit.rank_rows(table[1:], k=1)
    assert tied[["rank_median", "p_top_k"]].to_numpy().tolist() == [[2.5, 0.25]]


@pytest.mark.parametrize("unknown", ["never seen", "", []])
def test_an_unknown_source_favours_no_candidate(fit, unknown):
    ranked = fit.rank(source=unknown, candidates=CANDIDATES, k=3)
    assert ranked[["rank_lower", "rank_upper"]].to_numpy().tolist() == 3 * [[1, 3]]
    assert fit.rank(source=unknown, candidates=CANDIDATES, k=1)["p_top_k"].item() == pytest.approx(1 / 3, abs=0.05)


def test_an_unknown_target_lies_between_a_partner_and_a_stranger(fit):
    ranked = fit.rank(source="s1 s2 s3", candidates=["t7 t8 t9", "zebra", "t1 t2 t3"])
    assert ranked.index.tolist() == ["t1 t2 t3", "zebra", "t7 t8 t9"]


def test_unseen_words_weaken_the_evidence(fit):
    sources = ["s1 s2", "s1 s2 " + " ".join(f"zebra{n}" for n in range(12)), "zebra"]
    known, diluted, unknown = fit.predict(pd.DataFrame({"source": sources, "target": "t1 t2"}))["mean"]
    assert 0 < diluted - unknown < 0.9 * (known - unknown)


def test_explanations_find_the_dictionary_and_add_up(fit):
    bags = "s1 s2 s30 zebra", "t2 t1 t17"
    pairs, words = fit.explain(*bags, k=20, pairs=True), fit.explain(*bags)
    assert set(pairs.index[:2]) == {("s1", "t1"), ("s2", "t2")}
    assert (pairs["lower"][:2] > 0).all()
    assert words.loc[("source", "(unseen)"), "lower"] < 0 < words.loc[("source", "(unseen)"), "upper"]
    np.testing.assert_allclose(words.groupby("side")["mean"].sum(), pairs["mean"].sum(), rtol=1e-4)


def test_the_embedding_pairs_words_and_is_less_sure_of_rare_ones(fit):
    table = fit.embedding()
    means = table.filter(like="mean")
    nearest = (means.loc["source"] @ means.loc["target"].T).idxmax(axis=1)
    assert np.mean(nearest.str[1:] == nearest.index.str[1:]) > 0.9
    assert table.loc[("source", "s39"), "sd_0"] > table.loc[("source", "s0"), "sd_0"] > 0
    assert sorted(text.get_text()[0] for text in fit.plot(words=2).axes[0].texts) == [*"sstt"]


def test_weights_by_association_are_chosen_where_most_words_are_noise(translations):
    table, noise = translations(300, words=8, noise=0), translations(1200, seed=1, words=200)["source"]
    table["source"] += " " + noise.str.replace("s", "n").groupby(noise.index // 4).agg(" ".join)
    assert "'association'" in be.CrossDomain().bind(table).describe()[-1]


def test_matrices_are_ranked_by_row(quick_fit):
    counts = np.random.default_rng(0).poisson(0.5, (65, 12))
    fit = quick_fit((counts[:60], sparse.csr_array(counts[:60, ::-1])), be.CrossDomain(), engine=be.NUTS(warmup=50))
    new = counts[60:, ::-1]
    for candidates in (new, sparse.csr_matrix(new), new.tolist()):
        assert fit.rank(source=sparse.csr_array(counts[[62]]), candidates=candidates).index[0] == 2
    assert fit.rank(source=counts[62], candidates=pd.DataFrame(new, index=[*"abcde"])).index[0] == "c"
    assert fit.rank(target=counts[7, ::-1]).index[0] == 7
    assert fit.log_predictive((counts[60:], new)).mean() > np.log(0.5)


def test_checks_pass_where_the_model_holds(fit):
    table = fit.check(n=50).table
    assert 0.02 < table.loc["partner's rank: 1", "p_value"] < 0.98
    assert next(fit.simulate()).table["source"].equals(fit.data.table["source"])


def test_a_loaded_fit_predicts_and_extends_alike(fit, translations, tmp_path):
    fit.save(tmp_path / "fit.nc")
    loaded, table = be.load(tmp_path / "fit.nc"), translations(3, seed=9)
    assert repr(loaded) == repr(fit)
    longer = (each.extend(5, progress=False).score_draws(table) for each in (fit, loaded))
    np.testing.assert_array_equal(*longer)


@pytest.mark.slow
def test_the_map_gives_each_word_its_translation_first(fit):
    found = fit._point_map().atlas(PAGE_CAP)
    names = found["names"]
    assert (
        np.mean([name[1:] == names[near[0]][1:] for name, near in zip(names, found["neighbours"], strict=True)]) > 0.9
    )


def test_the_report_names_the_words(fit, tmp_path):
    assert "explain the first pair" in fit.report(tmp_path / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    "engine", [be.Point(steps=100), be.Bootstrap(steps=20, max_draws=3)], ids=["point", "bootstrap"]
)
def test_engines_without_chains(translations, quick_fit, engine):
    fit = quick_fit(translations(60, words=10, noise=0), be.CrossDomain(4), engine=engine, draws=None, chains=2)
    ranked = fit.rank(source="s1 s2 s3", candidates=CANDIDATES)
    assert ranked.index[0] == "t1 t2 t3"
    for spread in (ranked["sd"], fit.embedding()["sd_3"], fit.explain("s1", "t1")["sd"]):
        assert spread.isna().all() == (engine.name == "point")


@pytest.mark.slow
def test_the_gaussian_form_has_the_same_verbs(translations, quick_fit, tmp_path):
    pairs, model = translations(110, words=10, noise=0), be.CrossDomain(3, kernel="gaussian")
    fit = quick_fit(pairs, model, engine=be.SVI(steps=100), draws=10, chains=2)
    assert fit.rank(source="s1 s2 s3 zebra", candidates=[*CANDIDATES, ""]).index[0] == "t1 t2 t3"
    assert fit.explain("s1 s5", "t1", pairs=True).index[0] == ("s1", "t1")
    assert fit.embedding().shape == (20, 6)
    assert "target: t1" in fit.idata.posterior["word"]
    fit.save(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(be.load(tmp_path / "fit.nc").predict(pairs[:3]), fit.predict(pairs[:3]))
    assert np.isfinite(fit.check(n=2).table.to_numpy()).all()


@pytest.mark.parametrize("rows", [4 * [("a", "x")], [("a", "w"), ("b", "x"), ("c", "y"), ("d", "z")]])
def test_pairs_that_teach_nothing_give_even_chances(rows, quick_fit):
    fit = quick_fit(rows, be.CrossDomain(), engine=be.NUTS(warmup=50))
    assert fit.rank(source="e", candidates=["x", "y"], k=1)["p_top_k"].item() == pytest.approx(0.5, abs=0.1)
    assert np.isfinite(fit.predict(fit.data.table).to_numpy()).all()


def test_bad_settings_and_sizes_are_refused(translations):
    for setting in ({"dim": 0}, {"kernel": "cubic"}, {"ridge": 0}, {"temperature": dist.Normal()}):
        with pytest.raises(ValueError, match=next(iter(setting))):
            be.CrossDomain(**setting)
    with pytest.raises(be.DataError, match="at least 4 pairs"):
        be.CrossDomain().fit(translations(3))
    with pytest.raises(be.DataError, match="1 group of up to 5,000 words"):
        be.CrossDomain(kernel="gaussian").fit((np.ones((4, 5000)), np.ones((4, 1))))
    with pytest.raises(be.DataError, match="up to 5,000 pairs"):
        be.CrossDomain(kernel="gaussian").fit((np.ones((5001, 1)), np.ones((5001, 1))))
