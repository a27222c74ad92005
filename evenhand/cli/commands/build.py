"""The `evenhand build` command."""

import click


@click.command()
@click.argument("model", default="faces")
@click.option("--force", is_flag=True, help="Build a model that did not pass `gate`.")
def command(model: str, force: bool) -> None:
    """Build a bento of one exact model version, and print its tag.

    \b
    Examples:
      evenhand build pets:latest
      bentoml serve "$(evenhand build pets)"
      bentoml containerize "$(evenhand build faces)"
    """
    from evenhand.service.bento.build import build_bento
    from evenhand.service.model import store
    from evenhand.training.evaluation.verdict import load_verdict

    artefact = store.find(model)
    verdict = load_verdict(artefact)
    if verdict and not verdict.passed and not force:
        reasons = "".join(f"\n  {reason}" for reason in verdict.reasons)
        said = "refused" if verdict.outcome == "refused" else "was inconclusive about"
        raise click.ClickException(
            f"the gate {said} {artefact.manifest.tag}:{reasons}\nUse --force to build it anyway."
        )
    click.echo(build_bento(artefact))
