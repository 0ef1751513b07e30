"""One class name means one thing, so that a search for it finds one definition."""

import re
from collections import Counter
from pathlib import Path


def test_no_two_public_classes_share_a_name():
    sources = (path.read_text() for path in (Path(__file__).parents[2] / "gateway").rglob("*.py"))
    names = Counter(name for text in sources for name in re.findall(r"(?m)^class ([A-Z]\w*)", text))
    assert names
    assert [name for name, count in names.items() if count > 1] == []
