"""Listens for the hook's connections, from c/sockets.c."""

import os
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


@contextmanager
def listening(
    folder: Path, name: str, answer: Callable[[socket.socket], None], *, wait: bool = False
) -> Iterator[None]:
    """Listens on the socket `name` in `folder` until the `with` block ends.

    Each connection is handled by `answer`, in a new thread. With `wait`, leaving the block closes
    the open connections and waits for their threads.
    """
    connections: list[tuple[socket.socket, threading.Thread]] = []

    def serve(peer: socket.socket) -> None:
        with peer:
            try:
                answer(peer)
            finally:
                # A file from `makefile` keeps the socket open, so closing it is not enough.
                with suppress(OSError):
                    peer.shutdown(socket.SHUT_RDWR)

    def accept() -> None:
        with suppress(OSError):
            while True:
                peer, _ = listener.accept()
                thread = threading.Thread(target=serve, args=(peer,), daemon=True)
                thread.start()
                connections.append((peer, thread))

    with socket.socket(socket.AF_UNIX) as listener:
        descriptor = os.open(folder, os.O_PATH)
        with suppress(OSError):  # with no socket, the hook goes on by itself
            # Bind through the descriptor, since a socket's path is limited to 108 bytes.
            listener.bind(f"/proc/self/fd/{descriptor}/{name}")
            listener.listen()
            threading.Thread(target=accept, daemon=True).start()
        os.close(descriptor)
        try:
            yield
        finally:
            with suppress(OSError):
                listener.shutdown(socket.SHUT_RDWR)
            for peer, thread in connections if wait else ():
                with suppress(OSError):
                    peer.shutdown(socket.SHUT_RDWR)
                thread.join()
