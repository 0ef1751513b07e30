import json
import zlib

import pytest

from gateway.http.compression import GZIP, Gzipped
from gateway.kube.codec import streams
from gateway.kube.codec.documents import Malformed
from gateway.kube.codec.streams import ListRewriter, SectionRewriter, WatchRewriter

LIST = {"n": 12.5e3, "items": [{"name": 'ä"]},\\'}, {"name": "😀", "items": []}], "last": 10}


def mark(fragment):
    for item in fragment.get("items") or []:
        item["seen"] = True


def rewrite(rewriter, data, size):
    output = [rewriter.feed(data[at : at + size]) for at in range(0, len(data), size)]
    return b"".join(output) + rewriter.close()


@pytest.mark.parametrize("size", [1, 2, 3, 7, 1000])
@pytest.mark.parametrize("indent", [None, 2])
def test_a_list_may_be_cut_anywhere(size, indent):
    data = json.dumps(LIST, indent=indent, ensure_ascii=False).encode()
    expected = LIST | {"items": [item | {"seen": True} for item in LIST["items"]]}
    assert json.loads(rewrite(ListRewriter(mark), data, size)) == expected


@pytest.mark.parametrize("size", [9, 50, 130, 1000])
def test_what_looks_like_the_start_of_an_item_need_not_be_one(size):
    alike = [{"name": 1}, {"name": '},{"name":'}, {"name": [{"name": 2}, {"name": 3}]}]
    listed = {"items": [*alike, *alike], "others": alike}
    expected = listed | {"items": [item | {"seen": True} for item in listed["items"]]}
    data = json.dumps(listed, separators=(",", ":")).encode()
    assert json.loads(rewrite(ListRewriter(mark), data, size)) == expected


@pytest.mark.parametrize("size", [5000, 65536, 10**6])
def test_a_long_list_is_edited_in_batches(size):
    items, batches = [{"name": f"{n:0200}"} for n in range(1000)], []
    data = json.dumps({"items": items}, separators=(",", ":")).encode()
    rewriter = ListRewriter(lambda fragment: batches.append(fragment["items"]))
    assert rewrite(rewriter, data, size) == data + b"\n"
    assert [item for batch in batches for item in batch] == items
    assert 10 < len(batches) < 50


@pytest.mark.parametrize("data", [b"{}", b'{"items":[]}', b'{"items":null}'])
def test_an_empty_list_stays_as_it_is(data):
    assert rewrite(ListRewriter(mark), data, 5) == data + b"\n"


def test_items_leave_before_the_list_ends():
    assert ListRewriter(mark).feed(b'{"items":[{},{"a') == b'{"items":[{"seen":true},'


def test_a_list_cut_short_is_never_whole():
    data = json.dumps(LIST).encode()
    for length in range(len(data)):
        with pytest.raises(Malformed):
            rewrite(ListRewriter(mark), data[:length], 9)


@pytest.mark.parametrize(
    "data",
    [b"[]", b"{1:2}", b'{"a":NaN}', b'{"a":1}x', b'{"a":"\xff"}', b'{"a":' + b"[" * 100_000],
    ids=range(6),
)
def test_what_is_no_list_is_refused(data):
    with pytest.raises(Malformed):
        rewrite(ListRewriter(mark), data, 4096)


@pytest.mark.parametrize("rewriter", [ListRewriter, WatchRewriter])
def test_an_endless_item_or_event_is_refused(rewriter, monkeypatch):
    monkeypatch.setattr(streams, "MAX_OBJECT_BYTES", 1000)
    with pytest.raises(Malformed, match="larger than 1000"):
        rewrite(rewriter(mark), b'{"items":["' + b"x" * 2000, 100)


def test_each_event_leaves_with_its_newline():
    watch = WatchRewriter(lambda event: event.update(seen=1))
    assert watch.feed(b'{"a":1}\n{"a"') == b'{"a":1,"seen":1}\n'
    assert watch.feed(b":2}\n") == b'{"a":2,"seen":1}\n'
    assert watch.close() == b""


def test_a_watch_that_ends_within_an_event_is_broken():
    with pytest.raises(Malformed):
        rewrite(WatchRewriter(mark), b'{"a":1}\n{"a"', 4)


def test_a_gzipped_event_is_not_held_back():
    sent = Gzipped(WatchRewriter(mark)).feed(b"{}\n")
    assert zlib.decompressobj(GZIP).decompress(sent) == b"{}\n"


@pytest.mark.parametrize("size", [1, 3, 1000])
def test_entries_of_sections_are_kept_replaced_and_added(size):
    data = '{"version":"2","empty":{},"paths":{"ä":[1.10],"b":{"c":1}}}'.encode()
    rewriter = SectionRewriter(
        lambda section, name, value: (
            b"2" if (section, name, value) == ("paths", "b", {"c": 1}) else None
        ),
        lambda section: {"in": section},
    )
    expected = '{"version":"2","empty":{"in":"empty"},"paths":{"ä":[1.10],"b":2,"in":"paths"}}\n'
    assert rewrite(rewriter, data, size).decode() == expected


@pytest.mark.parametrize("size", [1, 2, 3, 7, 1000])
def test_an_unwanted_entry_is_copied_whatever_its_strings_hold(size):
    data = json.dumps({"s": {"a": {"}": ['{\\"}', {}], "\\": {"ä": {}}}, "b": {}}}, separators=",:")
    seen = []
    rewriter = SectionRewriter(
        lambda *entry: seen.append(entry), wanted=lambda _, name: name == "b"
    )
    assert rewrite(rewriter, data.encode(), size).decode() == data + "\n"
    assert seen == [("s", "b", {})]


def test_a_batch_of_items_that_is_edited_as_text_is_not_decoded():
    data = b'{"items":[{"n":1},{"n":2},{"n":3}],"rows":[{"m":4},{"m":5}]}'
    rewriter = ListRewriter(mark, lambda array: array.upper().encode())
    assert json.loads(rewrite(rewriter, data, 1000)) == {
        "items": [{"N": 1}, {"N": 2}, {"n": 3, "seen": True}],
        "rows": [{"m": 4}, {"m": 5}],
    }
