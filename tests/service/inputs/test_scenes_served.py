"""Whole photos sent to a real server of the bundled face model."""

from PIL import Image

from harness.samples import heic, pattern, portrait, saved
from harness.servers import wait_for


def test_a_scene_is_answered_for_its_main_face_in_any_format(server):
    photo = pattern(640, 480)
    photo.paste(portrait().resize((300, 300)), (300, 100))
    photo.paste(portrait().resize((120, 120)), (40, 40))
    main, other = server.http.post("/predict/faces", content=saved(photo, "PNG")).json()["faces"]
    assert main["box"]["x"] > 300 > other["box"]["x"]
    for file in (saved(photo, "PNG"), saved(photo.convert("CMYK"), quality=95), heic(photo)):
        scores = server.http.post("/predict", content=file).json()["scores"]
        assert max(abs(scores[name] - main["scores"][name]) for name in scores) < 0.25


def test_photos_without_a_face_are_counted_for_their_group(server):
    def post(route, picture):
        return server.http.post(route, content=saved(picture), headers={"X-Groups": "view=wall"})

    refusal = post("/predict", pattern(640, 480))
    assert (refusal.status_code, refusal.json()["error"]["code"]) == (422, "no_face")
    assert post("/predict/faces", pattern(640, 480)).json() == {"faces": []}
    assert post("/predict", Image.new("RGB", (640, 480))).json()["usable"] is False
    assert post("/predict", portrait()).json()["usable"] is True

    def unusable():
        models = server.http.get("/status").json()["models"]
        view = models[0]["figures"]["attributes"].get("view") if models else None
        rate = view and view["groups"].get("wall", {}).get("unusable")
        return rate and rate["rows"] == 4 and rate

    assert wait_for(unusable, 30)["estimate"] == 0.75
