"""The alert rules and the dashboard, by promtool and against the metrics that there are."""

import json
import re

from harness import ROOT, run
from shipping import Server

FOLDER = ROOT / "packaging/monitoring"
QUERIES = [target["expr"] for panel in json.loads((FOLDER / "dashboard.json").read_text())["panels"]
           for target in panel["targets"]]


def test_each_alert_fires_on_its_fault_alone(tmp_path):
    healthy = {"last_window_timestamp_seconds": "0+60x60", "lost_windows_total": "0x60",
               "spool_oldest_age_seconds": "0x60", 'deliveries_total{result="refused"}': "0x60",
               'cpu_seconds_total{process="sampler"}': "0+0.1x60"}
    faults = zip(healthy, ("0x60", "0x40 1x20", "0+60x60", "0x40 1x20", "0+3x60"),
                 ("Stopped", "LostWindow", "BackendDown", "MissedDelivery", "Costly"))
    tests = [{"interval": "1m",
              "input_series": [{"series": f"oldflame_{name}", "values": values}
                               for name, values in {**healthy, series: faulty}.items()],
              "promql_expr_test": [{
                  "expr": "count by (alertname) (ALERTS)", "eval_time": "1h",
                  "exp_samples": [{"labels": f'{{alertname="Oldflame{alert}"}}', "value": 1}]}]}
             for series, faulty, alert in faults]
    (tmp_path / "tests.yml").write_text(
        json.dumps({"rule_files": [str(FOLDER / "alerts.yml")], "tests": tests}))
    assert "SUCCESS" in run("promtool", "test", "rules", tmp_path / "tests.yml")


def test_the_dashboards_queries_parse(tmp_path):
    rules = [{"record": f"panel{n}", "expr": query} for n, query in enumerate(QUERIES)]
    (tmp_path / "rules.yml").write_text(
        json.dumps({"groups": [{"name": "panels", "rules": rules}]}))
    assert "8 rules found" in run("promtool", "check", "rules", tmp_path / "rules.yml")


def test_they_ask_only_for_metrics_that_exist(warm_oldflame, program, tmp_path):
    with Server() as server:
        warm_oldflame.record("--metrics-file", tmp_path / "metrics", "--backend",
                             f"http={server.url}",
                             "--", program("chain"), 100)
    asked, written = (set(re.findall(r"oldflame_\w+", text)) for text in (
        "\n".join([*QUERIES, (FOLDER / "alerts.yml").read_text()]),
        (tmp_path / "metrics").read_text()))
    assert len(asked) > 8 and asked <= written
