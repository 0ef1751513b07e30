"""Real etcd and kube-apiserver processes on loopback."""

import itertools
import uuid

from tests.lab.client import client_context, request
from tests.lab.pki import Authority
from tests.lab.processes import Daemon, eventually, free_port
from tests.lab.programs import program

ADMIN_TOKEN = "admin-token"
VIEWER_TOKEN = "viewer-token"
TOKENS = f"{ADMIN_TOKEN},admin,1,system:masters\n{VIEWER_TOKEN},viewer,2\n"


class Etcd(Daemon):
    def __init__(self, folder, release="3.4.16"):
        folder.mkdir(parents=True, exist_ok=True)
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        command = [
            program("etcd", release),
            f"--data-dir={folder / 'data'}",
            f"--listen-client-urls={self.url}",
            f"--advertise-client-urls={self.url}",
            f"--listen-peer-urls=http://127.0.0.1:{free_port()}",
            "--unsafe-no-fsync",
        ]
        super().__init__(command, folder / "etcd.log")

    def is_ready(self):
        return request("GET", f"{self.url}/health").status == 200


class ApiServer(Daemon):
    """With RBAC: "admin-token" is in system:masters, and "viewer-token" has no rights.

    Servers given the same etcd and prefix are one cluster. `authority` signs the serving
    certificate and vouches for client certificates. A flag in `flags` overrides ours.
    """

    def __init__(self, folder, release, etcd, *, authority=None, prefix=None, port=None, flags=()):
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder
        self.release = release
        self.minor = int(release.split(".")[1])
        self.name = "v" + release.replace(".", "-")
        self.etcd = etcd
        self.prefix = prefix or f"/{uuid.uuid4().hex}"
        self.authority = authority or Authority(folder, f"{folder.name}-ca")
        self.ca_file = self.authority.cert_file
        self.port = port or free_port()
        self.url = f"https://127.0.0.1:{self.port}"
        overridden = {flag.partition("=")[0] for flag in flags}
        ours = [f"{name}={value}" for name, value in self._flags() if name not in overridden]
        super().__init__([program("kube-apiserver", release), *ours, *flags], folder / "server.log")

    def _flags(self):
        hosts = ("127.0.0.1", "localhost", "kubernetes.default.svc")
        serving = self.authority.issue("kube-apiserver", hosts=hosts, key="rsa")
        to_kubelet = self.authority.issue("kubelet-client", client=True)
        (self.folder / "tokens.csv").write_text(TOKENS)
        yield "--etcd-servers", self.etcd.url
        yield "--etcd-prefix", self.prefix
        yield "--bind-address", "127.0.0.1"
        yield "--advertise-address", "127.0.0.1"
        yield "--secure-port", self.port
        yield "--cert-dir", self.folder
        yield "--tls-cert-file", serving.cert_file
        yield "--tls-private-key-file", serving.key_file
        yield "--client-ca-file", self.ca_file
        yield "--kubelet-client-certificate", to_kubelet.cert_file
        yield "--kubelet-client-key", to_kubelet.key_file
        yield "--token-auth-file", self.folder / "tokens.csv"
        yield "--authorization-mode", "RBAC"
        yield "--service-cluster-ip-range", "10.96.0.0/16"
        # A webhook or APIService that names a Service is then reached through its Endpoints, so the
        # server never dials a cluster IP, which is not on loopback.
        yield "--enable-aggregator-routing", "true"
        yield "--endpoint-reconciler-type", "none"
        if self.minor < 10:
            yield "--storage-backend", "etcd3"
            yield "--admission-control", "DefaultTolerationSeconds"  # later ones have it unasked
        else:  # no controller runs to make the service accounts that pods would be given
            yield "--disable-admission-plugins", "ServiceAccount"
        # The authority's key, so that servers of one cluster accept each other's tokens.
        yield "--service-account-key-file", self.authority.key_file
        if self.minor < 20:
            yield "--insecure-port", 0
        else:
            yield "--service-account-issuer", "https://kubernetes.default.svc"
            yield "--service-account-signing-key-file", self.authority.key_file

    def is_ready(self):
        paths = ("/readyz" if self.minor >= 16 else "/healthz", "/api/v1/namespaces/default")
        return all(self.request("GET", path).status == 200 for path in paths)

    def request(self, method, path, body=None, token=ADMIN_TOKEN, headers=None, **tls):
        """Asks the server directly. `tls` takes cert and min_version."""
        context = client_context(self.ca_file, **tls)
        return request(method, self.url + path, body, token=token, headers=headers, context=context)

    def create(self, path, manifest):
        reply = self.request("POST", path, manifest)
        assert reply.status == 201, reply.text
        return reply.json()

    def new_namespace(self):
        """Makes a namespace that no other test uses, and returns its name."""
        manifest = {"metadata": {"generateName": "test-"}}
        return self.create("/api/v1/namespaces", manifest)["metadata"]["name"]

    def wait_for_right(self, user, **attributes):
        """A new role or binding counts only once the server's own cache has it."""
        review = {"spec": {"user": user, "resourceAttributes": attributes}}
        reviews = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
        eventually(lambda: self.create(reviews, review)["status"]["allowed"], what=review)

    def cluster(self, name, **settings):
        """An entry for the gateway's `clusters` that leads here."""
        tls = {"caFile": str(self.ca_file), **settings.pop("tls", {})}
        return {"name": name, "server": self.url, "tls": tls, **settings}


class Lab:
    """Starts API servers as tests ask for them, on one etcd."""

    def __init__(self, folder):
        self.folder = folder
        self._etcd = None
        self._shared = {}
        self._private = []
        self._numbers = itertools.count()

    @property
    def etcd(self):
        self._etcd = self._etcd or Etcd(self.folder / "etcd").start()
        return self._etcd

    def member(self, release):
        """The server of this release that tests share: leave it running, and its defaults alone."""
        if release not in self._shared:
            self._shared[release] = self._start(release, self.etcd)
        return self._shared[release]

    def new_member(self, release, flags=(), *, twin_of=None, **options):
        """A server of the caller's own; with twin_of, one more endpoint of that cluster.

        It runs until the test module ends.
        """
        if twin_of:
            options |= {"prefix": twin_of.prefix, "authority": twin_of.authority}
        server = self._start(
            release, twin_of.etcd if twin_of else self.etcd, flags=flags, **options
        )
        self._private.append(server)
        return server

    def upgrade(self, member, release):
        """Replaces a private server with one of this release, at the same address."""
        member.kill()
        return self.new_member(release, twin_of=member, port=member.port)

    def _start(self, release, etcd, **options):
        folder = self.folder / f"{release}-{next(self._numbers)}"
        return ApiServer(folder, release, etcd, **options).start()

    def stop_private_members(self):
        while self._private:
            self._private.pop().kill()

    def stop(self):
        self.stop_private_members()
        for server in self._shared.values():
            server.kill()
        if self._etcd:
            self._etcd.kill()
