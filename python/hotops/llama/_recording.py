"""Runs a step again without Python, but for the sums among ranks."""

from collections.abc import Callable

import hotops
from hotops import Graph, Tensor
from hotops.llama._ranks import AddUp


class RecordedStep:
    """A graph cannot hold torch's collectives, so there is one for each stretch between two."""

    def __init__(self, run: Callable[[AddUp], None], add_up: AddUp) -> None:
        """Runs the step once. `run` sums among ranks with the function that it is given."""
        self._add_up = add_up
        self._before_sums: list[tuple[Graph, Tensor]] = []
        self._last = hotops.record()

        def add_up_between_graphs(tensor: Tensor) -> None:
            self._last.__exit__(None, None, None)
            add_up(tensor)
            self._before_sums.append((self._last, tensor))
            self._last = hotops.record()
            self._last.__enter__()

        # An interrupt inside an ExitStack's own code would leave the thread recording.
        try:
            self._last.__enter__()
            run(add_up_between_graphs)
            self._last.__exit__(None, None, None)
        except BaseException as error:
            self._last.__exit__(type(error), error, None)
            raise

    def replay(self) -> None:
        for graph, tensor in self._before_sums:
            graph.replay()
            self._add_up(tensor)
        self._last.replay()
