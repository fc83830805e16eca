"""What was compiled against a release's headers still works."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest
from interface import parse_rows, run

TODAYS_HEADERS = Path(__file__).parents[2] / "include"
NEVER_GROW = {"attnlab_message", "attnlab_sequence", "attnlab_strides"}
ONE_TOKEN = ("--prompt", 1, "--q-heads", 1, "--kv-heads", 1, "--dtype", "f32", "--repeats", 1)


def layout_expressions(headers):
    """C expressions for each constant, each struct's size, and each field's place and kind."""
    text = "".join(path.read_text() for path in sorted(headers.glob("attnlab/*.h")))
    text = re.sub(r"/\*.*?\*/", "", text, flags=re.DOTALL)
    expressions = ["ATTNLAB_ABI_VERSION", *re.findall(r"(ATTNLAB_\w+) =", text)]
    for struct, body in re.findall(r"typedef struct (\w+) \{(.*?)\}", text, re.DOTALL):
        expressions.append(f"sizeof({struct})")
        body = re.sub(r"\(\*(\w+)\)\(.*?\)", r"\1", body, flags=re.DOTALL)  # function pointers
        for field in re.findall(r"(\w+)(?:\[\d+\])?[,;]", body):
            member = f"(({struct}*)0)->{field}"
            expressions += [
                f"offsetof({struct}, {field})",
                f"sizeof {member}",
                f"__builtin_classify_type({member})",
            ]
    return expressions


def evaluate(expressions, headers):
    includes = ["attnlab/plugin.h", "attnlab/emulator.h", "stdio.h"]
    lines = [f"#include <{name}>" for name in includes] + ["int main(void) {"]
    lines += [f'printf("%lld\\n", (long long)({expression}));' for expression in expressions]
    Path("layout.c").write_text("\n".join([*lines, "}\n"]))
    subprocess.run([os.environ["CC"], "-I", headers, "layout.c", "-o", "layout"], check=True)
    values = subprocess.check_output("./layout").split()
    return dict(zip(expressions, map(int, values), strict=True))


def test_fields_and_constants_stay_where_they_were(release):
    expressions = layout_expressions(release / "include")
    then, now = evaluate(expressions, release / "include"), evaluate(expressions, TODAYS_HEADERS)
    assert then["offsetof(attnlab_problem, tuning)"] == 216
    assert then["offsetof(attnlab_kernel, merge)"] == 72
    for expression, value in then.items():
        struct = re.fullmatch(r"sizeof\((\w+)\)", expression)
        if struct and struct[1] not in NEVER_GROW:
            assert now[expression] >= value, expression
        else:
            assert now[expression] == value, expression


def test_no_struct_ends_in_padding():
    """A later field could land there, where `size` would not tell that an older plugin lacks it."""
    layout = evaluate(layout_expressions(TODAYS_HEADERS), TODAYS_HEADERS)
    ends = {}
    for expression, offset in layout.items():
        if field := re.fullmatch(r"offsetof\((\w+), (\w+)\)", expression):
            ends[field[1]] = offset + layout[f"sizeof (({field[1]}*)0)->{field[2]}"]
    assert "attnlab_kernel" in ends
    assert ends == {struct: layout[f"sizeof({struct})"] for struct in ends}


def check_plugin(plugin, *arguments):
    run("check", "--plugin", plugin, "--json", "report.json", *arguments)
    return json.loads(Path("report.json").read_text())["counts"]


def test_c_plugin(built):
    counts = check_plugin(built / "plain.so", "--only", "window,batches,caches", "--max-len", 70)
    assert counts["pass"] > 20 and counts["wrong"] == 0
    sweep = run("sweep", "--plugin", built / "plain.so", *ONE_TOKEN, "--context", 9, "--window", 4)
    rows = [(row["kernel"], row["phase"], row["status"]) for row in parse_rows(sweep.stdout)]
    assert rows == [("plain", "prefill", "ok"), ("plain", "append", "ok")]


def test_cuda_plugin(built, emulator):
    counts = check_plugin(built / "warp.so", "--only", "window", "--max-len", 12)
    assert counts["pass"] > 5 and counts["wrong"] == 0
    sweep = run("sweep", "--plugin", built / "warp.so", "--context", 9, "--decode", 1)
    row = parse_rows(sweep.stdout)[0]
    assert (row["kernel"], row["device"], row["status"]) == ("warp", "emulator", "ok")
    assert int(row["sectors_written"]) == 32 * 128 * 2 // 32  # heads, dim and bytes in bf16


def test_emulator_program(built, emulator):
    assert subprocess.check_output(built / "transpose", text=True).splitlines() == [
        "padding 0: correct, 2048 sectors read, 15872 bank conflicts",
        "padding 1: correct, 2048 sectors read, 0 bank conflicts",
    ]


def sweep_sized_plugin(built, settings, status):
    environment = os.environ | {name: str(value) for name, value in settings.items()}
    plugin = built / "sized_plugin.so"
    return run("sweep", "--plugin", plugin, *ONE_TOKEN, status=status, env=environment)


@pytest.mark.parametrize(
    "settings",
    [
        {"PLUGIN_SIZE": 32, "KERNEL_SIZE": 80},
        {"PLUGIN_SIZE": 40, "KERNEL_SIZE": 88},
        {"PLUGIN_SIZE": 1024, "KERNEL_SIZE": 1024, "FEATURES": 1 << 63, "DTYPES": 1 | 1 << 31},
    ],
)
def test_loader_takes_any_size_from_the_first_release_up(built, settings):
    row = parse_rows(sweep_sized_plugin(built, settings, status=0).stdout)[0]
    assert (row["kernel"], row["status"]) == ("sized", "ok")


@pytest.mark.parametrize(
    ("setting", "value", "cause"),
    [
        ("HAS_PLUGIN", 0, "attnlab_plugin_entry returned NULL"),
        ("PLUGIN_SIZE", 0, "attnlab_plugin.size is 0"),
        ("PLUGIN_SIZE", 24, "sizeof(attnlab_plugin), which is at least 32"),
        ("KERNEL_SIZE", 0, "attnlab_kernel.size is 0"),
        ("KERNEL_SIZE", 72, "sizeof(attnlab_kernel), which is at least 80"),
        ("ABI_VERSION", 2, "plugin version 2"),
        ("MEMORY", 7, "memory is 7"),
        ("HAS_KERNEL", 0, "lists no kernels"),
        ("HAS_NAME", 0, "must set name and attend"),
        ("HAS_ATTEND", 0, "must set name and attend"),
    ],
)
def test_loader_refuses_nonsense(built, setting, value, cause):
    message = sweep_sized_plugin(built, {setting: value}, status=2).stderr
    assert "sized_plugin.so" in message and cause in message
