"""The laws of translation. Each looks at one operation, and yields what is wrong with it."""

import json
import re
from dataclasses import dataclass
from typing import NamedTuple

from tests.laws.comparison import (
    Record,
    changes,
    content,
    is_ours,
    is_within,
    meaning,
    unhonoured,
    unlike_fresh,
)
from tests.laws.documents import field_of, get, leaves, lists, without_keys
from tests.laws.endpoint import Answer
from tests.laws.parts import said_by
from tests.laws.writes import Writer

REFUSALS = {"wrong token": 401, "no rights": 403}


class State(NamedTuple):
    """The object, or None, in three places."""

    on_current: dict | None = None
    read: dict | None = None  # through the gateway
    stored: dict | None = None  # by the member, in its own version


@dataclass
class Operation:
    """All that was seen of one step."""

    writer: Writer
    record: Record
    before: State
    after: State
    answer: Answer  # the gateway's
    gives_up_a_part: bool = False  # it is an apply that lacks a part of its manager's last one
    expected: Answer | None = None  # the current server's; to a dry run, if the gateway refused
    direct: Answer | None = None  # the member's to a dry run, if only the gateway refused
    fresh: Answer | None = None  # the gateway's to a create of the current server's object

    @property
    def step(self):
        return self.writer.step

    @property
    def both_wrote(self):
        return self.expected and self.expected.ok and self.answer.ok and not self.step.dry_run

    @property
    def both_updated(self):
        return self.both_wrote and all(self.before) and all(self.after)

    @property
    def only_gateway_refused(self):
        return self.expected and self.expected.ok and not self.answer.ok

    @property
    def cannot_honour(self):
        return self.answer.status == 422 and "cannot honour" in self.answer.message


class Breach(NamedTuple):
    topic: str  # the same for breaches that are likely to have one cause
    evidence: str


def as_a_current_server(op):
    """Writes end in the object that a current server holds, but for what was named."""
    if op.only_gateway_refused:
        yield from _unexplained_refusal(op)
    elif op.expected and op.answer.ok and not op.expected.ok:
        yield from _missing_refusal(op)
    elif op.both_wrote and bool(op.after.on_current) != bool(op.after.read):
        yield Breach("only one side has the object", op.answer.message)
    elif op.both_wrote and op.after.read:
        wanted, held = meaning(op.after.on_current), meaning(op.after.read)
        yield from _breach("lost in silence", unhonoured(wanted, held, op.record))
        if op.fresh and op.fresh.ok:
            differences = unlike_fresh(meaning(op.fresh.body), held, wanted, op.record)
            if differences and all(value is None for value, _ in differences.values()):
                yield Breach(f"{op.step.verb} keeps what should go", _shown(differences))
            yield from _breach("unlike a fresh create", differences)


def _unexplained_refusal(op):
    """A refusal may be the member's own validation, but it names a field of the caller's."""
    causes = op.answer.causes
    ours = [each for each in causes if is_ours(each) or re.search(r"annotations\..*/", each)]
    if ours:
        yield Breach(f"{op.answer.status} over an annotation of ours", op.answer.message)
    elif not causes and not (op.direct and op.direct.status == op.answer.status in (400, 403)):
        yield Breach(f"{op.answer.status} that names no field", op.answer.message)


def _missing_refusal(op):
    """Validation differs between releases. Conflicts do not, except over what the member lacks."""
    causes = op.expected.causes
    over_lost = causes and all(
        is_within(each, op.record.lost) or any(is_within(lost, [each]) for lost in op.record.lost)
        for each in causes
    )
    # A current server goes on recording the owner of a map after its last key has been removed.
    present = {field_of(steps) for steps in leaves(op.before.on_current or {})}
    over_nothing = causes and not any(is_within(name, causes) for name in present)
    # It also gives an updater the defaults that it fills in, which a stand-in may equal already.
    said = said_by(op.before.on_current or {})
    defaults = {name for name, _ in said} - {name for name, _ in said & op.record.written}
    over_defaults = causes and defaults.issuperset(causes)
    if op.expected.status in (404, 409) and not (over_lost or over_nothing or over_defaults):
        yield Breach(f"accepted in place of a {op.expected.status}", op.expected.message)


def no_change_no_write(op):
    """What changes nothing on a current server, not even an owner, changes nothing here."""
    if op.both_updated and _with_owners(op.before.on_current) == _with_owners(op.after.on_current):
        changed = changes(content(op.before.stored), content(op.after.stored))
        if op.gives_up_a_part and (late := [at for at in changed if _owns_less(at, *changed[at])]):
            late.append(("metadata", "generation"))  # a Deployment's also counts its annotations
            changed = {at: pair for at, pair in changed.items() if at not in late}
        yield from _breach("changed", changed)
    if op.only_gateway_refused and op.answer.status == 422 and not op.cannot_honour:
        is_members_own = op.direct and op.direct.causes == op.answer.causes
        changes_nothing = content(op.expected.body) == content(op.before.on_current)
        if changes_nothing and (op.record.adapted or not is_members_own):
            yield Breach("refused", op.answer.message)


def _owns_less(steps, was, now):
    """A member with no apply does not record that an update has taken a field from its manager.

    So the gateway stores that change of owners later, when the manager stops applying the field.
    """
    is_record = str(steps[-1]).startswith("applied.skewgate.io/") and was
    return is_record and json.loads(now or "{}").items() < json.loads(was).items()


def _with_owners(obj):
    owners = without_keys(obj["metadata"].get("managedFields", []), "time".__eq__)
    return content(obj), sorted(owners, key=repr)


def only_what_was_asked(op):
    """A part that stays as it is on a current server stays so here, stand-ins and notes too."""
    if op.expected and not op.answer.ok and op.before.stored != op.after.stored:
        yield Breach("a refused write was stored", op.answer.message)
    if not op.both_updated:
        return
    for path in filter(None, (op.writer.kind.template, "spec", "data", "metadata/labels")):
        was, now = ([content(get(obj, path)) for obj in state] for state in (op.before, op.after))
        if not changes(was[0], now[0]):
            yield from _breach(f"changed in {path}", changes(was[2], now[2]))


def patch_what_was_read(op):
    """An index in a JSON patch means the element that a read shows there."""
    if op.step.verb != "remove element" or not op.both_updated:
        return
    steps, element = op.writer.chosen_element()
    if element in dict(lists(op.after.on_current)).get(steps, ()):
        return  # admission puts it back, as it does a pod's default tolerations
    wanted, found = (list(dict(lists(each.read)).get(steps, ())) for each in (op.before, op.after))
    wanted.remove(element)
    if leaves(content(wanted)) != leaves(content(found)):
        yield Breach(f"another element of {steps[-1]}", f"wanted {wanted}, found {found}")


def never_worse_than_direct(op):
    """What the member and a current server both accept, with the same result, is accepted."""
    if not (op.only_gateway_refused and op.direct and op.direct.ok):
        return
    if op.cannot_honour and all(map(_is_kept_unchecked, op.answer.causes)):
        return
    if op.cannot_honour and "cannot honour this value" in op.answer.message:
        return  # the member stores it and then does something else, which its controllers show
    said = op.record.written.union(*(part.says for part in op.step.parts))
    record = Record(said) if op.cannot_honour else Record(said, op.record.adapted, op.record.lost)
    is_delete = op.step.verb == "delete"
    if not is_delete and _keeps_what_should_go(op):
        return
    if is_delete or not unhonoured(meaning(op.expected.body), meaning(op.direct.body), record):
        names = sorted({each.rpartition(".")[2] for each in op.answer.causes})
        yield Breach(" for ".join((str(op.answer.status), *names[:1])), op.answer.message)


def _keeps_what_should_go(op):
    """The member's own apply does that, so its result is not a current server's."""
    direct = leaves(meaning(op.direct.body))
    changed = changes(meaning(op.before.on_current or op.expected.body), meaning(op.expected.body))
    return any(was is not None and direct.get(steps) == was for steps, (was, _) in changed.items())


def _is_kept_unchecked(name):
    """A CronJob keeps a Job's field whose gate is off, and only its Jobs lose it."""
    return re.fullmatch(r"spec\.jobTemplate\.spec\.\w+", name)


def rights_first(op):
    """A caller whom the member refuses gets that refusal, and changes nothing."""
    if refusal := REFUSALS.get(op.step.caller):
        if op.answer.status != refusal:
            yield Breach(f"{op.answer.status} in place of {refusal}", op.answer.message)
        yield from _breach("stored", changes(op.before.stored, op.after.stored))


def a_dry_run_stores_nothing(op):
    if op.step.dry_run and op.before.stored != op.after.stored:
        yield Breach("stored", op.answer.message)


LAWS = {
    "Rights first": rights_first,
    "A dry run stores nothing": a_dry_run_stores_nothing,
    "Patch what was read": patch_what_was_read,
    "No change, no write": no_change_no_write,
    "Only what was asked": only_what_was_asked,
    "Never worse than direct": never_worse_than_direct,
    "As a current server": as_a_current_server,
}


def _breach(what, differences):
    """One breach for all these differences, or none."""
    if differences:
        yield Breach(f"{what}: {_topic(next(iter(differences)))}", _shown(differences))


def _shown(differences):
    return "\n".join(
        f"{'.'.join(map(str, steps))}: wanted {wanted!r}, found {found!r}"
        for steps, (wanted, found) in list(differences.items())[:4]
    )


def _topic(steps):
    if "annotations" in steps and "/" in steps[-1]:
        return steps[-1].partition("/")[0]
    return field_of(steps).rpartition("spec.")[2]
