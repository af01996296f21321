"""Running the code blocks of the manual's pages."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[1]


def snippets(page, language="python"):
    """Return a page's code blocks, padded so that a traceback gives the line of the page."""
    text = page.read_text()
    blocks = re.finditer(rf"^```{language}\n(.*?)^```$", text, flags=re.MULTILINE | re.DOTALL)
    return ["\n" * text.count("\n", 0, block.start(1)) + block[1] for block in blocks]


def run(page):
    """Run a page's snippets, and return the names that they define."""
    names = {}
    for snippet in snippets(page):
        exec(compile(snippet, page, "exec"), names)
    return names
