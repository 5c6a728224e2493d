"""Write docs/benchmarks.md from benchmarks/results/.

    python -m benchmarks.page

The page is the files of sections/, in the order of their names. Each is Markdown with Jinja expressions,
which call the functions of figures.py. To add a section, add a file that gives the method, the figures
and their limits. If a benchmark's printout is already a table, `{{ printout("name.txt") }}` is enough.
"""

from pathlib import Path

import jinja2

from benchmarks.page import figures

SECTIONS = Path(__file__).with_name("sections")
PAGE = Path(__file__).parents[2] / "docs" / "benchmarks.md"
NOTICE = "<!-- Written by `python -m benchmarks.page`. Edit benchmarks/page/sections/ instead. -->"


def render():
    environment = jinja2.Environment(undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    environment.globals |= {name: getattr(figures, name) for name in figures.__all__}
    sources = [path.read_text(encoding="utf-8") for path in sorted(SECTIONS.glob("*.md"))]
    sections = [environment.from_string(source).render().strip() for source in sources]
    return "\n\n".join([NOTICE, *sections]) + "\n"


if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8")
