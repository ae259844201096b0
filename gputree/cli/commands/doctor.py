"""``gputree doctor``"""

from dataclasses import asdict
from typing import TYPE_CHECKING

import typer

from gputree.cli._flags import Json
from gputree.cli._terminal import say, say_json, say_table

if TYPE_CHECKING:
    from gputree.cli._checkup import Checkup


def doctor(as_json: Json = False) -> None:
    """Name the devices, train on each, and compare the models.

    Fails if a device cannot train, or gives another model than the CPU. Having no GPU is fine.

    \b
    Example:
      gputree doctor
    """
    from gputree.cli._checkup import check_up

    checkup = check_up()
    if as_json:
        say_json(asdict(checkup))
    else:
        _say(checkup)
    if not checkup.ok:
        raise typer.Exit(1)


def _say(checkup: "Checkup") -> None:
    say_table(checkup.versions.items())
    for trial in checkup.devices:
        say(f"\n{trial.device} ({trial.name})")
        say_table((f"  {family}", digest) for family, digest in trial.fingerprints.items())
        if trial.error is not None:
            say(f"  failed: {trial.error}")
    say()
    if checkup.cuda_problem is not None:
        say(f"No GPU is usable: {checkup.cuda_problem}")
    if any(trial.error for trial in checkup.devices):
        say("A device failed to train.")
    elif not checkup.ok:
        say("The fingerprints differ. That is a bug: use --device cpu, and report this output.")
    elif len(checkup.devices) > 1:
        say("Every device gave the same models.")
    else:
        say("Training on the CPU works.")
