"""Write the catalogue's rules into the configs and the manual: python -m deploy.prometheus.generate"""

import re
from pathlib import Path

from streams.config import Config
from streams.figures.scopes import NAMES
from streams.rules.catalogue import RULES

ROOT = Path(__file__).parents[2]

_PHRASES = {name: f"{{{{ $labels.{name} }}}}" for name in ("rater", *NAMES)} | {
    "items": "{{ with $labels.item }}item {{ . }}{{ else }}all items{{ end }}",
    "scope": "administration {{ $labels.administration }}{{ with $labels.item }}, item {{ . }}{{ end }}",
}
_SHARED = {
    "description": """\
{{ $of := printf "{programme=%q,rule=%q,rater=%q,administration=%q,item=%q,dimension=%q,group=%q}"
$labels.programme $labels.rule $labels.rater $labels.administration $labels.item $labels.dimension $labels.group -}}
{{ printf "%.2f" $value }}{{ with $labels.direction }} ({{ . }}){{ end }}
{{- with print "raterwatch_alert_since_timestamp_seconds" $of | query }}, since \
{{ first . | value | humanizeTimestamp }}{{ end }}
{{- with print "raterwatch_alert_n" $of | query }}, n = {{ first . | value | printf "%.0f" }}. \
Likely cause: {{ first . | label "cause" }}{{ end }}.""",
    "next_step": """\
{{ with printf "raterwatch_alert_n{programme=%q,rule=%q,rater=%q,administration=%q,item=%q,dimension=%q,group=%q}"
$labels.programme $labels.rule $labels.rater $labels.administration $labels.item $labels.dimension $labels.group
| query }}{{ first . | label "next_step" }}{{ end }}""",
    "console_url": """\
{{ $externalLabels.console }}/
{{- if $labels.rater }}rater?rater={{ urlquery $labels.rater }}
{{- else if $labels.item }}item?item={{ urlquery $labels.item }}
{{- else if $labels.group }}group?dimension={{ urlquery $labels.dimension }}&group={{ urlquery $labels.group }}
{{- else if $labels.administration }}administration?administration={{ urlquery $labels.administration }}{{ end }}""",
}


def alerts() -> str:
    """The first alert spells out the annotations that all share, and the others refer to it."""
    lines = []
    for number, rule in enumerate(RULES.values()):
        lines += [
            f"      - alert: {rule.alert}",
            f'        expr: raterwatch:alert{{rule="{rule.name}"}}',
            f"        for: {10 if rule.severity == 'page' else 15}s",
            f"        labels: {{severity: {rule.severity}}}",
            "        annotations:",
            f'          summary: "{rule.summary.format(**_PHRASES)}"',
        ]
        for name, text in _SHARED.items():
            spelt = [f"          {name}: &{name} >-", *(f"            {line}" for line in text.splitlines())]
            lines += [f"          {name}: *{name}"] if number else spelt
        lines += [f'          runbook_url: "{{{{ $externalLabels.runbook }}}}#{rule.alert.lower()}"', ""]
    return "\n".join(lines)


def inhibitions() -> str:
    """An alert on one item mutes the warnings on that item and those over all. One over all items mutes every one."""
    lines = []
    for rule in filter(lambda rule: rule.mutes, RULES.values()):
        muted = f"'alertname =~ \"{'|'.join(RULES[name].alert for name in rule.mutes)}\"'"
        for source, target, equal in (', item = ""', "", ""), ("", ', item = ""', ""), ("", "", ", item"):
            lines += [
                f"  - source_matchers: [alertname = {rule.alert}{source}]\n",
                f"    target_matchers: [{muted}{target}]\n",
                f"    equal: [programme{equal}]\n",
            ]
    return "".join(lines)


def table() -> str:
    rows = [
        f"| [`{rule.name}`](#{rule.alert.lower()}) | {rule.severity} | {' | '.join(rule.conditions(Config()))} |\n"
        for rule in RULES.values()
    ]
    return "\n| Rule | Severity | Fires when | Needs |\n|---|---|---|---|\n" + "".join(rows) + "\n"


def files() -> dict[Path, str]:
    """Each file, with the part between its two marks written anew."""
    between = re.compile(r"(From the catalogue of rules[^\n]*\n).*?([^\n]*End of the catalogue)", re.DOTALL)
    parts = {ROOT / "deploy/prometheus/rules.yml": alerts(), ROOT / "docs/alerts.md": table()}
    parts[ROOT / "deploy/alertmanager/alertmanager.yml"] = inhibitions()
    return {
        path: between.sub(r"\1" + part.replace("\\", r"\\") + r"\2", path.read_text()) for path, part in parts.items()
    }


if __name__ == "__main__":
    for path, text in files().items():
        path.write_text(text)
