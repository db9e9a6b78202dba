# SPDX-License-Identifier: GPL-2.0
"""The four distributions of the PCTCP paper's Figure 7, for both modes."""

import itertools
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from .gains import Runs, pooled, times

KINDS = {"web": "Web clients, 320 KiB", "bulk": "Bulk clients, 5 MiB"}
METRICS = {"download": "Download time (s)", "ttfb": "Time to first byte (s)"}
LINES = {"dedicated": ("Per-circuit", "solid"), "shared": ("Shared", "dashed")}


def draw(runs: Runs, path: Path) -> None:
    figure = Figure(figsize=(9, 6.5), layout="constrained")
    for number, (kind, metric) in enumerate(itertools.product(KINDS, METRICS), 1):
        axes = figure.add_subplot(len(KINDS), len(METRICS), number)
        for mode, (label, style) in LINES.items():
            samples = pooled(times(runs[mode], kind, metric))
            axes.ecdf(samples, label=f"{label}, {len(samples):,} fetches", linestyle=style)
        axes.set(title=KINDS[kind], xlabel=METRICS[metric], ylabel="Cumulative fraction", xlim=(0, None),
                 yticks=(0, 0.25, 0.5, 0.75, 1))
        axes.grid(alpha=0.3)
        axes.legend(loc="lower right")
    # Text stays text, and the same samples give the same file.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "hornet"}):
        figure.savefig(path, metadata={"Date": None, "Creator": None})
