# SPDX-License-Identifier: GPL-2.0
"""The charts of docs/performance.md."""

import itertools
import math
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from . import pattern
from .gains import Runs, pooled, times

KINDS = {"web": "Web clients, 320 KiB", "bulk": "Bulk clients, 5 MiB"}
METRICS = {"download": "Download time (s)", "ttfb": "Time to first byte (s)"}
LINES = {"dedicated": ("Per-circuit", "solid"), "shared": ("Shared", "dashed")}
COLOURS = {"attack": "C3", "control": "C0"}


def save(figure: Figure, path: Path) -> None:
    # Text stays text, and the same samples give the same file.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "hornet"}):
        figure.savefig(path, metadata={"Date": None, "Creator": None})


def draw(runs: Runs, path: Path) -> None:
    """The four distributions of the PCTCP paper's Figure 7, for both modes."""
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
    save(figure, path)


def draw_pattern(run: pattern.Run, path: Path) -> None:
    """For each kind of victim, the delay of its median flow, and the correlation of every flow."""
    figure = Figure(figsize=(9, 8), layout="constrained")
    rows = figure.subplots(len(pattern.VICTIMS), 2, sharex="col", sharey="col", width_ratios=(3, 1))
    edges = range(len(run["pattern"]) + 1)
    for (left, right), (mode, title) in zip(rows, pattern.VICTIMS.items(), strict=True):
        left.stairs(run["pattern"], edges, fill=True, color="0.9", transform=left.get_xaxis_transform(),
                    label="The attacker's load is on")
        right.axvspan(-pattern.threshold(run), pattern.threshold(run), color="0.9")
        for height, (name, colour) in enumerate(reversed(COLOURS.items())):
            flows = sorted(run[name][mode], key=lambda flow: pattern.correlation(run, flow))
            left.stairs([math.nan if delay is None else delay for delay in flows[len(flows) // 2]], edges,
                        baseline=None, color=colour, label=name.capitalize())
            right.plot([pattern.correlation(run, flow) for flow in flows], [height] * len(flows), "o", color=colour,
                       alpha=0.6)
        left.set(title=title.capitalize(), ylabel="Delay (ms)", xlim=(0, edges[-1]))
        right.set(xlim=(-0.5, 1.05), ylim=(-0.7, 1.7), yticks=())
    rows[0][0].set_ylim(bottom=0)
    rows[0][1].set_title("Each flow; grey is chance")
    rows[-1][0].set_xlabel("Time (s)")
    rows[-1][1].set_xlabel("Correlation with the pattern")
    figure.legend(*rows[0][0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    save(figure, path)
