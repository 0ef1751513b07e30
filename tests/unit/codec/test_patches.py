import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gateway.kube.codec.documents import Malformed
from gateway.kube.codec.patches import (
    Inapplicable,
    json_patch,
    merge_patch,
    merge_patch_between,
)
from gateway.kube.schema.model import ANYTHING
from gateway.kube.schema.strategic import strategic_patch

keys = st.sampled_from("abc")
values = st.recursive(
    st.integers(2, 4), lambda inner: st.lists(inner, max_size=2) | st.dictionaries(keys, inner)
)


@settings(derandomize=True, database=None, deadline=None)
@given(st.dictionaries(keys, values), st.dictionaries(keys, values))
def test_the_difference_between_two_objects_leads_from_one_to_the_other(old, new):
    assert merge_patch(old, merge_patch_between(old, new)) == new
    assert merge_patch_between(old, old) == {}


def test_a_json_patch_leaves_its_input_alone():
    obj = {"list": [1]}
    assert json_patch(obj, [{"op": "add", "path": "/list/-", "value": 2}]) == {"list": [1, 2]}
    assert obj == {"list": [1]}


def test_a_failed_test_names_the_operation_and_not_the_value():
    with pytest.raises(Inapplicable, match=r"^operation 1 \(test /a\) does not apply$"):
        json_patch({"a": "secret"}, [{"op": "test", "path": "/a", "value": "guess"}])


def test_copies_cannot_blow_an_object_up():
    doubling = [{"op": "copy", "from": "/a", "path": "/a/-"}] * 40
    with pytest.raises(Malformed, match="copies more than"):
        json_patch({"a": ["x" * 1000]}, doubling)


@pytest.mark.parametrize("patch", [{}, [1], [{"op": "append"}], [{"op": "add"}], [{}] * 10_001])
def test_what_is_no_json_patch_is_refused(patch):
    with pytest.raises(Malformed):
        json_patch({}, patch)


def test_a_list_that_the_member_lacks_merges_by_the_key_of_its_order():
    obj = {"claims": [{"name": "a", "size": 1}, {"name": "b", "size": 1}]}
    order = [{"name": "b"}, {"name": "a"}]
    patch = {"$setElementOrder/claims": order, "claims": [{"name": "a", "size": 2}]}
    assert strategic_patch(obj, patch, ANYTHING, frozenset()) == {
        "claims": [{"name": "b", "size": 1}, {"name": "a", "size": 2}]
    }


@pytest.mark.parametrize(
    ("replaced", "selector"), [({"spec.selector"}, {"b": 2}), (set(), {"a": 1, "b": 2})]
)
def test_a_version_says_which_objects_are_replaced_whole(replaced, selector):
    obj, patch = {"spec": {"selector": {"a": 1}}}, {"spec": {"selector": {"b": 2}}}
    assert strategic_patch(obj, patch, ANYTHING, replaced) == {"spec": {"selector": selector}}


@pytest.mark.parametrize(
    "patch",
    [[], {"$patch": "x"}, {"$retainKeys": 1}, {"$setElementOrder/a": [{"k": 1}], "a": [{}]}],
)
def test_what_is_no_strategic_patch_is_refused(patch):
    with pytest.raises(Malformed):
        strategic_patch({}, patch, ANYTHING, frozenset())
