"""Stopping a process that trains. The trainer saves on the first Ctrl-C or SIGTERM, and a second would cut it short."""

import os
import signal
import socket
from contextlib import suppress

STOPS = {signal.SIGINT, signal.SIGTERM}


def leave(number: int, _: object) -> None:
    raise SystemExit(128 + number)


class Stopper:
    """Made in the main thread. It sees every signal, also those that the trainer handles."""

    def __init__(self) -> None:
        self.reader, self.writer = socket.socketpair()
        for end in self.reader, self.writer:
            end.setblocking(False)
        signal.set_wakeup_fd(self.writer.fileno())
        for number in STOPS:
            signal.signal(number, leave)

    def stop(self) -> None:
        """Send this process SIGTERM, unless it was told to stop already."""
        with suppress(BlockingIOError):
            if STOPS & set(self.reader.recv(4096, socket.MSG_PEEK)):
                return
        os.kill(os.getpid(), signal.SIGTERM)
