"""The traffic. Each answer must show whom it is for, and each write carries its own number."""

import itertools
import json
import random
import struct
import threading
import time
import traceback
from collections import Counter, defaultdict

from tests.lab import websocket
from tests.soak.callers import BROKEN, KINDS, Http1Caller, acting_as
from tests.soak.world import SHAKY, STEADY, number_of

USERS = [f"user-{letter}" for letter in "abcdef"]
PAUSE = 0.2  # between one caller's steps, which bounds the load
LAST = "last"  # the write that tells watchers to stop


class Refused(Exception):
    """An error that the gateway or a member may give while there is a fault."""


def numbered(number):
    """The member chooses the name, so a write that arrives twice makes two objects."""
    metadata = {"generateName": "write-", "labels": {"number": number}}
    return json.dumps({"metadata": metadata}).encode()


class Load:
    def __init__(self, world):
        self.world = world
        self.counts = Counter()
        self.violations = []
        self.acknowledged = defaultdict(set)  # numbers, by cluster
        self.withheld = set()  # numbers whose bodies were never finished
        self.watched = {}  # the numbers that each (cluster, protocol) saw, in order
        self.latencies = defaultdict(list)  # of the steady member's reads, by phase
        self.phase = "warm-up"
        self.worker_epoch = 0  # odd while a worker is being killed
        self._numbers = itertools.count()
        self._lock = threading.Lock()
        self._stopping = threading.Event()
        self._callers, self._watchers = [], []
        self._first_versions = {}
        for cluster, member in world.members.items():
            for user in USERS:
                manifest = {"metadata": {"name": user}, "data": {"text": user * 5000}}
                created = member.create(world.configmaps(cluster), manifest)
            self._first_versions[cluster] = created["metadata"]["resourceVersion"]

    def start_callers(self):
        self._stopping.clear()
        for cluster in (STEADY, SHAKY):
            jobs = [(kind, job) for kind in KINDS for job in (self._work, self._work, self._vanish)]
            for seed, (kind, job) in enumerate([*jobs, (Http1Caller, self._tunnel)]):
                arguments = (cluster, kind, job, random.Random(seed))
                self._callers.append(self._spawn(self._repeat, *arguments))

    def stop_callers(self):
        self._stopping.set()
        while self._callers:
            self._callers.pop().join()

    def start_watchers(self):
        for cluster, kind in itertools.product((STEADY, SHAKY), KINDS):
            self._watchers.append(self._spawn(self._watch, cluster, kind))

    def stop_watchers(self):
        """Lets them catch up. One that never does is short of events."""
        for cluster, member in self.world.members.items():
            member.create(self.world.configmaps(cluster), json.loads(numbered(LAST)))
        give_up = time.monotonic() + 60
        while self._watchers:
            self._watchers.pop().join(max(0, give_up - time.monotonic()))

    def count(self, cluster, what):
        with self._lock:
            self.counts[cluster, what] += 1

    def new_number(self):
        return str(next(self._numbers))

    def path(self, cluster):
        return f"/clusters/{cluster}{self.world.configmaps(cluster)}"

    def _spawn(self, function, *arguments):
        def run():
            try:
                function(*arguments)
            except Exception:
                self.violations.append(traceback.format_exc())

        thread = threading.Thread(target=run, daemon=True)
        thread.start()
        return thread

    def _connected(self, cluster, kind, job, *arguments):
        """Runs a job on a new connection. Only a worker's death excuses the steady cluster."""
        epoch = self.worker_epoch
        try:
            with kind(self.world.gateway) as caller:
                job(cluster, caller, *arguments)
        except (*BROKEN, Refused) as error:
            self.count(cluster, "errors")
            if cluster == STEADY and epoch == self.worker_epoch and epoch % 2 == 0:
                self.violations.append(f"the steady cluster failed ({self.phase}): {error!r}")

    def _repeat(self, cluster, kind, job, chance):
        while not self._stopping.wait(PAUSE):
            self._connected(cluster, kind, job, chance)

    # Reads and writes.

    def _work(self, cluster, caller, chance):
        """Several users' requests at once on one connection, for a while."""
        for _ in range(chance.choice([1, 5, 20])):
            phase, began = self.phase, time.monotonic()
            self.read_own(cluster, caller, chance.choice(USERS))()
            if cluster == STEADY and phase == self.phase:
                self.latencies[phase].append(time.monotonic() - began)
            steps = (self.write, self._read_forbidden, self._read_forbidden)
            users = chance.sample(USERS, len(steps))
            for finish in [s(cluster, caller, user) for s, user in zip(steps, users, strict=True)]:
                finish()
            if self._stopping.wait(PAUSE):
                return

    def read_own(self, cluster, caller, user):
        """Sends the request, and returns the function that reads and judges its answer."""
        sent = caller.send("GET", f"{self.path(cluster)}/{user}", acting_as(user))
        return lambda: self._judge(cluster, "reads", caller.read(sent), 200, f'"{user * 5000}"')

    def _read_forbidden(self, cluster, caller, user):
        """The member's refusal names both the object and whom it took the caller for."""
        name = f"secret-{self.new_number()}"
        headers = acting_as(user, with_rights=False)
        sent = caller.send("GET", f"{self.path(cluster)}/{name}", headers)
        proof = rf"\"{name}\" is forbidden: User \"{user}\""
        return lambda: self._judge(cluster, "reads", caller.read(sent), 403, proof)

    def write(self, cluster, caller, user, number=None):
        number = number or self.new_number()
        sent = self._post(cluster, caller, user, number)

        def finish():
            self._judge(cluster, "writes", caller.read(sent), 201, f'"number":"{number}"')
            self.acknowledged[cluster].add(number)

        return finish

    def _post(self, cluster, caller, user, number, withheld=0):
        headers = [*acting_as(user), ("content-type", "application/json")]
        return caller.send("POST", self.path(cluster), headers, numbered(number), withheld=withheld)

    def _judge(self, cluster, what, answer, status, proof):
        if answer.status >= 500 or answer.status == 429:
            raise Refused(answer.body[:300])
        # A server that has just started does not know its roles yet.
        if answer.status == 403 and b"cannot impersonate" in answer.body:
            raise Refused(answer.body[:300])
        if answer.status != status or proof.encode() not in answer.body:
            got = f"{answer.status} {answer.body[:300]}"
            self.violations.append(f"a wrong answer: wanted {status} {proof[:80]}, got {got}")
        self.count(cluster, what)

    def _vanish(self, cluster, caller, chance):
        user, number = chance.choice(USERS), self.new_number()
        match chance.randrange(4):
            case 0:
                self._post(cluster, caller, user, number)
            case 1:  # the JSON is whole, so only the framing says that the body is not
                self.withheld.add(number)
                self._post(cluster, caller, user, number, withheld=1)
            case 2:
                caller.send("GET", f"{self.path(cluster)}/{user}", acting_as(user))
            case 3:
                caller.send("GET", f"{self.path(cluster)}?watch=1&labelSelector=x", acting_as(user))
        time.sleep(chance.choice([0, 0.002, 0.1]))
        chance.choice([caller.wire.reset, caller.wire.drop])()
        self.count(cluster, "vanished callers")

    # Tunnels.

    def _tunnel(self, cluster, caller, chance):
        pod = self.world.pods[cluster]
        path = f"/clusters/{cluster}/api/v1/namespaces/{pod.namespace}/pods/{pod.name}/exec"
        upgrade = {
            "Connection": "Upgrade",
            "Upgrade": "websocket",
            "Sec-WebSocket-Version": "13",
            "Sec-WebSocket-Key": "A" * 22 + "==",
            "Sec-WebSocket-Protocol": websocket.PROTOCOL,
        }
        headers = [*acting_as(chance.choice(USERS)), *upgrade.items()]
        answer = caller.ask("GET", f"{path}?command=cat&stdin=true&stdout=true", headers)
        self._judge(cluster, "tunnels", answer, 101, "")
        for _ in range(10):
            said, heard = f"{cluster} {self.new_number()}\n".encode(), b""
            # Channel 0, under a mask of zeros.
            caller.wire.send(struct.pack("!BB5x", 0x82, 0x80 | len(said) + 1) + said)
            while len(heard) < len(said):
                heard += caller.wire.read(caller.wire.read(2)[1])[1:]
            if heard != said:
                self.violations.append(f"a wrong answer: a tunnel echoed {heard} for {said}")
            self.count(cluster, "tunnel echoes")
            if self._stopping.wait(PAUSE):
                return

    # Watches.

    def _watch(self, cluster, kind):
        seen = self.watched[cluster, kind.protocol] = []
        version = self._first_versions[cluster]

        def follow(cluster, caller):
            nonlocal version
            target = f"{self.path(cluster)}?watch=1&resourceVersion={version}"
            answer, pieces = caller.stream(caller.send("GET", target, acting_as(USERS[0])))
            if answer.status != 200:
                raise Refused(answer.status)
            self.count(cluster, "watches opened")
            rest = b""
            for piece in pieces:
                *lines, rest = (rest + piece).split(b"\n")
                for event in map(json.loads, lines):
                    if event["type"] == "ERROR":
                        raise Refused(event["object"])
                    seen.append(number_of(event["object"]))
                    version = event["object"]["metadata"]["resourceVersion"]
                    self.count(cluster, "watch events")
                if LAST in seen[-1:]:
                    return
            if rest:
                self.violations.append("a watch ended as if whole in the middle of an event")

        while LAST not in seen[-1:] and self.world.gateway.running:
            self._connected(cluster, kind, follow)
            time.sleep(PAUSE)
