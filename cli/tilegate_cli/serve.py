"""`tilegate serve`: run Triton on a bundle."""

from pathlib import Path
from typing import Annotated

import typer

from tilegate.errors import InputError
from tilegate.runtimes.targets import Target, choose_target
from tilegate_cli import options
from tilegate_cli.console import say_log
from tilegate_server import DEFAULT_QUEUE

commands = typer.Typer()


@commands.command()
def serve(
    model: options.ModelOption = None,
    target: options.TargetOption = Target.AUTO,
    policy: options.PolicyOption = None,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="For gRPC; 0 picks one.")] = 8001,
    metrics_port: Annotated[
        int | None,
        typer.Option(min=0, max=65535, help="For /metrics and /health. By default 8002, if free."),
    ] = None,
    tls_cert: options.TlsCertOption = None,
    tls_key: options.TlsKeyOption = None,
    tls_client_ca: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Admit only clients that it has signed.")
    ] = None,
    insecure: Annotated[
        bool, typer.Option("--insecure", help="Listen beyond loopback without TLS.")
    ] = False,
    queue: Annotated[
        int, typer.Option(min=1, help="Requests that may wait at a step; more are refused.")
    ] = DEFAULT_QUEUE,
    gpu_decoding: Annotated[bool, typer.Option(help="Beside a GPU, decode JPEG on it too.")] = True,
    hang_seconds: Annotated[
        float, typer.Option(min=1, help="Restart Triton when it judges nothing for so long.")
    ] = 20,
) -> None:
    """Serve a model over gRPC. SIGHUP reloads the model and the policy."""
    from tilegate.bundle import Bundle
    from tilegate_server import supervisor
    from tilegate_server.binary import TritonBinary
    from tilegate_server.configs import Deployment
    from tilegate_server.listener import Listener
    from tilegate_server.tls import ServerTls

    say_log()
    tls = ServerTls(tls_cert, tls_key, tls_client_ca) if tls_cert and tls_key else None
    if not tls and (tls_cert or tls_key or tls_client_ca):
        raise InputError("TLS needs both --tls-cert and --tls-key")
    binary = TritonBinary.find()
    listener = Listener.checked(
        host, port, metrics_port, tls, insecure=insecure, embedded=binary.embedded
    )
    bundle = Bundle.open(options.bundle_or_starter(model))
    rules = bundle.policy(policy)
    target = choose_target(target, bundle, "embedded Triton" if binary.embedded else "Triton")
    deployment = Deployment(target, queue=queue, gpu_decoding=gpu_decoding)
    supervisor.serve(
        supervisor.ServerSettings(bundle, rules, policy, deployment, listener, binary, hang_seconds)
    )
