"""Reading a file as the command does."""

from qpforms.cli.files.columns import Roles, Target
from qpforms.cli.files.dataset import select
from qpforms.cli.files.delimited import Layout
from qpforms.cli.files.formats import read_table


def read(path, content=None, labelled=True, layout=None, **roles):
    if content is not None:
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    table = read_table(path, Layout(**layout or {}))
    return select(table, Roles(**roles), Target.CLASSES if labelled else Target.NONE)
