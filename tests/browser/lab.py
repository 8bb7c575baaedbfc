"""A private JupyterLab on loopback, in headless Chromium from PATH or $CHROMIUM."""

import os
import secrets
import shutil
import socket
import subprocess
import sys
import time
from ast import literal_eval
from contextlib import contextmanager

import nbformat
from playwright.sync_api import sync_playwright

KERNEL_CALL = """async (expression) => {
    const { kernel } = window.jupyterapp.shell.currentWidget.sessionContext.session;
    const reply = await kernel.requestExecute({ code: "", user_expressions: { expression } }).done;
    return reply.content.user_expressions.expression.data["text/plain"];
}"""


@contextmanager
def serve(root, cells):
    """The address of a private JupyterLab's notebook."""
    token = secrets.token_hex()
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
    notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python 3"}
    nbformat.write(notebook, root / "test.ipynb")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    options = [
        *("--no-browser", "--allow-root", "--ip=127.0.0.1", f"--port={port}", "--port-retries=0"),
        "--LabApp.expose_app_in_browser=True",
        "--LabApp.news_url=None",
        "--log-level=ERROR",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
        "--LabApp.extension_manager=readonly",
    ]
    # Otherwise a second thread may answer the explorer while a cell keeps the kernel busy.
    settings = root / "CONFIG/lab/user-settings/@jupyterlab/apputils-extension"
    settings.mkdir(parents=True)
    (settings / "kernels-settings.jupyterlab-settings").write_text(
        '{"commsOverSubshells": "disabled"}'
    )
    private = {f"JUPYTER_{kind}_DIR": str(root / kind) for kind in ("CONFIG", "DATA", "RUNTIME")}
    environment = os.environ | private | {"JUPYTER_TOKEN": token, "IPYTHONDIR": str(root / "ipy")}
    command = [sys.executable, "-m", "jupyterlab", *options]
    with subprocess.Popen(command, cwd=root, env=environment) as process:
        try:
            while process.poll() is None and not is_listening(port):
                time.sleep(0.2)
            yield f"http://127.0.0.1:{port}/lab/tree/test.ipynb?token={token}"
        finally:
            process.terminate()


def is_listening(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def run_notebook(root, cells, until=".qpforms .plane"):
    """The page of a notebook that is being run, once a selector matches."""
    chromium = os.environ.get("CHROMIUM") or shutil.which("chromium")
    assert chromium, "Install Chromium (apt install chromium), or set CHROMIUM to its path."
    with serve(root, cells) as address, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        page = browser.new_page(viewport={"width": 1400, "height": 2000})
        page.goto(address)
        page.get_by_text("| Idle").wait_for(timeout=90_000)
        # Not awaited, since a cell may run until the test lets it end.
        page.evaluate("() => { window.jupyterapp.commands.execute('notebook:run-all-cells') }")
        page.locator(until).first.wait_for(timeout=120_000)
        yield page
        browser.close()


def command(page, name, arguments=None):
    script = "async ([name, args]) => { await window.jupyterapp.commands.execute(name, args) }"
    page.evaluate(script, [name, arguments or {}])


def reload(page):
    page.reload()
    page.get_by_text("| Idle").wait_for(timeout=90_000)


def python(page, expression):
    return literal_eval(page.evaluate(KERNEL_CALL, expression))


def start(page, code):
    """Give the kernel some code, and do not wait for it."""
    script = """(code) => {
        const { kernel } = window.jupyterapp.shell.currentWidget.sessionContext.session;
        kernel.requestExecute({ code });
    }"""
    page.evaluate(script, code)


def restart(page):
    page.evaluate("() => window.jupyterapp.shell.currentWidget.sessionContext.restartKernel()")
    page.get_by_text("| Idle").wait_for(timeout=90_000)


def pixel(explorer, point):
    """Where a point of the data is on the screen."""
    box = explorer.locator(".plane .frame").bounding_box()
    axes = python(explorer.page, "[(a['low'], a['high']) for a in explorer._scene['axes']]")
    x, y = ((value - low) / (high - low) for value, (low, high) in zip(point, axes, strict=True))
    return box["x"] + x * box["width"], box["y"] + (1 - y) * box["height"]
