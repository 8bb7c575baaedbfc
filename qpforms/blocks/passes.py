"""A program's rows as an operator whose every use is one pass over the blocks."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

from qpforms.blocks.parts import Block, BlockProgram
from qpforms.blocks.survey import Survey, working_rows
from qpforms.form.task import Task


@dataclass(frozen=True, eq=False)
class Passes:
    survey: Survey
    stated: BlockProgram

    @cached_property
    def sample(self) -> Task:
        """The program on the sample, which has the whole program's extent and constants."""
        return self.stated.on(self.survey.sample)

    @property
    def halves(self) -> int:
        """How many times each of the caller's rows appears."""
        return 2 if self.stated.program.paired or self.stated.reader.mirrored else 1

    @property
    def n(self) -> int:
        """At least the number of rows in the program."""
        return self.halves * self.survey.source.n

    @property
    def budget(self) -> int:
        return working_rows(self.survey.source.d)

    def reduce(self, job: Callable[[Block], Any], *merges: Callable[[Any], Any]) -> Any:
        """Run a job on each block that has any weight, and merge each entry of the replies."""
        return self.survey.source.reduce(partial(self.stated.run, job), *merges)
