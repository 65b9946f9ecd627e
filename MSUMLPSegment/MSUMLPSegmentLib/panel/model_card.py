"""A model's card as the picker shows it."""

from html import escape

from slicer.i18n import tr as _

from msumlp.models.card import ModelCard


def card_html(card: ModelCard, full: bool) -> str:
    swatches = " &nbsp;".join(
        f'<span style="color:rgb{label.color}">&#9632;</span>&nbsp;{escape(label.name)}' for label in card.labels[:12]
    )
    score = _("Not scored")
    if card.scores:
        score = _("Dice {dice:.2f} on {cases} held-out cases").format(dice=card.scores.dice, cases=card.scores.cases)
    link = f'<a href="more">{_("Less") if full else _("More")}</a>'
    lines = [
        escape(card.about.purpose),
        swatches + " …" * (len(card.labels) > 12),
        f"{score} &middot; {escape(card.about.licence)} &middot; {link}",
    ]
    return "<br>".join(lines + [escape(line) for line in _details(card) if full and line])


def _details(card: ModelCard) -> list[str]:
    about, scores, lines = card.about, card.scores, []
    if scores:
        lines += [
            f"{x.name}: Dice {x.dice:.3f}, HD95 {x.hd95:.1f} {scores.distance_unit}"
            for x in scores.labels
            if x.dice and x.hd95 is not None
        ]
        lines.append(
            _("Worst cases: Dice {values}").format(values=", ".join(f"{dice:.2f}" for dice in scores.worst_dice))
        )
        error = _("Ejection fraction of the {name}: off by {points} points on average")
        lines += [error.format(name=name, points=points) for name, points in scores.ejection_fraction_error.items()]
        lines += scores.caveats
    if card.training:
        lines.append(_("Trained on {cases} cases for {minutes:g} minutes on {device}").format(**vars(card.training)))
    return [
        *lines,
        about.data,
        about.credit,
        about.never_seen and _("Never seen: {what}").format(what=about.never_seen),
    ]
