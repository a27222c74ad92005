"""Builders of PromQL queries that follow a dashboard's variables.

In each, `where` holds further label matchers.
"""

DEPLOYMENT = 'job=~"$job", cluster=~"$cluster", namespace=~"$namespace"'
"""Where the series have no `cluster` or `namespace`, the variable is empty and matches them."""
SELECTOR = f'{DEPLOYMENT}, model="$model"'


def series(metric: str, where: str = "") -> str:
    return f"evenhand_{metric}{{{SELECTOR}{where and ', '}{where}}}"


def rate(counter: str, where: str = "", *, by: str = "") -> str:
    return _aggregate("sum", by, f"rate({series(counter, where)}[$__rate_interval])")


def latest(gauge: str, where: str = "", *, by: str = "") -> str:
    """A figure of the versions in use. A replaced version keeps its last one, which is left out."""
    in_use = f"on (job, instance, model, version) {series('model_active')} == 1"
    return _aggregate("avg", by, f"{series(gauge, where)} and {in_use}")


def shares(counter: str, where: str = "", *, within: str = "") -> str:
    """Each class's share of a counter's rate. There is none where there is no traffic."""
    each = rate(counter, where, by=f"{within}{within and ', '}class")
    return f"{each} / ignoring (class) group_left () ({rate(counter, where, by=within)} > 0)"


def latency(quantile: float, where: str, *, by: str) -> str:
    buckets = rate("http_request_duration_seconds_bucket", where, by=f"{by}, le")
    return f"histogram_quantile({quantile}, {buckets})"


def _aggregate(how: str, by: str, expression: str) -> str:
    return f"{how} by ({by}) ({expression})" if by else f"{how}({expression})"
