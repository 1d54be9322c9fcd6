"""The ports that tests give to the programs that they start."""

import socket
import subprocess
import sys
from pathlib import Path

from tests.support.processes import PORT_BLOCKS, free_port


def test_two_processes_take_their_ports_from_different_blocks():
    def block_of(port):
        return (port - PORT_BLOCKS.start) // PORT_BLOCKS.step

    ours = free_port()
    script = "from tests.support.processes import free_port; print(free_port())"
    theirs = subprocess.check_output([sys.executable, "-c", script], cwd=Path(__file__).parents[1])
    assert block_of(ours) != block_of(int(theirs))


def test_a_row_of_ports_is_given_whole_and_a_port_in_use_is_passed_over():
    first = free_port(3)
    assert free_port() not in range(first, first + 3)
    taken = free_port(2)
    with socket.create_server(("127.0.0.1", taken)):
        assert taken not in [free_port() for _ in range(PORT_BLOCKS.step)]
