"""The warnings at the end of a fit that is too poor, or too good, to trust."""

from __future__ import annotations

from pgkeras.columns.spec import CLASSIFICATION
from pgkeras.db.session import Session
from pgkeras.spec.encoding import Encoding
from pgkeras.spec.messages.profiling import Profiled

_MOST_NAMED = 5


def warn_about_fit(session: Session, encoding: Encoding, found: Profiled, split: str) -> None:
    """Warn of a model no better than the baseline, and of target leakage. `split` names the evaluated rows."""
    target = encoding.targets[0]
    if found.guesses_as_well:
        guess = "the commonest class" if target.TASK == CLASSIFICATION else "the mean"
        session.warning(
            f"the model does not beat the baseline: on the {split} rows, it is not clearly better than "
            f'always answering {guess} of "{target.name}"'
        )
    if len(encoding.network_features) > 1:  # A lone feature is meant to tell the target.
        for number in [each for each in found.giveaways if not encoding.features[each].IS_GROUP_KEY][:_MOST_NAMED]:
            session.warning(
                f'column "{encoding.features[number].name}" all but gives the target "{target.name}" away; '
                "if it is not known at the time of a prediction, put it in exclude"
            )
