"""`bench model --device`: prefill and decode, beside transformers on the same device."""

from functools import partial

from hotops._bench.device.site import Site
from hotops._bench.harness.machine import is_installed
from hotops._bench.harness.report import Report, Row, announce
from hotops._bench.harness.selection import matching
from hotops._bench.harness.timing import interleave
from hotops._bench.model.race import check_logits, open_folder
from hotops._bench.model.runners import HotopsRunner, Runner, TransformersRunner

ROWS = ["prefill/transformers", "decode/transformers"]


def measure(site: Site, model: str, patterns: list[str], quick: bool) -> Report:
    report = site.start_report("model", ["torch", "transformers"], quick)
    names = matching(ROWS, patterns)
    _, work = open_folder(model, report.quick)
    report.notes.append(f"{model}. {work}")
    runners: dict[tuple[str, str], Runner] = {}
    for dtype in ("float32", "bfloat16"):
        announce(f"loading in {dtype}")
        runners["hotops", dtype] = HotopsRunner(work, dtype, site.device)
        if site.peer and is_installed("transformers"):
            runners["transformers", dtype] = TransformersRunner(work, dtype, site.peer.device)
    logits = {who: runner.logits_after(work.prompt[0]) for who, runner in runners.items()}
    if ("transformers", "float32") in logits:
        check_logits(logits)
        report.notes.append("hotops' logits were checked against transformers'.")
    else:
        report.notes.append("Without transformers on the device, no logits were checked.")

    def turn(runner: Runner, decodes: bool) -> list[float]:
        run = runner.prepare_decode() if decodes else runner.prefill
        return [site.device_time(run)(1) / (work.steps if decodes else len(work.prompt))]

    for name in names:
        decodes = name.startswith("decode")
        turns = {who: partial(turn, runner, decodes) for who, runner in runners.items()}
        seconds = interleave(turns, 1 if report.quick else 3)
        best: dict[str, tuple[str, float]] = {}
        for library, dtype in sorted(seconds, key=seconds.__getitem__):
            best.setdefault(library, (dtype, seconds[library, dtype]))
        dtype, theirs = best.get("transformers", ("", None))
        report.rows.append(Row(name, best["hotops"][1], f"transformers {dtype}".strip(), theirs))
        report.notes.append(f"{name}: hotops was fastest in {best['hotops'][0]}.")
    return report
