"""The relay joins one port of the machine's loopback to one of the sandbox's."""

import socket

import pytest

from kubepace.demo.relay import LOOPBACK, free_port, relayed
from kubepace.sandbox import host_network

pytestmark = pytest.mark.sandbox


def connect(port):
    with host_network():
        return socket.create_connection((LOOPBACK, port), timeout=20)


def test_it_carries_both_ways_after_the_client_has_said_all(cluster):
    port = free_port(cluster)
    with socket.create_server((LOOPBACK, port)) as server, relayed(cluster, port) as outer:
        server.settimeout(20)
        with connect(outer) as client, server.accept()[0] as accepted:
            client.sendall(b"question")
            client.shutdown(socket.SHUT_WR)
            assert accepted.recv(100, socket.MSG_WAITALL) == b"question"
            accepted.sendall(b"answer")
            accepted.close()
            assert client.makefile("rb").read() == b"answer"


def test_with_no_server_behind_it_hangs_up_and_says_nothing(cluster, capfd):
    with relayed(cluster, free_port(cluster)) as outer, connect(outer) as client:
        assert client.recv(1) == b""
    assert capfd.readouterr().err == ""
