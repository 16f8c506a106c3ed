"""Run notebooks in a temporary folder, and store them with outputs that are small and say nothing of the machine.

python tutorials/execute.py [NOTEBOOK ...]
"""

import argparse
import base64
import re
import sys
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory

import nbformat
from nbclient import NotebookClient
from PIL import Image

HERE = Path(__file__).resolve().parent
WIDEST = 1100  # pixels


def execute(path):
    """A notebook that fails or warns is left as it was."""
    notebook = nbformat.read(path, as_version=4)
    with TemporaryDirectory() as folder:
        resources = {"metadata": {"path": folder}}
        NotebookClient(
            notebook, timeout=1200, record_timing=False, coalesce_streams=True, resources=resources
        ).execute()
    notebook.metadata.language_info = {"name": "python"}
    for output in (each for cell in notebook.cells for each in cell.get("outputs", [])):
        if output.get("name") == "stderr":
            sys.exit(f"{path} wrote to stderr, so it was not stored:\n{output.text}")
        tidy(output, [Path(folder).resolve(), folder, sys.prefix, HERE.parent])
    nbformat.write(notebook, path)


def tidy(output, folders):
    if "text" in output:
        output["text"] = plain(output["text"], folders)
    data = output.get("data", {})
    if "text/plain" in data:
        data["text/plain"] = plain(data["text/plain"], folders)
    if "image/png" in data:
        data["image/png"] = smaller(data["image/png"], WIDEST)
    if "text/html" in data:  # whose layout may rest on a picture's size
        pictures = r"(?<=data:image/png;base64,)[\w+/=]++(?!\\)"  # but not an animation's, which have line breaks
        data["text/html"] = re.sub(pictures, lambda found: smaller(found[0], sys.maxsize), data["text/html"])


def plain(text, folders):
    """The last state of each progress bar without its clock, and no path or address."""
    text = re.sub(r"[^\r\n]*\r(?!\n)", "", text)
    text = re.sub(r" \[\d+:\d\d[^\]\n]*\] *| at 0x[0-9a-f]+", "", text)
    for folder in folders:
        text = re.sub(rf"{re.escape(str(folder))}(?![\w-])", ".", text)
    return text


def smaller(encoded, widest):
    picture, buffer = Image.open(BytesIO(base64.b64decode(encoded))).convert("RGBA"), BytesIO()
    picture.thumbnail((widest, picture.height))
    if picture.getextrema()[3][0] == 255:  # The better palette takes no transparency.
        picture = picture.convert("RGB").quantize(method=Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE)
    picture.save(buffer, "png", optimize=True)
    return base64.b64encode(buffer.getvalue()).decode()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("notebooks", nargs="*", type=Path, default=sorted(HERE.glob("*.ipynb")), help="by default, all")
    for path in parser.parse_args().notebooks:
        execute(path)
        print(f"{path.name}: {path.stat().st_size / 1000:,.0f} kB", flush=True)
