# SPDX-License-Identifier: GPL-2.0
"""In a guest: the memory of a client's hornetd, once it has fetched what consensus.c left in a folder."""

import json
import shutil
import sys
import threading
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

from lab import Lab, authority
from lab.node import Node
from lib import ktap
from lib.nodes import process_status

RELAYS = 10_000


class Authority(BaseHTTPRequestHandler):
    """Gives the whole to a client that has nothing, and the differences to any other."""

    def do_GET(self) -> None:  # noqa: N802
        whole = self.path == "/v1/consensus"
        body = Path(sys.argv[1], "whole" if whole else "differences").read_bytes()
        self.send_response(HTTPStatus.OK if whole else HTTPStatus.IM_USED)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: object) -> None:
        pass


def megabytes(node: Node, field: str) -> float:
    assert node.pid, "hornetd is not running"
    return int(process_status(node.pid)[field].split()[0]) * 1024 / 1e6


def main() -> None:
    with Lab(*authority.numbered("authority", 3), "client") as lab:
        *authorities, client = lab
        for node in authorities:
            with node.enter():
                server = HTTPServer((node.ipv4, authority.AUTHORITY_PORT), Authority, bind_and_activate=False)
            # Its own server_bind() would ask DNS for the host's name.
            server.socket.bind(server.server_address)
            server.server_activate()
            threading.Thread(target=server.serve_forever, daemon=True).start()
        client.init("client")
        client.start()
        figures = {"client_empty_mb": megabytes(client, "VmRSS")}
        client.stop()

        shutil.copy(Path(sys.argv[1], "charter"), f"{client.state_folder}/daemon")
        client.start()
        stored = Path(client.state_folder, "daemon/consensus")
        ktap.wait_for(stored.exists, "the consensus")
        first = Path(sys.argv[1], "whole").read_bytes()

        def updated() -> bool:
            client.cli("directory", "update", check=False)
            return stored.read_bytes() != first

        ktap.wait_for(updated, "the differences")
        if len(authority.listed(client)) != RELAYS:
            sys.exit("bench: the client lacks some of the relays")
        figures |= {"client_10k_mb": megabytes(client, "VmRSS"), "client_10k_peak_mb": megabytes(client, "VmHWM")}
    print(json.dumps(figures))


if __name__ == "__main__":
    main()
