"""Draws performance.svg from the benchmarks' JSON. It needs matplotlib.

python docs/plot.py calls.json patch.json model.json Q8_0.json Q4_0.json

Each file is the output of `python -m hotops bench NAME --json`, and the last two are of `model` on
GGUF files. A bar's label starts with the name of its file.
"""

import json
import sys
from pathlib import Path

from matplotlib.figure import Figure

SHOWN = {
    "into-out/torch": "16x16 product, against torch.mm",
    "into-out/numpy": "16x16 product, against np.dot",
    "decode/float32/one-prompt": "decode, against unpatched transformers",
    "prefill/transformers": "prefill, against transformers",
    "decode/transformers": "decode, against transformers",
    "prefill/llama.cpp": "prefill, against llama.cpp",
    "decode/llama.cpp": "decode, against llama.cpp",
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
    axes.bar_label(axes.barh(list(speedups), list(speedups.values())), fmt="%.1f", padding=3)
    axes.axvline(1, color="black", linewidth=1)
    axes.invert_yaxis()
    axes.margins(x=0.1, y=0.02)
    axes.set_xlabel("times as fast as the peer")
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(Path(__file__).with_name("performance.svg"), metadata={"Date": None})


if __name__ == "__main__":
    main([Path(name) for name in sys.argv[1:]])
