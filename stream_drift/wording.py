"""An alert as plain lines of text, the same in a terminal and in every receiver."""

from stream_drift.events import Alert, Contribution, Finding, Impact

_KINDS = {"data": "data drift", "concept": "concept drift", "pipeline": "pipeline problem"}


def title(alert: Alert) -> str:
    return f"{alert.monitor}: {_KINDS[alert.kind]}"


def details(alert: Alert) -> dict[str, list[str]]:
    """What the alert says beyond its summary, by heading."""
    sections = {
        "Findings": [finding.text for finding in alert.findings],
        "Impact": [_impact(alert.impact)] if alert.impact else [],
        "Where": [_contribution(part) for part in alert.where],
        "Next step": [alert.next_step] if alert.next_step else [],
        "Examples": [f"{at.topic} partition {at.partition} offset {at.offset}" for at in alert.examples],
        "Report": [alert.report_url] if alert.report_url else [],
        "Runbook": [alert.runbook] if alert.runbook else [],
    }
    return {heading: lines for heading, lines in sections.items() if lines}


def subject(part: Finding | Contribution) -> str:
    return " in ".join(filter(None, (part.feature, part.segment)))


def _impact(impact: Impact) -> str:
    basis = "measured on labels" if impact.basis == "labels" else "estimated without labels"
    text = f"{impact.metric} went from {impact.before:.4g} to {impact.after:.4g}, {basis}"
    if impact.from_inputs is not None and impact.from_concept is not None:
        text += f" ({impact.from_inputs:+.3g} from the inputs, {impact.from_concept:+.3g} from the concept)"
    return text if impact.harmful else f"{text}; no sign of harm to the model"


def _contribution(part: Contribution) -> str:
    return f"{subject(part)} accounts for {part.share:.0%} of the change"
