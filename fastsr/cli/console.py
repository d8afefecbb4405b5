"""What the command line prints: the summary to stdout, all else to stderr."""

import json
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import click

from fastsr.errors import printable


def complain(message: object) -> None:
    click.echo(f"fastsr: {printable(message)}", err=True)


@dataclass(frozen=True)
class Console:
    as_json: bool
    quiet: bool
    started: float = field(default_factory=time.perf_counter)

    @property
    def shows_progress(self) -> bool:
        return not self.quiet and sys.stderr.isatty()

    @property
    def seconds(self) -> float:
        return time.perf_counter() - self.started

    def conclude(self, facts: object, lines: Iterable[tuple[str, str | None]]) -> None:
        if self.as_json:
            click.echo(json.dumps(facts, indent=2))
        self.say(lines)

    def say(self, lines: Iterable[tuple[str, str | None]]) -> None:
        if not self.as_json and not self.quiet:
            shown = [(label, text) for label, text in lines if text]
            width = max([7, *(len(label) for label, _ in shown)])
            summary = "\n".join(f"{label:<{width}} {printable(text)}" for label, text in shown)
            encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
            click.echo(summary.encode(encoding, "backslashreplace").decode(encoding))

    @contextmanager
    def announcing_compilation(self) -> Iterator[None]:
        from numba.core import event

        class Announcer(event.Listener):
            silent = self.quiet

            def on_start(self, _: event.Event) -> None:
                if not self.silent:
                    from tqdm import tqdm

                    self.silent = True
                    tqdm.write("Compiling for this CPU. It takes a while, and is cached for later runs.", sys.stderr)

            def on_end(self, _: event.Event) -> None:
                pass

        with event.install_listener("numba:compile", Announcer()):
            yield
