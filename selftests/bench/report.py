# SPDX-License-Identifier: GPL-2.0
"""In the private root: measure, print a table, write the JSON and publish what holds."""

import json
import os
import shutil
import sys

from . import gains, page, pattern
from .keys import KEYS, MEANINGS, NOISE_MAX, RATIOS, SLACK_MAX, TIMED_LABS, Figures, Ratio
from .parts import CHART, PATTERN_CHART, TOP, measure, say

OUTPUT = TOP / "build/bench.json"
PAGE = TOP / "docs/performance.md"


def target(ratio: Ratio, value: float) -> str:
    if ratio.at_least:
        return f">= {ratio.at_least:<4} {'met' if value >= ratio.at_least else 'MISSED'}"
    if ratio.at_most:
        return f"<= {ratio.at_most:<4} {'met' if value <= ratio.at_most else 'MISSED'}"
    return ""


def print_table(figures: Figures) -> None:
    print(f"{'KEY':34} {'VALUE':>9}  {'TARGET':15} MEANING")
    for key, value in figures.items():
        ratio = RATIOS.get(key)
        meaning = ratio.meaning if ratio else MEANINGS.get(key, "a relay's cryptography")
        print(f"{key:34} {page.number(value):>9}  {target(ratio, value) if ratio else '':15} {meaning}")


def main() -> None:
    publish = sys.argv[1:2] == ["--publish"]
    keys = sys.argv[1 + publish:] or KEYS
    for key in keys:
        if key not in KEYS:
            sys.exit(f"bench: no figure is called '{key}'; choose from: {', '.join(KEYS)}")
    OUTPUT.unlink(missing_ok=True)
    if (load := os.getloadavg()[0]) > 1:
        say(f"the load average is {load:.1f}, and other work makes the figures noisy")

    figures, lost = measure(keys)
    OUTPUT.write_text(json.dumps({key: round(value, 3) for key, value in figures.items()}, indent=2) + "\n")
    print_table(figures)
    say(f"wrote {OUTPUT.relative_to(TOP)}")
    for lab in TIMED_LABS:
        if gains.short_of_cpu(figures, lab):
            sys.exit(f"bench: the lab {lab} was short of CPU, so its figures do not hold; run it on a quiet machine")
    for key, limit in NOISE_MAX.items():
        if figures.get(key, 0) > limit:
            sys.exit(f"bench: {key} is over {limit}, so the figures beside it do not hold; run it on a quiet machine")
    if "pattern_chance" in figures and not pattern.controls_hold(figures):
        sys.exit("bench: the pattern shows where it cannot be, or is missing where it must be")
    if any(value > SLACK_MAX for key, value in figures.items() if key.endswith("_slack")):
        sys.exit("bench: round trips took too much longer than the links' delays; run it on a quiet machine")
    if publish:
        PAGE.write_text(page.with_figures(PAGE.read_text(), figures))
        for key, chart in (("pctcp_busy", CHART), ("pattern_busy", PATTERN_CHART)):
            if key in figures:
                shutil.copy(chart, PAGE.parent)
        say(f"updated {PAGE.relative_to(TOP)}; check that its text and the machine that it names still hold")
    if lost:
        sys.exit(f"bench: these could not be measured: {', '.join(lost)}")


if __name__ == "__main__":
    main()
