"""The two Serve deployments. Serve's controller imports this module, so vLLM is imported late."""

import logging
import os
import sysconfig
from logging.handlers import MemoryHandler
from typing import Any

from ray import serve
from ray.exceptions import RayActorError
from ray.serve.exceptions import RayServeException
from ray.serve.handle import DeploymentHandle

from deploy.environment import restore_user_home
from deploy.placement import replica_environment, with_executor
from deploy.routing import SLOTS_STAT
from deploy.settings import Settings
from grammar_cache.errors import CompilerUnavailable
from grammar_cache.service.compiler import Compiler
from grammar_cache.service.settings import CompilerSettings
from grammar_cache.service.workers.process import Template


class CompilerDeployment:
    async def __init__(self, settings: CompilerSettings) -> None:  # type: ignore[misc]
        _prepare_process()
        self._compiler = Compiler(settings)
        await self._compiler.warm_up()

    async def __call__(self, message: bytes) -> bytes:
        return await self._compiler.handle(message)

    async def check_health(self) -> None:
        self._compiler.report()

    async def __del__(self) -> None:
        self._compiler.close()


@serve.ingress()
class ReplicaDeployment:
    def __init__(self, settings: Settings, compiler: DeploymentHandle[Any]) -> None:
        _prepare_process()
        for name, value in replica_environment(settings).items():
            if name in settings.env or name not in os.environ:
                os.environ[name] = value
        settings.check_environment(os.environ)
        # vLLM builds kernels with this environment's `ninja`, and it may not be activated.
        os.environ["PATH"] = os.pathsep.join([*os.get_exec_path(), sysconfig.get_path("scripts")])
        self._settings = settings
        self._compiler = compiler

    async def __serve_build_asgi_app__(self) -> Any:
        # Serve pickles this class by value. A global from `app` could then be imported before
        # `deploy.import_path` is, and find a user's `app.py`.
        from app.engine.seam.hooks import check_vllm
        from deploy.store import open_store

        store = await open_store(self._settings.store)
        template = Template("checking")  # This process starts while vLLM is imported.
        check_vllm()  # An unsupported release would fail the next import with a poorer message.
        from app.replica import Replica

        self._replica = Replica(with_executor(self._settings), self._call_compiler, template, store)
        return await self._replica.start()

    async def check_health(self) -> None:
        self._replica.check_health()

    async def record_routing_stats(self) -> dict[str, int]:
        return {SLOTS_STAT: self._replica.slots}

    async def __del__(self) -> None:
        if hasattr(self, "_replica"):
            self._replica.stop()

    async def _call_compiler(self, message: bytes) -> bytes:
        response: Any = self._compiler.remote(message)
        try:
            reply: bytes = await response
        except (RayActorError, RayServeException) as error:
            raise CompilerUnavailable("The grammar compiler is restarting.") from error
        except BaseException:
            response.cancel()  # Free its place in the compiler's queue.
            raise
        return reply


def _prepare_process() -> None:
    restore_user_home()
    # Serve's handlers add the deployment's name, and write to its log file.
    ours = logging.getLogger("railbed")
    ours.handlers, ours.propagate = logging.getLogger("ray.serve").handlers, False
    ours.setLevel(logging.INFO)
    for handler in ours.handlers:
        if isinstance(handler, MemoryHandler):
            # vLLM's `dictConfig` closes every handler, and this one would forget its file. A
            # restarted controller asks each replica for that file, and drops one that has none.
            handler.close = handler.flush  # type: ignore[method-assign]
