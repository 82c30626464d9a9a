"""A server that the agent connects to, which can be killed, frozen, and cut off from the agent."""

from collections.abc import Callable

from benchmarks.soak.simulated.wire import Wire


class Peer:
    def __init__(self, now_s: Callable[[], float]) -> None:
        self.up = True
        self.frozen = self.cut = False
        self.sessions: list[Session] = []  # The agent's.
        self.now_s = now_s

    def accept(self, wire: Wire) -> None:
        raise NotImplementedError

    def kill(self) -> None:
        self.up = False
        for session in self.sessions:
            session.wire.close()
        self.sessions.clear()

    def start(self) -> None:
        self.up = True

    def resume(self) -> None:
        self.frozen = self.cut = False
        for session in list(self.sessions):
            session.wire.flush()
            session.serve()

    def tend(self) -> None:
        """Send what did not fit in a socket, and drop the silent."""
        for session in [] if self.frozen else list(self.sessions):
            if self.now_s() - session.heard_s > session.patience_s:
                session.end()
            elif not self.cut:
                session.wire.flush()


class Session:
    def __init__(self, peer: Peer, wire: Wire, patience_s: float) -> None:
        self.peer, self.wire = peer, wire
        self.heard_s, self.patience_s = peer.now_s(), patience_s
        wire.on_data = self.serve
        peer.sessions.append(self)

    def first_length(self, data: bytearray) -> int:
        """Of the first message. Raises IndexError while that is not known."""
        raise NotImplementedError

    def take(self, message: bytes) -> None:
        raise NotImplementedError

    def write(self, message: bytes) -> None:
        self.wire.unsent += message
        if not self.peer.cut:
            self.wire.flush()

    def serve(self) -> None:
        peer, data = self.peer, self.wire.received
        while not (peer.frozen or peer.cut) and self in peer.sessions:
            try:
                data[(length := self.first_length(data)) - 1]
            except IndexError:
                if self.wire.hung_up:
                    self.end()
                return
            message = bytes(data[:length])
            del data[:length]
            self.heard_s = peer.now_s()
            self.take(message)

    def end(self) -> None:
        self.peer.sessions.remove(self)
        self.wire.close()
