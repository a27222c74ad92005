"""Puts a site's options into the shipped files. It replaces text, so that their comments stay."""

import json
import re
from fnmatch import fnmatch
from pathlib import Path

from evenhand.ops.options import Options
from evenhand.ops.shipped import RULES, Files

INSTANCE_LABELS = "instance", "pod", "container", "node"
"""The labels that differ between the targets of one deployment, as the rules list them."""
RUNBOOKS_IN_PROMETHEUS = "/user/runbooks.html"
"""Prometheus serves the folder `--web.user-assets` at /user/, even when Evenhand is down."""
LOCAL_CONFIGURATION = "monitoring/prometheus/prometheus.yml"


def substituted(files: Files, options: Options, *, token_file: Path | None = None) -> Files:
    """The files for this site. Without a `token_file`, the local scrape sends no token."""
    labels = list(dict.fromkeys((*INSTANCE_LABELS, *options.instance_labels)))
    runbooks = options.runbook_url or "{{ $externalURL }}" + RUNBOOKS_IN_PROMETHEUS
    cases = "monitoring/prometheus/tests/*"
    files = dict(files)

    def replace(paths: str, pattern: str, new: str) -> None:
        """`{}` in `new` stands for the pattern's group, if it has one."""

        def replacement(found: re.Match[str]) -> str:
            return new.replace("{}", found[1]) if found.groups() else new

        for path in files:
            if fnmatch(path, paths):
                files[path] = re.sub(pattern, replacement, files[path].decode()).encode()

    for separator in (", ", "|"):  # in PromQL, and in a regular expression
        replace(f"{RULES}*", re.escape(separator.join(INSTANCE_LABELS)), separator.join(labels))
    for paths, page in (
        (f"{RULES}*", runbooks),
        (cases, options.runbook_url or RUNBOOKS_IN_PROMETHEUS),
    ):
        replace(paths, r"docs/runbooks\.md#(\w+)", _quoted(page + "#{}"))
    replace(
        "deploy/kubernetes/*", r"namespace: evenhand\b", f"namespace: {_quoted(options.namespace)}"
    )
    replace(
        "deploy/kubernetes/*",
        "release: kube-prometheus-stack",
        f"release: {_quoted(options.release)}",
    )
    replace(LOCAL_CONFIGURATION, r"\[127\.0\.0\.1:3000\]", json.dumps(options.targets))
    if token_file:
        authorization = f"authorization:\n      credentials_file: {_quoted(str(token_file))}"
        replace(LOCAL_CONFIGURATION, r"# authorization:\n.*", authorization)
    return files


def _quoted(text: str) -> str:
    """JSON is YAML too, and a name such as `no` or `123` stays a string."""
    return json.dumps(text, ensure_ascii=False)
