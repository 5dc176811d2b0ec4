"""The symbols that a step is about. The model decides between close candidates."""

from collections.abc import Sequence

from deskmate.agent.pipeline.plan import Step, StepError
from deskmate.agent.pipeline.prompts import choose_option, choose_options
from deskmate.agent.pipeline.regions import rank_rows
from deskmate.syntax.languages import get_file_role
from deskmate.syntax.source_file import SourceLocation

_RIVAL_SCORE = 0.8  # a search result with this share of the best score is offered to the model too


async def choose_target(step: Step) -> SourceLocation:
    localization = step.localization
    explicit = [each for each in localization.named if each.name in localization.code_names]
    if localization.selection and not explicit:
        return localization.selection
    matches = {
        location: score
        for location, score in localization.matches.items()
        if location.source.path in localization.named_paths or get_file_role(location.source.path) == "source"
    }
    threshold = _RIVAL_SCORE * max(matches.values(), default=0)
    rivals = [location for location, score in matches.items() if score >= threshold]
    rivals = [*rivals[:1], *(each for each in rivals[1:] if each.name)][:3]
    if rivals and rivals[0] in localization.named:
        rivals = [each for each in rivals if each in localization.named]
    rivals += [each for each in localization.named if each.is_function][:2]
    if step.recent and not localization.named and not localization.named_paths:
        rivals.insert(0, step.recent)
    rivals = _remove_containers(explicit or rivals)
    if not rivals:
        whole = [
            each for each in localization.sources if each.path in localization.named_paths and each.lines
        ]
        if not whole:
            raise StepError("I could not find the code that you mean. Name its file or function.")
        return whole[0].get_range(range(len(whole[0].lines)))
    return await _choose_location(step, rivals)


async def choose_targets(step: Step) -> list[SourceLocation]:
    """The symbols that an edit changes: several where the request names several functions."""
    named = step.localization.named
    classes = [each for each in named if each.symbol.kind == "class" and f"{each.name}." not in step.request]
    constructors = [member for each in classes for member in each.iterate_members() if member.is_constructor]
    functions = [each for each in named if each.is_function]
    by_name = {each.qualified_name: each for each in [*functions[:5], *constructors]}
    if len(by_name) > 1:
        question = f"Request: {step.request}\nWhich of {', '.join(by_name)} must be changed?"
        if names := await choose_options(step.turn, question, list(by_name)):
            return [by_name[name] for name in names]
    target = await choose_target(step)
    if target.symbol.kind == "class" and (members := [*target.iterate_members()]):
        rows = rank_rows(target.source, [row for each in members for row in each.rows], step.request)[:3]
        best = [member for row in rows for member in members if row in member.rows]
        target = await _choose_location(step, [*best, *(each for each in members if each.is_constructor)])
    return [target]


def _remove_containers(locations: Sequence[SourceLocation]) -> list[SourceLocation]:
    parents = {(each.source, each.symbol.parent) for each in locations}
    return [each for each in dict.fromkeys(locations) if (each.source, each.name) not in parents]


async def _choose_location(step: Step, locations: Sequence[SourceLocation]) -> SourceLocation:
    by_name: dict[str, SourceLocation] = {}
    for location in locations:
        by_name.setdefault(location.qualified_name or location.source.path, location)
    listing = ""
    for name, location in by_name.items():
        rows = rank_rows(location.source, location.rows, step.request)
        listing += f"{name}: {location.source.lines[rows[0]].strip()[:90]}\n"
    question = f"{listing}Request: {step.request}\nWhich one is meant?"
    return by_name.get(await choose_option(step.turn, question, [*by_name]) or "", locations[0])
