"""attnlab as a user's script sees it. record.py and the tests look through the same functions."""

import csv
import dataclasses
import inspect
import io
import json
import os
import re
import subprocess


def run(*arguments, status=0, **options):
    command = [os.environ["ATTNLAB_PROGRAM"], *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert done.returncode == status, done.stdout + done.stderr
    return done


def sweep(scenarios, *arguments):
    """Run in the scenario's folder, since the `model` column holds a config's path as given."""
    return run("sweep", "sweep.toml", "--repeats", 1, "--seed", 7, *arguments, cwd=scenarios)


def parse_rows(text):
    return list(csv.DictReader(io.StringIO(text)))


def read_message(stream):
    """One message of the worker protocol, or None at the end."""
    length = stream.readline()
    return json.loads(stream.read(int(length))) if length else None


def frame(message):
    body = json.dumps(message)  # ASCII, so its length is that in bytes
    return f"{len(body)}\n{body}"


def converse(requests):
    replies = io.StringIO(run("gate-worker", input="".join(map(frame, requests))).stdout)
    return [read_message(replies) for _ in requests]


def command_facts(command):
    """A fact for each positional, flag and listed choice of a subcommand."""
    facts = []
    for line in run(command, "--help").stdout.splitlines():
        if not (match := re.match(r"  (\S+)( \[BOOL\]| [A-Z][A-Z/:]*\b)?(?::\{(.*?)\})?", line)):
            continue
        names, value, choices = match.groups()
        takes = "" if value is None else value if "BOOL" in value else " VALUE"
        for name in names.split(","):
            facts.append(f"{name}{takes}" + (" (required)" if "REQUIRED" in line else ""))
            facts += [f"{name} {choice}" for choice in (choices.split(",") if choices else [])]
    return facts


def subcommands():
    listed = run("--help").stdout.partition("Subcommands:")[2]
    return [*re.findall(r"^  (\S+)", listed, re.MULTILINE), "gate-worker"]


def _parameter_facts(name, function):
    for place, parameter in enumerate(inspect.signature(function).parameters.values()):
        if parameter.kind is parameter.VAR_KEYWORD:
            yield f"{name}: takes options"
            continue
        default = parameter.default
        value = " (required)" if default is parameter.empty else f"={default!r}"
        where = "by name" if parameter.kind is parameter.KEYWORD_ONLY else f"at {place}"
        yield f"{name}: {where} {parameter.name}{value}"


def _member_facts(name, kind):
    names = {*vars(kind), *inspect.get_annotations(kind)}
    if dataclasses.is_dataclass(kind):
        names |= {field.name for field in dataclasses.fields(kind)}
    for member in sorted(each for each in names if not each.startswith("_")):
        yield f"{name}: has {member}"
        if inspect.isfunction(method := getattr(kind, member, None)):
            yield from _parameter_facts(f"{name}.{member}", method)


def python_facts():
    """A fact for each public name, base, member and parameter, and for the types returned."""
    import attnlab

    facts = []
    for name in attnlab.__all__:
        value = getattr(attnlab, name)
        if inspect.isclass(value):
            bases = [base.__name__ for base in value.__mro__ if not base.__name__.startswith("_")]
            facts += [f"{name}: is {base}" for base in bases]
            facts += _member_facts(name, value)
        if inspect.isfunction(value) or inspect.isfunction(value.__init__):
            facts += _parameter_facts(name, value)

    scheduler = attnlab.Scheduler(attnlab.KVCache(max_len=4))
    scheduler.submit(0, 0, 1)  # refused at once for its empty prompt, which gives a result
    scheduler.submit(1, 1, 1)
    returned = {
        "Scheduler.next()": scheduler.next(),
        "Scheduler.take_results()[0]": scheduler.take_results()[0],
        "time_paired()": attnlab.time_paired(int, int),
    }
    for name, value in returned.items():
        facts += _member_facts(name, type(value))
    return facts
