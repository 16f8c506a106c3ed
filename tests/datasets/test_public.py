"""Each loader, on a tiny invented file that has the quirks of the real one."""

import hashlib
import io
import zipfile

import pytest

import bayesembed as be
from bayesembed.datasets import public

GML = """Creator "someone"
graph [ directed %d
  node [ id 1 label "oak" value 0 source "list" ] node [ id 2 label "elm" value 1 ] node [ id 3 label "ash" value 1 ]
  edge [ source 1 target 2 ]
  %s
]"""
GEXF = """<?xml version="1.0" encoding="utf-8"?><gexf version="1.1" xmlns="http://www.gexf.net/1.1draft">
<graph defaultedgetype="undirected" mode="static">
<attributes class="edge" mode="static">
<attribute id="2" title="duration" type="integer"/><attribute id="3" title="count" type="integer"/></attributes>
<attributes class="node" mode="static">
<attribute id="0" title="classname" type="string"/><attribute id="1" title="gender" type="string"/></attributes>
<nodes>
<node id="17" label="17"><attvalues><attvalue for="0" value="1A"/><attvalue for="1" value="M"/></attvalues></node>
<node id="12" label="12"><attvalues><attvalue for="0" value="2B"/><attvalue for="1" value="F"/></attvalues></node>
</nodes><edges><edge id="0" source="17" target="12">
<attvalues><attvalue for="2" value="60"/><attvalue for="3" value="2"/></attvalues></edge></edges></graph></gexf>"""
PROJECT = """*Network Sampson
*Vertices 4
 1 "Old One" 0.1 0.5 [1-1]
 2 "Abel" 0.2 0.4 [1-*]
 3 "Ben" 0.3 0.3 [2-*]
 4 "Cyril" 0.4 0.2
*Arcs
 1 2 3 [1]
 2 3 2 [2,4]
 3 2 -1 [2-3]
 3 2 1 [4-5]
 4 2 -3 [3]
*Edges

*Network Sampson_T4
*Vertices 3
 1 "Cyril" 0.1 0.5
 2 "Abel" 0.1 0.5
 3 "Ben" 0.1 0.5
*Arcs
 2 3 2
*Partition Sampson_cloisterville
*Vertices 4
1\n1\n0\n0
*Partition Sampson_factions_T4
*Vertices 3
3\n1\n2
"""


@pytest.fixture
def serve(server, monkeypatch):
    def serve(name, *contents):
        stand_ins = []
        for remote, text in zip(public.FILES[name], contents, strict=True):
            server.files[f"/{name}/{remote.name}"] = content = text.encode() if isinstance(text, str) else text
            stand_ins.append(remote._replace(sha256=hashlib.sha256(content).hexdigest()))
        monkeypatch.setitem(public.FILES, name, stand_ins)
        return getattr(be.datasets, name)

    return serve


def ties(network):
    return network.edges.to_numpy().tolist()


def test_dolphins(serve):
    pajek = '% a note\r\n*vertices 3\r\n1 "Fin"\r\n2 "Tail"\r\n3 "Nose"\r\n*edges\r\n3 1\r\n'
    network = serve("dolphins", pajek, "0\t1\n2\t1\n1\t2\n")()
    assert network.attributes.to_dict() == {"group": {"Fin": 1, "Tail": 2, "Nose": 1}}
    assert (network.directed, ties(network)) == (False, [["Fin", "Nose", 1]])


def test_facebook_pages(serve):
    network = serve("facebook_pages", "id_1,id_2\n0,2\n1,1\n", "id,target\n0,3\n1,0\n2,3\n")()
    assert network.attributes.to_dict() == {"group": {0: 3, 1: 0, 2: 3}}
    assert ties(network) == [[0, 2, 1]]


def test_football(serve):
    network = serve("football", GML % (0, ""))()
    assert network.attributes.to_dict() == {"group": {"oak": 0, "elm": 1, "ash": 1}}
    assert not network.directed


def test_polblogs_counts_a_repeated_link_once(serve):
    network = serve("polblogs", GML % (1, "edge [ source 1 target 2 ] edge [ source 3 target 3 ]"))()
    assert network.attributes["group"].tolist() == ["liberal", "conservative", "conservative"]
    assert (network.directed, ties(network)) == (True, [["oak", "elm", 1]])


def test_graph_products_authors(serve):
    pajek = '*Vertices 3 2\n1 "Ash, A. " 0.1 0.2\n2 "Elm, E." 0.3 0.2\n3 "ash-98" 0.1 0.4\n*Arcs\n*Edges\n1 3 1\n'
    network = serve("graph_products_authors", pajek)()
    assert (network.sources.tolist(), network.targets.tolist()) == (["Ash, A.", "Elm, E."], ["ash-98"])
    assert ties(network) == [["Ash, A.", "ash-98", 1]]


def test_primary_school(serve):
    load = serve("primary_school", GEXF)
    assert load().attributes.to_dict("list") == {"group": ["1A", "2B"], "gender": ["M", "F"]}
    assert [load(weight).weights.item() for weight in ("count", "duration", None)] == [2, 60, 1]


def test_sampson_monks(serve):
    with zipfile.ZipFile(archive := io.BytesIO(), "w") as files:
        files.writestr("Sampson.paj", PROJECT.replace("\n", "\r\n"))
    load = serve("sampson_monks", archive.getvalue())
    assert ties(load()) == [["Abel", "Ben", 1], ["Ben", "Abel", 1]]
    assert load().attributes.to_dict() == {
        "group": {"Abel": "Young Turks", "Ben": "Loyal Opposition", "Cyril": "Outcasts"},
        "cloisterville": {"Abel": True, "Ben": False, "Cyril": False},
    }
    assert load(1).nodes.tolist() == ["Old One", "Abel"]
    assert ties(load(3, signed=True)) == [["Ben", "Abel", -1], ["Cyril", "Abel", -3]]
    assert ties(load(5)) == [["Ben", "Abel", 1]]


@pytest.mark.parametrize(
    ("name", "options"),
    [("sampson_monks", {"time": 6}), ("sampson_monks", {"signed": True}), ("primary_school", {"weight": "weight"})],
)
def test_bad_options_are_refused_before_any_download(server, name, options):
    with pytest.raises(be.DataError, match=r"`time`|`weight`"):
        getattr(be.datasets, name)(**options)
    assert server.asked == []
