"""`to_member` and `to_caller` for tests, with no member to ask."""

from copy import deepcopy
from dataclasses import replace

import orjson

from gateway.kube.api.subrequests import Refusal
from gateway.kube.schema.model import ANYTHING
from gateway.kube.translate.objects.convert import to_caller, to_member
from gateway.kube.translate.objects.refusals import WrittenObject
from gateway.kube.translate.objects.validation import Validation
from gateway.kube.translate.rules.questions import Nodes, RefusedValues


def translated(view, written, *, gates_are_on=True):
    while (result := to_member(view, written)).review.questions:
        answers = dict(view.facts.answers)
        for question in result.review.questions:
            is_list = isinstance(question, Nodes | RefusedValues)
            answers[question] = [] if is_list else gates_are_on
        view = replace(view, facts=replace(view.facts, answers=answers))
    return result


def store(view, written, schema=ANYTHING):
    """The object that a member with this schema gets, and the findings."""
    result = translated(replace(view, member=schema), written)
    return result.obj, result.review.findings


def read(view, stored):
    seen = deepcopy(stored)
    to_caller(view, seen)
    return seen


def refusal_of(view, written, *, to_status=False):
    """The message with which the caller's version refuses an object, or an empty one."""
    validation = Validation(WrittenObject(view.asked, view.kind.name), "create", "Strict", "", b"")
    try:
        validation.check_fields(
            deepcopy(written), replace(view, member=view.served_schema), repeats_keys=False
        )
        validation.check_version(written, view, to_status=to_status)
    except Refusal as refusal:
        return orjson.loads(refusal.response.body)["message"]
    return ""
