"""Choosing the four sequences among a study's stacks."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from brats_bundles.brats import SEQUENCES
from brats_bundles.dicom.stacks import Stack
from brats_bundles.dicom.weighting import Weighting
from brats_bundles.errors import StudyError

_Test = Callable[[Stack], object]

_USABLE: Sequence[_Test] = (
    lambda stack: np.ptp(stack.levels) > 100,  # The whole brain.
    lambda stack: "DERIVED" not in stack.acquisition.types,
)
_BETTER: Sequence[_Test] = (lambda stack: stack.step < 2.5, lambda stack: stack.plane == "axial")
_LISTED = 20


@dataclass
class Choice:
    """The stack for each sequence. The headers leave those in `unsure` to the voxels, which may swap them."""

    case: str
    stacks: dict[str, Stack] = field(default_factory=dict)
    unsure: set[str] = field(default_factory=set)
    rivals: list[Stack] = field(default_factory=list)

    def doubt(self, cause: str = "") -> StudyError:
        """For when the voxels leave the choice open too."""
        roles = [name for name in SEQUENCES if name in self.unsure]
        return StudyError(f"{cause}{self.ambiguity(roles, [*(self.stacks[name] for name in roles), *self.rivals])}")

    def ambiguity(self, roles: Sequence[str], candidates: Sequence[Stack]) -> StudyError:
        """Its example names the case, since a bare choice would apply to every study of the cohort."""
        example = ",".join(f"{self.case}:{role}={stack.label}" for role, stack in zip(roles, candidates, strict=False))
        return StudyError(
            f"it is not clear which is its {' and '.join(roles)}: {_list(candidates)}; choose, as in --series {example}"
        )

    def __str__(self) -> str:
        chosen = ", ".join(f"{name} is {self.stacks[name]}" for name in SEQUENCES if name in self.stacks)
        passed = ", ".join(stack.label + (f" (which {stack.fault})" if stack.fault else "") for stack in self.rivals)
        return chosen + (f"; preferred to series {passed}" if passed else "")


def choose(case: str, stacks: Sequence[Stack], named: Mapping[str, str], allow_missing: bool) -> Choice:
    """`named` has the user's own choices: for a sequence, a stack's label, or "none"."""
    choice = Choice(case, {role: _labelled(stacks, label) for role, label in named.items() if label != "none"})
    free = [stack for stack in stacks if stack not in choice.stacks.values()]
    pools = {kind: [stack for stack in free if stack.weighting == kind] for kind in Weighting}
    _choose_t1s(choice, pools[Weighting.T1], [role for role in ("T1c", "T1") if role not in named])
    for kind in (Weighting.T2, Weighting.FLAIR):
        if kind not in named and pools[kind]:
            _choose_one(choice, kind.value, pools[kind])
    missing = [role for role in SEQUENCES if role not in choice.stacks]
    wanted, unknown = [role for role in missing if role not in named], _narrow(pools[Weighting.UNKNOWN], _USABLE)
    if wanted and unknown:
        if len(unknown) != len(wanted):
            raise choice.ambiguity(wanted, unknown)
        choice.stacks |= zip(wanted, unknown, strict=True)
        choice.unsure.update(wanted)
        missing = [role for role in missing if role not in wanted]
    for role, stack in choice.stacks.items():
        if stack.fault:
            advice = f"export it again, or name another with --series {case}:{role}=NUMBER"
            raise StudyError(f"its {role}, {stack}, {stack.fault}; {advice}")
    if missing and not (allow_missing and choice.stacks):
        raise StudyError(
            f"missing {', '.join(missing)} among {_list(stacks)}; name a series, as in --series"
            f" {case}:{missing[0]}=NUMBER, or pass --allow_missing to do without it"
        )
    return choice


def _choose_t1s(choice: Choice, pool: list[Stack], roles: list[str]) -> None:
    """`pool` is in the order of acquisition. A scan that says nothing is known only by what comes after it."""
    known = _known_roles(pool)
    sides = {role: [stack for stack in pool if known[stack] == role] for role in ("T1c", "T1")}
    silent = _narrow([stack for stack in pool if not known[stack]], _USABLE)
    if len(roles) == 2 and not any(sides.values()) and len(silent) > 1:
        pair = silent if len(silent) == 2 else _narrow(silent, _BETTER)
        if len(pair) != 2:
            raise choice.ambiguity(roles, silent)
        sides = {"T1": pair[:1], "T1c": pair[1:]}
        choice.unsure.update(roles)
    elif "T1" in roles and not sides["T1"] and silent:
        sides["T1"] = silent[:1]  # The injection may have come at any time after the first.
        if sides["T1c"] and pool.index(silent[0]) > pool.index(sides["T1c"][0]):
            choice.unsure.update(roles)
    elif "T1c" in roles and not sides["T1c"] and silent:
        sides["T1c"] = silent
        choice.unsure.add("T1c")
    choice.rivals += [stack for stack in pool if not any(stack in sides[role] for role in roles)]
    for role in roles:
        if sides[role]:
            _choose_one(choice, role, sides[role])


def _known_roles(pool: list[Stack]) -> dict[Stack, str]:
    """Many scanners note the contrast agent in all of a study's series, or in none."""
    known = {stack: _stated_role(stack) for stack in pool}
    marked = [stack for stack in pool if stack.frames[0].has_agent]
    if 0 < len(marked) < max(2, len(pool)) and all(known[stack] != "T1" for stack in marked):
        for stack in pool[: pool.index(marked[0])]:
            if not any(known[earlier] == "T1c" for earlier in pool[: pool.index(stack)]):
                known[stack] = known[stack] or "T1"
        known |= dict.fromkeys(marked, "T1c")
    return known


def _stated_role(stack: Stack) -> str:
    before, after = (word in stack.acquisition.words for word in ("pre-contrast", "post-contrast"))
    return "" if before == after else "T1c" if after else "T1"


def _choose_one(choice: Choice, role: str, pool: list[Stack]) -> None:
    """Of repeats, the last that is whole: a scan is repeated because the first one failed."""
    best = _narrow(pool, (*_USABLE, lambda stack: role == "T1c" or _stated_role(stack) != "T1c", *_BETTER))
    if len({_protocol(stack) for stack in best}) > 1:
        raise choice.ambiguity([role], best)
    choice.stacks[role] = _narrow(best, [lambda stack: not stack.fault])[-1]
    choice.rivals += [stack for stack in pool if stack is not choice.stacks[role]]


def _protocol(stack: Stack) -> tuple[object, ...]:
    made = stack.acquisition
    return made.repetition, made.echo, made.inversion, stack.shape[:2], stack.plane, round(stack.step, 1)


def _narrow(pool: list[Stack], tests: Sequence[_Test]) -> list[Stack]:
    """Each test in turn drops those that fail it, unless all do."""
    for test in tests:
        pool = list(filter(test, pool)) or pool
    return pool


def _labelled(stacks: Sequence[Stack], label: str) -> Stack:
    if not (found := [stack for stack in stacks if stack.label == label]):
        raise StudyError(f"--series names series {label}, but it has {_list(stacks)}")
    return max(found, key=lambda stack: len(stack.frames))


def _list(stacks: Sequence[Stack]) -> str:
    """Localisers may be many, and are the first to be left out."""
    shown = stacks if len(stacks) <= _LISTED else _narrow(list(stacks), [lambda stack: stack.step])
    return ", ".join(map(str, shown)) or "no series of slices"
