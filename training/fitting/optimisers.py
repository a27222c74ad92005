"""The optimiser that a schedule names, with a linear warm-up and a cosine decay to zero."""

import math
from typing import Any

from evenhand.training.backend import Device, keras
from evenhand.training.keras_internals import KernelMuon
from evenhand.training.recipe import TrainingSchedule

WARM_UP = 0.05


def optimiser(schedule: TrainingSchedule, *, steps: int, device: Device) -> Any:
    warm_up = math.ceil(WARM_UP * steps)
    rate = keras.optimizers.schedules.CosineDecay(
        schedule.learning_rate / warm_up,
        decay_steps=max(1, steps - warm_up),
        warmup_target=schedule.learning_rate,
        warmup_steps=warm_up,
    )
    decay = schedule.weight_decay
    if schedule.optimiser == "muon":
        made = KernelMuon(
            rate, weight_decay=decay, adam_weight_decay=decay, adam_beta_2=0.99, momentum=0.9
        )
    else:
        made = keras.optimizers.AdamW(rate, weight_decay=decay, beta_2=0.99)
    made.exclude_from_weight_decay(var_names=["bias", "beta", "gamma"])
    # Small gradients vanish in float16, which older GPUs use; bfloat16 has float32's range.
    return keras.optimizers.LossScaleOptimizer(made) if device.policy == "mixed_float16" else made
