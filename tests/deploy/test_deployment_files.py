"""The deployment files agree with the code. deploy/validate.sh checks their syntax."""

import re
from pathlib import Path

import pytest
import yaml
from prometheus_client import REGISTRY

import duecast.streams.metrics  # noqa: F401  (registers the metrics)
from duecast.config import Settings

DEPLOY = Path(__file__).parents[2] / "deploy"
SERIES_SUFFIXES = {"counter": ["_total"], "gauge": [""], "histogram": ["_bucket", "_sum", "_count"]}


def names_in(file, pattern):
    names = set(re.findall(pattern, (DEPLOY / file).read_text()))
    assert names
    return names


@pytest.mark.parametrize("file", ["monitoring/alerts.yaml", "monitoring/dashboard.json"])
def test_every_metric_queried_is_exported(file):
    exported = {
        metric.name + suffix
        for metric in REGISTRY.collect()
        for suffix in SERIES_SUFFIXES.get(metric.type, [])
    }
    assert names_in(file, r"duecast_\w+") <= exported


def test_every_alert_has_a_test():
    alerts = names_in("monitoring/alerts.yaml", r"alert: (\w+)")
    assert alerts == names_in("monitoring/alerts_test.yaml", r"alertname: (\w+)")


@pytest.mark.parametrize("file", ["compose.yaml", "kubernetes/kustomization.yaml"])
def test_every_setting_given_exists(file):
    assert names_in(file, r"DUECAST_(\w+)") <= {name.upper() for name in Settings.model_fields}


def test_compose_publishes_on_loopback_only():
    services = yaml.safe_load((DEPLOY / "compose.yaml").read_text())["services"]
    hosts = {port.split(":")[0] for service in services.values() for port in service["ports"]}
    assert hosts == {"127.0.0.1"}


def containers():
    documents = (
        d
        for file in (DEPLOY / "kubernetes").iterdir()
        for d in yaml.safe_load_all(file.read_text())
    )
    pods = (each["spec"]["template"]["spec"] for each in documents if each["kind"] == "Deployment")
    return {container["name"]: container for pod in pods for container in pod["containers"]}


def test_an_outage_or_a_refused_model_takes_no_container_out_of_service():
    services = yaml.safe_load((DEPLOY / "compose.yaml").read_text())["services"]
    assert {service["restart"] for service in services.values()} == {"unless-stopped"}
    assert containers()["worker"]["livenessProbe"]["httpGet"]["path"] == "/live"
    for command in (services["triton"]["command"], containers()["triton"]["args"]):
        assert {"--strict-readiness=false", "--exit-on-error=false"} <= set(command)
    assert services["api"]["command"][0] == containers()["api"]["args"][0] == "serve"
