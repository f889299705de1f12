"""Draws performance.svg from the benchmarks' JSON. It needs matplotlib.

python docs/plot.py 1.7B-Q8_0.json 1.7B-Q4_K_M.json

Each file is the output of `python -m hotops bench model --json`, and names its bars.
"""

import json
import sys
from pathlib import Path

from matplotlib.figure import Figure

SHOWN = {
    "prefill/llama.cpp": "prefill",
    "decode/llama.cpp": "decode",
    "decode-8-sequences/llama.cpp": "decode, 8 sequences",
}


def main(reports: list[Path]) -> None:
    speedups = {
        f"{report.stem}: {SHOWN[row['name']]}": row["ratio"]
        for report in reports
        for row in json.loads(report.read_text())["rows"]
        if row["name"] in SHOWN
    }
    figure = Figure(figsize=(8, 0.9 + 0.3 * len(speedups)), layout="constrained")
    axes = figure.subplots()
    axes.bar_label(axes.barh(list(speedups), list(speedups.values())), fmt="%.2f", padding=3)
    axes.axvline(1, color="black", linewidth=1)
    axes.invert_yaxis()
    axes.margins(x=0.1, y=0.02)
    axes.set_xlabel("times as fast as the better of llama.cpp and ik_llama.cpp")
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(Path(__file__).with_name("performance.svg"), metadata={"Date": None})


if __name__ == "__main__":
    main([Path(name) for name in sys.argv[1:]])
