"""`evenhand import`: however a model begins and ends, the engine gives its own answers."""

import json
import zipfile

import numpy as np
import pytest
from scipy.special import softmax

from evenhand.core.errors import BadInput
from evenhand.service.model import store
from evenhand.service.model.engine import Engine
from evenhand.training.backend import keras
from evenhand.training.export.scaling import PixelScaling
from harness.datasets import encoded, write

layers = keras.layers
pytestmark = pytest.mark.filterwarnings("ignore:.*HDF5")

LEVELS = {"dark": 50, "light": 210, "mid": 130}
"""Classes by brightness, which only the right scaling tells apart."""


def shade(level, seed):
    return np.clip(np.random.default_rng([level, seed]).normal(level, 20, (8, 8)), 0, 255)


@pytest.fixture(scope="module")
def shades(tmp_path_factory):
    files = {
        f"{name}/{seed}.png": encoded(shade(level, seed))
        for name, level in LEVELS.items()
        for seed in range(20)
    }
    return write(tmp_path_factory.mktemp("data") / "shades", files)


def nearest_level(*ending, classes=tuple(LEVELS), shape=(8, 8, 1), divisor=255, activation=None):
    """A model that expects pixels over `divisor`, and picks the class of the nearest level."""
    dense = layers.Dense(len(classes), activation=activation)
    model = keras.Sequential([keras.Input(shape), layers.Flatten(), dense, *ending])
    levels = np.array([LEVELS[name] for name in classes]) / 255
    weights = np.tile(levels * divisor / 255 / np.prod(shape), (np.prod(shape), 1))
    dense.set_weights([40 * weights, -20 * levels**2])
    return model


def mean_of(*models):
    pixels = keras.Input(models[0].input_shape[1:])
    return keras.Model(pixels, layers.Average()([model(pixels) for model in models]))


def saved(model, file):
    model.save(file)
    return file


@pytest.fixture
def options(shades):
    return "--name", "imported", "--reference", shades, "--no-faces"


def served_scores(arrays):
    return softmax(Engine(store.find("imported")).logits(arrays.astype(np.uint8)), axis=1)


PICTURES = np.stack([shade(level, 99) for level in range(30, 240, 20)]).round()[..., None]


@pytest.mark.parametrize(
    ("name", "make"),
    [
        ("dense.h5", lambda: nearest_level(activation="softmax")),
        ("layer.keras", lambda: nearest_level(layers.Softmax(), shape=(8, 8))),
        ("flat.keras", lambda: nearest_level(layers.Activation("softmax"), shape=(64,))),
        ("buried.keras", lambda: nearest_level(layers.Softmax(), layers.Dropout(0.5))),
        ("mean.keras", lambda: mean_of(*(nearest_level(layers.Softmax()) for _ in range(2)))),
    ],
)
def test_probabilities_are_served_as_the_model_gives_them(evenhand, options, tmp_path, name, make):
    model = make()
    said = evenhand("import", saved(model, tmp_path / name), *options, "--float")
    assert "Taking --scale unit" in evenhand.said
    assert (said["accuracy"], said["reference_rows"]) == (1, 60)
    own = model(PICTURES.reshape(-1, *model.input_shape[1:]) / 255)
    assert served_scores(PICTURES) == pytest.approx(np.asarray(own), abs=1e-4)


def test_logits_with_their_own_scaling_become_int8_and_pass_evaluate(
    evenhand, options, shades, tmp_path
):
    model = keras.Sequential([keras.Input((8, 8, 1)), layers.Rescaling(1 / 255), nearest_level()])
    file = saved(model, tmp_path / "model.keras").rename(tmp_path / "MODEL (1)")
    assert evenhand("import", file, *options)["precision"] == "int8"
    assert store.find("imported").manifest.recipe["scale"] == "raw"
    assert evenhand("evaluate", "imported", shades)["accuracy"] == 1


def test_a_nested_softmax_is_taken_off_so_that_int8_can_serve(evenhand, options, tmp_path):
    inner = nearest_level(layers.Softmax())
    model = keras.Sequential([keras.Input((8, 8, 1)), layers.Rescaling(1 / 255), inner])
    assert evenhand("import", saved(model, tmp_path / "m.keras"), *options)["precision"] == "int8"


def test_classes_in_another_order_are_noticed(evenhand, options, tmp_path):
    file = saved(nearest_level(classes=("dark", "mid", "light")), tmp_path / "model.keras")
    assert "--classes dark,mid,light gives 100%" in evenhand.refusal("import", file, *options)
    said = evenhand("import", file, *options, "--classes", "Dark, Mid, Light", "--float")
    assert said["recall"] == {"Dark": 1, "Mid": 1, "Light": 1}


def test_one_sigmoid_is_two_classes(evenhand, tmp_path):
    files = {
        f"{c}/{n}.png": encoded(shade(LEVELS[c], n)) for c in ("dark", "mid") for n in range(9)
    }
    dense = layers.Dense(1, activation="sigmoid")
    model = keras.Sequential([keras.Input((None, None, 1)), layers.GlobalAvgPool2D(), dense])
    dense.set_weights([np.array([[3.0]]), np.zeros(1)])
    command = "import", saved(model, tmp_path / "model.keras"), "--name", "imported", "--float"
    command += "--reference", write(tmp_path / "two", files), "--scale", "90/50"
    assert "give the --size" in evenhand.refusal(*command)
    assert evenhand(*command, "--size", 8)["accuracy"] == 1
    own = np.asarray(model((PICTURES - 90) / 50))[:, 0]
    assert served_scores(PICTURES)[:, 1] == pytest.approx(own, abs=1e-4)


def test_a_scaling_that_the_data_does_not_show_is_not_guessed(evenhand, options, tmp_path):
    blind = saved(nearest_level(divisor=0), tmp_path / "blind.keras")
    assert "Give --scale" in evenhand.refusal("import", blind, *options)


@pytest.mark.parametrize(
    ("name", "theirs"),
    [
        ("signed", keras.applications.mobilenet_v2),
        ("torch", keras.applications.densenet),
        ("caffe", keras.applications.vgg16),
    ],
)
def test_scalings_are_those_of_keras_applications(name, theirs):
    pixels = np.random.default_rng(0).uniform(0, 255, (2, 4, 4, 3)).astype(np.float32)
    ours = np.asarray(PixelScaling.named(name)(pixels))
    assert ours == pytest.approx(theirs.preprocess_input(pixels.copy()), abs=1e-4)


@pytest.mark.parametrize("text", ["255", "1/0", "a/b", "nan/1", "1/2/3", ""])
def test_a_malformed_scale_is_refused(text):
    with pytest.raises(BadInput, match="MEAN/STD"):
        PixelScaling.named(text)


@pytest.mark.parametrize("name", ["model.keras", "model.h5"])
def test_no_code_in_the_file_runs(evenhand, options, tmp_path, name):
    mark = tmp_path / "ran"
    marking = eval(f"lambda x: (open({str(mark)!r}, 'w').close(), x)[1]")
    file = saved(nearest_level(layers.Lambda(marking)), tmp_path / name)
    mark.unlink()  # Building the model ran it, so it would show.
    assert "Lambda layer, which holds code" in evenhand.refusal("import", file, *options)
    assert not mark.exists()


def test_a_layer_from_another_module_is_not_imported(evenhand, options, tmp_path, monkeypatch):
    (tmp_path / "own_layers.py").write_text("open(__file__ + '.ran', 'w').close()")
    monkeypatch.syspath_prepend(tmp_path)
    with zipfile.ZipFile(saved(nearest_level(), tmp_path / "model.keras")) as archive:
        files = {name: archive.read(name) for name in archive.namelist()}
    config = json.loads(files["config.json"])
    config["config"]["layers"][1] |= {"module": "own_layers", "class_name": "Squash"}
    file = write(tmp_path / "own.zip", files | {"config.json": json.dumps(config)})
    assert "Could not locate class 'Squash'" in evenhand.refusal("import", file, *options)
    assert not (tmp_path / "own_layers.py.ran").exists()


def test_files_that_hold_no_usable_model_are_named(evenhand, options, tmp_path):
    def refusal(file, *more):
        return evenhand.refusal("import", file, *options, *more)

    model = nearest_level()
    model.save_weights(tmp_path / "only.weights.h5")
    assert "weights at most" in refusal(tmp_path / "only.weights.h5")
    assert "SavedModel" in refusal(tmp_path)
    for name in ("whole.keras", "whole.h5"):
        content = saved(model, tmp_path / name).read_bytes()
        for length in (0, 100, len(content) // 2):
            (tmp_path / "cut").write_bytes(content[:length])
            assert "damaged" in refusal(tmp_path / "cut")
    whole = tmp_path / "whole.keras"
    assert "3 output(s), but --classes has 2" in refusal(whole, "--classes", "dark,mid")
    assert "lacks: light" in refusal(whole, "--classes", "dark,mid,pale")
    assert "twice" in refusal(whole, "--classes", "dark,mid,Mid")
    assert "1 channel" in refusal(whole, "--scale", "caffe")
    assert "not pictures" in refusal(saved(nearest_level(shape=(10,)), tmp_path / "rows.keras"))


def test_a_model_that_int8_would_harm_is_served_in_float(evenhand, options, tmp_path):
    model = nearest_level()
    kernel, bias = model.get_weights()
    model.set_weights([kernel, bias + 5000])  # One step of int8 now spans all that matters.
    said = evenhand("import", saved(model, tmp_path / "model.keras"), *options, "--scale", "unit")
    assert (said["precision"], said["accuracy"]) == ("float32", 1)
    assert said["precision_reason"].startswith("int8 would cost")
    assert evenhand("evaluate", "imported", options[3])["accuracy"] == 1


def test_merged_names_lead_to_the_classes_as_they_were_given(evenhand, options, tmp_path):
    merge = write(tmp_path, {"merge.json": '{"mid": "mid grey"}'}) / "merge.json"
    file = saved(nearest_level(), tmp_path / "model.keras")
    evenhand(
        "import", file, *options, "--merge", merge, "--classes", "dark,light,Mid-Grey", "--float"
    )
    assert store.find("imported").manifest.aliases == {"mid": "Mid-Grey"}
