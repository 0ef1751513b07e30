import pytest

from gateway.config import values as s

READ = [
    (s.parse_duration, "30", 30),
    (s.parse_duration, "500ms", 0.5),
    (s.parse_duration, "1h30m", 5400),
    (s.parse_duration, "1H 30M", 5400),
    (s.parse_duration, "1.5 d", 129600),
    (s.parse_size, "65536", 65536),
    (s.parse_size, "64Ki", 65536),
    (s.parse_size, "64 kB", 64000),
    (s.parse_size, "1.5GiB", 3 * 2**29),
    (s.parse_host, "Member.Example.", "member.example"),
    (s.parse_host, "bücher.example", "xn--bcher-kva.example"),
    (s.parse_host, "[2001:DB8:0::1]", "2001:db8::1"),
    (s.parse_address, ":8443", s.Address("", 8443)),
    (s.parse_address, "[::1]:8443", s.Address("::1", 8443)),
    (s.parse_server, "m.example:6443", s.Server("m.example", 6443)),
    (s.parse_server, "HTTPS://M.example/", s.Server("m.example", 443)),
    (s.parse_server, "2001:db8::1", s.Server("2001:db8::1", 443)),
    (s.parse_server, "[2001:db8::1]:6443/k8s/c%2F1//", s.Server("2001:db8::1", 6443, "/k8s/c%2F1")),
    (s.parse_proxy, "p.example:3128/", s.Proxy("http", "p.example", 3128)),
    (s.parse_proxy, "socks5h://jo:p%40ss@p", s.Proxy("socks5", "p", 1080, "jo", "p@ss")),
]
REFUSED = [
    (s.parse_duration, "-1s", "not a duration"),
    (s.parse_duration, "5 minutes", "not a duration"),
    (s.parse_duration, "1,5s", "not a duration"),
    (s.parse_duration, "inf", "not a duration"),
    (s.parse_size, "1,024", "not a size"),
    (s.parse_host, "*.example", "not a host"),
    (s.parse_host, "192.0.2.010", "not a host"),
    (s.parse_host, "fe80::1%\0", "not a host"),
    (s.parse_host, "a." * 200 + "b", "not a host"),
    (s.parse_address, "8443", "not an address"),
    (s.parse_address, "::1:8443", "not an address"),
    (s.parse_address, "localhost:65536", "not an address"),
    (s.parse_server, "6443", "not a URL"),
    (s.parse_server, "https://m:0", "not a URL"),
    (s.parse_server, "http://m", "start the URL with https://"),
    (s.parse_server, "https://m?watch=1", "remove its user"),
    (s.parse_proxy, "ftp://p", "socks5://"),
    # Read as a URL, this is port 123 of the host jo.
    (s.parse_proxy, "http://jo:123/456@p:3128", "%2F"),
]


@pytest.mark.parametrize(("parse", "text", "value"), READ)
def test_usual_forms_are_read(parse, text, value):
    assert parse(text) == value


@pytest.mark.parametrize(("parse", "text", "cause"), REFUSED)
def test_the_rest_is_refused_with_its_cause(parse, text, cause):
    with pytest.raises(ValueError, match=cause):
        parse(text)


@pytest.mark.parametrize("text", ["0s", "0.5ms", "1500ms", "90s", "5m", "30d"])
def test_a_duration_prints_as_it_is_written(text):
    assert s.format_duration(s.parse_duration(text)) == text


@pytest.mark.parametrize("text", ["1000", "64Ki", "256Mi", "2Gi"])
def test_a_size_prints_as_it_is_written(text):
    assert s.format_size(s.parse_size(text)) == text


@pytest.mark.parametrize("bound", [":1", "0.0.0.0:1", "[::]:1", "127.0.0.1:1"])
def test_every_interface_is_reached_on_loopback(bound):
    assert str(s.parse_address(bound).local) == "127.0.0.1:1"


def test_in_cluster_is_the_address_that_the_kubelet_gives(monkeypatch):
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "fd00::1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", "443")
    assert s.parse_member("in-cluster") == s.Server("fd00::1", 443)
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST")
    with pytest.raises(ValueError, match="which a pod has"):
        s.parse_member("in-cluster")
