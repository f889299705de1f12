"""An extension of vLLM's worker, through which a test counts the calls of hotops in each rank."""

import contextlib
import os

import hotops


class Counting:
    def start_counting(self):
        self.counting = contextlib.ExitStack()
        self.counted = self.counting.enter_context(hotops.trace(os.devnull, max_events=0))

    def stop_counting(self):
        self.counting.close()
        return {total.operator: total.calls for total in self.counted.operators}
