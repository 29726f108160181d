"""Training recipes. Those that ship are YAML files beside this module."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from gad_yolo.core.errors import BadOption
from gad_yolo.core.options import Fraction
from gad_yolo.core.spec import Side
from gad_yolo.core.validation import Record, parse, read_yaml
from gad_yolo_training.data.augmentation import Augmentation
from gad_yolo_training.data.batches import LEAST_SIDE

RECIPES = Path(__file__).with_name("recipes")


class Recipe(Record):
    image_size: Annotated[Side, Field(ge=LEAST_SIDE)]
    """The length that the served model scales a frame's long side to."""
    epochs: PositiveInt
    min_steps: NonNegativeInt = 0
    """A small set repeats within an epoch, so that an epoch has at least this many steps."""
    batch: PositiveInt
    """Images in a step, on each device."""
    pgi: bool
    optimizer: Literal["adam", "adamw", "muon"]
    rate: PositiveFloat
    rate_by_modules: dict[Annotated[int, Field(ge=0, le=3)], PositiveFloat] = Field(default={})
    """Replaces `rate` for a network with this many of the three modules."""
    momentum: Annotated[float, Field(ge=0, lt=1)]
    weight_decay: NonNegativeFloat
    warmup_epochs: NonNegativeFloat
    decay_share: Annotated[float, Field(gt=0, le=1)]
    """The rate falls linearly over this last share of the run."""
    final_rate: Fraction
    """The last step's rate, as a share of `rate`."""
    ema: Annotated[float, Field(ge=0, lt=1)]
    patience: PositiveInt
    """Stop after this many epochs without a better validation."""
    augmentation: Augmentation
    closing_share: Fraction
    """This last share of the run sees single, whole frames."""
    distillation: NonNegativeFloat = 0
    """How much it counts to answer as the starting model does, beside the labels."""

    def rate_factor(self, step: int, steps: int) -> float:
        warm = (step + 1) / max(1, self.warmup_epochs * steps / self.epochs)
        left = min(1, (1 - step / steps) / self.decay_share)
        return min(1, warm) * (self.final_rate + (1 - self.final_rate) * left)


def load_recipe(name: str, modules: str, overrides: dict[str, Any]) -> Recipe:
    """A shipped recipe or a YAML file, with `overrides` of its keys or of its augmentation's."""
    path = RECIPES / f"{name}.yaml"
    if not path.is_file() and not (path := Path(name)).is_file():
        shipped = ", ".join(sorted(recipe.stem for recipe in RECIPES.iterdir()))
        raise BadOption(f"no recipe {name!r}: give a YAML file or one of {shipped}")
    recipe = parse(Recipe, read_yaml(path), str(path))
    rate = recipe.rate_by_modules.get(len(modules.replace("none", "")), recipe.rate)
    values: dict[str, Any] = recipe.model_dump() | {"rate": rate, "rate_by_modules": {}}
    for key, value in overrides.items():
        (values["augmentation"] if key in Augmentation.model_fields else values)[key] = value
    return parse(Recipe, values, "recipe")
