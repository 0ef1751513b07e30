"""One sequence, played on both sides until it ends or breaks a law."""

import dataclasses
import json
import uuid
from typing import NamedTuple

from tests.laws.comparison import Record, content, meaning
from tests.laws.documents import get, lists, put
from tests.laws.kinds import KINDS
from tests.laws.laws import LAWS, Breach, Operation, State
from tests.laws.parts import said_by
from tests.laws.sequences import PATCHES, Sequence
from tests.laws.writes import Writer

_UPDATES = (*PATCHES, "create", "edit", "update")


class Fault(NamedTuple):
    law: str
    breach: Breach
    sequence: Sequence  # its last step breaks the law

    @property
    def signature(self):
        return self.law, self.breach.topic

    def __str__(self):
        return f"{self.law}: {self.breach.topic}\n{self.breach.evidence}\n{self.sequence.as_json()}"


class Trial:
    def __init__(self, court, sequence):
        self.outcomes = []  # of each operation: its verb, and whether the gateway accepted it
        self._court, self._sequence = court, sequence
        self._kind = KINDS[sequence.kind]
        self._name = f"law-{uuid.uuid4().hex[:12]}"
        self._record = Record(said_by(self._kind.body | {"status": self._kind.status}))
        self._last_applied = {}  # the parts, by manager
        asked, held = self._kind.versions[0], court.held_as[sequence.kind]
        self._on_current = court.current.collection(asked)
        self._asked, self._held = court.member.collection(asked), court.member.collection(held)

    def run(self):
        """Returns the first fault, after which the two sides cannot be compared, or else None."""
        try:
            return self._first_fault()
        finally:
            self._court.current.remove(f"{self._on_current}/{self._name}")
            self._court.member.remove(f"{self._held}/{self._name}")

    def _first_fault(self):
        state = State()
        for count, step in enumerate(self._sequence.steps, 1):
            writer = Writer(self._kind, self._name, step, state.read, state.on_current, state.read)
            if not writer.write():
                continue
            if step.verb == "apply" and self._has_unknown_owners(self._sequence.steps[:count]):
                break
            if step.verb == "remove element" and _leaves_a_stand_in(writer):
                break
            op = self._operate(writer, state)
            self.outcomes.append((step.verb, op.answer.ok))
            if step.verb == "delete" and op.both_wrote and _protects_alone(op):
                break
            for law, check in LAWS.items():
                for breach in check(op):
                    steps = self._sequence.steps[:count]
                    return Fault(law, breach, dataclasses.replace(self._sequence, steps=steps))
            if op.expected and op.answer.ok and not op.expected.ok and not step.dry_run:
                break  # only a current server finds it invalid, so the two sides have parted
            state = op.after
        return None

    def _has_unknown_owners(self, steps):
        """A member with no apply does not record who has made a create or an update.

        So nothing shows that an updater has set the very value that an apply sets, or any value of
        a Secret. The manual states that limit, and the two sides may part there.
        """
        applied = [part for step in steps if step.verb == "apply" for part in step.parts]
        updated = [part for step in steps if step.verb in _UPDATES for part in step.parts]
        said = set().union(*(part.says for part in applied)) - said_by(self._kind.body)
        is_shared = any(
            part in applied or part.says & said or part.key == "Secret.data" for part in updated
        )
        return is_shared and not self._court.has_apply

    def _operate(self, writer, before):
        """The gateway goes first, so that the current server stores only what it accepted."""
        court, step = self._court, writer.step
        request = writer.request(self._asked, dry_run=step.dry_run)
        answer = court.gateway.send(*request, caller=step.caller)
        op = Operation(writer, self._record, before, self._look_at_member(before), answer)
        if step.caller != "admin" or (step.dry_run and not court.has_dry_run):
            return op
        on_current = dataclasses.replace(writer, read=before.on_current)
        is_dry = step.dry_run or not answer.ok
        op.expected = court.current.send(*on_current.request(self._on_current, dry_run=is_dry))
        is_comparable = court.has_dry_run and self._asked == self._held
        causes = {each.rpartition(".")[2] for each in answer.causes} if op.cannot_honour else ()
        if op.only_gateway_refused and is_comparable and court.stores_unchecked not in causes:
            op.direct = court.member.send(*writer.request(self._held, dry_run=True))
        if op.both_wrote:
            self._note(op)
        return op

    def _look_at_member(self, state):
        stored = self._court.member.get(f"{self._held}/{self._name}")
        if stored == state.stored:
            return state
        is_served = self._asked == self._held  # and so a read is untouched
        read = stored if is_served else self._court.gateway.get(f"{self._asked}/{self._name}")
        return state._replace(stored=stored, read=read)

    def _note(self, op):
        if op.step.verb == "apply":
            manager, parts = op.step.manager, op.step.parts
            last, self._last_applied[manager] = self._last_applied.get(manager, ()), parts
            op.gives_up_a_part = any(part not in parts for part in last)
        self._record.written.update(*(part.says for part in op.step.parts))
        self._record.adapted |= op.answer.adapted
        self._record.lost |= op.answer.lost
        obj = op.expected.body
        # An update that removes the last finalizer answers with an object that is gone.
        if op.step.verb in ("scale", "delete") or get(obj, "metadata/deletionTimestamp"):
            obj = self._court.current.get(f"{self._on_current}/{self._name}")
        op.after = op.after._replace(on_current=obj)
        if obj and content(list(op.before)) != content(list(op.after)):
            op.fresh = self._create_afresh(obj)

    def _create_afresh(self, obj):
        """What the gateway makes of the object with no history: the stand-ins that it needs now."""
        court, name = self._court, f"{self._name}-fresh"
        body = json.dumps(put(put(meaning(obj), "status", None), "metadata/name", name))
        if court.has_dry_run:
            return court.gateway.send("POST", f"{self._asked}?dryRun=All", body)
        answer = court.gateway.send("POST", self._asked, body)
        court.member.remove(f"{self._held}/{name}")
        return answer


def _leaves_a_stand_in(writer):
    """A read shows the toleration that stands in for another, and a removal by index spares it."""
    steps, element = writer.chosen_element()
    read, meant = (dict(lists(each))[steps] for each in (writer.on_member, writer.on_current))
    following = read[read.index(element) + 1 :][:1]
    return steps[-1] == "tolerations" and any(each not in meant for each in following)


def _protects_alone(op):
    """Whether only the current server has put a finalizer on the object, which keeps it."""
    ours, theirs = (get(each, "metadata/finalizers") for each in op.before[:2])
    return bool(ours) and not theirs
