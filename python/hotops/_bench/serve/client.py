"""The one client that times every server: streamed completions, each on its own connection."""

import json
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection, HTTPException
from statistics import median
from typing import NamedTuple

from hotops._bench.harness.errors import BenchError

HOST, SERVED_NAME = "127.0.0.1", "model"


class Reply(NamedTuple):
    sent: float
    first_token: float
    last_token: float


class Load(NamedTuple):
    """In seconds."""

    per_token: float  # of the whole run, for each token generated
    to_first_token: float  # the median request's
    between_tokens: float  # the median request's mean


def run_together(port: int, prompts: Sequence[list[int]], tokens: int) -> Load:
    with ThreadPoolExecutor(len(prompts)) as pool:
        replies = list(pool.map(lambda prompt: _complete(port, prompt, tokens), prompts))
    seconds = max(reply.last_token for reply in replies) - min(reply.sent for reply in replies)
    return Load(
        seconds / (tokens * len(replies)),
        median(reply.first_token - reply.sent for reply in replies),
        median(reply.last_token - reply.first_token for reply in replies) / (tokens - 1),
    )


def is_healthy(port: int) -> bool:
    with closing(HTTPConnection(HOST, port, timeout=10)) as connection:
        try:
            connection.request("GET", "/health")
            return connection.getresponse().status == 200
        except (OSError, HTTPException):
            return False


def _complete(port: int, prompt: list[int], tokens: int) -> Reply:
    request = {
        "model": SERVED_NAME,
        "prompt": prompt,
        "max_tokens": tokens,
        "temperature": 0,
        "ignore_eos": True,
        "stream": True,
        "stream_options": {"include_usage": True},
    }
    usage: dict[str, int] = {}
    arrivals, sent = [], time.perf_counter()
    with closing(HTTPConnection(HOST, port)) as connection:
        try:
            headers = {"Content-Type": "application/json"}
            connection.request("POST", "/v1/completions", json.dumps(request), headers)
            response = connection.getresponse()
            if response.status != 200:
                raise BenchError(f"a request got status {response.status}: {response.read(300)!r}")
            for line in response:
                if line.startswith(b"data: {"):
                    chunk = json.loads(line.removeprefix(b"data: "))
                    usage = chunk.get("usage") or usage
                    if chunk.get("choices"):
                        arrivals.append(time.perf_counter())
        except (OSError, HTTPException, ValueError) as error:
            raise BenchError(f"a request failed: {error!r}") from error
    counts = usage.get("prompt_tokens"), usage.get("completion_tokens")
    if not arrivals or counts != (len(prompt), tokens):
        raise BenchError(f"a reply counted {counts} tokens, expected {len(prompt), tokens}")
    return Reply(sent, arrivals[0], arrivals[-1])
