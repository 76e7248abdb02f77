"""The application that a Serve config names: `import_path: deploy.builder:build`."""

# No `from __future__ import annotations` here: Serve would then skip validating `args`.

from ray import serve

from deploy.deployments import CompilerDeployment, ReplicaDeployment
from deploy.placement import compiler_options, replica_options
from deploy.settings import Settings

# Each deployment logs its own, more detailed line for every request or compile.
_NO_ACCESS_LOG = {"enable_access_log": False}


def build(args: Settings) -> serve.Application:
    compiler = serve.deployment(
        CompilerDeployment, name="compiler", logging_config=_NO_ACCESS_LOG, **compiler_options(args)
    )
    replica = serve.deployment(
        ReplicaDeployment, name="replica", logging_config=_NO_ACCESS_LOG, **replica_options(args)
    )
    return replica.bind(args, compiler.bind(args.compiler))
