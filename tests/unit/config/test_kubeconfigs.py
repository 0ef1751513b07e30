"""Kubeconfigs in the place of a config."""

import base64
import json

import pytest
import yaml

from gateway.config.files import Files
from gateway.config.problems import ConfigError
from gateway.config.values import Proxy, Server
from gateway.plan.contexts import load_kubeconfig
from gateway.plan.load import credential_of

EXEC = {"apiVersion": "client.authentication.k8s.io/v1", "command": "bin/login"}


def kubeconfig(name="one", cluster=None, user=None):
    return {
        "clusters": [{"name": name, "cluster": {"server": "https://m.example", **(cluster or {})}}],
        "users": [{"name": name, "user": user or {"token": "t"}}],
        "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
    }


@pytest.fixture
def load(folder):
    def load(*documents, **options):
        paths = [folder / f"k{index}" for index in range(len(documents))]
        for path, document in zip(paths, documents, strict=True):
            if document is not None:
                path.write_text(yaml.safe_dump(document, sort_keys=False))
        return load_kubeconfig(tuple(paths), Files(), **options).config

    return load


def credential(config):
    return credential_of(config.clusters[0], Files())


def test_how_to_reach_the_server_is_taken_over(load, folder):
    given = {
        "server": "m.example:6443/base/",
        "certificate-authority": "ca.crt",
        "tls-server-name": "kubernetes",
        "proxy-url": "socks5://proxy.example",
        "insecure-skip-tls-verify": False,
        "extensions": [{"name": "minikube"}],
    }
    [cluster] = load(kubeconfig(cluster=given)).clusters
    assert cluster.server == (Server("m.example", 6443, "/base"),)
    assert (cluster.tls.ca_file, cluster.tls.server_name) == (folder / "ca.crt", "kubernetes")
    assert cluster.proxy_url == Proxy("socks5", "proxy.example", 1080)
    assert not cluster.tls.insecure_skip_verify


@pytest.mark.parametrize(
    ("context", "name"),
    [
        ("arn:aws:eks:eu-west-1:1234:cluster/prod", "arn:aws:eks:eu-west-1:1234:cluster-prod"),
        ("default/api-example:6443/kube:admin", "default-api-example:6443-kube:admin"),
        ("kubernetes-admin@kubernetes", "kubernetes-admin@kubernetes"),
        ("../up", "up"),
    ],
)
def test_a_context_name_becomes_one_path_segment(load, context, name):
    assert load(kubeconfig(context)).clusters[0].name == name


def test_of_several_files_the_first_wins_and_a_missing_one_is_passed_over(load):
    shadowed = kubeconfig("one", {"server": "https://shadowed.example"})
    clusters = load(kubeconfig("one"), None, shadowed, kubeconfig("two")).clusters
    assert [(c.name, c.server[0].host) for c in clusters] == [
        ("one", "m.example"),
        ("two", "m.example"),
    ]


def test_a_token_stays_with_the_caller(load):
    config = load(kubeconfig())
    assert (credential(config), config.listeners[0].tls.client_ca_file) == (None, None)


def test_a_certificate_is_lent_only_to_callers_of_our_own_ca(load, folder):
    key = base64.b64encode((folder / "tls.key").read_bytes()).decode()
    user = {"client-certificate": "tls.crt", "client-key-data": key, "as": "jo", "as-groups": ["a"]}
    config = load(kubeconfig(user=user), state_dir=folder / "state")
    assert config.listeners[0].tls.client_ca_file == folder / "state" / "ca.crt"
    assert credential(config).key_pair.chain == (folder / "tls.crt").read_bytes()
    assert credential(config).headers == [
        (b"Impersonate-User", b"jo"),
        (b"Impersonate-Group", b"a"),
    ]


def test_a_plug_in_is_found_beside_the_file_and_told_its_cluster(load, folder):
    spec = EXEC | {"args": ["--n", 1], "env": None, "provideClusterInfo": True}
    document = kubeconfig(cluster={"certificate-authority": "ca.crt"}, user={"exec": spec})
    plugin = credential(load(document)).plugin
    assert plugin.command == (str(folder / "bin/login"), "--n", "1")
    told = base64.b64decode(dict(plugin.cluster)["certificate-authority-data"])
    assert told == (folder / "ca.crt").read_bytes()


@pytest.mark.parametrize(
    ("document", "cause"),
    [
        (None, "cannot read .*k0"),
        ({"kind": "Pod"}, "k0: there is no context in it"),
        ({"contexts": {"name": "a"}}, "k0:1: .*expected a list of entries"),
        (kubeconfig() | {"users": None}, r"k0:\d+: contexts\[0\]: there is no user 'one'"),
        (
            kubeconfig(cluster={"server": "http://m"}),
            r"k0:4: clusters\[0\].cluster.server: .*https",
        ),
        (
            kubeconfig(cluster={"certificate-authority": "gone"}),
            r"k0:5: clusters\[0\].cluster.certificate-authority: cannot read",
        ),
        (
            kubeconfig(user={"client-certificate": "tls.crt"}),
            r"^\S*k0:6: users\[0\]: .*go together",
        ),
        (kubeconfig(user={"exec": {"command": ["a"]}}), "malformed"),
        (kubeconfig(user={"exec": EXEC | {"args": "get-token"}}), "are lists"),
        (kubeconfig(user={"exec": EXEC, "as": "jo", "as-groups": "admins"}), "are lists"),
        (kubeconfig(user={"exec": EXEC | {"args": ["\0"]}}), "control characters"),
    ],
)
def test_a_fault_is_named_in_the_kubeconfigs_own_words(load, document, cause):
    with pytest.raises(ConfigError, match=cause):
        load(document)


def test_every_broken_context_is_reported(load):
    with pytest.raises(ConfigError, match=r"(?s)2 problems.*no cluster 'stale'.*https://"):
        load(kubeconfig("stale") | {"clusters": []}, kubeconfig("a", {"server": "http://m"}))


@pytest.mark.parametrize(
    ("option", "flag"), [("listen", "--listen"), ("admin", "--admin"), ("state_dir", "--state-dir")]
)
def test_a_wrong_option_is_named_by_its_flag(load, option, flag):
    with pytest.raises(ConfigError, match=f"^{flag}: "):
        load(kubeconfig(), **{option: "token"})


def test_a_key_pasted_as_a_path_is_not_repeated(load, folder):
    key = base64.b64encode((folder / "tls.key").read_bytes()).decode()
    with pytest.raises(ConfigError, match="not its contents") as caught:
        load(kubeconfig(user={"client-certificate": "tls.crt", "client-key": key}))
    assert key[60:90] not in json.dumps(str(caught.value))


def extension(**settings):
    return {"extensions": [{"name": "other"}, {"name": "skewgate", "extension": settings}]}


def test_a_broken_context_is_a_warning_and_the_others_are_served(folder):
    documents = [
        kubeconfig("good"),
        kubeconfig("plain", {"server": "http://m"}),
        kubeconfig("printed", {"server": "https://127.0.0.1:8443/clusters/good"}),
        *(kubeconfig(f"lost-{n}", {"server": None}) for n in range(120)),
    ]
    merged = {key: [each[key][0] for each in documents] for key in documents[0]}
    (folder / "k").write_text(yaml.safe_dump(merged))
    loaded = load_kubeconfig((folder / "k",), Files())
    assert [cluster.name for cluster in loaded.config.clusters] == ["good"]
    assert len(loaded.rejected) == len(loaded.warnings) == 122
    assert "the gateway's own listener" in str(loaded.rejected["printed"][0])


def test_names_that_would_collide_do_not_depend_on_their_order(load):
    documents = [
        kubeconfig(name, {"server": f"m{n}"}) for n, name in enumerate(["a/b", "a b", "a-b"])
    ]
    first, second = (
        {cluster.name: cluster.server[0].host for cluster in load(*order).clusters}
        for order in (documents, documents[::-1])
    )
    assert first == second
    assert (len(first), first["a-b"]) == (3, "m2")


def test_a_repeated_key_and_a_second_document_are_read_as_kubectl_reads_them(folder):
    text = yaml.safe_dump(kubeconfig()).replace("server:", "server: old\n    server:")
    (folder / "k").write_text(f"{text}---\n{yaml.safe_dump(kubeconfig('two'))}")
    [cluster] = load_kubeconfig((folder / "k",), Files()).config.clusters
    assert cluster.server[0].host == "m.example"


def test_the_fix_that_a_message_suggests_can_be_applied(load):
    weak = {"client-certificate": "weak.crt", "client-key": "weak.key"}
    with pytest.raises(ConfigError, match="securityLevel to 1") as caught:
        load(kubeconfig(user=weak))
    suggested = str(caught.value).partition("`server`: ")[2].replace("...", "1")
    [cluster] = load(kubeconfig(cluster=yaml.safe_load(suggested), user=weak)).clusters
    assert cluster.tls.security_level == 1


def test_the_files_own_extension_holds_the_top_level_and_flags_win(load):
    listener = {"address": "127.0.0.1:1", "tls": {"minVersion": 1.2}}
    settings = extension(workers=2, listeners=[listener], clusterDefaults={"pool": {"maxIdle": 3}})
    config = load(kubeconfig(user={"exec": EXEC}) | settings, listen="127.0.0.1:2")
    [listener], [cluster] = config.listeners, config.clusters
    assert (config.workers, listener.address.port, listener.tls.min_version) == (2, 2, "1.2")
    assert listener.tls.client_ca_file == config.ca_cert_file
    assert (cluster.pool.max_idle, cluster.proxy_from_environment) == (3, True)


@pytest.mark.parametrize(
    ("document", "cause"),
    [
        (kubeconfig(cluster=extension(tls={"level": 1})), r"k0:10: .*extension.tls.level: unknown"),
        (kubeconfig(cluster=extension(auth={"mode": "lend"})), "`auth` comes from the context"),
        (kubeconfig() | extension(workers="many"), r"k0:\d+: extensions.*workers: use a number"),
        (kubeconfig() | extension(listeners="a"), r"extension.listeners: expected a list"),
        (kubeconfig() | extension(karmada={}), "`karmada` needs a config file"),
    ],
)
def test_a_wrong_extension_is_named_with_its_line(load, document, cause):
    with pytest.raises(ConfigError, match=cause):
        load(document)
