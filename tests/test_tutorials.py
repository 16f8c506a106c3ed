"""The tutorials as they are stored, and the script that stores them."""

import base64
import runpy
from io import BytesIO
from pathlib import Path

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_notebook
from PIL import Image

TUTORIALS = Path(__file__).parents[1] / "tutorials"


@pytest.mark.docs
@pytest.mark.parametrize("path", sorted(TUTORIALS.glob("*.ipynb")), ids=lambda path: path.stem)
def test_tutorials_are_stored_with_the_outputs_of_a_clean_run(path):
    cells = [cell for cell in nbformat.read(path, as_version=4).cells if cell.cell_type == "code"]
    outputs = [output for cell in cells for output in cell.outputs]
    assert [cell.execution_count for cell in cells] == list(range(1, len(cells) + 1)), "Run `make tutorials`."
    assert any("image/png" in output.get("data", {}) for output in outputs)
    assert not [output for output in outputs if output.output_type == "error" or output.get("name") == "stderr"]


@pytest.mark.system
def test_the_script_stores_clean_outputs_and_refuses_warnings(tmp_path):
    execute, path = runpy.run_path(TUTORIALS / "execute.py")["execute"], tmp_path / "trial.ipynb"
    sources = [
        "import sys, tqdm\nfor _ in tqdm.trange(3, file=sys.stdout, mininterval=0): pass",
        "import pathlib\npathlib.Path('litter').touch()\nprint(pathlib.Path('litter').resolve())\nobject()",
        "from PIL import Image\nImage.new('RGB', (2200, 100), 'white')",
    ]
    nbformat.write(new_notebook(cells=[new_code_cell(source) for source in sources]), path)
    execute(path)
    cells = nbformat.read(path, as_version=4).cells
    (bar,), (printed, value), (picture,) = (cell.outputs for cell in cells)
    assert bar.text == "100%|██████████| 3/3\n"
    assert (Path(printed.text.strip()), value.data["text/plain"]) == (Path("litter"), "<object>")
    assert Image.open(BytesIO(base64.b64decode(picture.data["image/png"]))).size == (1100, 50)
    assert not any(cell.metadata for cell in cells)
    assert list(tmp_path.iterdir()) == [path]

    nbformat.write(new_notebook(cells=[new_code_cell("import warnings; warnings.warn('beware')")]), path)
    with pytest.raises(SystemExit, match="beware"):
        execute(path)
    assert not nbformat.read(path, as_version=4).cells[0].outputs
