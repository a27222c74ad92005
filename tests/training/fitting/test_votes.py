"""`--votes`: reading several people's labels, and learning from them."""

import numpy as np
import pytest

from evenhand.core.errors import BadInput
from evenhand.service.inputs.kinds import ImageInput
from evenhand.training.backend import keras
from evenhand.training.data import open_dataset, prepare
from evenhand.training.data.votes import read_votes
from evenhand.training.fitting.balancing import balance
from evenhand.training.fitting.training_model import TrainingModel
from evenhand.training.models.building import load_network
from evenhand.training.recipe import Recipe
from harness.datasets import CLASSES
from tests.training.fitting.test_train import SMALL, weights_in


@pytest.fixture(scope="module")
def prepared(stripes):
    return prepare(open_dataset(stripes), ImageInput(height=32, width=32, faces=False))


@pytest.fixture
def read(prepared, tmp_path):
    def written_and_read(text):
        first, second = prepared.train.paths[:2]
        names = {"first": first, "second": second, "held_out": prepared.validation.paths[0]}
        file = tmp_path / "votes.csv"
        file.write_text(text.format(**names, windows=first.replace("/", "\\")))
        return read_votes(file, prepared.train)

    return written_and_read


@pytest.mark.parametrize(
    "text",
    [
        "path,votes_a,votes_b\n{second},0,7\n{first},3,1\n{held_out},5,5\n",
        "Ratings\n\nFile Name;Votes A;VOTES-B;note\n./{second};;7;x\n\n{windows};0,75;0,25;y\n",
        "votes_b,votes_a,path\n0,1,{first}\n0,2,{first}\n1,0,{second}\n1,0,{first}\n",
    ],
    ids=["clean", "from a spreadsheet", "a row for each rater"],
)
def test_votes_become_each_training_items_shares(read, text):
    shares = read(text)
    assert shares[:2].tolist() == [[0.75, 0.25], [0, 1]]
    assert shares.shape == (120, 2)
    assert not shares[2:].any()


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("name,votes_a,votes_b\nx,1,2\n", "no column path"),
        ("path,a,b\n{first},1,2\n", "a column for each answer"),
        ("path,votes_a,Votes A\n{first},1,2\n", "2 columns called"),
        ("path,votes_a,votes_b\n{first},1,many\n", "row 2: votes_b is 'many'"),
        ("path,votes_a,votes_b\n{first},1,-2\n", "row 2: a count of votes is below zero"),
        ("path,votes_a,votes_b\n{held_out},1,2\n", "no vote for a training item, such as 'train/"),
        ("path,votes_a,votes_b\n", "no vote for a training item"),
    ],
)
def test_mistakes_are_named(read, text, words):
    with pytest.raises(BadInput, match=words):
        read(text)


def model_of(*layers):
    balancing = balance(np.arange(2, dtype=np.int32), 2, method="none", seed=0)
    network = keras.Sequential([keras.Input((3,)), *layers])
    return TrainingModel(
        network, recipe=Recipe(), balancing=balancing, augment=None, vote_columns=3
    )


def test_the_second_head_learns_the_votes_and_rows_without_any_teach_it_nothing():
    keras.utils.set_random_seed(0)
    model = model_of(keras.layers.Dense(8), keras.layers.Dense(2))
    model.compile(optimizer=keras.optimizers.SGD(0.5))
    arrays = np.eye(3, dtype=np.float32)[[0, 1, 0]]
    votes = np.array([[0.6, 0.3, 0.1], [0.1, 0.1, 0.8], [0, 0, 0]], np.float32)
    for _ in range(300):
        model.train_on_batch({"arrays": arrays, "labels": np.array([0, 1, 0]), "votes": votes})
    logits, voted = model.with_vote_head.predict_on_batch(arrays[:2])
    assert logits.argmax(axis=1).tolist() == [0, 1]
    assert np.asarray(keras.ops.softmax(voted)) == pytest.approx(votes[:2], abs=0.01)


def test_a_net_with_no_features_to_share_is_refused():
    with pytest.raises(BadInput, match="ends in a Dense layer"):
        model_of(keras.layers.Dense(2), keras.layers.Rescaling(2.0))


def test_votes_shape_the_weights_and_leave_no_head_behind(evenhand, stripes, prepared, tmp_path):
    rows = zip(prepared.train.paths, prepared.train.labels, strict=True)
    file = tmp_path / "votes.csv"
    file.write_text("path,votes_a,votes_b\n" + "".join(f"{p},{c},1\n" for p, c in rows))
    options = "train", stripes, *SMALL, "--epochs", 2, "--mixup", 0.5, "--fit-only", "--work"
    evenhand(*options, tmp_path / "plain")
    voted = *options, tmp_path / "voted", "--votes", file
    evenhand(*voted)
    assert "120 of 120 items have votes" in evenhand.said
    assert load_network(tmp_path / "voted").output_shape == (None, len(CLASSES))
    assert not np.allclose(weights_in(tmp_path / "plain"), weights_in(tmp_path / "voted"))

    evenhand(*voted)
    assert "Resuming" in evenhand.said
    file.write_text(file.read_text().replace(",1\n", ",2\n"))
    assert "other data" in evenhand.refusal(*voted)
