"""Settings together with the contents of their files: all that a worker needs, and immutable.

Two plans are equal when nothing has changed, on disk either. So one comparison covers an edited
config, a renewed certificate and a replaced token.
"""

from dataclasses import dataclass, field

from gateway.config.files import Files
from gateway.config.schema import Cluster, Config, ListenerSettings
from gateway.credentials.credential import Credential
from gateway.tls.certificates import KeyPair, parse_trust


@dataclass(frozen=True)
class ClusterPlan:
    settings: Cluster
    trust: bytes | None = None  # None: the system's roots
    proxy_trust: bytes | None = None
    credential: Credential | None = None
    credential_fault: str = ""  # why there is none, though the mode needs one

    @classmethod
    def read(
        cls, cluster: Cluster, files: Files, credential: Credential | None, fault: str = ""
    ) -> "ClusterPlan":
        trust, proxy_trust = (
            files.load(parse_trust, path) if path else None
            for path in (cluster.tls.ca_file, cluster.proxy_ca_file)
        )
        return cls(cluster, trust or cluster.tls.ca_data, proxy_trust, credential, fault)


@dataclass(frozen=True)
class ListenerPlan:
    settings: ListenerSettings
    certificates: tuple[KeyPair, ...]  # the first is for callers that match no other
    client_trust: bytes | None = None
    faults: tuple[str, ...] = ()  # for each given certificate that has never been usable


@dataclass(frozen=True)
class Plan:
    config: Config
    listeners: tuple[ListenerPlan, ...]
    clusters: dict[str, ClusterPlan]
    # Karmada's Clusters, or a kubeconfig's contexts, that are not served, and why.
    rejected: dict[str, str] = field(default_factory=dict)
    issued: dict[str, KeyPair] = field(default_factory=dict)  # for clusters' own names, by host
    own_ca: bytes | None = None  # the bundle that callers trust, if we issue anything
    awaiting_karmada: bool = False  # its first list of Clusters has not come yet
