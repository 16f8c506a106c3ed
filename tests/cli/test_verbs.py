"""The command's results against those of the same calls from Python."""

import io
import json
import os
import shlex
from dataclasses import dataclass, replace
from pathlib import Path

import networkx as nx
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from numpyro import sample

import bayesembed as be
from bayesembed.cli import catalogue

SHORT = "--engine 'Gibbs(warmup=20)' --draws 10"
pytestmark = pytest.mark.filterwarnings("ignore::bayesembed.ConvergenceWarning")


def assert_printed(ran, expected):
    assert ran.status == 0, ran.err
    exactly = dict.fromkeys(expected.select_dtypes("floating"), lambda cell: float(cell or "nan"))
    printed = pd.read_csv(io.StringIO(ran.out), index_col=0, converters=exactly)
    assert printed.index.tolist() == expected.index.tolist()
    assert printed.columns.tolist() == expected.columns.tolist()
    np.testing.assert_array_equal(printed, expected)


def test_fit_passes_on_the_settings_of_the_model_the_data_and_the_run(run, edges):
    Path("nodes.csv").write_text("id,age\n" + "".join(f"{node},{node % 5}\n" for node in range(13)))
    options = "--weight none --nodes nodes.csv --formula 'absdiff(age)' --intercept 'normal(-1, scale=2)'"
    ran = run(f"fit latentspace --dim 3 edges.csv --no-popularity {options} {SHORT} --chains 2 --seed 5 -o fit.nc")
    model = be.LatentSpace(3, "absdiff(age)", popularity=False, intercept=dist.Normal(-1, 2))
    network = be.Network(edges, weight=None, nodes="nodes.csv")
    expected = model.fit(network, engine=be.Gibbs(warmup=20), draws=10, chains=2, seed=5, progress=False)
    assert (ran.status, ran.out) == (0, "")
    assert "13 nodes" in ran.err
    assert ran.err.count("warning: Not converged") == 1
    pd.testing.assert_frame_equal(be.load("fit.nc").embedding(), expected.embedding(), check_exact=True)


def test_strict_changes_only_the_status_and_progress_goes_to_stderr(run, edges):
    ran = run(f"fit LatentSpace edges.csv {SHORT} --out fit.nc --strict --progress")
    assert (ran.status, ran.out) == (3, "")
    assert "sampling" in ran.err
    assert Path("fit.nc").exists()


def test_a_checkpoint_is_written_and_read(run, edges):
    assert run(f"fit LatentSpace edges.csv {SHORT} --out fit.nc --checkpoint run.npz").status == 0
    assert "differs in its seed" in run(f"fit LatentSpace edges.csv {SHORT} -o a.nc --checkpoint run.npz --seed 1").err


def test_an_interrupted_run_is_saved_beside_an_earlier_fit(run, edges, fit, monkeypatch):
    earlier = Path("fit.nc").read_bytes()
    monkeypatch.setattr(
        be.LatentSpace, "fit", lambda *_, **__: replace(fit, _run=replace(fit._run, ending="interrupt"))
    )
    assert run("fit LatentSpace edges.csv --out fit.nc") == (
        130,
        "",
        "Saved the draws so far in 'fit.interrupted.nc'.\n",
    )
    assert Path("fit.nc").read_bytes() == earlier
    assert be.load("fit.interrupted.nc")._run.ending == "interrupt"


def test_the_remedy_for_too_few_draws_can_be_typed_as_it_stands(run, edges):
    said = run("fit LatentSpace edges.csv --engine 'Gibbs(warmup=20)' --draws 2 --out 'my fit.nc'").err
    assert run(said.split("`bayesembed ")[1].split("`")[0].replace(" N ", " 3 ")).status == 0
    expected = be.load("my fit.nc").extend(3, progress=False)
    pd.testing.assert_frame_equal(be.load("NEW.nc").embedding(), expected.embedding(), check_exact=True)


def test_summary(run, fit):
    ran = run("summary fit.nc --prob 0.5 --format csv")
    assert_printed(ran, fit.summary(0.5))
    assert "34 nodes" in ran.err


@pytest.mark.parametrize(
    ("words", "call"),
    [
        ("fit.nc --source 7 -k 5", {"source": 7, "k": 5}),
        ("--Target=7 fit.nc --by thompson --seed 3", {"target": 7, "by": "thompson", "seed": 3}),
        (
            "fit.nc --kind weight source=7.0 --candidates 0 1 33",
            {"source": 7, "kind": "weight", "candidates": [0, 1, 33]},
        ),
    ],
)
def test_rank(run, fit, words, call):
    ran = run(f"rank {words} --format csv")
    assert_printed(ran, fit.rank(**call))
    assert "warning: Not converged" in ran.err


def test_rows_are_read_as_people_save_them(run, fit):
    Path("rows.csv").write_text("Pairs to check\n\nTeam;Source;Target\nx;1;9\nx; 2;9\n\ny;3;30\ny;4;5\n")
    rows = pd.DataFrame({"Team": list("xxyy"), "Source": [1, 2, 3, 4], "Target": [9, 9, 30, 5]})
    assert_printed(run("rank fit.nc --rows rows.csv --within team -k 1 --format csv"), fit.rank_rows(rows, "Team", 1))
    assert_printed(run("predict fit.nc rows.csv --format csv"), rows.join(fit.predict(rows)))
    rows.astype({"Source": str}).to_parquet("rows.parquet")
    assert_printed(run("rank fit.nc --rows rows.parquet --format csv"), fit.rank_rows(rows))


def test_check_writes_its_table_and_its_plot(run, fit):
    ran = run("check fit.nc -n 20 --seed 2 --statistics density 'max degree' --plot check.png --out check.json")
    expected = fit.check(["density", "max degree"], n=20, seed=2).table
    assert (ran.status, ran.out) == (0, "")
    assert json.loads(Path("check.json").read_text()) == expected.reset_index().to_dict("records")
    assert Path("check.png").read_bytes().startswith(b"\x89PNG")


def test_show_lists_tables_and_takes_their_options(run, fit):
    assert "surprising-ties" in run("show fit.nc").out
    assert_printed(run("show fit.nc nodes --prob 0.5 --format csv"), fit.nodes(prob=0.5))


def test_a_model_of_numbers_takes_two_files_and_fields_that_are_numbers(run):
    x, y = (pd.DataFrame(np.random.default_rng(seed).normal(size=(12, 2)), columns=["a b", "c"]) for seed in (0, 1))
    x.to_csv("x.csv", index=False), y.to_csv("y.csv", index=False)
    assert run("fit KernelMean x.csv y.csv --length-scale 1 --permutations 99 --out fit.nc").status == 0
    expected = be.KernelMean(1, permutations=99).fit(("x.csv", "y.csv"), progress=False)
    ran = run("rank fit.nc --a-b -0.5 --candidates 0 -1.5 --format csv")
    assert_printed(ran, expected.rank(candidates=[0.0, -1.5], **{"a b": -0.5}))
    assert_printed(run("rank fit.nc --rows y.csv --format csv"), expected.rank_rows("y.csv"))


def test_a_new_model_needs_only_its_export(run, edges, monkeypatch):
    @dataclass(frozen=True)
    class Novel(be.LatentSpace):
        """A model.

        Args:
            seed: a setting of its own, 100% of
                the time.
        """

        seed: float = 0.5

        def fit(self, data, **options):
            raise ValueError(f"{self.seed} {options['seed']} {data.directed}")

    monkeypatch.setitem(vars(be), "Novel", Novel)
    monkeypatch.setattr(catalogue, "MODEL_NAMES", ["Novel"])
    assert "--model-seed N a setting of its own, 100% of the time. [0.5]" in " ".join(run("fit novel -h").out.split())
    assert run("fit novel edges.csv -o fit.nc --model-seed 2.5 --seed 1 --directed").err.endswith("2.5 1 True\n")


@pytest.mark.parametrize(
    ("line", "status", "said"),
    [
        ("", 2, "required: COMMAND"),
        ("fti", 2, "Did you mean 'fit'?"),
        ("fit LatentSpace edges.csv", 2, "--out"),
        ("fit latentspce edges.csv -o new.nc", 2, "Did you mean 'LatentSpace'?"),
        ("fit Program edges.csv -o new.nc", 2, "`be.Program` in Python"),
        ("fit LatentSpace edges.csv -o new.nc --dimm 3", 2, "Did you mean '--dim'?"),
        ("fit LatentSpace edges.csv -o new.nc --clusters two", 2, "'two' is not a number"),
        ("fit LatentSpace edges.csv -o new.nc --directed false", 2, "one file too many"),
        ("fit LatentSpace edges.csv -o new.nc --dim 0", 1, "`--dim` must be"),
        ("fit LatentSpace edges.csv -o new.nc --family binary", 1, "with `--weight none`"),
        ("fit LatentSpace edges.csv -o new.nc --engine 'NUTS(warm=1)'", 2, "'warm'"),
        ("fit LatentSpace absent.csv -o new.nc", 1, "no file 'absent.csv'"),
        ("fit LatentSpace edges.csv -o absent/new.nc", 2, "no folder 'absent'"),
        ("fit LatentSpace edges.csv -o new/", 2, "the name of a file"),
        ("fit LatentSpace edges.csv -o ./edges.csv", 2, "would overwrite"),
        ("fit LatentSpace edges.csv -o new.nc --checkpoint edges.csv", 2, "would overwrite"),
        ("fit LatentSpace edges.csv --pair-attributes a=rows.csv -o rows.csv", 2, "would overwrite"),
        ("extend fit.nc --draws 1 -o fit.nc", 2, "would overwrite"),
        ("report fit.nc -o fit.nc", 2, "would overwrite"),
        ("rank fit.nc --rows rows.csv -o rows.csv", 2, "would overwrite"),
        ("check fit.nc --plot a.png -o a.png", 2, "would overwrite"),
        ("check fit.nc --plot check", 2, ".png"),
        ("demo --report absent/report.html", 2, "no folder"),
        ("summary edges.csv", 1, "'edges.csv'"),
        ("summary fit.nc '\x1b[2J\nmore'", 2, r"\x1b[2J more"),
        ("rank fit.nc", 2, "all but one of the fields source, target"),
        ("rank fit.nc 7", 2, "say which field"),
        ("rank fit.nc --sorce 7", 2, "Did you mean '--source'?"),
        ("rank fit.nc source=1 --source 2", 2, "given twice"),
        ("rank fit.nc source=99", 1, "99 is not a node"),
        ("rank fit.nc source=1 --within source", 2, "--rows"),
        ("rank fit.nc --rows rows.csv --fromat csv", 2, "Did you mean '--format'?"),
        ("rank fit.nc --rows rows.csv", 1, "Row 3 of 'rows.csv' has nothing in column 'target'"),
        ("show fit.nc embeding", 2, "Did you mean 'embedding'?"),
    ],
)
def test_an_error_is_one_line_and_changes_no_file(run, edges, fit, line, status, said):
    Path("rows.csv").write_text("source,target\n1,2\n3,\n")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    ran = run(line)
    assert (ran.status, ran.out, len(ran.err.splitlines())) == (status, "", 1)
    assert ran.err.startswith("bayesembed: error: ")
    assert said in ran.err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.skipif(os.name != "posix", reason="makes links and a named pipe")
def test_links_to_the_input_and_pipes_are_refused(run, edges):
    Path("soft.nc").symlink_to(edges), Path("hard.nc").hardlink_to(edges), os.mkfifo("pipe")
    assert "would overwrite" in run("fit LatentSpace edges.csv -o soft.nc").err
    assert "would overwrite" in run("fit LatentSpace edges.csv -o hard.nc").err
    assert "is a pipe" in run("fit LatentSpace pipe -o new.nc").err
    assert "is a pipe" in run("fit LatentSpace edges.csv --nodes pipe -o new.nc").err


def test_an_unforeseen_fault_is_one_line_unless_its_traceback_is_wanted(run, fit, monkeypatch):
    monkeypatch.setattr(be, "load", lambda path: {}["gone"], raising=False)
    assert run("summary fit.nc").err.startswith("bayesembed: error: KeyError: 'gone' (set BAYESEMBED_TRACEBACK=1")
    monkeypatch.setenv("BAYESEMBED_TRACEBACK", "1")
    with pytest.raises(KeyError):
        run("summary fit.nc")


@pytest.mark.system
def test_the_demo_prints_a_verdict_and_a_ranking_and_writes_a_report(run, monkeypatch):
    circle = nx.ego_graph(nx.les_miserables_graph(), "Cosette")  # the first tutorial fits the whole novel
    circle.add_edges_from(("Valjean", name) for name in ("Myriel", "Fantine", "Gavroche", "Enjolras", "Bossuet"))
    monkeypatch.setattr(nx, "les_miserables_graph", lambda: circle)
    printed = run("demo").out
    assert "Converged: R-hat" in printed
    assert "p_top_k" in printed
    assert "Valjean" in Path("report.html").read_text(encoding="utf-8")


def write_examples():
    rng = np.random.default_rng(0)
    words = np.array([["rain", "wind", "snow", "cloud"], ["tax", "bond", "loan", "bank"]])
    texts = [" ".join(rng.choice(words[row % 2], 5)) for row in range(40)]
    tables = {
        "mail": {"From": rng.integers(3, size=40), "recipients": ["3;4", "5"] * 20, "text": texts},
        "pairs": {"en": texts, "back": [text[::-1] for text in texts]},
        "counts": {
            "who": rng.integers(4, size=200),
            "feature": rng.integers(10, 16, 200),
            "time": rng.choice(["2024-01-01", "2024-02-01", "2024-03-01"], 200),
        },
        "numbers": {name: rng.normal(size=40).round(2) for name in "abc"},
        "series": {"day": pd.date_range("2024-01-01", periods=20), "level": rng.normal(size=20).cumsum()},
    }
    for name, columns in tables.items():
        pd.DataFrame(columns).to_csv(f"{name}.csv", index=False)


WALK = "--initial-mean 0 --initial-cov 10 --transition '[[1]]' --transition-cov 1 --observation 1 --observation-cov 0.5"
EXAMPLES = {  # the rest of `fit`, a query, and the same query in Python
    "BlockModel": (f"edges.csv --blocks 'Poisson(2)' {SHORT}", "source=7", {"source": 7}),
    "ConvDic": ("mail.csv --word-dim 2 --width 3 --no-totals", "text=rain", {"text": "rain"}),
    "CrossDomain": ("pairs.csv --columns en,back --engine point", "'source=rain wind'", {"source": "rain wind"}),
    "DCODE": (
        "counts.csv --entity who --period month --habit none --draws 10 --chains 2",
        "--features '10;12' --time 2024-02-15",
        {"features": [10, 12], "time": "2024-02-15"},
    ),
    "DER": ("edges.csv --blocks 2 --draws 3", "target=7", {"target": 7}),
    "FastTextClassifier": ("mail.csv --label from --subwords 3,4", "text=rain", {"text": "rain"}),
    "GloVe": ("mail.csv --dim 2", "word=rain", {"word": "rain"}),
    "KernelMean": ("numbers.csv", "a=1 b=-1", {"a": 1.0, "b": -1.0}),
    "LDA": (f"mail.csv --topics 2 --stop-words rain,tax {SHORT}", "topic=1", {"topic": 1}),
    "LSA": ("mail.csv --dim 2 --weighting tf-idf", "word=rain", {"word": "rain"}),
    "LatentSpace": (f"edges.csv --dim auto {SHORT}", "source=7", {"source": 7}),
    "LatentTree": (f"numbers.csv --structure '[[a, b], c]' --states 2 {SHORT}", "a=1 c=0", {"a": 1.0, "c": 0.0}),
    "LowRankKernel": ("numbers.csv --rank 2 --bandwidth a=0.5,b=1,c=1", "a=1 c=0", {"a": 1.0, "c": 0.0}),
    "RegionCNN": ("mail.csv --label from --neurons 8 --views unsup+parsup", "text=rain", {"text": "rain"}),
    "SPPMI": ("mail.csv --dim none", "word=rain", {"word": "rain"}),
    "SkipThought": ("mail.csv --no-split --dim 4 --form uni --word-dim 2", "text=rain", {"text": "rain"}),
    "StateSpace": (f"series.csv {WALK}", None, None),
    "TPME": (f"mail.csv --sender from --topics 2 {SHORT}", "sender=1 text=bank", {"sender": 1, "text": "bank"}),
}


@pytest.mark.system
@pytest.mark.parametrize("name", EXAMPLES)
def test_every_model_goes_from_a_file_to_a_report(run, edges, name):
    write_examples()
    words, query, fields = EXAMPLES[name]
    assert f"\n  {name} " in run("fit --help").out
    assert "engines:" in run(f"fit {name} --help").out
    assert (ran := run(f"fit {name} {words} --out fit.nc")).status == 0, ran.err
    fit = be.load("fit.nc")
    assert len(json.loads(run("summary fit.nc --format json").out)) == len(fit.summary())
    if query:
        assert_printed(run(f"rank fit.nc {query} --format csv"), fit.rank(**fields))
    else:
        forecast = json.loads(run("show fit.nc forecast --steps 2 --format json").out)
        assert [row["time"] for row in forecast] == ["2024-01-21", "2024-01-22"]
        assert [row["sd"] for row in forecast] == fit.forecast(2)["sd"].to_numpy().ravel().tolist()
    for table in json.loads(run("show fit.nc --format json").out):
        ran = run(shlex.join(["show", "fit.nc", table["table"]]))
        assert ran.status == 0 or "TRACEBACK" not in ran.err, ran.err
    assert (ran := run("report fit.nc")).status == 0, ran.err
    assert name in Path("fit.html").read_text(encoding="utf-8")


@pytest.mark.system
def test_a_saved_programs_sites_are_ranked_and_predicted(run, fit):
    def tastes():
        sample("taste", dist.Normal(np.array([[0, 10], [30, 20]])))

    model = be.Program(tastes, dims={"taste": ["user", "item"]})
    model.fit({"user": [7, 8], "item": ["tea", "jam"]}, engine="point", progress=False).save("own.nc")
    Path("rows.csv").write_text("user,item\n8,jam\n")
    assert run("rank own.nc --site taste -k 1 --format csv").out.splitlines()[1].startswith("8,tea,")
    assert run("rank own.nc --site taste --user 7 -k 1 --format csv").out.splitlines()[1].startswith("jam,")
    assert json.loads(run("predict own.nc rows.csv --site taste --format json").out)[0]["mean"] == pytest.approx(20)
    assert "`--site`" in run("rank own.nc").err
    assert run("rank fit.nc --site taste").status == 2
