"""The README's chart."""

from matplotlib.figure import Figure


def draw(leads, machine, path):
    """`leads[peer][race]` is how many times faster fastsr is, and a remark to follow that."""
    figure = Figure((5.2 * len(leads), 3.4), dpi=150, layout="constrained")
    for axes, (peer, races) in zip(figure.subplots(1, len(leads), squeeze=False)[0], leads.items(), strict=True):
        colours = ["#9db8d9" if race.startswith("Operator") else "#1f5fa8" for race in races]
        ratios = [ratio for ratio, _ in races.values()]
        bars = axes.barh([*races], ratios, 0.68, color=colours)
        axes.bar_label(bars, [f"{ratio:.{ratio < 10:d}f}x{remark}" for ratio, remark in races.values()], padding=4)
        axes.set(xticks=[], xlim=(0, 1.35 * max(ratios)))
        axes.set_title(f"Times faster than {peer}", loc="left", size=11, weight="bold")
        axes.invert_yaxis()
        axes.tick_params(left=False)
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    figure.supxlabel(f"python -m bench, on {machine}", size=9, color="0.4")
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path)
