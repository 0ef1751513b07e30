import pytest

from gateway.net.cgroup import memory_limit

V1, V2 = "memory.limit_in_bytes", "memory.max"


@pytest.mark.parametrize(
    ("membership", "files", "limit"),
    [
        ("0::/", {V2: "1024\n"}, 1024),
        ("0::/", {V2: "max\n"}, None),
        ("0::/a.slice/b.service", {f"a.slice/{V2}": "512", f"a.slice/b.service/{V2}": "max"}, 512),
        ("5:cpu:/pod\n4:memory:/kubepods/pod\n0::/", {f"memory/{V1}": "2048"}, 2048),
        ("4:memory:/", {f"memory/{V1}": "9223372036854771712"}, None),
        (None, {}, None),
    ],
    ids=["v2", "v2-unlimited", "v2-systemd", "v1-container", "v1-unlimited", "no-cgroups"],
)
def test_the_lowest_limit_above_us_counts(tmp_path, membership, files, limit):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (files | ({"proc/self/cgroup": membership} if membership else {})).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert memory_limit(tmp_path) == limit
