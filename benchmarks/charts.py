"""Draws the charts of docs/performance.md from its tables, so that each figure is written once.

usage: charts.py [--check]
A chart shows the table above it. Its title names the columns, as in ![What](images/x.svg "rows: muster | KAI").
With "rows", each row is a panel with a scale of its own. With "columns", each column is. With "together", the rows
share one scale.
"""

import re
import sys
from html import escape
from pathlib import Path

PAGE = Path(__file__).resolve().parent.parent / "docs" / "performance.md"
CHART = re.compile(r'((?:^\|.*\n)+)\n!\[(.*)\]\((images/.*\.svg) "(rows|columns|together): (.*)"\)', re.MULTILINE)
COLOURS = ["#1f6feb", "#8c959f", "#bf8700", "#8250df"]
WIDTH, LABELS, LONGEST, LINE = 720, 270, 360, 20

# Its label, its colour, and the text of its cell.
Bar = tuple[str, str, str]
Panel = tuple[str, list[Bar]]


def numbers(cell: str) -> list[float]:
    """The value, then the two ends of its range if it has one."""
    return [float(number.replace(",", "")) for number in re.findall(r"\d[\d,]*\.?\d*", cell)]


def panels(table: str, layout: str, names: list[str]) -> list[Panel]:
    head, _, *rows = ([cell.strip(" *").replace("`", "") for cell in line.strip("|").split("|")]
                      for line in table.replace("**", "").splitlines())
    columns = [(name, colour, head.index(name)) for name, colour in zip(names, COLOURS)]
    if layout == "columns":
        return [(name, [(row[0], COLOURS[0], row[at]) for row in rows if row[at]]) for name, _, at in columns]
    return [(row[0], [(name, colour, row[at]) for name, colour, at in columns if row[at]]) for row in rows]


def draw(title: str, shown: list[Panel], one_scale: bool) -> str:
    def largest(bars: list[Bar]) -> float:
        return max(max(numbers(cell)) for _, _, cell in bars) or 1

    shapes, y = [], LINE
    for heading, bars in shown:
        scale = LONGEST / largest([bar for _, each in shown for bar in each] if one_scale else bars)
        shapes.append(f'<text x="8" y="{y}" font-weight="bold">{escape(heading)}</text>')
        for label, colour, cell in bars:
            y += LINE
            value, *ends = (LABELS + number * scale for number in numbers(cell))
            shapes.append(f'<text x="{LABELS - 8}" y="{y}" text-anchor="end">{escape(label)}</text>'
                          f'<rect x="{LABELS}" y="{y - 12}" width="{value - LABELS:.1f}" height="15" fill="{colour}"/>'
                          f'<text x="{max([value, *ends]) + 6:.1f}" y="{y}">{escape(cell.split(" (")[0])}</text>')
            if ends:
                shapes.append(f'<path d="M{ends[0]:.1f} {y - 8}v8m0-4H{ends[1]:.1f}m0-4v8" stroke="#1f2328"/>')
        y += LINE + 6
    return (f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{y - 12}" font-family="sans-serif" '
            f'font-size="13" fill="#1f2328">\n<title>{escape(title)}</title>\n'
            '<rect width="100%" height="100%" fill="#fff"/>\n' + "\n".join(shapes) + "\n</svg>\n")


def main(check: bool) -> None:
    for table, title, name, layout, names in CHART.findall(PAGE.read_text()):
        picture = draw(title, panels(table, layout, names.split(" | ")), layout == "together")
        path = PAGE.parent / name
        if not check:
            path.write_text(picture)
        elif not path.exists() or path.read_text() != picture:
            sys.exit(f"docs/{name} does not show its table: run ./dev charts")


if __name__ == "__main__":
    main(sys.argv[1:] == ["--check"])
