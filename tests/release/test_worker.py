"""Today's worker answers a release's driver, and today's driver understands a release's worker."""

import json
import sys
from pathlib import Path

from interface import converse, parse_rows, run
from record import POINT

MACHINE_DEPENDENT = {
    *("hardware", "toolchain", "commit", "message", "variant", "error_ratio", "workspace_bytes"),
    *("time_us", "noise_pct", "tokens_per_s", "gflops", "gb_per_s"),
    *("peak_gflops", "peak_gb_per_s", "pct_of_limit", "seconds"),
}

# Answers each request with the first recorded reply to its operation, and notes the request.
RECORDED_WORKER = """#!{python}
import json, sys
sys.path.insert(0, {tests!r})
from interface import frame, read_message

replies = {{request["op"]: reply for request, reply in reversed({exchanges!r})}}
while request := read_message(sys.stdin.buffer):
    with open("requests.jsonl", "a") as log:
        print(json.dumps(request), file=log)
    print(frame(replies[request["op"]]), end="", flush=True)
"""


def read_lines(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


def assert_extends(now, then, path, exact=True):
    """`now` has every field of `then`, of the same type and, where it can, of the same value."""
    assert type(now) is type(then), path
    if isinstance(then, dict):
        for key, value in then.items():
            if value not in ("", [], {}) or key == "error":
                assert_extends(
                    now[key], value, [*path, key], exact and key not in MACHINE_DEPENDENT
                )
    elif path[-1] == "axes":
        assert set(then) <= set(now)
    elif isinstance(then, list):
        for index, pair in enumerate(zip(now, then, strict=True)):
            assert_extends(*pair, [*path, index], exact)
    else:
        assert now == then or not exact, path


def test_worker_gives_the_recorded_replies(release):
    requests, replies = zip(*read_lines(release / "worker.jsonl"), strict=True)
    for request, now, then in zip(requests, converse(requests), replies, strict=True):
        assert_extends(now, then, [request["op"]])


def test_gate_takes_the_release_as_its_baseline(release):
    exchanges = read_lines(release / "worker.jsonl")
    replies = {request["op"]: reply for request, reply in reversed(exchanges)}
    worker = Path("recorded-worker").resolve()
    tests = str(Path(__file__).parent)
    worker.write_text(
        RECORDED_WORKER.format(python=sys.executable, tests=tests, exchanges=exchanges)
    )
    worker.chmod(0o755)
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in POINT.items()]
    # No time can exceed this margin, so the verdict does not depend on the machine.
    run("gate", "--baseline", worker, *flags, "--margin", 1e12, "-o", "verdicts.csv")

    verdict = parse_rows(Path("verdicts.csv").read_text())[0]
    assert verdict["phase"] == "prefill"
    fastest = min(replies["time"]["seconds"]["prefill"])
    assert verdict["baseline_us"] == f"{fastest * 1e6:.1f}"
    requests = read_lines("requests.jsonl")
    assert requests[0]["op"] == "hello" and requests[0]["protocol"] == 1
    timed = next(request for request in requests if request["op"] == "time")
    assert POINT.items() <= timed["axes"].items()
    assert timed["axes"].keys() <= set(replies["hello"]["axes"])
    assert all(isinstance(timed[name], int) for name in ("seed", "repeats"))
