"""The manual's Python examples."""

import re
from pathlib import Path

DOCS = Path(__file__).parents[1] / "docs"


def examples(page, tested_apart=False):
    """Those that run as they stand, or else those that need a server, a file or a policy from their test."""
    blocks = re.findall(
        r"(<!-- has its own test -->\n+)?```python\n(.*?)```", (DOCS / page).read_text(), re.DOTALL
    )
    return [code for marked, code in blocks if bool(marked) == tested_apart]


def run_example(page, **names):
    """Run a page's one marked example with these names defined, and return all that it leaves."""
    [code] = examples(page, tested_apart=True)
    exec(code, names)
    return names
