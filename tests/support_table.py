"""Writes the table of back end by operator in docs/backends.md from the registry.

After `sh tests/run install`: python tests/support_table.py build/tests/emulated
"""

import json
import os
import subprocess
import sys
from pathlib import Path

PAGE = Path(__file__).parent.parent / "docs" / "backends.md"
BACKENDS = ("cpu", "nvidia", "iluvatar", "metax", "moore", "cambricon", "ascend")
HEADER = f"| Operator | {' | '.join(BACKENDS)} |\n"


def registered(backend):
    """Each operator's cell for a loaded back end."""
    import hotops

    cells = {}
    for operator in hotops._native.operator_names():
        plan = getattr(hotops, "".join(map(str.capitalize, operator.split("_"))))
        cells[operator] = ", ".join(map(str, plan.active_implementation_indices(backend))) or "no"
    return cells


def split_page():
    """The text before the table's rows, the rows, and the text after them."""
    before, _, rest = PAGE.read_text().partition(HEADER)
    rule, _, rest = rest.partition("\n")
    rows, _, after = rest.partition("\n\n")
    return f"{before}{HEADER}{rule}\n", rows.splitlines(), f"\n\n{after}"


def documented(backend):
    rows = [row.strip("| ").split(" | ") for row in split_page()[1]]
    return {row[0].strip("`"): row[1 + BACKENDS.index(backend)] for row in rows}


def main(libraries):
    columns = []
    for backend in BACKENDS:
        code = f"import json, support_table as t; print(json.dumps(t.registered({backend!r})))"
        path = "" if backend == "cpu" else str(libraries / f"libhotops_{backend}.so")
        environment = {**os.environ, "HOTOPS_BACKEND_PATH": path}
        command = [sys.executable, "-c", code]
        printed = subprocess.check_output(command, env=environment, cwd=Path(__file__).parent)
        columns.append(json.loads(printed))
    rows = [f"| `{name}` | {' | '.join(c[name] for c in columns)} |" for name in columns[0]]
    before, _, after = split_page()
    PAGE.write_text(before + "\n".join(rows) + after)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(strict=True))
