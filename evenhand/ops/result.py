"""What `ops` did, and what to do next."""

import shlex
from pathlib import Path

from pydantic import BaseModel

from evenhand.ops.folder import NEW_SUFFIX, Outcome
from evenhand.ops.options import Options
from evenhand.ops.substitution import LOCAL_CONFIGURATION, RUNBOOKS_IN_PROMETHEUS

LISTEN = "127.0.0.1:9090"
RUNBOOKS_NOTE = (
    f"Alerts link to {RUNBOOKS_IN_PROMETHEUS} on Prometheus, which needs --web.user-assets."
    " If you publish docs/ elsewhere, give --runbook-url."
)
TOLD: dict[Outcome, str] = {
    "edited": "Kept {0}, which you have edited.",
    "conflict": f"Kept {{0}}, which you have edited. Merge {{0}}{NEW_SUFFIX}, and delete that.",
    "overwritten": "Overwrote your edits in {0}.",
    "removed": "Removed {0}, which is no longer shipped.",
}


class OpsResult(BaseModel, frozen=True):
    """The result of `ops`."""

    folder: Path
    options: Options
    files: dict[str, Outcome]
    token_file: Path
    prometheus_command: list[str]
    notes: list[str]

    def __str__(self) -> str:
        outcomes = list(self.files.values())
        written = outcomes.count("written") + outcomes.count("overwritten")
        return "\n".join(
            [
                f"Wrote {written} files in {self.folder};"
                f" {outcomes.count('unchanged')} were up to date.",
                *(TOLD[what].format(name) for name, what in self.files.items() if what in TOLD),
                f"The scrape's token is in {self.token_file}",
                *self.notes,
                "\nFill in the receivers in monitoring/prometheus/alertmanager.yml, then:\n",
                "  " + " \\\n    ".join(map(shlex.quote, self.prometheus_command)),
                "\nSee docs/operating.md and, for Compose and Kubernetes, docs/deploying.md.",
            ]
        )


def prometheus_command(folder: Path) -> list[str]:
    """Starts a Prometheus that scrapes with the token, and serves the runbooks."""
    return [
        "prometheus",
        f"--config.file={folder / LOCAL_CONFIGURATION}",
        f"--storage.tsdb.path={Path.home() / '.local/state/prometheus'}",
        f"--web.listen-address={LISTEN}",
        f"--web.external-url=http://{LISTEN}",
        f"--web.user-assets={folder / 'docs'}",
    ]
