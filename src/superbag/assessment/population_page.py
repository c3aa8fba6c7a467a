"""What ``populations`` says in a terminal, and shows on its page."""

from __future__ import annotations

import io
from collections.abc import Iterator, Mapping
from datetime import datetime
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

from superbag.assessment.explanation import place_text
from superbag.assessment.explanation_page import crop_of
from superbag.assessment.population_counts import first_counted
from superbag.assessment.population_survey import DIFFERS, FOLLOWS, Survey
from superbag.assessment.population_tests import LEVEL, N_ARRANGEMENTS
from superbag.core.bags import Array
from superbag.core.files import FilePath
from superbag.experiment.provenance import shown_path
from superbag.features.text import cut_passages
from superbag.report import population_figures
from superbag.report.canvas import plotted
from superbag.report.document import Cell, Figure, Section, Table
from superbag.report.titles import shortened
from superbag.tasks.classification import Binary, Multiclass
from superbag.tasks.survival import Survival

_SIZE_LEVEL = 0.01  # it is one more test beside the populations', and should add few false alarms
_MOST_SIZE_FINDINGS = 3
_MOST_CLASSES = 8  # in one plot; of more, a class is shown against all the others
_N_EXAMPLES = 5
_MAJORITY = 0.5
_MOST_KINDS_IN_A_TERMINAL = 10
_TONES = {DIFFERS: "good", FOLLOWS: "alert"}


def brief(survey: Survey) -> list[Section]:
    """For the terminal."""
    lines = [_opening(survey)]
    for row in _first_rows(survey.population_table(), "population"):
        lines += [f"{row['population']}. {_described(row)}", f"   {_compared(survey, row)}"]
    sections = [Section("", lines, [], conclusion=list(_remarks(survey)))]
    if kinds := _first_rows(survey.annotation_table(), "annotation"):
        shown = kinds[:_MOST_KINDS_IN_A_TERMINAL]
        notes = [f"and {len(kinds) - len(shown):,} more"] if len(shown) < len(kinds) else []
        sections.append(Section("", [], [_annotation_table(survey, shown)._replace(notes=notes)]))
    return sections


def sections(survey: Survey, files: Mapping[str, FilePath | None]) -> list[Section]:
    """``files`` are what the page names, such as the model's and the labels'."""
    rows = _first_rows(survey.population_table(), "population")
    blocks: list[Table | Figure] = []
    if rows:
        blocks += [
            _population_table(survey, rows),
            population_figures.heat_map(survey.profiles, survey.feature_names),
        ]
    conclusion = [_opening(survey), *_remarks(survey)]
    found = [Section("Findings", [], blocks, conclusion=conclusion, cautions=survey.notes)]
    found += [_population_section(survey, row) for row in rows]
    if kinds := _first_rows(survey.annotation_table(), "annotation"):
        found.append(Section("By annotation", [], [_annotation_table(survey, kinds)]))
    facts = [(role, shown_path(file)) for role, file in files.items() if file]
    facts.append(("date", datetime.now().astimezone().strftime("%Y-%m-%d %H:%M %Z")))
    return [*found, Section("How it was tested", list(_method(survey)), [], facts=facts)]


def _first_rows(table: pd.DataFrame, key: str) -> list[dict[str, Any]]:
    """Of a population's or an annotation's rows, the first is for the target that it goes with most."""
    return table.drop_duplicates(key).to_dict("records")


# Sentences


def _opening(survey: Survey) -> str:
    n_bags, n_found = len(survey.bag_sizes), len(survey.members)
    cohort = f"{n_bags:,} bags"
    if not survey.groups.are_single_bags:
        cohort += f" in {survey.groups.count:,} group{'s' if survey.groups.count > 1 else ''}"
    if n_found == 0:
        return f"Nothing was found: no population's share differs beyond chance in these {cohort}."
    how = "differ" if n_found > 1 else "differs"
    return f"{n_found} population{'s' if n_found > 1 else ''} {how} in share across {cohort}."


def _remarks(survey: Survey) -> Iterator[str]:
    found = survey.found
    if found.effects.least_p_value > LEVEL:
        unit = "bags" if survey.groups.are_single_bags else "groups"
        yield (
            f"The {unit} are too few, or too alike, to find anything: even the clearest difference would "
            f"have p = {found.effects.least_p_value:.2g}."
        )
    elif not found.findings:
        yield f"The strongest candidate has a corrected p of {found.effects.p_values.min():.2g}."
    if found.follower is not None:
        yield _on_followers(survey, survey.described(*found.follower))
    if found.is_cut_short:
        yield "More populations differ. These hold most of the change."
    p_values, strengths = survey.sizes.p_values[:, 0], np.abs(survey.sizes.statistics[:, 0])
    strongest = [k for k in np.argsort(-strengths, kind="stable") if p_values[k] <= _SIZE_LEVEL]
    for k in strongest[:_MOST_SIZE_FINDINGS]:
        own, others = (survey.mean_in(survey.bag_sizes, side) for side in survey.contrasts.sides(k))
        where, elsewhere = _sides(survey, survey.contrasts.names[k])
        yield (
            f"Bag size goes with the label: on average {own:,.1f} instances {where} against {others:,.1f} "
            f"{elsewhere} (p = {p_values[k]:.2g}). A model can decide by size alone. Shares were tested at "
            "matched sizes."
        )


def _on_followers(survey: Survey, row: Mapping[str, Any]) -> str:
    remark = (
        "Other shares differ too, but not once the listed populations are set aside. They may only follow "
        "from those, and are not listed."
    )
    if min(row["share"], row["share_in_others"]) > _MAJORITY:  # it is merely all the rest
        return remark
    return f"{remark} One of them has {_shares(survey, row)}. {_described(row)}."


def _described(row: Mapping[str, Any]) -> str:
    parts = [f"{word} in {row[f'{word}_in']}" for word in ("high", "low") if row[f"{word}_in"]]
    text = "; ".join(parts) or "no single feature marks it"
    text = text[0].upper() + text[1:]
    return f"{text} (annotated as {row['consists_of']})" if row["consists_of"] else text


def _sides(survey: Survey, target: str) -> tuple[str, str]:
    """Where ``share`` and ``share_in_others`` were taken."""
    if isinstance(survey.model.task_, Survival):
        return "where the outcome is worse", "where it is better"
    if not survey.contrasts.are_classes:
        return f"where {_called(survey, target)} is high", "where it is low"
    if isinstance(task := survey.model.task_, Binary):
        other = task.names[1 - task.names.index(target)]
        return f"in {_called(survey, target)}", f"in {_called(survey, other)}"
    return f"in {_called(survey, target)}", "in the other bags"


def _called(survey: Survey, name: str) -> str:
    """A bare number would not read as a name."""
    if not name.lstrip("-").isdecimal():
        return name
    if survey.contrasts.are_classes:
        return f"class {name}"
    return "the target" if len(survey.model.task_.names) == 1 else f"target {name}"


def _shares(survey: Survey, row: Mapping[str, Any]) -> str:
    where, elsewhere = _sides(survey, row["target"])
    return f"{_percent(row['share'])} {where} against {_percent(row['share_in_others'])} {elsewhere}"


def _compared(survey: Survey, row: Mapping[str, Any]) -> str:
    effect = f"{_effect_title(survey)} {_effect(row)}"
    return f"{_shares(survey, row)}; {effect}, corrected p = {row['p_value']:.2g}"


def _effect_title(survey: Survey) -> str:
    return "odds ratio" if survey.contrasts.are_classes else "odds ratio per SD"


def _effect(row: Mapping[str, Any]) -> str:
    return f"{row['odds_ratio']:.3g} ({row['low']:.3g} to {row['high']:.3g})"


def _percent(share: float) -> str:
    return f"{share:.2%}" if 0 < share < 0.01 else f"{share:.1%}"


def _method(survey: Survey) -> Iterator[str]:
    census, unit = survey.census, "bags" if survey.groups.are_single_bags else "whole groups"
    n_candidates, n_centres = census.centres.members.shape
    yield (
        f"The instances were clustered around {n_centres:,} centres. Single centres and unions of similar "
        f"ones make {n_candidates:,} candidate populations. No label had a part in that, so the test holds "
        f"on new bags and on training bags alike. The model knows {census.is_seen.sum():,} of these "
        f"{len(census.is_seen):,} bags from its training."
    )
    yield (
        f"Each candidate's log odds, its share against the rest of its bag, were regressed on the label. The "
        f"labels were then permuted {N_ARRANGEMENTS - 1:,} times among {unit}, and each time the strongest "
        "of all candidates was chosen anew (Westfall and Young's max-T test). A corrected p-value is how "
        f"often that was as strong as the finding, and cannot be below {1 / N_ARRANGEMENTS:g}. In pure noise "
        f"the chance of any finding is {LEVEL:.0%}."
    )
    if isinstance(survey.model.task_, Survival):
        yield (
            "The label is the martingale residual: a bag's event, less the events that an average bag has in "
            "as long a follow-up. So this is the log-rank test for a trend. The odds ratio is that of the "
            "share, and no hazard ratio. The worse outcomes are the upper half of the residuals."
        )
    if survey.model.covariate_names_:
        yield "The tests take no account of the covariates."
    if not survey.groups.are_single_bags:
        yield (
            "Every group weighs the same. Where a group has bags of several labels, they are compared and "
            "permuted within it."
        )
    yield (
        "The strongest of many candidates tends to look stronger than it is, in its shares and its odds "
        f"ratio. The {1 - LEVEL:.0%} intervals allow for that: they hold for all candidates at once."
    )
    yield (
        "Of nested candidates that pass the test, the one that holds most of the change is taken. A further "
        "one must also differ once those already taken are set aside, and be no mere fringe of them. Where "
        "bag size goes with a label, larger bags are subsampled for the test until the sizes match. A share "
        "that goes with a label need not cause it, nor be what the model decides by."
    )


# Tables


def _comparison_columns(survey: Survey) -> list[str]:
    names = survey.contrasts.names
    if len(names) == 1:
        shares = [f"share {side}" for side in _sides(survey, names[0])]
    elif survey.contrasts.are_classes:
        shares = ["class", "share in it", "share in other bags"]
    else:
        shares = ["target", "share where it is high", "share where it is low"]
    return [*shares, f"{_effect_title(survey)} ({1 - LEVEL:.0%} interval)", "corrected p"]


def _comparison_cells(survey: Survey, row: Mapping[str, Any]) -> list[Cell]:
    texts = [_percent(row["share"]), _percent(row["share_in_others"]), _effect(row), f"{row['p_value']:.2g}"]
    return list(map(Cell, texts if len(survey.contrasts.names) == 1 else [row["target"], *texts]))


def _population_table(survey: Survey, rows: list[dict[str, Any]]) -> Table:
    cells = [
        [Cell(str(row["population"])), Cell(_described(row)), *_comparison_cells(survey, row)] for row in rows
    ]
    columns = ["", "population", *_comparison_columns(survey)]
    notes = ["No instance is in two of them."] if len(rows) > 1 else []
    return Table("The strongest first", columns, cells, notes, n_labels=2)


def _annotation_table(survey: Survey, rows: list[dict[str, Any]]) -> Table:
    columns = ["annotation", *_comparison_columns(survey), "verdict"]
    cells = []
    for row in rows:
        verdict = Cell(tag=row["verdict"], tone=_TONES.get(row["verdict"], ""))
        cells.append([Cell(row["annotation"]), *_comparison_cells(survey, row), verdict])
    notes = [
        f"The p-values are corrected over the {len(rows):,} kinds. A kind that {FOLLOWS} differs in the "
        "whole bag, but not once the stronger kinds are set aside."
    ]
    if hasattr(survey.model, "instance_scores"):
        columns.append("mean score")
        for own, row in zip(cells, rows, strict=True):
            own.append(Cell(f"{row['mean_score']:.3g}"))
        notes.append("The mean score is that of the model's instance scores, for the class or target.")
    return Table("Each annotated kind", columns, cells, notes)


# One population


def _population_section(survey: Survey, row: Mapping[str, Any]) -> Section:
    population = row["population"] - 1
    blocks = [_share_figure(survey, population), _examples(survey, population)]
    paragraphs = [f"{_described(row)}.", f"{_compared(survey, row)}."]
    return Section(f"Population {row['population']}", paragraphs, blocks)


def _share_figure(survey: Survey, population: int) -> Figure:
    contrasts, task, k = survey.contrasts, survey.model.task_, survey.found.findings[population].target
    shares, name = survey.shares[:, population], contrasts.names[k]
    if not contrasts.are_classes:
        values = task.as_numbers(survey.truth)[:, contrasts.columns[k]]
        title = "martingale residual" if isinstance(task, Survival) else _called(survey, name)
        return population_figures.shares_by_value(shares, values, title)
    if isinstance(task, Multiclass) and len(task.names) <= _MOST_CLASSES:
        classes = [(task.names[j], survey.truth[:, j]) for j in task.column_order if survey.truth[:, j].any()]
    else:
        classes = list(zip([name, "other bags"], contrasts.sides(k), strict=True))
    return population_figures.shares_by_class(
        [(title, shares[has], survey.mean_in(shares, has)) for title, has in classes]
    )


def _typical_instances(survey: Survey, population: int) -> Iterator[tuple[int, int]]:
    """In each of the bags that are richest in the population, the member nearest to its mean."""
    census, is_member, shares = survey.census, survey.members[population], survey.shares[:, population]
    richest, first = np.argsort(-shares, kind="stable")[:_N_EXAMPLES], first_counted(survey.data)
    for bag in richest[shares[richest] > 0].tolist():
        instances = next(survey.model.batches(survey.data.bags[bag : bag + 1])).instances[first:]
        gaps = np.linalg.norm(census.in_deviations(instances - census.mean_of(is_member)), axis=1)
        yield bag, first + int(np.where(is_member[census.centres.nearest(instances)], gaps, np.inf).argmin())


def _examples(survey: Survey, population: int) -> Table | Figure:
    """As pictures if there are any, and else as a list."""
    data, examples = survey.data, list(_typical_instances(survey, population))
    note = "From each of the bags that are richest in it, the instance nearest to its mean."
    pictures = [
        (f"{shortened(str(data.bag_ids[bag]), 18)}\n{crop.title}", Image.open(io.BytesIO(crop.content)))
        for bag, instance in examples
        if (crop := crop_of(data, bag, instance)) is not None
    ]
    if pictures:
        draw = partial(population_figures.draw_pictures, pictures)
        return plotted("examples.jpg", (1.3 * len(pictures), 1.8), draw, "Examples", note)

    bags, instances = (np.array(each) for each in zip(*examples, strict=True))
    rows: Array = data.bags.offsets[bags] + instances
    columns: dict[str, Any] = {"bag": data.bag_ids[bags], "instance": instances + 1}
    columns["population's share"] = list(map(_percent, survey.shares[bags, population]))
    if data.documents is not None:
        columns["passage"] = [cut_passages(data.documents[bag])[instance].text for bag, instance in examples]
    elif data.instance_names is not None:
        columns["name"] = data.instance_names[rows]
    if data.coordinates is not None:
        columns["place"] = list(map(place_text, data.coordinates[rows]))
        if columns["place"] == list(columns.get("name", [])):  # a tile is named by its place
            del columns["name"]
    if data.annotations is not None:
        columns["annotation"] = data.annotations[rows]
    cells = [
        [Cell(str(values[place]), is_prose=title == "passage") for title, values in columns.items()]
        for place in range(len(examples))
    ]
    return Table("Examples", list(columns), cells, [note])
