"""The definition of the BentoML service, which BentoML packages and runs in worker processes.

The supervisor imports this module too, so whatever only a worker or a build needs is imported
where it is used.
"""

import warnings
from typing import TYPE_CHECKING, Any

import bentoml
from pydantic import BaseModel

from evenhand.core.logs import configure_logging
from evenhand.core.settings import load_settings
from evenhand.service.bento.supervisor import TABLE, prepare_for_workers, starting_worker
from evenhand.service.bentoml_internals import AsgiService, available_cores, disable_usage_tracking

if TYPE_CHECKING:
    from evenhand.service.model.artefact import Artefact

disable_usage_tracking()
warnings.filterwarnings("ignore", "The `wsproto` implementation")  # no route is a WebSocket

MAX_WORKERS = 8
"""The default on a large machine. It is bounded because all workers write to one ledger."""


class BentoArguments(BaseModel):
    """What `--arg` can set for `bentoml serve` and `bentoml build`."""

    model: str = "faces"


MODEL = bentoml.use_arguments(BentoArguments).model


def _worker_count() -> int:
    return load_settings().workers or min(available_cores(), MAX_WORKERS)


class ClassifierService(AsgiService):
    """What BentoML needs to know about the classifier: its workers, routes and requirements."""

    def artefact(self) -> Artefact:
        """The model to serve.

        BentoML resolves `latest` again at each start, but a bento must serve what it recorded.
        """
        from evenhand.service.model import store

        return store.find(self.packed_model or MODEL)

    def choose_workers(self) -> int:
        return _worker_count()

    def client_schema(self) -> dict[str, Any]:
        from evenhand.service.routes.bento_schema import bento_schema
        from evenhand.service.routes.route_table import routes

        kind = self.artefact().manifest.input.kind
        return bento_schema(routes(kind, protected=False), kind)

    def openapi_document(self) -> dict[str, Any]:
        from evenhand.service.routes.openapi import openapi
        from evenhand.service.routes.route_table import routes

        return openapi(routes(self.artefact().manifest.input.kind, protected=False))

    def requirements(self) -> list[str]:
        from evenhand.service.bento.requirements import serving_requirements

        return serving_requirements(self.artefact().manifest.input.kind)


@bentoml.service(
    name="evenhand",
    description="A classifier that is watched for collapse and for gaps between groups.",
    service_class=ClassifierService,
    metrics={"enabled": False},
    logging={"access": {"enabled": False}},
)
class Classifier:
    """One worker process of the service: it loads the model at start-up and attaches the app."""

    stored = None if MODEL.partition(":")[0] == "faces" else bentoml.models.BentoModel(MODEL)
    """Makes a build pack the model. The bundled one travels with the code."""

    def __init__(self) -> None:
        self._worker = bentoml.server_context.worker_index or 1
        configure_logging(load_settings(), f"worker-{self._worker}")

    @bentoml.on_deployment
    def prepare() -> None:
        prepare_for_workers(load_settings(), workers=_worker_count())

    @bentoml.on_startup
    def start(self) -> None:
        with starting_worker() as folder:
            from evenhand.core.model_version import ModelVersion
            from evenhand.monitoring.ledger.layout import for_model
            from evenhand.monitoring.worker.recorder import Recorder
            from evenhand.service.bento.tracing import trace_predictions
            from evenhand.service.bento.upkeep import start_in_worker
            from evenhand.service.http.balancer import ConnectionBalancer
            from evenhand.service.http.worker_table import WorkerTable
            from evenhand.service.routes.app import App

            service = ClassifierService.of(self)
            settings = load_settings()
            worker, workers = self._worker, service.worker_count
            artefact = service.artefact().with_outcomes(settings.outcomes)
            manifest = artefact.manifest
            model = ModelVersion(
                manifest.name, manifest.version, manifest.classes, manifest.aliases
            )
            self._recorder = Recorder(for_model(settings, model.name))
            self._recorder.register(model, artefact.reference())
            balancer, table = None, WorkerTable()
            if folder:
                balancer = ConnectionBalancer(folder / "loads", worker=worker, workers=workers)
                table = WorkerTable(folder / TABLE, worker=worker, workers=workers)
            app = App(
                settings, self._recorder, table, model=model, artefact=artefact, balancer=balancer
            )
            self._tracing = trace_predictions(app, settings.root_path)
            service.attach(self._tracing.app if self._tracing else app)
            self._upkeep = start_in_worker(app, settings, table)

    @bentoml.on_shutdown
    def stop(self) -> None:
        self._upkeep.close()
        self._recorder.close()
        if self._tracing:
            self._tracing.close()
