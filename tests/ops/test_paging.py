"""From a server's events to the pager, with the waits cut short. benchmarks/paging.py times it."""

import time
from dataclasses import replace

import numpy as np

from evenhand.demo.scenes import SCENES, SITES, sample_captures
from evenhand.demo.sources import Recording
from harness.prometheus import alertmanager, prometheus
from harness.servers import serve, wait_for

HEALTHY = SCENES[0]
FAILING = replace(HEALTHY, cameras=dict.fromkeys(SITES, "failing"))


def test_a_collapse_in_every_group_is_one_page_and_a_recovery_resolves_it(tmp_path):
    recording, random = Recording.load(), np.random.default_rng(0)
    with (
        serve(
            tmp_path, workers=1, env={"EVENHAND_TOKEN": "w", "EVENHAND_READ_TOKEN": "r"}
        ) as server,
        alertmanager(tmp_path, speed=20) as router,
        prometheus(tmp_path, [server.url], token="r", notify=router, speed=20) as scraper,
    ):

        def play(scene, *, until):
            def send_batch():
                recording.send(
                    server.http,
                    sample_captures(scene, recording.true_classes, count=200, random=random),
                )
                time.sleep(0.1)
                return until()

            return wait_for(send_batch, 120)

        counted = 'sum(evenhand_group_predictions_total{attribute="site"}) > 3000'
        play(HEALTHY, until=lambda: scraper.query(counted))
        assert not scraper.query('ALERTS{severity="critical"}')
        play(FAILING, until=lambda: router.sent("page"))
        play(HEALTHY, until=lambda: router.sent("page", "resolved"))
        assert not scraper.query('ALERTS{severity="critical", scope="group"}')

    (page,) = router.sent("page")
    (alert,) = page["alerts"]
    assert alert["labels"]["alertname"] == "PredictionCollapse"
    assert alert["labels"]["scope"] == "version"
    assert "% (reference: " in alert["annotations"]["description"]
    assert not router.sent("ticket")
