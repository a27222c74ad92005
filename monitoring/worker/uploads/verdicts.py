"""Decides what becomes of each item of feedback. Only keys need the monitor's help."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from evenhand.core.errors import BadInput
from evenhand.core.model_version import ModelVersion
from evenhand.core.schemas.failures import Refusal
from evenhand.core.schemas.feedback import Feedback, FeedbackResult
from evenhand.monitoring.ledger.ids import Signer, event_keys, input_keys, looks_minted
from evenhand.monitoring.ledger.spelling import spell
from evenhand.monitoring.ledger.transport import ABSENT, EXPIRED
from evenhand.monitoring.worker.uploads.feedback import Upload

Sent = tuple[int, str, str, str]
"""A `Label` without its time."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Judge:
    signer: Signer
    models: Mapping[int, ModelVersion]
    expired_until: float
    look_up: Callable[[Sequence[int]], list[int]]
    foreign_ids: bool
    """Events bring ids of their own, so one that was not minted here may yet turn up."""
    _faults: dict[tuple[int, str], str | None] = field(default_factory=dict)

    def weigh(self, upload: Upload) -> tuple[list[Sent], FeedbackResult]:
        """The labels to keep, in the order in which they were sent."""
        counts = dict.fromkeys(("accepted", "pending", "expired", "unknown", "invalid"), 0)
        refusals: list[Refusal] = []

        def refuse(row: int, outcome: str, message: str, code: str | None = None) -> None:
            if upload.alone and outcome == "invalid":
                raise BadInput(message, code=code)
            counts[outcome] += 1
            refusals.append(Refusal(row=row, code=code or outcome, message=message))

        named: list[tuple[int, Sent, int | None, bool]] = []
        for row, item in upload.items:
            if isinstance(item, str):
                refuse(row, "invalid", item)
            else:
                target, model, may_come = self._locate(item)
                groups = (
                    spell(tuple((a, g or "") for a, g in item.groups.items()))
                    if item.groups
                    else ""
                )
                named.append((row, (target, item.label, item.kind, groups), model, may_come))
        found = iter(self.look_up([sent[0] for _, sent, model, _ in named if model is None]))
        kept = []
        for row, sent, model, may_come in named:
            model = next(found) if model is None else model
            if model == EXPIRED:
                refuse(row, "expired", "its prediction has left the ledger")
            elif model == ABSENT and not may_come:
                refuse(row, "unknown", "no recorded prediction has this id")
            elif fault := self._fault(model, sent[1]):
                refuse(row, "invalid", fault, "unknown_label")
            else:
                counts["pending" if model == ABSENT else "accepted"] += 1
                kept.append(sent)
        refusals.sort(key=lambda refusal: refusal.row)
        return kept, FeedbackResult(**counts, refusals=refusals)

    def _locate(self, item: Feedback) -> tuple[int, int | None, bool]:
        """The target; its model, None if it must be looked up; and whether it may still come."""
        if item.id and (ticket := self.signer.verify(item.id)):
            expired = ticket.time <= self.expired_until
            return ticket.address, EXPIRED if expired else ticket.model, True
        foreign = self.foreign_ids and bool(item.id) and not looks_minted(item.id or "")
        if item.input_id and not foreign:
            return input_keys([item.input_id]).item(), None, True
        return event_keys([item.id or ""]).item(), None, foreign

    def _fault(self, key: int, label: str) -> str | None:
        """Until its prediction comes, a label may be a class of any version."""
        if (key, label) not in self._faults:
            models = [self.models[key]] if key in self.models else list(self.models.values())
            fault = None
            if models and all(model.class_of(label) is None for model in models):
                classes = models[-1].classes
                listed = ", ".join(classes[:10]) + (", …" if len(classes) > 10 else "")
                fault = f"label {label[:60]!r} is not a class of {models[-1].tag} ({listed})"
            self._faults[key, label] = fault
        return self._faults[key, label]
