"""vLLM's engines and servers for tests. Importing vLLM is slow, so they fork from the test."""

import concurrent.futures
import contextlib
import ipaddress
import multiprocessing
import socket
import subprocess
import sys
import time
from typing import NamedTuple

import openai
import psutil
import requests
import torch
import transformers
import vllm

from hotops import _cli
from support.checkpoints import SMALL_MODEL
from support.llama_models import random_tokens, reference_logits

COUNTING = "support.call_counts.Counting"
RANKS = {
    "one": {},
    "tensor": {"tensor_parallel_size": 2},
    "pipeline": {"pipeline_parallel_size": 2},
}
# With steps of 32 tokens, prompts are cut, share steps with decodes, and span blocks.
PROMPTS = [random_tokens(length, seed=length) for length in (3, 70, 33)]
STEPS = {"max_num_batched_tokens": 32, "max_num_seqs": 4}
MERGES = {"tokenizer.ggml.merges": ["a b"]}  # a GGUF file's tokenizer must have some
_FORK = multiprocessing.get_context("fork")
_job = None


def in_engine(model, work, **options):
    """Gives what `work` makes of an `LLM`, which has a process of its own."""

    def job():
        defaults = {"dtype": "float32", "worker_extension_cls": COUNTING, "max_logprobs": -1}
        engine = vllm.LLM(str(model), **defaults | options)
        try:
            return work(engine)
        finally:
            engine.llm_engine.engine_core.shutdown()

    global _job
    _job = job
    with concurrent.futures.ProcessPoolExecutor(1, _FORK) as pool:
        return pool.submit(_run_job).result()


def _run_job():
    try:
        return _job()
    except Exception as error:  # not all of vLLM's can be pickled
        raise RuntimeError(str(error)) from error


def generate(engine, prompts, settings):
    """Gives the replies to lists of tokens, and each rank's calls of hotops by operator."""
    engine.collective_rpc("start_counting")
    replies = engine.generate([{"prompt_token_ids": p} for p in prompts], settings, use_tqdm=False)
    return replies, engine.collective_rpc("stop_counting")


def greedy(tokens, **settings):
    return vllm.SamplingParams(temperature=0, max_tokens=tokens, ignore_eos=True, **settings)


def logprob_rows(steps):
    """vLLM's logprobs of the whole vocabulary, in the order of the tokens."""
    return [[step[token].logprob for token in range(len(step))] for step in steps]


def all_logprobs(engine, prompts, tokens):
    """Gives each prompt's whole sequence and logprobs after each token, and the counts of calls."""
    settings = greedy(tokens, logprobs=-1, prompt_logprobs=-1, detokenize=False)
    replies, calls = generate(engine, prompts, settings)
    results = []
    for reply in replies:
        steps = [*reply.prompt_logprobs[1:], *reply.outputs[0].logprobs]
        logprobs = logprob_rows(steps)
        results.append(([*reply.prompt_token_ids, *reply.outputs[0].token_ids], logprobs))
    return results, calls


def small_reference():
    return transformers.AutoModelForCausalLM.from_pretrained(SMALL_MODEL, dtype=torch.float32)


def logprob_error(results, reference):
    """The largest difference from transformers' logprobs, as a share of their range."""
    errors = []
    for sequence, logprobs in results:
        expected = reference_logits(reference, sequence[:-1], 0).log_softmax(-1)
        errors.append((torch.tensor(logprobs) - expected).abs().max() / expected.abs().max())
    return torch.stack(errors).max().item()


class Server(NamedTuple):
    client: openai.OpenAI
    url: str
    process: psutil.Process

    def processes(self):
        return [self.process, *self.process.children(recursive=True)]

    @contextlib.contextmanager
    def counting(self):
        """Gives a dictionary that has the first rank's calls once the block ends."""
        calls = {}
        self._call("start_counting")
        try:
            yield calls
        finally:
            calls |= self._call("stop_counting").json()["results"][0]

    def metric(self, name):
        lines = requests.get(f"{self.url}/metrics").text.splitlines()
        return sum(float(line.split()[-1]) for line in lines if line.startswith(f"vllm:{name}{{"))

    def assert_on_loopback(self):
        """Gives the number of its listening ports."""
        sockets = [each for process in self.processes() for each in process.net_connections()]
        listening = [each.laddr.ip for each in sockets if not each.raddr]
        assert all(ipaddress.ip_address(each).is_loopback for each in listening), sockets
        return len(listening)

    def _call(self, method):
        response = requests.post(f"{self.url}/collective_rpc", json={"method": method})
        response.raise_for_status()
        return response


@contextlib.contextmanager
def serving(model, *flags, environment=None):
    """Runs `serve`. Given an environment, it is a new interpreter's, as a user would start it."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    words = ["serve", str(model), f"--port={port}", f"--worker-extension-cls={COUNTING}", *flags]
    if environment is None:
        started = _FORK.Process(target=_cli.main, args=(words,))
        started.start()
    else:
        started = subprocess.Popen([sys.executable, "-m", "hotops", *words], env=environment)
    url = f"http://127.0.0.1:{port}"
    client = openai.OpenAI(base_url=f"{url}/v1", api_key="none", max_retries=0, timeout=300)
    server = Server(client, url, psutil.Process(started.pid))
    try:
        _wait_until_ready(server)
        yield server
    finally:
        processes = server.processes()
        started.terminate()
        for straggler in psutil.wait_procs(processes, timeout=30)[1]:
            straggler.kill()


def _wait_until_ready(server):
    deadline = time.monotonic() + 600
    while server.process.status() != psutil.STATUS_ZOMBIE and time.monotonic() < deadline:
        with contextlib.suppress(requests.RequestException):
            if requests.get(f"{server.url}/health", timeout=5).ok:
                return
        time.sleep(0.2)
    raise AssertionError("the server did not start")
