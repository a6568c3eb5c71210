"""The figures of a run, and the table and chart that show them."""
import math
import os
import platform
import re
import statistics
from dataclasses import dataclass
from html import escape
from pathlib import Path

PAGE = Path(__file__).resolve().parents[1] / "docs/performance.md"
CHART = PAGE.with_suffix(".svg")
BEGIN, END = "<!-- bench/run --publish writes from here -->\n", "<!-- to here -->\n"


def rounded(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.1f}" if abs(value) >= 10 else f"{value:.2f}"


@dataclass(frozen=True)
class Row:
    """`values` has one figure a round: a ratio to `peer` if there is one, and else an amount of `unit`."""
    work: str
    values: list[float]
    unit: str
    target: float | None
    peer: str = ""
    ours: float = 0
    theirs: float = 0

    @property
    def median(self) -> float:
        return statistics.median(self.values)

    @property
    def missed(self) -> bool:
        return self.target is not None and self.median > self.target

    def cells(self) -> list[str]:
        def show(value: float) -> str:
            text = f"{value:.2f}" if self.peer else rounded(value)
            hides_miss = self.target is not None and value > self.target >= float(text.replace(",", ""))
            return f"{value:.3f}" if hides_miss and value == self.median else text

        unit = "x" if self.peer else self.unit
        figure = f"**{show(self.median)} {unit}**"
        if len(self.values) > 1:
            figure += f" ({show(min(self.values))} to {show(max(self.values))})"
        target = "" if self.target is None else f"{self.target:g} {unit}, {'**missed**' if self.missed else 'met'}"
        if not self.peer:
            return [self.work, figure, "", "", target]
        return [self.work, f"{rounded(self.ours)} {self.unit}", f"{self.peer}: {rounded(self.theirs)}", figure, target]

    def line(self) -> str:
        return f"| {' | '.join(self.cells())} |\n"


def ratio_row(work: str, unit: str, target: float | None, peer: str, ours: list[float], theirs: list[float]) -> Row:
    return Row(work, [one / other for one, other in zip(ours, theirs)], unit, target, peer,
               statistics.median(ours), statistics.median(theirs))


HEADING = "| Work | Sallyport | Compared with | Ratio (range) | Target: at most |\n|---|---|---|---|---|\n"


def hardware() -> str:
    cpu = Path("/proc/cpuinfo").read_text()
    model = re.search(r"model name\s*: (.*)", cpu)
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    return (f"{len(os.sched_getaffinity(0))} {'virtual ' if ' hypervisor' in cpu else ''}cores of "
            f"{model[1] if model else platform.machine()}, {memory:.0f} GiB, "
            f"{platform.freedesktop_os_release()['PRETTY_NAME']}, Linux {platform.release().partition('-')[0]}")


def chart(rows: list[Row]) -> str:
    """A bar for each ratio, with its range and its target."""
    rows = [row for row in rows if row.peer]
    left, span, top, step = 450, 380, 58, 24
    most = min(3, math.ceil(2 * max([1.2, *(row.median for row in rows)])) / 2)
    bottom = top + step * len(rows)

    def x(ratio: float) -> float:
        return round(left + span * min(max(ratio, 0), most) / most, 1)

    def text(at: float, y: float, words: str, anchor: str = "start", style: str = "") -> str:
        return f'<text x="{at}" y="{y}" text-anchor="{anchor}" {style}>{escape(words)}</text>'

    def line(x1: float, y1: float, x2: float, y2: float, colour: str, width: int = 1) -> str:
        return f'<path d="M{x1} {y1}L{x2} {y2}" stroke="{colour}" stroke-width="{width}"/>'

    title = "Sallyport's cost as a multiple of its peer's: shorter is better"
    parts = [f'<svg xmlns="http://www.w3.org/2000/svg" width="900" height="{bottom + 32}" role="img" '
             'font-family="sans-serif" font-size="13" fill="#1f2328">', f"<title>{title}</title>",
             '<rect width="100%" height="100%" fill="#fff"/>', text(16, 24, title, style='font-weight="bold"'),
             text(16, 43, "Bar: the median, orange if it misses its target. Thin line: the range. Upright mark: the "
                  "target.", style='fill="#59636e"')]
    for tick in (half / 2 for half in range(int(2 * most) + 1)):
        parts += [line(x(tick), top, x(tick), bottom, "#818b98" if tick == 1 else "#e1e4e8"),
                  text(x(tick), bottom + 18, f"{tick:g} x", "middle")]
    for index, row in enumerate(rows):
        y = top + step * index + step // 2
        parts += [text(left - 10, y + 4, f"{row.work} / {row.peer}", "end"),
                  line(left, y, x(row.median), y, "#e8913a" if row.missed else "#6ea8dc", 14),
                  line(x(min(row.values)), y, x(max(row.values)), y, "#1f2328"),
                  text(left + span + 50, y + 4, f"{row.median:.2f}", "end")]
        if row.target is not None:
            parts.append(line(x(row.target), y - 10, x(row.target), y + 10, "#1f2328", 2))
    return "\n".join([*parts, "</svg>\n"])


def publish(rows: list[Row], note: str) -> None:
    before, _, rest = PAGE.read_text().partition(BEGIN)
    _, found, after = rest.partition(END)
    if not found:
        raise OSError(f"{PAGE} has lost the comments that mark the figures")
    CHART.write_text(chart(rows))
    PAGE.write_text(f"{before}{BEGIN}\n![The ratios of the table below, as bars]({CHART.name})\n\n{HEADING}"
                    f"{''.join(row.line() for row in rows)}\n{note}\n\n{END}{after}")
