from itertools import accumulate, pairwise

from hypothesis import given, settings
from hypothesis import strategies as st

from gateway.http.messages import Response
from gateway.kube.codec.watches import Boundaries
from tests.unit.codec.watch_events import watches

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=150)


@seeded
@given(watches, st.data())
def test_event_boundaries_are_found_under_any_split(watch, data):
    content_type, events = watch
    body, ends = b"".join(events), [0, *accumulate(map(len, events))]
    near_ends = st.builds(int.__add__, st.sampled_from(ends), st.integers(0, 5))
    cuts = data.draw(st.lists(near_ends | st.integers(0, len(body)), max_size=12))
    cuts = sorted(min(cut, len(body)) for cut in [*cuts, len(body)])

    boundaries = Boundaries(Response(200, [content_type], body[: cuts[0]], complete=False))
    assert boundaries.between_events == (cuts[0] in ends)
    for start, end in pairwise(cuts):
        boundaries.advance(body[start:end])
        assert boundaries.between_events == (end in ends)


@seeded
@given(watches)
def test_no_boundary_is_claimed_inside_a_compressed_watch(watch):
    content_type, events = watch
    boundaries = Boundaries(Response(200, [content_type, (b"Content-Encoding", b"gzip")]))
    assert not boundaries.known
    for event in events:
        boundaries.advance(event)
        assert not boundaries.between_events
