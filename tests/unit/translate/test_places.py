import tracemalloc

from gateway.kube.schema.model import ANYTHING, Field, Linker
from gateway.kube.translate.objects.places import find_places


def test_a_wide_type_that_is_used_in_many_places_is_remembered_once():
    names = [f"field{number}" for number in range(500)]
    types = {
        "Root": [Field(name, "", "Wide") for name in names],
        "Wide": [Field(name, "", "string") for name in names],
    }
    member = Linker(types.__getitem__).schema("Root")
    written = {name: {"field0": ""} for name in names} | {"field7": {"unknown": ""}}
    tracemalloc.start()
    try:
        places = find_places(written, member, ANYTHING)
        kept, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert [place.path for place in places] == ["field7.unknown"]
    assert kept < 1_000_000


def test_one_type_of_the_member_may_be_gated_in_only_one_place():
    old = {
        "Root": [Field("plain", "", "Part"), Field("gated", "", "Part")],
        "Part": [Field("size", "", "int32")],
    }
    new = old | {
        "Root": [Field("plain", "", "Part"), Field("gated", "", "GatedPart")],
        "GatedPart": [Field("size", "", "int32", gate="Sizes")],
    }
    member, current = (Linker(types.__getitem__).schema("Root") for types in (old, new))
    places = find_places({"plain": {"size": 1}, "gated": {"size": 1}}, member, current)
    assert [place.path for place in places] == ["gated.size"]
