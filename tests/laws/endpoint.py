"""An API server, or the gateway before one, over a connection that is kept alive."""

import http.client
import json
import re
import select
from typing import NamedTuple
from urllib.parse import urlsplit

from tests.lab.client import client_context
from tests.lab.cluster import ADMIN_TOKEN, VIEWER_TOKEN

TOKENS = {"admin": ADMIN_TOKEN, "no rights": VIEWER_TOKEN, "wrong token": "wrong"}
NO_ANSWER = 599


class Answer(NamedTuple):
    status: int
    body: dict
    warnings: str = ""

    @property
    def ok(self):
        return self.status < 300

    @property
    def message(self):
        return f"{self.status} {self.body.get('message', '')}".strip()

    @property
    def causes(self):
        """The fields that a refusal names."""
        causes = self.body.get("details", {}).get("causes", ())
        return {_without_indexes(each["field"]) for each in causes if each.get("field")}

    @property
    def adapted(self):
        return self._warned(r"adapted (\S+) for cluster")

    @property
    def lost(self):
        return self._warned(r"cannot honour ([^\s:]+)")

    def _warned(self, pattern):
        return set(map(_without_indexes, re.findall(pattern, self.warnings)))


def _without_indexes(path):
    return re.sub(r"\[[^\]]*\]", "", path).lstrip(".")


class Endpoint:
    def __init__(self, url, ca_file, namespace):
        parts = urlsplit(url)
        self.namespace = namespace
        self._prefix = parts.path
        self._connection = http.client.HTTPSConnection(
            parts.netloc, timeout=60, context=client_context(ca_file)
        )

    def send(self, method, target, body=None, media_type="application/json", caller="admin"):
        connection = self._connection
        if connection.sock and select.select([connection.sock], [], [], 0)[0]:
            connection.close()  # the server closed it while it was idle
        headers = {"Authorization": f"Bearer {TOKENS[caller]}", "Content-Type": media_type}
        try:
            connection.request(method, self._prefix + target, body, headers)
            response = connection.getresponse()
            text = response.read()
        except (OSError, http.client.HTTPException) as error:
            connection.close()
            return Answer(NO_ANSWER, {"message": repr(error)})
        is_json = "json" in response.headers.get("Content-Type", "")
        said = json.loads(text) if is_json else {"message": text.decode()}
        return Answer(response.status, said, "\n".join(response.headers.get_all("Warning", ())))

    def get(self, path):
        """None if there is no such thing."""
        answer = self.send("GET", path)
        assert answer.status in (200, 404), f"GET {path}: {answer.message}"
        return answer.body if answer.ok else None

    def collection(self, resource):
        scope = f"/namespaces/{self.namespace}" if resource.namespaced else ""
        return f"{_root(resource)}{scope}/{resource.resource}"

    def serves(self, resource):
        listed = (self.get(_root(resource)) or {}).get("resources", ())
        return any(each["name"] == resource.resource for each in listed)

    def remove(self, path):
        """Deletes at once, as no controller is there to end a grace period or a finalizer."""
        options = {"propagationPolicy": "Background", "gracePeriodSeconds": 0}
        answer = self.send("DELETE", path, json.dumps(options))
        if answer.body.get("metadata", {}).get("finalizers"):
            patch = json.dumps({"metadata": {"finalizers": None}})
            self.send("PATCH", path, patch, "application/merge-patch+json")

    def close(self):
        self._connection.close()


def _root(resource):
    return f"/{'apis' if '/' in resource.api_version else 'api'}/{resource.api_version}"
