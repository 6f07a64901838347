"""The page of a plan."""

from kilovar.planning.results import Plan, SeriesPlan
from kilovar.reports import wording
from kilovar.reports.attention import attention_block, pressing_first
from kilovar.reports.page import Block, Card, Page, Section, Summary, series_page
from kilovar.reports.plan_figures import duration_figure, fan_figure, months_figure, replay_figure
from kilovar.reports.plan_summary import (
    check_text,
    growth_text,
    main_periods,
    outlook_phrase,
    period_table,
    ranked_years,
    rate_text,
    rating_text,
    rows_of,
)

#: With these bounds a report stays small enough to mail.
_MAX_SECTIONS, _MAX_HOURLY_SECTIONS = 24, 3

_GLOSSARY = {
    "POE": "Probability of exceedance. A period's peak passes its POE10 one time in ten, its POE50 every "
    "other time, and its POE90 nine times in ten. Weather and the doubt about growth both count.",
    "In normal weather": "What a past year would have been in the median of the weather scenarios.",
    "Over rating": "The chance that any interval of the period passes the rating. Hours and energy over it "
    "are means over all scenarios, those without overload included.",
    "Part": "A period that the plan covers only in part. Its energy and peak are those of that part.",
}


def plan_page(plan: Plan, summary: Summary) -> Page:
    names = pressing_first(plan.overview, ranked_years(plan).index.tolist())
    return series_page(
        "Load plan",
        summary,
        "Each series at the end of the plan",
        names,
        lambda name: _section(plan, name, hourly=name in names[:_MAX_HOURLY_SECTIONS]),
        limit=_MAX_SECTIONS,
        glossary=_GLOSSARY,
        attention=attention_block(plan.overview, "Bad data, last year", "Checked energy: error"),
    )


def _section(plan: Plan, name: str, *, hourly: bool) -> Section:
    one, periods, months = plan.series[name], main_periods(plan, name), rows_of(plan.tables["months"], name)
    blocks = [
        Block("Peaks" if one.step else "Energy", growth_text(one), fan_figure(plan, name)),
        Block("In figures", table=period_table(one, periods)),
    ]
    if one.step:
        blocks.append(Block("Energy", figure=fan_figure(plan, name, of_energy=True)))
    if len(periods) < len(months):
        whole = months[~months["partial"]]
        blocks.append(Block("Month by month", figure=months_figure(one, whole, of_energy=not one.step)))
    if one.step:
        blocks.append(Block("Load-duration curve", "Of the median scenario.", duration_figure(one)))
    return Section(
        name, outlook_phrase(plan, name), _cards(plan, name), [*blocks, *_check(one, hourly=hourly)]
    )


def _cards(plan: Plan, name: str) -> list[Card]:
    one, cards = plan.series[name], []
    if one.ratings:
        rating = f"rating {rating_text(one)}"
        cards += [
            Card(f"First {level} peak over rating", year or "None", rating, year is not None)
            for level, year in (("POE10", one.first_poe10), ("POE50", one.first_poe50))
        ]
    periods = main_periods(plan, name)
    first = periods.sort_values("partial", kind="stable").iloc[0]
    if one.step:
        detail = f"POE50: {wording.amount(first['peak_poe50'], one.unit)}"
        cards.append(
            Card(f"POE10 peak, {first['period']}", wording.amount(first["peak_poe10"], one.unit), detail)
        )
        cards.append(Card("Peak growth", rate_text(one.growth.peak), "a year"))
    else:
        cards.append(Card(f"Energy, {first['period']}", wording.amount(first["energy_q50"], one.energy_unit)))
    return [*cards, Card("Energy growth", rate_text(one.growth.energy), "a year")]


def _check(one: SeriesPlan, *, hourly: bool) -> list[Block]:
    title = "How an earlier plan would have done"
    if one.replayed == "children":
        return []
    if (check := one.check) is None:
        return [Block(title, "The history is too short to hold any of it back.")]
    text = f"{check_text(one, check)} That plan saw only the earlier readings, and estimated its own growth."
    blocks = [Block(title, text, months_figure(one, check.months, of_energy=not one.step))]
    if one.step:
        blocks.append(Block("Its energy", figure=months_figure(one, check.months, of_energy=True)))
    if check.replay is not None and check.wape is not None:
        text = "The same plan, given the weather that came." + " Choose a month." * hourly
        blocks.append(
            Block("Actual and predicted load", text, replay_figure(one, check.replay, by_month=hourly))
        )
    return blocks
