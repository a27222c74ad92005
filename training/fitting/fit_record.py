"""The record of a finished fit, which lies beside its network in a work folder as fitted.json."""

import hashlib
from pathlib import Path, PurePosixPath
from typing import Self

from pydantic import AliasChoices, BaseModel, ConfigDict, Field, ValidationError

from evenhand.core.errors import BadInput, describe_invalid
from evenhand.service.inputs.kinds import InputSpec
from evenhand.training.data import Examples
from evenhand.training.recipe import Recipe

FORMAT = 1
"""Of a work folder's record and checkpoint."""
FITTED_FILE = "fitted.json"


class FitRecord(BaseModel):
    """How a network was fitted: its classes, input, recipe, device and validation history.

    Export needs only this, the network and the data, so it may run on another machine.
    """

    model_config = ConfigDict(frozen=True, serialize_by_alias=True)

    format: int = FORMAT
    classes: tuple[str, ...]
    input: InputSpec
    recipe: Recipe
    device: str
    history: tuple[dict[str, float], ...]
    kept: int
    """The row of `history` whose weights these are."""
    items_digest: str = Field(
        validation_alias=AliasChoices("roster", "items_digest"), serialization_alias="roster"
    )
    """Identifies the training items, so that export can check that it has the same ones."""

    @classmethod
    def open(cls, folder: Path) -> Self:
        try:
            fitted = cls.model_validate_json((folder / FITTED_FILE).read_bytes())
        except OSError:
            raise BadInput(f"{folder} holds no finished fit: it has no {FITTED_FILE}") from None
        except ValidationError as error:
            raise BadInput(
                f"the fit in {folder} is damaged, or from a newer Evenhand: "
                f"{describe_invalid(error)}"
            ) from None
        if fitted.format > FORMAT:
            raise BadInput(f"the fit in {folder} is from a newer Evenhand: upgrade Evenhand")
        return fitted

    def check_items(self, train: Examples, folder: Path) -> None:
        if (self.classes, self.items_digest) != (train.classes, digest_items(train)):
            raise BadInput(
                f"the network in {folder} was fitted on other items, so this validation split may "
                "not be held out: give the same DATA, --merge and --subject"
            )

    def save(self, folder: Path) -> None:
        (folder / FITTED_FILE).write_text(self.model_dump_json(indent=1) + "\n", "utf-8")

    def __str__(self) -> str:
        row = self.history[self.kept]
        return (
            f"Fitted on {self.device}. Kept epoch {row['epoch']:g} of {self.recipe.epochs}: "
            f"{row['val_accuracy']:.1%} accuracy and {row['val_balanced_accuracy']:.1%} "
            "balanced accuracy on validation."
        )


def digest_items(examples: Examples) -> str:
    """A digest of names and classes that is the same for a zip and for its folder, moved."""
    items = zip(examples.paths, examples.labels, strict=True)
    names = sorted(f"{examples.classes[label]}/{PurePosixPath(path).name}" for path, label in items)
    return hashlib.sha256(ascii(names).encode()).hexdigest()[:16]
