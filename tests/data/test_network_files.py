import gzip
import tempfile
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from bayesembed import DataError, Network
from bayesembed.data import files, limits


@pytest.fixture
def saved(tmp_path):
    def save(text, name="edges.csv"):
        data = text.encode()
        (tmp_path / name).write_bytes(gzip.compress(data) if name.endswith(".gz") else data)
        return tmp_path / name

    return save


def ties(network):
    key = tuple if network.directed or network.bipartite else lambda ends: tuple(sorted(ends))
    return {key(ends): weight for *ends, weight in network.edges.astype(object).to_numpy().tolist()}


@pytest.mark.parametrize(
    "text",
    [
        "source,target,weight\n1,2,2.5\n2,30,1\n",
        "\ufeffTies, May\r\n\r\n WEIGHT ;Target;Source\r\n2,5;2;1\r\n;;\r\n1;30;2\r\n",
        "id,to_id,from_id,Weight\nx,2,1,2.5\ny,30,2,1\n",
        "Wer|Wen|weight\n-|-|(kg)\n1|2|2.5\n2|30|1",
        ",p,q,weight\n4,1,2,2.5\n9,2,30,1\n",
        "1,2,2.5\n2,30,1\n",
        "1 2 2,5\n2 30 1\n",
        "My own network file\n1  2\t2.5 # strong\n#7 8\n 2 30\n",
        "# Nodes: 3, Edges: 2\n# FromNodeId\tToNodeId\tWeight\n1\t2\t2.5\n# more\n2\t30\t1\n",
        "#source,target,weight\n1,2,2.5\n2,30,1\n",
        "1\t2\t2.5\n2 30 0.5\n2\t30\t0.5\n",
        "1 2 {'weight': 2.5, 'kind': 'a, b'}\n2 30 {}\n",
        "\n".join(" ".join(f"{cell:.18e}" for cell in row) for row in [(1, 2, 2.5), (2, 30, 1)]),
        "source,target,weight\n1,2,2.5\nsource,target,weight\n2,30,1\n",
        "id,1,2,30\n1,0,2.5,0\n2,2.5,0,1\n30,0,1,0\n",
        '"1" "2" "30"\n"1" 0 2.5 0\n"2" 2.5 0 1\n"30" 0 1 0\n',
    ],
)
@pytest.mark.parametrize("name", ["edges.csv", "edges.txt.gz"])
def test_edges_as_people_and_programs_save_them(saved, text, name):
    network = Network(saved(text, name))
    assert (ties(network), network.nodes.dtype) == ({(1, 2): 2.5, (2, 30): 1}, np.int64)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    st.permutations(["007", "7", "NA", "null", "None", "nan", "#tag", "C#", "%s", "1e3", "1.0", "Zoë", "a;b", "x y"]),
    st.sampled_from(",;\t"),
    st.booleans(),
)
def test_ids_keep_their_spelling_and_no_edge_is_lost(ids, mark, header):
    table = pd.DataFrame({"source": ids[:-1], "target": ids[1:]})
    with tempfile.TemporaryDirectory() as folder:
        table.to_csv(path := Path(folder, "edges.csv"), sep=mark, header=header, index=False)
        network = Network(path, directed=True)
    assert network.nodes.tolist() == ids
    assert network.n_ties == len(table)


def test_a_first_row_that_could_be_a_header(saved):
    assert Network(saved("author,paper\nann,p\nbob,p\n")).n_ties == 2
    assert Network(saved("u1,i1\nu2,i2\nu3,i2\n")).n_ties == 3
    assert Network(saved("ann bob\ncy di\ndi ed\n", "edges.txt")).n_ties == 3
    with pytest.raises(DataError, match="Cannot tell whether 'ann', 'bob'"):
        Network(saved("ann,bob\ncy,di\ndi,ed\n"))


@pytest.mark.parametrize(
    ("text", "directed", "n_ties"),
    [
        ("# Directed graph: web.txt\n1 2\n2 3\n", True, 2),
        ("% asym unweighted\n1 2\n2 3\n", True, 2),
        ("# Undirected graph: web.txt\n1 2\n2 1\n2 3\n", False, 2),
        ("# Directed graph (each unordered pair of nodes is saved once)\n1 2\n2 1\n", False, 1),
        ("Source,Target,Type\n1,2,Directed\n2,3,Directed\n", True, 2),
        ("# Films directed by women\n1 2\n2 3\n", False, 2),
    ],
)
def test_a_file_states_the_direction_unless_the_caller_does(saved, text, directed, n_ties):
    network = Network(path := saved(text, "web.txt"))
    assert (network.directed, network.n_ties) == (directed, n_ties)
    assert Network(path, directed=not directed).directed != directed


def test_other_shapes_of_text(saved):
    assert Network(saved("5 2\n1 2 1\n2 4 -1\n", "sizes.txt")).nodes.tolist() == [1, 2, 3, 4, 5]
    assert not Network(saved("1 2 1082040961\n2 3 1082155839\n", "stamps.txt")).weighted
    assert ties(Network(saved("0 1 0\n1 0 2\n0 2 0\n", "matrix.txt"), nodes=[*"abc"])) == {("a", "b"): 1, ("b", "c"): 2}
    assert ties(Network(saved(",A,B\na,0,3\nb,3,0\n"))) == {("a", "b"): 3}
    assert ties(Network(saved("a,b,c\n0,1,0\n1,0,0\n0,0,0\n"))) == {("a", "b"): 1}
    assert Network(saved("% bip unweighted\n1 1\n2 1\n", "out.konect")).n_sources == 2
    assert ties(Network(saved("who,p,q\nann,1,0\nbob,1,1\n"), bipartite=True)).keys() == {
        ("ann", "p"),
        ("bob", "p"),
        ("bob", "q"),
    }
    assert ties(Network(saved("user,item\n1,007\n2,x\n"), bipartite=True)) == {(1, "007"): 1, (2, "x"): 1}


def test_ids_agree_across_files_and_memory(saved):
    edges, names = saved("1,2\n2,3\n"), saved("id\n3\n2\n1\n04\n", "names.csv")
    numbers, missing = saved("1 a\n2 b\n3 a\n", "numbers.txt"), saved("1,3\n", "missing.csv")
    network = Network(edges, nodes=names, missing=missing, pair_attributes={"km": saved("a,b,km\n3,1,7\n", "km.csv")})
    assert network.nodes.tolist() == ["3", "2", "1", "04"]
    assert network.missing.tolist() == [[0, 2]]
    assert network.pair_attributes["km"][2, 0] == 7
    assert Network(edges, nodes=numbers, missing=missing).nodes.tolist() == [1, 2, 3]
    assert Network(edges, nodes=["1", "2", "3"]).n_ties == 2
    assert Network([("1", "2")], nodes=numbers).nodes.tolist() == ["1", "2", "3"]
    assert Network(np.ones((4, 4)), nodes=names).nodes.tolist() == ["3", "2", "1", "04"]
    assert Network([("Lee, Ann", "Bo")], nodes=saved("Lee, Ann\nBo\nKay, Cy\n", "n.txt")).n_nodes == 3


def test_a_file_of_nodes_gives_typed_attributes(saved):
    text = "Staff\nteam;Kürzel;zip;height;boss;age\nNA;a;02139;1,75;TRUE;31\n;b;10001;NA;false;45\n"
    attributes = Network([("a", "b")], nodes=saved(text)).attributes
    expected = {"team": ["NA", np.nan], "zip": ["02139", "10001"], "height": [1.75, np.nan], "boss": [True, False]}
    expected = pd.DataFrame(expected | {"age": [31, 45]}, index=["a", "b"])
    pd.testing.assert_frame_equal(attributes, expected)


def test_workbooks_and_parquet(tmp_path):
    edges = pd.DataFrame({"Source": ["007", "NA"], "Target": ["NA", "x"], "weight": [2.5, 1]})
    nodes = pd.DataFrame({"age": [1, 2, 3], "id": ["x", "NA", "007"]})
    with pd.ExcelWriter(book := tmp_path / "all.xlsx") as writer:
        nodes.to_excel(writer, sheet_name="nodes", index=False)
        edges.to_excel(writer, sheet_name="May", index=False, startrow=2, startcol=1)
    edges.to_parquet(tmp_path / "edges.parquet")
    nodes.to_parquet(tmp_path / "nodes.parquet")
    for network in Network(book, nodes=book), Network(tmp_path / "edges.parquet", nodes=tmp_path / "nodes.parquet"):
        assert ties(network) == {("007", "NA"): 2.5, ("NA", "x"): 1}
        assert network.attributes["age"].to_dict() == {"x": 1, "NA": 2, "007": 3}
    with pd.ExcelWriter(book, mode="a") as writer:
        edges[:1].to_excel(writer, sheet_name="June")
    with pytest.raises(DataError, match="part='May'"):
        Network(book)
    assert Network(book, part="June").n_ties == 1


@pytest.mark.parametrize("write", [nx.write_graphml, nx.write_gexf, nx.write_gml, nx.write_pajek])
@pytest.mark.parametrize("kind", [nx.Graph, nx.DiGraph])
@pytest.mark.parametrize("ids", [["007", "NA", "Zoë Lee", "7"], [5, 3, 10, 0]])
def test_graph_files_give_what_the_graph_does(tmp_path, write, kind, ids):
    graph = kind()
    graph.add_nodes_from(ids, team="red")
    graph.add_weighted_edges_from([(ids[1], ids[0], 1e-05), (ids[1], ids[2], 2.0)])
    write(graph, tmp_path / "graph.gz")
    network = Network(tmp_path / "graph.gz")
    assert (network.nodes.tolist(), network.directed, ties(network)) == (ids, graph.is_directed(), ties(Network(graph)))
    assert network.attributes["team"].tolist() == ["red"] * 4


def test_gml_with_repeats(saved):
    text = """Creator "graph [ 1e5 ]" graph [ directed 1 node [ id 1 label "a" ] node [ id 2 label "%s" ]
        edge [ source 1 target 2 weight 2e-1 ] edge [ source 1 target 2 ] ]"""
    assert ties(Network(saved(text % "b", "g.gml"))) == {("a", "b"): 1.2}
    assert ties(Network(saved(text % "a", "g.gml"))) == {(1, 2): 1.2}
    assert ties(Network(saved(text % "b", "g.gml"), nodes=[2, 1])) == {(1, 2): 1.2}


GRAPHML = """<graphml xmlns="http://graphml.graphdrawing.org/xmlns">
<key id="w" for="edge" attr.name="weight" attr.type="double"><default>3</default></key>%s</graphml>"""
GRAPH = '<graph edgedefault="undirected"><node id="a"/><node id="b"/><edge source="a" target="b"/></graph>'


def test_graphml_defaults_apply(saved):
    assert ties(Network(saved(GRAPHML % GRAPH, "g.xml"))) == {("a", "b"): 3}


def test_pajek(saved):
    two_modes = '% note\r\n*vertices 4 2\r\n1 "Lee, A. " 0.1 0.2\r\n2 x\r\n3 x\r\n4 y\r\n*Arcs\r\n*Edges\r\n3 1 2\r\n'
    network = Network(saved(two_modes, "g.net"))
    assert (network.sources.tolist(), ties(network)) == (["Lee, A.", "x"], {("Lee, A.", "x"): 2})
    mixed = Network(saved("*Vertices 4\n*Arcslist\n1 2 3\n*Edges\n3 4 5 c Red\n", "g.net"))
    assert ties(mixed) == {(1, 2): 1, (1, 3): 1, (3, 4): 5, (4, 3): 5}
    assert ties(Network(saved("*Vertices 3 1\n*Matrix\n0 4\n", "g.net"))) == {(1, 3): 4}
    relations = saved('*Vertices 2\n*Arcs :1 "likes"\n1 2\n*Arcs :2 "helps"\n2 1\n', "g.net")
    assert ties(Network(relations, weight="helps")) == {(2, 1): 1}


def test_a_pajek_project_asks_for_a_network(saved):
    text = """*Network Early\n*Vertices 3\n*Arcs\n1 2 3 [1-2]\n1 2 -1 [3]\n2 3 [2-*]\n3 1 2 [1,3]\n
        *Network Late\n*Vertices 2\n*Edges\n1 2\n*Partition side\n*Vertices 2\n4\n5\n"""
    with pytest.raises(DataError, match=r"2 networks.*part='Early'"):
        Network(path := saved(text, "g.paj"))
    assert Network(path, part="Late").attributes["side"].tolist() == [4, 5]
    assert ties(Network(path, part="Early", weight="time 3")) == {(1, 2): -1, (2, 3): 1, (3, 1): 2}


def test_matrix_market(saved):
    path = saved("%%MatrixMarket matrix coordinate real symmetric\n% a, b\n3 3 1\n2 1 .5\n", "m.mtx.gz")
    assert (Network(path).n_nodes, ties(Network(path))) == (3, {(1, 2): 0.5})
    assert ties(Network(path, nodes=[3, 2, 1])) == {(1, 2): 0.5}
    assert ties(Network(path, nodes=saved("name\nc\nb\na\n"))) == {("b", "c"): 0.5}
    path = saved("%%MatrixMarket matrix coordinate pattern general\n2 3 1\n2 3\n", "m.mtx")
    assert ties(Network(path, bipartite=True)) == {(2, 3): 1}


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("e.csv", "# nothing\n\n", "holds no rows"),
        ("e.csv", "source,target\n", "at least 2 nodes"),
        ("e.csv", 'source,target,weight\na,b,"1,250"\n', "row 2 of column 'weight', marks decimals or thousands"),
        ("e.csv", "source;target;weight\na;b;1.250\nb;c;7\n", "decimals or thousands"),
        ("e.csv", "source,target\na,b\nLee, Ann,b\n", "Row 3 has more cells"),
        ("e.csv", "source,target\na,b\nc,\n", "Row 3 .* nothing in column 'target'"),
        ("e.csv", ",a,b\na,0,1\nc,1,0\n", "looks like a matrix.*'b', 'c'"),
        ("e.json", "{}", "Cannot read .json"),
        ("e.xlsx", "a,b", "Cannot read 'e.xlsx'"),
        ("e.parquet", "a,b", "Cannot read 'e.parquet'"),
        ("g.gml", "graph [ edge [ source 1 target 2 ] ]", "undefined source"),
        ("g.graphml", GRAPHML % GRAPH[:-3], "line 2"),
        ("g.graphml", GRAPHML % (GRAPH * 2), "2 graphs"),
        ("g.graphml", '<!DOCTYPE graphml [<!ENTITY a "b">]>' + GRAPHML % GRAPH, "entities"),
        ("g.gexf", '<!DOCTYPE gexf [<!ENTITY a SYSTEM "other.txt">]><gexf>&a;</gexf>', "entities"),
        ("g.net", "*Vertices 2\n*Edges\n1 3\n", "vertex 3"),
        ("g.net", "*Vertices 3 1\n*Edges\n2 3\n", "joins two targets"),
        ("g.net", "*Vertices 4000000000\n", "4,000,000,000 nodes.*1,000 GB"),
        ("m.mtx", "%%MatrixMarket matrix coordinate real general\n4000000000 4000000000 0\n", "nodes.*GB"),
        ("m.mtx", "%%MatrixMarket matrix array real general\n100000 100000\n", "entries.*GB"),
        ("m.mtx", "%%MatrixMarket matrix coordinate real general\n2 2 1\n1 2 2,5\n", "comma"),
        ("m.mtx", "%%MatrixMarket matrix coordinate real general\n2 2 2\n1 2 1\n", "Truncated"),
    ],
)
def test_bad_files_are_refused_with_the_cause(saved, name, text, message):
    with pytest.raises(DataError, match=message):
        Network(saved(text, name))


def test_what_is_too_large_is_refused_before_it_is_read(saved):
    for matrix in np.broadcast_to(1.0, (10**5, 10**5)), sparse.coo_array((10**9, 10**9)):
        with pytest.raises(DataError, match="GB of memory"):
            Network(matrix)
    with pytest.raises(DataError, match="unpacks to"):
        files.read_text(saved("1 2\n" * 1000, "e.txt.gz"), limits.TEXT_BYTES._replace(most=500))
