"""The rule files as one PrometheusRule, for the Prometheus Operator."""

import yaml

from evenhand.core.errors import BadInput
from evenhand.ops.options import Options
from evenhand.ops.shipped import RULES, Files

PROMETHEUS_RULE = "deploy/kubernetes/prometheus-rule.yaml"
HEADER = f"""\
# Generated from {RULES}. Edit those files, and not this one.
# Apply it once for each Prometheus: the rules cover every namespace that it scrapes.
"""


class _Dumper(yaml.SafeDumper):
    """Writes an expression of several lines as a block, as its source has it."""

    def represent_scalar(self, tag: str, value: str, style: str | None = None) -> yaml.ScalarNode:
        return super().represent_scalar(tag, value, "|" if "\n" in value else style)


def prometheus_rule(files: Files, options: Options) -> bytes:
    groups = []
    for path in (path for path in files if path.startswith(RULES)):
        try:
            groups += yaml.safe_load(files[path])["groups"]
        except yaml.YAMLError, KeyError, TypeError:
            raise BadInput(f"{path} is no rule file; `promtool check rules` says why") from None
    document = {
        "apiVersion": "monitoring.coreos.com/v1",
        "kind": "PrometheusRule",
        "metadata": {
            "name": "evenhand",
            "namespace": options.namespace,
            "labels": {"release": options.release},
        },
        "spec": {"groups": groups},
    }
    return f"{HEADER}{yaml.dump(document, Dumper=_Dumper, sort_keys=False, width=1000)}".encode()
