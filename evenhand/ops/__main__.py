"""Rewrites the checkout's PrometheusRule from its rule files."""

from evenhand.ops.options import Options
from evenhand.ops.prometheus_rule import PROMETHEUS_RULE, prometheus_rule
from evenhand.ops.shipped import SOURCE_ROOT, shipped_files
from evenhand.ops.substitution import substituted

if __name__ == "__main__":
    options = Options()
    document = prometheus_rule(substituted(shipped_files(), options), options)
    (SOURCE_ROOT / PROMETHEUS_RULE).write_bytes(document)
