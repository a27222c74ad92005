import asyncio
import io

import httpx
from PIL import Image

from harness.servers import serve, wait_for


def test_overload_is_shed_with_503_and_what_was_answered_is_counted(tmp_path, face):
    Image.open(io.BytesIO(face)).resize((1500, 1500)).save(slow := io.BytesIO(), "PNG")

    async def flood(url):
        pool = httpx.Limits(max_connections=None)
        async with httpx.AsyncClient(base_url=url, limits=pool, timeout=300) as http:
            posts = [http.post("/predict", content=slow.getvalue()) for _ in range(count)]
            return await asyncio.gather(*posts)

    count = 48
    with serve(tmp_path, workers=1, env={"EVENHAND_QUEUED_JOBS": 8}) as server:
        responses = asyncio.run(flood(server.url))
        shed = [response for response in responses if response.status_code == 503]
        assert {response.status_code for response in responses} == {200, 503}
        assert shed[0].headers["Retry-After"] == "1"
        assert shed[0].json()["error"]["code"] == "overloaded"

        assert server.http.post("/predict", content=face).is_success
        wait_for(lambda: server.total("evenhand_predictions_total") == count - len(shed) + 1)
        assert server.total("evenhand_refused_inputs_total") == 0
        durations = "evenhand_http_request_duration_seconds_count"
        assert server.total(durations, status="503") == len(shed)
