import os

import pytest

from gateway.config.schema import LimitSettings
from gateway.runtime import host
from gateway.runtime.host import usable_cores


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({}, 8),
        ({"cpu.max": "max 100000\n"}, 8),
        ({"cpu.max": "250000 100000\n"}, 3),
        ({"cpu.max": "10000 100000\n"}, 1),
        ({"cpu.max": "6400000 100000\n"}, 8),
        ({"cpu/cpu.cfs_quota_us": "200000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 2),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, 8),
    ],
)
def test_auto_workers_follow_the_cpu_quota(tmp_path, monkeypatch, files, cores):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(8), raising=False)
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert usable_cores(tmp_path) == cores


@pytest.mark.parametrize(
    ("cores", "limit_mib", "budget", "workers"),
    [
        (64, None, None, 64),
        (64, 1024, None, 4),
        (64, 1024, "128Mi", 8),
        (64, 1024, "2Gi", 1),
        (64, 256, None, 1),
        (2, 8192, None, 2),
    ],
)
def test_auto_workers_fit_the_memory_limit(monkeypatch, cores, limit_mib, budget, workers):
    monkeypatch.setattr(host, "usable_cores", lambda: cores)
    monkeypatch.setattr(host, "memory_limit", lambda: limit_mib and limit_mib * 2**20)
    limits = LimitSettings.model_validate({"memoryBytes": budget} if budget else {})
    assert host.auto_workers(limits) == workers
