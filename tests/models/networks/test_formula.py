import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

import bayesembed as be
from bayesembed.models.networks.formula import check_formula, collinearity, read_formula

pytestmark = pytest.mark.filterwarnings("error")

AGE = np.array([31.0, 45, 52, 38, 60, 29, 47, 33])
RANK = np.array(["partner", "clerk", "partner", "associate", "clerk", "associate", "partner", "clerk"])
OFFICE = np.array(list("BBHHBPHB"))
MILES = np.triu(np.random.default_rng(0).integers(0, 4, (8, 8)), 1).astype(float)
MILES += MILES.T
PEOPLE = pd.DataFrame({"age": AGE, "rank": RANK, "office": OFFICE}, index=list("abcdefgh"))


def network_of(people=PEOPLE, directed=True, **pair_attributes):
    ties = [tuple(people.index[:2])]
    return be.Network(ties, nodes=people, directed=directed, pair_attributes=pair_attributes)


def all_pairs(n):
    return np.argwhere(~np.eye(n, dtype=bool))


def assert_columns(covariates, expected, pairs=None):
    pairs = all_pairs(8) if pairs is None else pairs
    assert list(covariates.names) == list(expected)
    n = pairs.max() + 1
    dense = np.column_stack([np.broadcast_to(matrix, (n, n))[tuple(pairs.T)] for matrix in expected.values()])
    np.testing.assert_allclose(covariates.of_pairs(pairs), dense, atol=1e-12)


def both(x):
    return 1.0 * x[:, None] + x


def same(x):
    return x[:, None] == x


def gap(x):
    return np.abs(x[:, None] - x)


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("tie ~ 1 + sender(age) + receiver(age)", {"sender(age)": AGE[:, None], "receiver(age)": AGE}),
        ("~ node(rank)", {f"node(rank)[{level}]": both(level == RANK) for level in ("clerk", "partner")}),
        ("match('office') + product(age)", {"match(office)": same(OFFICE), "product(age)": np.outer(AGE, AGE)}),
        ("match(office, each=True)", {f"match(office)[{x}]": np.outer(x == OFFICE, x == OFFICE) for x in "BH"}),
        ("absdiff(log(age))", {"absdiff(log(age))": gap(np.log(AGE))}),
        ("receiver(scale(age))", {"receiver(scale(age))": (AGE - AGE.mean()) / AGE.std(ddof=1)}),
        ("receiver(-age**2/10 + 1)", {"receiver(-age ** 2 / 10 + 1)": 1 - AGE**2 / 10}),
        ("receiver(age > 40)", {"receiver(age > 40)[True]": AGE > 40}),
        (
            "receiver((age > 40) & (office == 'B'))",
            {"receiver((age > 40) & (office == 'B'))[True]": (AGE > 40) & (OFFICE == "B")},
        ),
        ("receiver(C(age // 25))", {"receiver(C(age // 25))[2]": AGE >= 50}),
        (
            "receiver(C(office, reference='H'))",
            {f"receiver(C(office, reference='H'))[{x}]": x == OFFICE for x in "BP"},
        ),
        ("pair(miles) + pair(miles > 1)", {"pair(miles)": MILES, "pair(miles > 1)": MILES > 1}),
        (
            "match(office) * (absdiff(age) + pair(log1p(miles))) - absdiff(age)",
            {
                "match(office)": same(OFFICE),
                "pair(log1p(miles))": np.log1p(MILES),
                "match(office):absdiff(age)": same(OFFICE) * gap(AGE),
                "match(office):pair(log1p(miles))": same(OFFICE) * np.log1p(MILES),
            },
        ),
    ],
)
def test_terms_equal_dense_matrices(formula, expected):
    assert_columns(read_formula(formula, network_of(miles=MILES)), expected)


def test_an_intercept_alone_has_no_columns():
    assert len(read_formula("1", network_of())) == 0


def test_one_sided_terms_are_zero_at_the_other_end():
    (sender,), (receiver,) = read_formula("sender(age) + receiver(age)", network_of()).columns
    assert not sender.right.any()
    assert not receiver.left.any()


def test_awkward_names():
    people = PEOPLE.set_axis(["age (in years)", "class", "age (in"], axis=1)
    covariates = read_formula("absdiff(`age (in years)`) + match(class) + match(`age (in`)", network_of(people))
    expected = {"absdiff(`age (in years)`)": gap(AGE), "match(class)": same(RANK), "match(`age (in`)": same(OFFICE)}
    assert_columns(covariates, expected)


def test_a_categorical_keeps_its_order_and_loses_unused_levels():
    rank = pd.Categorical(RANK, ["intern", "clerk", "associate", "partner"], ordered=True)
    covariates = read_formula("receiver(rank) + sender(rank > 'clerk')", network_of(PEOPLE.assign(rank=rank)))
    expected = {f"receiver(rank)[{level}]": level == RANK for level in ("associate", "partner")}
    assert_columns(covariates, expected | {"sender(rank > 'clerk')[True]": (RANK != "clerk")[:, None]})


def test_dates_are_years():
    joined = pd.to_datetime([f"{2040 - age:.0f}-01-01" for age in AGE])
    for dates in (joined, joined.date):
        ((factor,),) = read_formula("node(joined)", network_of(PEOPLE.assign(joined=dates))).columns
        np.testing.assert_allclose(factor.left, 2040 - AGE, atol=0.01)


def test_numbers_stored_as_text_need_a_choice():
    network = network_of(pd.DataFrame({"age": [f"{age:03}" for age in range(20)]}))
    with pytest.raises(be.DataError, match=re.escape("node(number(age)) for one slope, or node(C(age))")):
        read_formula("node(age)", network)
    assert len(read_formula("node(C(age))", network)) == 19
    expected = {"node(number(age))": both(np.arange(20)), "absdiff(age)": gap(np.arange(20))}
    assert_columns(read_formula("node(number(age)) + absdiff(age)", network), expected, all_pairs(20))


def test_any_function_suits_a_pair_attribute_that_is_nowhere_zero():
    covariates = read_formula("pair(log(miles))", network_of(miles=MILES + 1 - np.eye(8)))
    assert_columns(covariates, {"pair(log(miles))": np.log1p(MILES)})


def test_each_mode_is_read_alone():
    nodes = {"source": PEOPLE[["age"]][:4], "target": PEOPLE[["rank"]][4:]}
    network = be.Network([("a", "e")], nodes=nodes, bipartite=True)
    covariates = read_formula("sender(center(age)) + receiver(rank)", network)
    expected = {"sender(center(age))": (AGE - AGE[:4].mean())[:, None]}
    expected |= {f"receiver(rank)[{level}]": level == RANK for level in ("clerk", "partner")}
    assert_columns(covariates, expected, np.array([(i, j) for i in range(4) for j in range(4, 8)]))
    with pytest.raises(be.DataError, match=r"'age' is missing for 4 nodes .* sender\(\) reads only the first"):
        read_formula("absdiff(age)", network)


def test_only_pairs_between_modes_count():
    people = PEOPLE.assign(rank=pd.Categorical(RANK, ["partner", "clerk", "associate"]), side=[0] * 4 + [1] * 4)
    network = be.Network([("a", "e")], nodes={"source": people[:4], "target": people[4:]}, bipartite=True)
    covariates = read_formula("sender(rank) + match(office, each=True)", network)
    assert covariates.names == (
        "sender(rank)[clerk]",
        "sender(rank)[associate]",
        "match(office)[B]",
        "match(office)[H]",
    )
    with pytest.raises(be.DataError, match="same for every pair"):
        read_formula("absdiff(side)", network)


def test_newcomers_leave_the_columns_as_they_were():
    formula = "sender(poly(age, 2)) + receiver(bs(age, df=4)) + absdiff(scale(age)) + node(rank) + match(office, True)"
    before = read_formula(formula, network_of())
    newcomers = pd.DataFrame({"age": [90, 18], "rank": "clerk", "office": ["A", "P"]}, index=["y", "z"])
    network, known = network_of(pd.concat([newcomers, PEOPLE])), np.arange(10) >= 2
    after = read_formula(formula, network, known)
    assert after.names == before.names
    np.testing.assert_array_equal(after.of_pairs(all_pairs(8) + 2), before.of_pairs(all_pairs(8)))
    assert_columns(
        read_formula("match(office)", network, known), {"match(office)": same(np.r_[["A", "P"], OFFICE])}, all_pairs(10)
    )
    with pytest.raises(be.DataError, match=r"no coefficient for the level of 1 node \('y'\)"):
        read_formula("node(office)", network, known)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        (3, "is text"),
        ("node(age) - 1", "cannot be removed"),
        ("0 + node(age)", "cannot be removed"),
        ("age", "sender(age), receiver(age), node(age)"),
        ("log(age)", "node(log(age))"),
        ("sendr(age)", "Did you mean 'sender'"),
        ("nodematch('office')", "Did you mean 'match'"),
        ("node(lg(age))", "Did you mean 'log'"),
        ("node(age", "cannot be read"),
        ("node(years served)", "backquotes"),
        ("node(age) +", "cannot be read"),
        ("node(age) | node(rank)", "joined by"),
        ("node(age) ~ node(rank)", "left of a formula"),
        ("node(age, rank)", "one attribute"),
        ("node(2)", "needs an attribute"),
        ("node(age^2)", "with **"),
        ("match(office, each=rank)", "must be a constant"),
        ("absdiff(C(age))", "cannot stand there"),
        ("node(poly(age, 1000))", "from 1 to 10"),
        ("pair(scale(miles))", "stay zero"),
        ("node(open('file'))", "no function 'open'"),
        ("node(log(age, **rank))", "one attribute"),
        ("node(age.real)", "cannot hold"),
        ("node(age[0])", "cannot hold"),
        ("node([x for x in age])", "cannot be read"),
        ("node((lambda: age)())", "cannot be read"),
        ("node(age * 9**9**9)", "at most 10"),
        pytest.param("*".join(f"node(x{k})" for k in range(40)), "more than 200 terms", id="doubling"),
        pytest.param(f"node({'-' * 50}age)", "nested too deeply", id="deep"),
    ],
)
def test_syntax_errors_name_the_remedy(formula, message):
    with pytest.raises(be.DataError, match=re.escape(message)):
        check_formula(formula)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("sender(rank) + receiver(rank) + match(office) + absdiff(age)", "Write node(rank)"),
        ("node(Ages)", "Did you mean 'age'"),
        ("node(AGE)", "no node attribute 'AGE'"),
        ("pair(mile)", "Did you mean 'miles'"),
        ("node(miles)", "Write pair(miles)"),
        ("pair(age)", "attribute of nodes"),
        ("pair(miles + 1)", "must be 0 where"),
        ("pair(log(miles))", "0 or not listed"),
        ("node(pay)", "'pay' is missing for 2 nodes ('b', 'c')"),
        ("match(note)", "'note' is missing for 1 node ('a')"),
        ("node(debt)", "is inf for 1 node ('h')"),
        ("node(log(age - 29) > 0)", "log(age - 29) is not a finite number for 1 node ('f')"),
        ("absdiff(rank)", "must be a finite number, but is 'partner'"),
        ("node(C(rank, reference='partners'))", "Did you mean 'partner'"),
        ("node(age > 99)", "same for every pair"),
        ("match(age)", "'match(age)' is the same for every pair"),
        ("node(age) + node(scale(age))", "'node(scale(age))' is a linear combination of the intercept, 'node(age)'"),
        ("match(office) + match(office, each=True)", "'match(office)[H]' is a linear combination"),
    ],
)
def test_data_errors_name_the_cause(formula, message):
    people = PEOPLE.assign(pay=[1, None, None, *range(5)], note=[" ", *"xxxyyyy"], debt=[*range(7), np.inf])
    with pytest.raises(be.DataError, match=re.escape(message)):
        read_formula(formula, network_of(people, directed=False, miles=MILES))


def test_too_many_columns_are_refused():
    network = network_of(pd.DataFrame({"name": [f"n{k}" for k in range(300)], "team": np.arange(300) % 20}))
    with pytest.raises(be.DataError, match=r"299 columns .* match\(name\)"):
        read_formula("sender(name)", network)
    with pytest.raises(be.DataError, match="limit of 200 columns"):
        read_formula("sender(C(team)):receiver(C(team))", network)


def test_rare_pairs_among_many_nodes_are_found():
    n = 20_000
    place = np.random.default_rng(0).permutation(n)
    people = pd.DataFrame({"a": place < 2, "b": place == 5, "twin": np.where(place == 8, 9, place), "x": place % 7})
    once = sparse.csr_array(([1.0], ([70], [90])), shape=(n, n))
    network = network_of(people.assign(y=people["x"].mask(place == 100, 0)), once=once)
    formula = "node(a) + absdiff(a) + sender(a):receiver(b) + match(twin):absdiff(x) + match(x) + match(y) + pair(once)"
    assert len(read_formula(formula, network)) == 7
    with pytest.raises(be.DataError, match=re.escape("'product(a)' is a linear combination")):
        read_formula("node(a) + absdiff(a) + product(a)", network)


DENSE = {
    "sender": lambda x: x[:, None] + 0 * x,
    "receiver": lambda x: 0 * x[:, None] + x,
    "node": both,
    "match": same,
    "absdiff": gap,
    "product": lambda x: np.outer(x, x),
}
CALLS = st.tuples(st.sampled_from(list(DENSE)), st.sampled_from("xyz"))


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    terms=st.lists(st.frozensets(CALLS, min_size=1, max_size=2), min_size=1, max_size=6, unique=True),
    n=st.sampled_from([3, 6, 80]),
    seed=st.integers(0, 1000),
    limit=st.sampled_from([0, collinearity.ALL_PAIRS_UP_TO]),
)
def test_a_formula_is_refused_exactly_when_its_dense_columns_are_dependent(terms, n, seed, limit):
    rng = np.random.default_rng(seed)
    people = pd.DataFrame({name: rng.integers(1, rng.integers(2, 4), n) * (rng.random(n) < 2.5 / n) for name in "xyz"})
    expected = {
        ":".join(f"{term}({name})" for term, name in calls): np.prod(
            [DENSE[term](people[name].to_numpy()) for term, name in calls], axis=0
        )
        for calls in sorted(map(sorted, terms), key=len)
    }
    pairs = all_pairs(n)
    dense = np.column_stack([np.ones(len(pairs)), *(matrix[tuple(pairs.T)] for matrix in expected.values())])
    with pytest.MonkeyPatch.context() as patch:
        # As in a large network, where the first sample sees next to nothing.
        patch.setattr(collinearity, "ALL_PAIRS_UP_TO", limit)
        patch.setattr(collinearity, "SAMPLE", 20)
        if np.linalg.matrix_rank(dense) == dense.shape[1]:
            assert_columns(read_formula(" + ".join(expected), network_of(people)), expected, pairs)
        else:
            with pytest.raises(be.DataError, match=r"linear combination|same for every pair"):
                read_formula(" + ".join(expected), network_of(people))
