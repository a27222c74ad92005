"""Every use of BentoML's private or undocumented API, behind names of our own.

Any release may change these hooks, so pyproject.toml pins BentoML to the release that
tests/service/test_bentoml_internals.py checks. Importing this module changes nothing, because the
plug-in imports it inside other people's services.
"""

# BentoML's service class comes from a package without types.
# mypy: allow-subclassing-any

import os
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple, Self

import bentoml
from bentoml._internal.resource import CpuResource
from bentoml._internal.utils.analytics.usage_stats import do_not_track
from bentoml.exceptions import BentoMLException
from starlette.types import ASGIApp, Receive, Scope, Send


class AsgiService(bentoml.Service[Any], ABC):
    """A BentoML service that hands every HTTP request straight to an ASGI app.

    BentoML's HTTP stack costs more than a prediction does, has no limit on bodies, fetches URLs
    that callers name, and keeps metrics for every path that anyone tries. So it is left only the
    lifespan. Pass a subclass to `bentoml.service` as `service_class`.
    """

    _app: ASGIApp

    @abstractmethod
    def choose_workers(self) -> int:
        """How many worker processes to start."""

    @abstractmethod
    def client_schema(self) -> dict[str, Any]:
        """The app's routes, in the form that BentoML's clients read."""

    @abstractmethod
    def openapi_document(self) -> dict[str, Any]:
        """The app's routes, for the bento's OpenAPI file."""

    @abstractmethod
    def requirements(self) -> list[str]:
        """The Python packages that the bento's image installs."""

    @classmethod
    def of(cls, instance: Any) -> Self:
        """The service that made this instance of the decorated class."""
        service: Self = instance.bento_service
        return service

    def attach(self, app: ASGIApp) -> None:
        """Give the app that answers requests. Call it from a start-up hook."""
        self._app = app

    @property
    def worker_count(self) -> int:
        return int(self.config["workers"])

    @property
    def packed_model(self) -> str | None:
        """The exact tag of the model that this service's bento was built with, if any."""
        models = self.bento.info.all_models if self.bento else []
        return str(models[0].tag) if models else None

    # The rest override methods of `bentoml.Service`.

    def to_asgi(self, is_main: bool = True) -> Any:
        lifespan: Any = super().to_asgi(is_main)

        async def application(scope: Scope, receive: Receive, send: Send) -> None:
            await (self._app if scope["type"] == "http" else lifespan)(scope, receive, send)

        return application

    def inject_config(self) -> None:
        self.config["workers"] = self.choose_workers()
        super().inject_config()

    def schema(self) -> dict[str, Any]:
        return self.client_schema()

    @property
    def openapi_spec(self) -> Any:
        return self.openapi_document()

    @property
    def image(self) -> bentoml.images.Image:
        image = bentoml.images.Image(lock_python_packages=False)
        return image.python_packages(*self.requirements())

    @image.setter
    def image(self, _: object) -> None:
        """Ignores the default that BentoML's constructor assigns."""


def disable_usage_tracking() -> None:
    """Stop BentoML's usage reports, in this process and in those that it starts."""
    os.environ["BENTOML_DO_NOT_TRACK"] = "true"
    do_not_track.cache_clear()  # `bentoml serve` reads the variable before it imports a service


def available_cores() -> int:
    """The cores that this process may use, within any quota of its container."""
    return max(1, int(CpuResource.from_system()))


def enable_worker_respawn() -> None:
    """Make the supervisor replace a dead worker inside a container, as it does outside one.

    With `BENTOML_CONTAINERIZED` set it does not, while the probes still pass. That is the
    variable's only effect.
    """
    import bentoml.serving

    os.environ.pop("BENTOML_CONTAINERIZED", None)
    bentoml.serving.running_inside_container.cache_clear()


def persist_in_quitting(on_quit: Callable[[], None]) -> None:
    """Make the supervisor repeat its `quit` command after a signal, until it has stopped.

    Circus refuses the command while it is replacing a worker, and the signal would be lost.
    `on_quit` is called each time, first from the signal's handler.
    """
    from circus.sighandler import SysHandler  # type: ignore[import-untyped]

    quit_once = SysHandler.quit

    def quit_until_stopped(handler: SysHandler) -> None:
        on_quit()
        quit_once(handler)
        loop = handler.controller.loop
        loop.add_callback_from_signal(loop.call_later, 1, quit_until_stopped, handler)

    SysHandler.quit = quit_until_stopped


def on_worker_spawn(callback: Callable[[int], None]) -> None:
    """Have the supervisor give `callback` the process id of each worker that it starts."""
    from circus.watcher import Watcher  # type: ignore[import-untyped]

    notify = Watcher.notify_event

    def notify_event(watcher: Watcher, topic: str, message: dict[str, Any]) -> None:
        if topic == "spawn" and watcher.name == "service":
            callback(message["process_pid"])
        notify(watcher, topic, message)

    Watcher.notify_event = notify_event


def worker_option(name: str) -> float | None:
    """In a worker, the number that `bentoml serve` was given for this option, if any."""
    return float(sys.argv[sys.argv.index(name) + 1]) if name in sys.argv else None


class Tracing(NamedTuple):
    """An app that makes spans, and the call that sends the last of them."""

    app: ASGIApp
    close: Callable[[], None]


def traced(app: ASGIApp) -> Tracing | None:
    """The app with a span for each request, if BentoML's tracing settings name an exporter."""
    from bentoml._internal.configuration.containers import BentoMLContainer

    if not BentoMLContainer.tracing.exporter_type.get():
        return None
    from opentelemetry.instrumentation.asgi import OpenTelemetryMiddleware

    provider = BentoMLContainer.tracer_provider.get()
    middleware = OpenTelemetryMiddleware(
        app,
        excluded_urls=BentoMLContainer.tracing_excluded_urls.get(),
        tracer_provider=provider,
        http_capture_headers_server_response=["x-request-id"],
        exclude_spans=["receive", "send"],
    )
    return Tracing(middleware, provider.shutdown)


def add_shutdown_hook(name: str, hook: Callable[[], None]) -> None:
    """Have the service that is answering this request call `hook` when its worker stops.

    BentoML looks for hooks among the attributes of the service's class at shutdown, so one can be
    added while it runs. Outside a service this does nothing.
    """
    with suppress(BentoMLException):
        method = bentoml.on_shutdown(lambda _service: hook())
        setattr(type(bentoml.get_current_service()), name, method)


def running_bento_version() -> str | None:
    """The version of the bento that this process serves, or None if it serves none."""
    version = bentoml.server_context.bento_version
    return None if version == "not available" else version
