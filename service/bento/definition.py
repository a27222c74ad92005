"""The BentoML service. BentoML packages it, supervises its workers and runs their lifespan.

The supervisor imports this module too, so whatever only a worker or a build needs is imported
where it is used.
"""

import os
from typing import TYPE_CHECKING, Any

import bentoml
from bentoml._internal.resource import CpuResource
from bentoml._internal.utils.analytics.usage_stats import do_not_track
from pydantic import BaseModel
from starlette.types import ASGIApp, Receive, Scope, Send

from evenhand.core.settings import load_settings
from evenhand.service.bento.supervisor import prepare_for_workers, starting_worker

if TYPE_CHECKING:
    from evenhand.service.model.artefact import Artefact

# Under `bentoml serve` the answer has been cached before this module is imported.
os.environ["BENTOML_DO_NOT_TRACK"] = "true"
do_not_track.cache_clear()

MAX_WORKERS = 8
"""The default on a large machine. They all write to one ledger."""


class Arguments(BaseModel):
    model: str = "faces"


MODEL = bentoml.use_arguments(Arguments).model


class Service(bentoml.Service[Any]):
    """Hands every request straight to `App`, and describes that app's routes as its own.

    BentoML's HTTP stack costs more than a prediction does, has no limit on bodies, fetches URLs
    that callers name, and keeps metrics for every path that anyone tries.
    """

    app: ASGIApp

    def to_asgi(self, is_main: bool = True) -> Any:
        lifespan: Any = super().to_asgi(is_main)

        async def application(scope: Scope, receive: Receive, send: Send) -> None:
            await (self.app if scope["type"] == "http" else lifespan)(scope, receive, send)

        return application

    def inject_config(self) -> None:
        cores = max(1, int(CpuResource.from_system()))
        self.config["workers"] = load_settings().workers or min(cores, MAX_WORKERS)
        super().inject_config()

    def artefact(self) -> Artefact:
        """BentoML resolves `latest` again at each start; a bento must serve what it recorded."""
        from evenhand.service.model import store

        recorded = self.bento.info.all_models if self.bento else []
        return store.find(str(recorded[0].tag) if recorded else MODEL)

    def schema(self) -> dict[str, Any]:
        from evenhand.service.routes.bento_schema import bento_schema
        from evenhand.service.routes.table import routes

        kind = self.artefact().manifest.input.kind
        return bento_schema(routes(kind, protected=False), kind)

    @property
    def openapi_spec(self) -> Any:
        from evenhand.service.routes.openapi import openapi
        from evenhand.service.routes.table import routes

        return openapi(routes(self.artefact().manifest.input.kind, protected=False))

    @property
    def image(self) -> bentoml.images.Image:
        from evenhand.service.bento.requirements import serving_requirements

        packages = serving_requirements(self.artefact().manifest.input.kind)
        return bentoml.images.Image(lock_python_packages=False).python_packages(*packages)

    @image.setter
    def image(self, _: object) -> None:
        """BentoML's constructor assigns its default here."""


@bentoml.service(
    name="evenhand",
    description="A classifier that is watched for collapse and for gaps between groups.",
    service_class=Service,
    metrics={"enabled": False},
    logging={"access": {"enabled": False}},
)
class Classifier:
    bento_service: Service
    stored = None if MODEL.partition(":")[0] == "faces" else bentoml.models.BentoModel(MODEL)
    """Makes a build pack the model. The bundled one travels with the code."""

    @bentoml.on_deployment
    def prepare() -> None:
        prepare_for_workers(load_settings())

    @bentoml.on_startup
    def start(self) -> None:
        with starting_worker() as folder:
            from evenhand.core.model_version import ModelVersion
            from evenhand.monitoring.worker.recorder import Recorder
            from evenhand.service.http.balance import Balance
            from evenhand.service.routes.app import App

            settings, artefact = load_settings(), self.bento_service.artefact()
            manifest = artefact.manifest
            model = ModelVersion(
                manifest.name, manifest.version, manifest.classes, manifest.aliases
            )
            self._recorder = Recorder(settings)
            self._recorder.register(model, artefact.reference())
            worker = bentoml.server_context.worker_index or 0
            workers = self.bento_service.config["workers"]
            balance = Balance(folder / "loads", worker=worker, workers=workers) if folder else None
            self.bento_service.app = App(
                settings, self._recorder, model=model, artefact=artefact, balance=balance
            )

    @bentoml.on_shutdown
    def stop(self) -> None:
        self._recorder.close()
