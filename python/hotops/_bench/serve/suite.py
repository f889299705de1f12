"""`bench serve`: the same requests against `python -m hotops serve` and `llama-server`."""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median

from hotops._bench.harness.errors import BenchError
from hotops._bench.harness.machine import describe_machine
from hotops._bench.harness.report import Report, Row, Target, announce
from hotops._bench.harness.selection import matching
from hotops._bench.model import runners
from hotops._bench.model.llama_cpp import find_peers
from hotops._bench.model.options import Options, Peer
from hotops._bench.model.race import runnable, start_worker
from hotops._bench.serve import servers
from hotops._bench.serve.client import Load, run_together
from hotops._bench.serve.step_share import step_share
from hotops.llama import Tokenizer
from hotops.llama._files import find_file
from hotops.vllm import check_version

# In the order of `Load`.
_TOGETHER = {
    "throughput/llama-server": 1.2,
    "first-token/llama-server": 1.0,
    "between-tokens/llama-server": None,
}
_ALONE, _SHARE = "one-request/runner", "decode-step/kernels"
ROWS = {**_TOGETHER, _ALONE: 0.85, _SHARE: 0.85}

_WORDS = "the a of river stone reads under slowly green and city music with opens yes small"


def measure(model: str, patterns: list[str], threads: int, quick: bool, options: Options) -> Report:
    check_version()
    report = Report("serve", describe_machine(threads, ["vllm", "torch"]), quick)
    peers = find_peers(options.peers)
    obstacles = {servers.LLAMA_SERVER: _why_no_peer(model, peers)}
    names = runnable(matching(list(ROWS), patterns), obstacles, report.notes)
    if (path := Path(model).expanduser()).exists():
        model = str(path.absolute())
    requests, length, tokens, rounds = (2, 72, 4, 1) if quick else (16, 256, 64, options.rounds)
    report.notes.append(f"{requests} requests at once, with {length} tokens in and {tokens} out.")
    # No prompt comes twice, so that no server answers from its cache.
    warm_up, *batches = _make_prompts(model, 1 + 2 * rounds, requests, length)
    together = batches[:rounds] if set(names) & set(_TOGETHER) else []
    alone = [batch[0] for batch in batches[rounds:]] if _ALONE in names else []

    @contextmanager
    def warm(name: str, server: servers.Server) -> Iterator[int]:
        announce(f"starting {name}")
        with server as port:
            for count in (requests, 1):  # hotops records a step once it has come ten times
                run_together(port, [prompt[:4] for prompt in warm_up[:count]], tokens // 4 + 1)
            announce(f"timing {name}")
            yield port

    loads = {}

    def run(name: str, port: int) -> None:
        loads[name] = _median_of([run_together(port, prompts, tokens) for prompts in together])
        announce(f"{name}: {loads[name]}")  # a later failure does not lose it

    if together or alone:
        with warm("hotops", servers.hotops_server(model, threads)) as port:
            if together:
                run("hotops", port)
            if alone:
                served, direct = _race_runner(port, model, alone, tokens, threads)
    if together:
        for name, peer in peers.items():
            server = servers.llama_server(peer, model, threads, requests, length + tokens)
            with warm(name, server) as port:
                run(name, port)
        _add_race(report, names, loads)
    if alone:
        report.add(Row(_ALONE, served, "hotops.llama", direct, _target(_ALONE)))
    if _SHARE in names:
        announce("profiling decode steps")
        with start_worker("hotops", threads) as worker:
            seconds, share = worker.call(step_share, model, requests, length // 8, tokens // 4)
        report.add(Row(_SHARE, share * seconds, "the step", seconds, _target(_SHARE), "share"))
    return report


def _why_no_peer(model: str, peers: dict[str, Peer]) -> str | None:
    if not find_file(model):
        return "the model is not a GGUF file"
    lacking = [name for name, p in peers.items() if not (p.folder / servers.LLAMA_SERVER).is_file()]
    if lacking:
        return f"{lacking[0]} has no {servers.LLAMA_SERVER}"
    return None if peers else "no build of llama.cpp is given or on the PATH"


def _make_prompts(model: str, batches: int, requests: int, length: int) -> list[list[list[int]]]:
    """Of words, since a reply to random tokens has broken characters, which servers hold back."""
    tokenizer, choose = Tokenizer(model), random.Random(0)

    def prompt() -> list[int]:
        tokens = tokenizer.encode(" ".join(choose.choices(_WORDS.split(), k=length)))
        if len(tokens) < length:
            raise BenchError(f"the tokenizer made {len(tokens)} tokens of {length} words")
        return tokens[:length]

    return [[prompt() for _ in range(requests)] for _ in range(batches)]


def _median_of(loads: list[Load]) -> Load:
    return Load(*map(median, zip(*loads, strict=True)))


def _target(name: str) -> Target | None:
    return Target(">=", bound) if (bound := ROWS[name]) else None


def _add_race(report: Report, names: list[str], loads: dict[str, Load]) -> None:
    for place, name in enumerate(_TOGETHER):
        if name in names:
            seconds, rival = min((loads[who][place], who) for who in loads if who != "hotops")
            report.add(Row(name, loads["hotops"][place], rival, seconds, _target(name)))
    report.notes += (
        f"{who}: {1 / load.per_token:.1f} tokens/s generated, {load.to_first_token:.2f} s to a "
        f"first token, and {load.between_tokens * 1e3:.0f} ms between tokens."
        for who, load in loads.items()
    )


def _race_runner(
    port: int, model: str, prompts: list[list[int]], tokens: int, threads: int
) -> tuple[float, float]:
    """A token's seconds in the server and in the runner. They take turns, as bandwidth drifts."""
    announce("timing one request, and the runner")
    work, served, direct = runners.Work(model, prompts[0], tokens), [], []
    with start_worker("hotops", threads) as worker:
        warm_up = work._replace(prompt=work.prompt[:1])
        worker.call(runners.load, "hotops", "float32", warm_up, {"cache_tokens": work.length})
        for prompt in prompts:
            served.append(run_together(port, [prompt], tokens).between_tokens)
            direct.append(worker.call(runners.time_phase, "float32", "decode", work) / tokens)
    return median(served), median(direct)
