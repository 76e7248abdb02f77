"""The application that a Serve config names: `import_path: deploy.builder:build`."""

# No `from __future__ import annotations` here: Serve would then skip validating `args`.

from ray.serve import Application

from deploy.deployments import CompilerDeployment, ReplicaDeployment
from deploy.placement import compiler_options, replica_options
from deploy.settings import Settings

# An access line for each call to the compiler would bury the line for each compile.
_NO_ACCESS_LOG = {"enable_access_log": False}


def build(args: Settings) -> Application:
    compiler = CompilerDeployment.options(**compiler_options(args), logging_config=_NO_ACCESS_LOG)
    replica = ReplicaDeployment.options(**replica_options(args))
    return replica.bind(args, compiler.bind(args.compiler))
