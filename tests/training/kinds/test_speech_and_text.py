"""Both kinds from a manifest to a running server, through the same commands as pictures."""

import csv
import json

import numpy as np
import pytest

from evenhand.service.inputs.decoders import decoder_for
from evenhand.service.inputs.kinds import SpeechInput
from evenhand.training.backend import keras
from evenhand.training.models.speech import augment_spectrograms
from evenhand.training.recipe import Recipe
from harness.samples import recorded, voice
from harness.servers import serve, wait_for

COLUMNS = "--groups", "site", "--subject", "speaker"
WORDS = {"glad": "😂", "proud": "отлично", "sad": "😢", "cross": "生气"}
MERGES = {"up": ["glad", "proud"], "down": ["sad", "cross"]}


def said(fine, random):
    return " ".join([WORDS[fine], *(f"w{n}" for n in random.integers(500, size=6))])


def spoken(fine, random):
    """High for `up` and low for `down`, with a rhythm of its own."""
    clip = voice(round(random.uniform(1, 1.2) * (8000 if fine in MERGES["up"] else 24_000)), 2)
    rhythm = np.interp(np.arange(16_000), np.linspace(0, 16_000, 12), random.random(12) ** 3)
    return recorded(clip[:16_000] * rhythm + random.normal(0, 1e-3, 16_000))


def manifest(folder, kind):
    """Twelve speakers. One test label in five is wrong in the south, and none in the north."""
    random, rows = np.random.default_rng(0), []
    for number in range(240):
        speaker, fine = number // 20, list(WORDS)[number % 4]
        split = ("train", "train", "train", "train", "validation", "test")[speaker // 2]
        site = ("north", "south")[speaker % 2]
        is_wrong = (split, site, number % 5) == ("test", "south", 0)
        label = list(WORDS)[(number + 2 * is_wrong) % 4]
        rows.append({"label": label, "speaker": speaker, "site": site, "split": split})
        if kind == "text":
            rows[-1]["text"] = said(fine, random)
        else:
            rows[-1]["path"] = f"{number}.wav"
            (folder / f"{number}.wav").write_bytes(spoken(fine, random))
    with (folder / "items.csv").open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)
    (folder / "merge.json").write_text(json.dumps(MERGES))
    return [row for row in rows if row["split"] == "test"]


@pytest.mark.parametrize(
    ("kind", "nothing", "code"),
    [("speech", recorded(np.zeros(16_000)), "silent"), ("text", b" \n", "empty")],
    ids=["speech", "text"],
)
def test_live_group_errors_are_those_of_evaluate(evenhand, home, tmp_path, kind, nothing, code):
    test = manifest(tmp_path, kind)
    data = tmp_path / "items.csv", "--merge", tmp_path / "merge.json", *COLUMNS
    evenhand("train", *data, "--name", kind, "--debias", "site", "--epochs", 8)
    offline = evenhand("evaluate", kind, *data)["figures"]["attributes"]["site"]["groups"]
    errors = {site: group["error"]["estimate"] for site, group in offline.items()}
    assert errors["north"] < errors["south"] < 0.4

    with serve(tmp_path, model=kind, workers=1, env={"BENTOML_HOME": home}) as server:
        for row in test:
            body = row["text"].encode() if kind == "text" else (tmp_path / row["path"]).read_bytes()
            headers = {"X-Groups": f"site={row['site']}", "X-Subject": str(row["speaker"])}
            answer = server.http.post("/predict", content=body, headers=headers).json()
            server.http.post("/feedback", json={"id": answer["id"], "label": row["label"]})
        refusal = server.http.post("/predict", content=nothing)
        assert (refusal.status_code, refusal.json()["error"]["code"]) == (422, code)

        def labelled():
            models = server.http.get("/status").json()["models"]
            return models and models[0]["labels"] == len(test) and models[0]

        live = wait_for(labelled)["figures"]["attributes"]["site"]["groups"]
    assert {site: live[site]["error"]["estimate"] for site in errors} == errors


def varied(strength):
    clip = decoder_for(SpeechInput()).decode(recorded(voice())).array.astype(np.float32)
    batch, seed = np.stack([clip] * 16), keras.random.SeedGenerator(0)
    return batch, keras.ops.convert_to_numpy(
        augment_spectrograms(batch, Recipe(augment=strength), seed)
    )


def test_voices_are_left_alone_at_strength_zero():
    np.testing.assert_allclose(*varied(0), atol=0.01)


@pytest.mark.parametrize("strength", [1, 3])
def test_each_voice_varies_in_its_own_way_and_stays_in_range(strength):
    before, after = varied(strength)
    assert after.shape == before.shape and after.min() >= 0 and after.max() <= 255
    assert len({clip.tobytes() for clip in after}) == len(after)
