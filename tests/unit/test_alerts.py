"""The rules in config/alerts.yaml, as promtool evaluates them."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

pytestmark = pytest.mark.skipif(
    not shutil.which("promtool"), reason="needs promtool: Debian's prometheus has it"
)

RULES = Path(__file__).parents[2] / "config/alerts.yaml"
UP = {'up{job="skewgate"}': "1x90"}
DAY = 86400
CERTIFICATE = 'role="member",source="s",subject="CN=m"'
EVERYTHING_WRONG = {
    'up{job="skewgate"}': "0x30",
    "skewgate_ready": "0x30",
    "skewgate_last_reload_successful": "0x30",
    "skewgate_stale_files": "1x30",
    "skewgate_refused_connections_total": "0+1x30",
    "skewgate_dropped_log_lines_total": "0+1x30",
    'skewgate_endpoint_up{cluster="dead",server="a"}': "0x30",
    'skewgate_endpoint_up{cluster="half",server="a"}': "0x30",
    'skewgate_endpoint_up{cluster="half",server="b"}': "1x30",
    'skewgate_requests_total{cluster="m",verb="get",code="502"}': "0+1x30",
    'skewgate_requests_total{cluster="m",verb="get",code="200"}': "0+9x30",
    'skewgate_requests_total{cluster="well",verb="get",code="502"}': "0+1x30",
    'skewgate_requests_total{cluster="well",verb="get",code="200"}': "0+99x30",
    'skewgate_failures_total{cluster="m",cause="overload"}': "0+1x30",
    "skewgate_rejected_clusters": "1x30",
    "skewgate_karmada_synced": "0x30",
    'skewgate_karmada_problems{cluster="m",code="caMissed",instance="a"}': "1x30",
    'skewgate_karmada_problems{cluster="m",code="caMissed",instance="b"}': "1x30",
    'skewgate_audit_findings{cluster="m",finding="stale",instance="a"}': "2x30",
    'skewgate_audit_findings{cluster="m",finding="stale",instance="b"}': "2x30",
    'skewgate_audit_findings{cluster="m",finding="adapted"}': "9x30",
    'skewgate_audit_findings{cluster="m",finding="unread"}': "0x30",
    'skewgate_memory_shed_total{cluster="m",step="ended"}': "0+1x30",
    'skewgate_memory_shed_total{cluster="m",step="dropped"}': "0+1x30",
    'skewgate_write_verdicts_total{cluster="m",verdict="lossy"}': "0+1x30",
    'skewgate_write_verdicts_total{cluster="m",verdict="adapted"}': "0+1x30",
    f'skewgate_certificate_info{{{CERTIFICATE},state="expiring",reason="r"}}': "1x30",
    f"skewgate_certificate_expiry_timestamp_seconds{{{CERTIFICATE}}}": f"{DAY // 2}x30",
    'skewgate_certificate_info{role="serving",state="unusable"}': "1x30",
    'skewgate_certificate_info{role="memberCA",state="expired"}': "1x30",
}


@pytest.fixture
def assert_firing(tmp_path):
    """assert_firing(series, {minute: names}), for series with one sample a minute."""

    def check(series, expected):
        checks = [
            {
                "expr": 'count by (alertname) (ALERTS{alertstate="firing"})',
                "eval_time": f"{minute}m",
                "exp_samples": [{"labels": f'{{alertname="{n}"}}', "value": 1} for n in names],
            }
            for minute, names in expected.items()
        ]
        inputs = [{"series": name, "values": values} for name, values in series.items()]
        test = {"interval": "1m", "input_series": inputs, "promql_expr_test": checks}
        path = tmp_path / "test.yaml"
        path.write_text(json.dumps({"rule_files": [str(RULES)], "tests": [test]}))
        done = subprocess.run(["promtool", "test", "rules", path], capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr

    return check


def test_promtool_sees_each_alert_fire_exactly_once(assert_firing):
    groups = yaml.safe_load(RULES.read_text())["groups"]
    names = [rule["alert"] for group in groups for rule in group["rules"]]
    assert_firing(EVERYTHING_WRONG, {25: names})


def test_down_fires_when_every_pod_is_gone(assert_firing):
    series = {'up{job="skewgate",instance="a"}': "1x5 stale", "skewgate_build_info": "1x5 stale"}
    assert_firing(series, {5: [], 9: ["SkewgateDown"]})


def test_down_is_silent_while_a_pod_is_left_or_the_job_has_another_name(assert_firing):
    assert_firing(UP | {'up{job="skewgate",instance="gone"}': "1x5 stale"}, {20: []})
    assert_firing({'up{job="karmada"}': "1x30", "skewgate_build_info": "1x30"}, {20: []})


@pytest.mark.parametrize("values", ["0x9 7x80", "_x10 7x80"], ids=["from zero", "first sample"])
@pytest.mark.parametrize(
    ("series", "alert"),
    [
        ("skewgate_refused_connections_total", "SkewgateCallersRefused"),
        ("skewgate_dropped_log_lines_total", "SkewgateLogLinesDropped"),
        ('skewgate_memory_shed_total{cluster="m",step="refused"}', "SkewgateMemoryShedding"),
        ('skewgate_write_verdicts_total{verdict="refused"}', "SkewgateWritesLoseFields"),
    ],
)
def test_a_single_burst_fires_and_then_resolves(assert_firing, series, alert, values):
    assert_firing(UP | {series: values}, {9: [], 11: [alert], 45: []})
