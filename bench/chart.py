"""Each peer's time as a multiple of gputree's, a row for each case."""

from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from bench.cases import CASES, SHAP
from bench.contestants import BONSAI, HESSBOOST, HESSBOOST_QUANTIZED, LIGHTGBM_QUANTIZED, LIGNUM
from bench.results import Sheet
from gputree.comparison.contestants import INTELEX, LIGHTGBM, SKLEARN, XGBOOST

COLOURS = {
    SKLEARN: "#e69f00",
    INTELEX: "#0072b2",
    XGBOOST: "#009e73",
    LIGHTGBM: "#cc79a7",
    SHAP: "#d55e00",
    BONSAI: "#56b4e9",
    HESSBOOST: "#000000",
    HESSBOOST_QUANTIZED: "#999933",
    LIGHTGBM_QUANTIZED: "#882255",
    LIGNUM: "#332288",
}
LANE = 0.14  # of a row's height, so that peers with equal times do not hide each other


def draw(sheet: Sheet, path: Path) -> bool:
    """Save the chart, unless no case has both gputree and a peer; return whether it was saved."""
    records = ((name, sheet.records[name]) for name in CASES if name in sheet.records)
    rows = {name: ratios for name, record in records if (ratios := record.ratios())}
    if not rows:
        return False
    figure = Figure(figsize=(9, 2 + 0.36 * len(rows)), layout="constrained")
    axes = figure.subplots()
    for row, ratios in enumerate(rows.values()):
        axes.axhspan(row - 0.5, row + 0.5, color="0.96" if row % 2 else "white", zorder=0)
        for lane, (peer, times) in enumerate(ratios.items()):
            y = row + LANE * (lane - (len(ratios) - 1) / 2)
            axes.plot([times.least, times.most], [y, y], color=COLOURS[peer])
            axes.plot(times.median, y, ">" if times.lower_bound else "o", color=COLOURS[peer])
    axes.axvline(1, color="black", linewidth=1)
    axes.set_xscale("log")
    axes.set_xlim(left=min(0.5, axes.get_xlim()[0]), right=max(10, axes.get_xlim()[1]))
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.tick_params(axis="x", which="minor", labelbottom=False)
    axes.grid(axis="x", color="0.85")
    axes.set_yticks(range(len(rows)), list(rows))
    axes.set_ylim(len(rows) - 0.5, -0.5)
    axes.set_xlabel("Peer's time / gputree's time (right of the line, gputree is faster)")
    axes.set_title(sheet.setup, fontsize="small")
    shown = [peer for peer in COLOURS if any(peer in ratios for ratios in rows.values())]
    keys = [Line2D([], [], marker="o", ls="", color=COLOURS[peer], label=peer) for peer in shown]
    keys.append(Line2D([], [], marker=">", ls="", color="0.4", label="stopped: at least"))
    figure.legend(handles=keys, loc="outside lower center", ncols=min(len(keys), 5), frameon=False)
    figure.savefig(path, dpi=130)
    return True
