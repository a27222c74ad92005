"""Writes a line to the log when an alert turns on or off. It names no group."""

import logging
from collections.abc import Iterable

from evenhand.core.schemas.alerts import Alert
from evenhand.core.schemas.status import ModelStatus
from evenhand.monitoring.detection.monitor import identity

logger = logging.getLogger("evenhand")


class AlertLog:
    """Compares each published status with the one before."""

    def __init__(self) -> None:
        self._on: dict[tuple[object, ...], tuple[str, Alert]] = {}

    def update(self, statuses: Iterable[ModelStatus]) -> None:
        before, self._on = (
            self._on,
            {
                (status.model, status.version, *identity(alert)[:-1]): (
                    f"{status.model}:{status.version}",
                    alert,
                )
                for status in statuses
                for alert in status.alerts
            },
        )
        for state, these, others in (("off", before, self._on), ("on", self._on, before)):
            for model, alert in (found for key, found in these.items() if key not in others):
                fields = {"model": model, "state": state}
                fields |= alert.model_dump(include={"alert", "severity", "attribute", "cause"})
                logger.log(
                    logging.WARNING if state == "on" and alert.severity != "info" else logging.INFO,
                    "%s is %s for %s%s",
                    alert.alert,
                    state,
                    model,
                    f", in a group of {alert.attribute!r}" if alert.attribute else "",
                    extra={"fields": fields},
                )
