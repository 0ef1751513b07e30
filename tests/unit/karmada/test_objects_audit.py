from gateway.config.files import Files
from gateway.config.schema import Cluster
from gateway.karmada.client.members import KarmadaMember
from gateway.karmada.diagnosis.objects import audit_objects, what_is_unread
from gateway.karmada.model.objects import ClusterObject


async def test_the_doctor_sends_no_token_to_a_member_whose_certificate_is_not_verified():
    entry = {"name": "m", "server": "https://127.0.0.1:1", "tls": {"insecureSkipVerify": True}}
    member = KarmadaMember(ClusterObject("m"), Cluster.model_validate(entry), token="secret")
    audit = await audit_objects(None, member, Files())
    assert what_is_unread(audit).startswith("its certificate is not verified")
