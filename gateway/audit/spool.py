"""A member's Works for the length of one audit. Those of a large member do not fit in memory."""

import pickle
import sqlite3
import weakref
from collections.abc import Iterator, Mapping

from gateway.audit.results import ObjectName
from gateway.audit.works import Propagated


class Spool(Mapping[ObjectName, Propagated]):
    """What outgrows a few megabytes goes to a temporary file that has no name."""

    def __init__(self) -> None:
        self._database = sqlite3.connect("")
        weakref.finalize(self, self._database.close)
        self._database.execute(
            "CREATE TABLE works (kind, namespace, name, work, PRIMARY KEY (kind, namespace, name))"
        )

    def add(self, propagated: Propagated) -> None:
        row = *propagated.key, pickle.dumps(propagated)
        self._database.execute("REPLACE INTO works VALUES (?, ?, ?, ?)", row)

    def __getitem__(self, name: ObjectName) -> Propagated:
        query = "SELECT work FROM works WHERE kind = ? AND namespace = ? AND name = ?"
        for (pickled,) in self._database.execute(query, name):
            found: Propagated = pickle.loads(pickled)
            return found
        raise KeyError(name)

    def __iter__(self) -> Iterator[ObjectName]:
        rows = self._database.execute("SELECT kind, namespace, name FROM works")
        return (ObjectName(*row) for row in rows)

    def __len__(self) -> int:
        return int(self._database.execute("SELECT count(*) FROM works").fetchone()[0])
