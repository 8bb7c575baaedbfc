"""Execute every notebook and store its outputs, with the README's figure: `make notebooks`."""

import base64
import time
from pathlib import Path

import nbclient
import nbformat

HERE = Path(__file__).parent
WIDGET = "application/vnd.jupyter.widget-view+json"
README_FIGURE = HERE.parent / "docs" / "propositions.png"


def refresh(path):
    notebook = nbformat.read(path, as_version=4)
    nbclient.execute(notebook, record_timing=False, store_widget_state=False, coalesce_streams=True)
    for cell in notebook.cells:
        for output in cell.get("outputs", []):
            # Without its kernel a widget shows an error, so only its line of text is kept.
            output.get("data", {}).pop(WIDGET, None)
        if "readme" in cell.metadata.get("tags", []):
            README_FIGURE.write_bytes(base64.b64decode(cell.outputs[-1].data["image/png"]))
    nbformat.write(notebook, path)


if __name__ == "__main__":
    for path in sorted(HERE.glob("*.ipynb")):
        start = time.perf_counter()
        refresh(path)
        print(f"{path.name}: {time.perf_counter() - start:.1f} s")
