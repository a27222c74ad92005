import base64
import io
import json
from concurrent.futures import ThreadPoolExecutor

import bentoml
import pytest
from PIL import Image

from evenhand.core.schemas import predictions
from evenhand.core.schemas.predictions import MAX_BATCH_ITEMS
from evenhand.service.bento.welcome import SAMPLE
from evenhand.service.inputs.decoders import decoder_for
from evenhand.service.model import store
from evenhand.service.model.engine import Engine
from harness.servers import wait_for


def b64(data):
    return base64.b64encode(data).decode()


@pytest.fixture(scope="module")
def expected():
    artefact = store.find("faces")
    engine, spec = Engine(artefact), artefact.manifest.input

    def scores(data):
        row = engine.scores([decoder_for(spec).decode(data).array])[0]
        return pytest.approx(dict(zip(artefact.manifest.classes, row, strict=True)), abs=2e-6)

    return scores


def test_an_answer_has_the_engines_scores_and_fits_its_schema(server, face, expected):
    body = server.http.post("/predict", content=face).json()
    answer = predictions.Prediction.model_validate(body, extra="forbid")
    assert answer.scores == expected(face)
    assert answer.confidence == answer.scores[answer.label]
    assert answer.model == store.find("faces").manifest.tag
    assert answer.usable and answer.recorded


@pytest.mark.parametrize(
    "content_type",
    [
        "image/jpeg",
        "image/jpg",
        "application/x-www-form-urlencoded",
        "application/json",
        "text/plain",
        "multipart/form-data",
    ],
)
def test_a_bare_file_is_read_whatever_its_content_type(server, face, expected, content_type):
    answer = server.http.post("/predict", content=face, headers={"Content-Type": content_type})
    assert answer.json()["scores"] == expected(face)


@pytest.mark.parametrize(
    "spell",
    [
        b64,
        lambda data: "data:image/png;base64," + b64(data),
        lambda data: base64.encodebytes(data).decode(),
        lambda data: base64.urlsafe_b64encode(data).decode().rstrip("="),
    ],
)
def test_every_spelling_of_base64_gives_the_same_answer(server, pictures, expected, spell):
    for picture in pictures[:4]:
        answer = server.http.post("/predict", content=json.dumps({"data": spell(picture)}))
        assert answer.json()["scores"] == expected(picture)


def test_forms_and_chunked_bodies_give_the_same_answer(server, face, expected):
    form = server.http.post("/predict", files={"file": ("é;.png", face, "text/plain")})
    chunked = server.http.post("/predict", content=iter([face[:100], face[100:]]))
    assert form.json()["scores"] == chunked.json()["scores"] == expected(face)


def test_concurrent_callers_each_get_their_own_answer(server, pictures, expected):
    bodies = [*pictures, b"junk", b""] * 4
    with ThreadPoolExecutor(16) as pool:
        answers = list(pool.map(lambda body: server.http.post("/predict", content=body), bodies))
    for body, answer in zip(bodies, answers, strict=True):
        if body in pictures:
            assert answer.json()["scores"] == expected(body)
        else:
            assert 400 <= answer.status_code < 500
    assert len({a.json()["id"] for a in answers if a.is_success}) == 4 * len(pictures)


def test_a_batch_keeps_its_order_with_errors_in_place(server, pictures, expected):
    files = (pictures * 7)[:MAX_BATCH_ITEMS]
    files[0] = files[70] = b"junk"
    as_form = {"files": [("file", file) for file in files]}
    as_json = {"json": {"items": [{"data": b64(file)} for file in files]}}
    as_strings = {"json": {"items": [b64(file) for file in files]}}
    for request in (as_form, as_json, as_strings):
        body = server.http.post("/predict/batch", **request).json()
        predictions.BatchPredictions.model_validate(body, extra="forbid")
        for file, answer in zip(files, body["predictions"], strict=True):
            assert "error" in answer if file == b"junk" else answer["scores"] == expected(file)


def test_a_malformed_item_spoils_only_itself(server, face):
    items = [7, {"dat": ""}, {"data": "%"}, {"data": b64(face), "groups": [1]}, b64(face)]
    *bad, good = server.http.post("/predict/batch", json={"items": items}).json()["predictions"]
    assert [set(each) for each in bad] == [{"error"}] * 4
    assert "label" in good


def test_groups_arrive_by_header_form_and_json(server, face):
    post = server.http.post
    post("/predict", content=face, headers=[("X-Groups", "a=b"), ("X-Groups", "Way = ONE ,")])
    post("/predict", files={"file": face}, data={"groups": "way=one"})
    post("/predict", files={"file": face}, data={"groups": '{"way": "one"}'})
    post(
        "/predict", json={"data": b64(face), "groups": {"WAY": 2}}, headers={"X-Groups": "way=one"}
    )
    post("/predict/batch", files=[("file", face)] * 2, data={"groups": ["way=one", "way=2"]})
    items = [b64(face), {"data": b64(face), "groups": {"way": "2"}}]
    post("/predict/batch", json={"items": items, "groups": {"way": "one"}})
    post("/predict", content=face, headers={"X-Groups": "way=Zürich".encode()})

    def counts():
        name = "evenhand_group_predictions_total"
        return [server.total(name, attribute="way", group=g) for g in ("one", "2", "zürich")]

    wait_for(lambda: counts() == [5, 3, 1])


def test_a_blank_frame_is_classified_but_marked(server):
    Image.new("L", (48, 48)).save(file := io.BytesIO(), "PNG")
    answer = server.http.post("/predict", content=file.getvalue()).json()
    assert answer["label"] and answer["usable"] is False


def test_bentomls_own_client_works(server, face, expected):
    with bentoml.SyncHTTPClient(server.url, token=server.token) as client:
        answer = client.predict(SAMPLE, groups={"client": "bento"}, input_id="by/bento.png")
        assert answer["scores"] == expected(face)
        assert len(client.predict_batch([SAMPLE, SAMPLE])["predictions"]) == 2
        label = {"input_id": "by/bento.png", "label": "happy"}
        assert client.feedback(label)["refusals"] == []
    wait_for(lambda: server.total("evenhand_group_labels_total", group="bento") == 1)
