"""The figures that a reader should see first, as sentences for a terminal."""

from evenhand.core.schemas.figures import AttributeFigures, Figures


def describe_outcomes(figures: Figures) -> list[str]:
    """How two classes were told apart, and the rates that go by a positive or a favourable one."""
    rates = {
        f"selection rate for {figures.outcomes.selected}": figures.selection_rate,
        "false-positive rate": figures.false_positive_rate,
        "false-negative rate": figures.false_negative_rate,
    }
    known = ", ".join(f"{name} {rate.estimate:.1%}" for name, rate in rates.items() if rate)
    sentences = [str(figures.outcomes), known and f"{known[0].upper()}{known[1:]}."]
    return list(filter(None, sentences))


def describe_groups(figures: Figures) -> list[str]:
    """For each attribute, its best-proved gap in errors and its lowest impact ratio."""
    sentences = []
    for attribute, own in figures.attributes.items():
        if own.headline:
            sentences.append(f"By {attribute}, {own.headline}.")
        elif own.error_gap:
            sentences.append(f"By {attribute}, no gap in errors is proved.")
        if ratio := _lowest_ratio(own):
            sentences.append(f"By {attribute}, {ratio}.")
    if any(own.most_favoured for own in figures.attributes.values()) and not (
        figures.outcomes.favourable
    ):
        sentences.append("Impact ratios are not judged without --favourable CLASS.")
    return sentences


def _lowest_ratio(figures: AttributeFigures) -> str:
    if not (figures.least_favoured and figures.most_favoured):
        return ""
    least, most = figures.groups[figures.least_favoured], figures.groups[figures.most_favoured]
    ratio = least.impact_ratio
    assert least.selection_rate and most.selection_rate and ratio
    return (
        f"the selection rate is {least.selection_rate.estimate:.1%} for {figures.least_favoured}"
        f" and {most.selection_rate.estimate:.1%} for {figures.most_favoured}, an impact ratio of"
        f" {ratio.estimate:.2f} ({ratio.lower:.2f} to {ratio.upper:.2f})"
    )
