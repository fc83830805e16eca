"""The bundle's script, with shell scripts in place of its programs and of a GPU."""

import shutil
import subprocess
import tarfile
from pathlib import Path

import pytest

SOURCES = Path(__file__).parents[2] / "bundle"
PASSES = "echo '[  PASSED  ] 3 tests.'"
H100 = "printf 'phase,hardware\\ndecode,NVIDIA H100 80GB HBM3\\n'"
CARD = "nvidia-h100-80gb-hbm3"


class Bundle:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        (folder / "bin").mkdir()
        for name in ("run", "steps.sh"):
            shutil.copy(SOURCES / name, folder)
        self.program("attnlab", H100)
        for name in ("kernels_test", "cuda_test", "compute-sanitizer"):
            self.program(name, PASSES)
        for name in ("nvidia-smi", "python3", "attnlab-probe-emulator", "attnlab-probe-gpu"):
            self.program(name, "true")

    def program(self, name: str, script: str) -> None:
        path = self.folder / "bin" / name
        path.write_text(f"#!/bin/bash\n{script}\n")
        path.chmod(0o755)

    def run(self, *arguments: str, status: int = 0) -> dict[str, str]:
        """What it says of each step."""
        done = subprocess.run(
            ["./run", *arguments], cwd=self.folder, capture_output=True, text=True, check=False
        )
        assert done.returncode == status, done.stdout + done.stderr
        return {line[:14].strip(): line[15:].strip() for line in done.stdout.splitlines()}


@pytest.fixture
def bundle(tmp_path: Path) -> Bundle:
    return Bundle(tmp_path)


@pytest.mark.parametrize("left_out", ["sm_90", "not-sm_90"])
def test_the_limits_add_up_to_within_the_deadline(bundle: Bundle, left_out: str) -> None:
    steps = {name: rest.split() for name, rest in bundle.run("--list").items()}
    deadline = int(steps.pop("deadline")[0])
    assert sum(int(limit) for limit, need in steps.values() if need != left_out) <= deadline < 600


def test_the_comparison_comes_straight_after_a_short_check(bundle: Bundle) -> None:
    ran = [name for name, verdict in bundle.run().items() if verdict.startswith("ok")]
    assert ran[:7] == "smoke hopper-smoke points hopper-points pytorch flex table".split()  # noqa: SIM905


def test_other_cards_compile_first_and_skip_hopper(bundle: Bundle) -> None:
    bundle.program("attnlab", f'{H100}; [[ "$*" != *cuda-hopper* ]] || exit 3')
    verdicts = bundle.run()
    assert verdicts["first-use"].startswith("ok")
    assert verdicts["hopper-points"] == "skipped: needs an sm_90 GPU"


def test_a_failure_fails_the_run_and_stops_no_other_step(bundle: Bundle) -> None:
    bundle.program("kernels_test", "exit 1")
    bundle.program("cuda_test", "echo '[  PASSED  ] 0 tests.'")
    verdicts = bundle.run(status=1)
    assert verdicts["smoke"].startswith("FAILED: see")
    assert verdicts["graphs"].startswith("FAILED: no test ran")
    assert verdicts["window"].startswith("ok")


def test_a_step_is_stopped_at_its_limit(bundle: Bundle) -> None:
    bundle.program("python3", "sleep 60")
    assert bundle.run("--only", "table", status=1)["table"].startswith("STOPPED")


def test_a_step_may_use_time_that_earlier_ones_left(bundle: Bundle) -> None:
    bundle.program("python3", "[[ $1 != *table.py ]] || sleep 2.5")
    assert bundle.run("--list")["table"].split()[0] == "2"
    assert bundle.run()["table"].startswith("ok")


@pytest.mark.parametrize("status", [0, 1])
def test_a_sanitizer_that_refuses_the_device_is_a_skip(bundle: Bundle, status: int) -> None:
    refusal = "echo '========= Error: Device not supported. Please refer to the manual'"
    bundle.program("compute-sanitizer", f"{refusal}; {PASSES}; exit {status}")
    assert bundle.run()["memcheck"].startswith("skipped: compute-sanitizer refuses this device")


def test_a_sanitizers_finding_is_a_failure(bundle: Bundle) -> None:
    bundle.program("compute-sanitizer", f"echo '========= Invalid write'; {PASSES}; exit 1")
    assert bundle.run(status=1)["memcheck"].startswith("FAILED")


def test_a_run_that_is_killed_leaves_an_archive(bundle: Bundle) -> None:
    bundle.program("cuda_test", "kill -KILL $(awk '{print $4}' /proc/$PPID/stat)")  # the script
    bundle.run("--archive", "out/all.tar.gz", status=-9)
    with tarfile.open(bundle.folder / "out/all.tar.gz") as archive:
        assert {f"{CARD}-summary.txt", f"{CARD}-logs/points.log"} <= set(archive.getnames())


@pytest.mark.parametrize(("waits", "verdict"), [(10, "fits"), (9_000_000, "OVER A THIRD")])
def test_the_hosts_share_is_held_to_a_third(bundle: Bundle, waits: int, verdict: str) -> None:
    bundle.program("attnlab", f'{H100}; echo "host share: {waits} waits; $*"')
    said = bundle.run("--host-only", "--only", "points", status=int(verdict != "fits"))["points"]
    assert said.startswith(verdict) and f"{waits} waits" in said
    log = (bundle.folder / "results/host-only-logs/points.log").read_text()
    assert "--host-only" in log and " -o " not in log


def test_bad_usage_and_earlier_results_are_refused(bundle: Bundle) -> None:
    for arguments in (["--only", "point"], ["--only"], ["--emulator", "--host-only"], ["a", "b"]):
        bundle.run(*arguments, status=2)
    assert not (bundle.folder / "results").exists()
    bundle.run("--only", "smoke")
    bundle.run("--only", "smoke", status=2)


def test_without_a_gpu_nothing_is_written(bundle: Bundle) -> None:
    bundle.program("attnlab", "exit 3")
    bundle.run(status=3)
    assert not (bundle.folder / "results").exists()
