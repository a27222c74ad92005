"""The optimiser that a schedule names, with a linear warm-up and a cosine decay to zero."""

import math
from typing import Any

from evenhand.training.backend import Device, keras
from evenhand.training.recipe import Schedule

ops = keras.ops

WARM_UP = 0.05


def optimiser(schedule: Schedule, *, steps: int, device: Device) -> Any:
    warm_up = math.ceil(WARM_UP * steps)
    rate = keras.optimizers.schedules.CosineDecay(
        schedule.learning_rate / warm_up,
        decay_steps=max(1, steps - warm_up),
        warmup_target=schedule.learning_rate,
        warmup_steps=warm_up,
    )
    decay = schedule.weight_decay
    if schedule.optimiser == "muon":
        made = Muon(
            rate, weight_decay=decay, adam_weight_decay=decay, adam_beta_2=0.99, momentum=0.9
        )
    else:
        made = keras.optimizers.AdamW(rate, weight_decay=decay, beta_2=0.99)
    made.exclude_from_weight_decay(var_names=["bias", "beta", "gamma"])
    # Small gradients vanish in float16, which older GPUs use; bfloat16 has float32's range.
    return keras.optimizers.LossScaleOptimizer(made) if device.policy == "mixed_float16" else made


class Muon(keras.optimizers.Muon):  # type: ignore[misc]
    """Muon for the kernels of convolutions, and AdamW for the rest.

    Muon steps along the orthogonal matrix nearest to the momentum, so that every filter learns at
    one pace. Keras's own takes only matrices; this one reads a kernel as inputs × filters.
    """

    def _should_use_adamw(self, variable: Any) -> bool:
        return len(variable.shape) < 3 or variable.shape[-1] == 1  # as a depthwise kernel has

    def _muon_update_step(self, gradient: Any, variable: Any, rate: Any, momentum: Any) -> None:
        self.assign(momentum, ops.add(gradient, momentum * self.momentum))
        ahead = ops.reshape(ops.add(gradient, momentum * self.momentum), (-1, variable.shape[-1]))
        step = self.zeropower_via_newtonschulz5(ahead, self.ns_steps)
        as_adam = self.rms_rate * math.sqrt(max(ahead.shape))
        self.assign_sub(variable, ops.reshape(rate * as_adam * step, variable.shape))
