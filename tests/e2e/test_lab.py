"""The API servers that tests and benchmarks start stay on loopback."""

from tests.lab.processes import eventually

WEBHOOKS = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations"


def test_a_server_does_not_dial_the_cluster_ip_of_a_webhook(old_or_new_member):
    member = old_or_new_member
    assert "--enable-aggregator-routing=true" in member.command  # or what follows would dial
    namespace = member.new_namespace()
    place, labels = f"/api/v1/namespaces/{namespace}", {"guarded-by": namespace}
    member.create(
        f"{place}/services", {"metadata": {"name": "hook"}, "spec": {"ports": [{"port": 443}]}}
    )
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["configmaps"]}
    webhook = {
        "name": "hook.example.com",
        "clientConfig": {"service": {"namespace": namespace, "name": "hook"}},
        "rules": [rule | {"operations": ["CREATE"]}],
        "objectSelector": {"matchLabels": labels},
        "admissionReviewVersions": ["v1beta1"],
        "sideEffects": "None",
    }
    member.create(WEBHOOKS, {"metadata": {"name": namespace}, "webhooks": [webhook]})

    def is_looked_up_by_endpoints():
        guarded = {"metadata": {"generateName": "guarded-", "labels": labels}}
        answer = member.request("POST", f"{place}/configmaps", guarded).text
        assert "dial tcp" not in answer
        return "endpoints" in answer

    try:
        eventually(is_looked_up_by_endpoints)
    finally:
        member.request("DELETE", f"{WEBHOOKS}/{namespace}")
