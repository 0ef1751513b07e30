import pytest

from gateway import __version__
from gateway.errors import UsageError
from gateway.install.pods import check_image, installed_image

DIGEST = "@sha256:" + "ab" * 32


@pytest.mark.parametrize(
    ("installed", "upgraded"),
    [
        ("r.example:5000/sg:0.1.0", f"r.example:5000/sg:{__version__}"),
        ("r.example:5000/sg:20261229", "r.example:5000/sg:20261229"),
        (f"sg:0.1.0{DIGEST}", f"sg:0.1.0{DIGEST}"),
    ],
)
def test_only_a_tag_that_was_the_packages_version_follows_the_package(installed, upgraded):
    metadata = {"labels": {"app.kubernetes.io/version": "0.1.0"}}
    template = {"spec": {"containers": [{"name": "skewgate", "image": installed}]}}
    assert check_image(installed) == installed
    assert installed_image({"metadata": metadata, "spec": {"template": template}}) == upgraded


def test_a_sidecar_that_the_user_put_first_is_not_the_gateway():
    containers = [{"name": "logs", "image": "logs:1"}, {"name": "skewgate", "image": "sg:1"}]
    assert installed_image({"spec": {"template": {"spec": {"containers": containers}}}}) == "sg:1"


@pytest.mark.parametrize("image", ["", "sg:", "Sg:1", "sg:1\n", "https://r.example/sg", "sg@1"])
def test_what_only_a_kubelet_would_refuse_is_refused_at_once(image):
    with pytest.raises(UsageError, match="--image"):
        check_image(image)
