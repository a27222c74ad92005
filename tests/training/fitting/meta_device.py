"""Takes training steps on PyTorch's `meta` device. Like a GPU, it refuses arrays in main memory.

Run with KERAS_BACKEND=torch and KERAS_TORCH_DEVICE=meta. Tensors there have shapes but no values.
"""

import numpy as np

from evenhand.service.inputs.kinds import ImageInput, SpeechInput, TextInput
from evenhand.training.backend import Device, keras
from evenhand.training.fitting.balancing import balance
from evenhand.training.fitting.debiasing import Debiasing
from evenhand.training.fitting.optimisers import optimiser
from evenhand.training.fitting.training_model import TrainingModel
from evenhand.training.models.registry import find_net
from evenhand.training.recipe import Recipe, TrainingSchedule

LABELS = np.arange(6, dtype=np.int32) % 3


def step(spec, device):
    net = find_net(None, spec.kind)
    balancing = balance(LABELS, 3, method="logit", seed=0)
    model = TrainingModel(
        net.build(spec.shape, 3),
        recipe=Recipe(mixup=0.5, mirror=spec.kind == "image"),
        balancing=balancing,
        augment=net.augment,
        teachers=[net.build(spec.shape, 3) for _ in range(2)],
        debiasing=Debiasing(balancing, LABELS % 2, np.zeros((2, 3), np.float32)),
        vote_columns=0 if spec.kind == "text" else 4,
    )
    batch = {
        "arrays": np.zeros((6, *spec.shape), spec.dtype),
        "labels": LABELS,
        "groups": LABELS % 2,
        "votes": np.zeros((6, 4), np.float32),
    }
    model({name: keras.ops.array(column) for name, column in batch.items()})
    variables = model.network.trainable_variables
    muon = optimiser(TrainingSchedule(optimiser="muon"), steps=10, device=device)
    muon.apply([keras.ops.ones_like(one) for one in variables], variables)


if __name__ == "__main__":
    card = Device("meta", "mixed_bfloat16")
    with card.in_use():
        for kind in (ImageInput(), SpeechInput(), TextInput()):
            step(kind, card)
