"""Two replicas behind one name, one of which loses power. Prints each call's outcome.

Run as root of new network and mount namespaces, with a bundle and a scratch folder. Each replica is
a host in a namespace of its own, which relays to one real server.
"""

import socket
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, suppress
from pathlib import Path

PORT = 8001


def relay(listener, connect):
    def copy(source, destination):
        with suppress(OSError):
            while data := source.recv(2**16):
                destination.sendall(data)

    while True:
        ends = listener.accept()[0], connect()
        for pair in (ends, ends[::-1]):
            threading.Thread(target=copy, args=pair, daemon=True).start()


def replica(path):
    def connect():
        (upstream := socket.socket(socket.AF_UNIX)).connect(path)
        return upstream

    listener = socket.create_server(("", PORT))
    print("listening", flush=True)
    relay(listener, connect)


def shell(command):
    subprocess.run(command, shell=True, check=True)


def main(bundle, scratch):
    from tilegate.errors import TilegateError
    from tilegate_benchmarks.server_process import BackgroundServer
    from tilegate_client import Client

    shell("ip link set lo up")
    Path(scratch, "hosts").write_text("10.9.1.2 replicas.test\n10.9.2.2 replicas.test\n")
    shell(f"mount --bind {scratch}/hosts /etc/hosts")
    with ExitStack() as stack:
        host, port = stack.enter_context(BackgroundServer(bundle)).address.split(":")
        listener = socket.create_server(f"{scratch}/server", family=socket.AF_UNIX)
        arguments = listener, lambda: socket.create_connection((host, port))
        threading.Thread(target=relay, args=arguments, daemon=True).start()
        for number in (1, 2):
            command = ["unshare", "--net", sys.executable, __file__, f"{scratch}/server"]
            process = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE))
            stack.callback(process.kill)
            process.stdout.readline()
            inside = f"nsenter --net=/proc/{process.pid}/ns/net"
            shell(f"ip link add to{number} type veth peer name eth netns {process.pid}")
            shell(f"ip address add 10.9.{number}.1/24 dev to{number} && ip link set to{number} up")
            shell(f"{inside} ip address add 10.9.{number}.2/24 dev eth")
            shell(f"{inside} ip link set eth up")
        client = stack.enter_context(Client(f"replicas.test:{PORT}", timeout_s=40))
        deadline = time.monotonic() + 60
        while subprocess.getoutput(f"ss -Htn state established dport = {PORT}").count("10.9.") < 4:
            assert time.monotonic() < deadline, "the client did not connect to both"
            client.probe()
        # The link stays up and nothing answers, not even with a reset.
        shell(f"{inside} ip address flush dev eth")
        for _ in range(6):
            try:
                print(client.probe().action)
            except TilegateError as error:
                print(error.reason)


if __name__ == "__main__":
    (main if sys.argv[2:] else replica)(*sys.argv[1:])
