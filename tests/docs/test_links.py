import re
from urllib.parse import unquote, urlsplit

import pytest

from tests.docs.pages import PAGES, ROOT, tokens


def links(page):
    """The file and the anchor of each relative link or image."""
    parts = (part for token in tokens(page) for part in token.children or ())
    targets = (part.attrGet("href") or part.attrGet("src") for part in parts)
    for url in map(urlsplit, filter(None, targets)):
        if not url.scheme:
            yield (page.parent / (url.path or page.name)).resolve(), unquote(url.fragment)


def anchors(page):
    """As git hosts make them from the headings."""
    pairs = zip(tokens(page), tokens(page)[1:])
    titles = (text.content for token, text in pairs if token.type == "heading_open")
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    broken = [
        f"{file.name}#{anchor}"
        for file, anchor in links(page)
        if not file.exists() or (anchor and anchor not in anchors(file))
    ]
    assert not broken


def test_the_readme_lists_every_page():
    listed = {file for file, _ in links(ROOT / "README.md")}
    assert not {page.resolve() for page in PAGES[1:]} - listed
