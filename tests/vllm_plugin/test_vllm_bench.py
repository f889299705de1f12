"""`python -m hotops bench serve`, on a small random model. Nothing here judges a speed."""

import json
import subprocess
import sys

import pytest

from hotops._bench.harness.errors import BenchError
from hotops._bench.model.options import Peer
from hotops._bench.serve import client, servers
from support.gguf_models import write_gguf
from support.llama_models import write_model

FAKE_SERVER = """
import http.server, json, sys, time
if sys.argv[1] == "--help":
    sys.exit(print("-rtr --cache-ram") or 1)
if FAULT == "exit":
    sys.exit("no such model")

class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        print(request["prompt"], file=open(sys.argv[0] + ".prompts", "a"))
        self.do_GET()
        count = request["max_tokens"] - (FAULT == "short")
        usage = dict(prompt_tokens=len(request["prompt"]), completion_tokens=count)
        for chunk in [dict(choices=[dict(text="a")])] * count + [dict(choices=[], usage=usage)]:
            time.sleep(PAUSE)
            self.wfile.write(f"data: {json.dumps(chunk)}\\n\\n".encode())
        self.wfile.write(b"data: [DONE]\\n\\n")

assert sys.argv[-4:-1] == ["--host", "127.0.0.1", "--port"] and "-rtr" in sys.argv
http.server.ThreadingHTTPServer(("127.0.0.1", int(sys.argv[-1])), Handler).serve_forever()
"""


def write_build(folder, pause=0.0, fault=None):
    folder.mkdir()
    (folder / "llama-bench").touch()
    program = folder / "llama-server"
    program.write_text(f"#!{sys.executable} -S\nPAUSE, FAULT = {pause}, {fault!r}{FAKE_SERVER}")
    program.chmod(0o755)
    return folder


def test_every_row_against_the_better_build(tmp_path, users_environment):
    folder = write_model(tmp_path / "model")
    write_gguf(folder, folder / "model.gguf")
    builds = write_build(tmp_path / "slow", pause=0.5), write_build(tmp_path / "fast")
    words = ["bench", "serve", "--quick", "--json", "--model", folder / "model.gguf"]
    done = subprocess.run(
        [sys.executable, "-m", "hotops", *words, *(f"--peer={build}" for build in builds)],
        env=users_environment,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    rows = json.loads(done.stdout)["rows"]
    assert [row["against"] for row in rows] == ["fast"] * 3 + ["hotops.llama", "the step"]
    assert all(row["ratio"] > 0 for row in rows)
    assert rows[-1]["ratio"] < 1
    slow, fast = (sorted((b / "llama-server.prompts").read_text().splitlines()) for b in builds)
    assert slow == fast
    assert len(set(slow)) == len(slow) - 1 == 4  # the warm-up has one prompt twice


@pytest.mark.parametrize(
    ("fault", "message"), [("exit", "failed: no such model"), ("short", r"counted \(2, 3\) tokens")]
)
def test_a_server_that_does_not_do_the_work_is_an_error(tmp_path, fault, message):
    peer = Peer(write_build(tmp_path / "build", fault=fault), {})
    with pytest.raises(BenchError, match=message), servers.llama_server(peer, "m", 1, 1, 8) as port:
        client.run_together(port, [[1, 2]], 4)
