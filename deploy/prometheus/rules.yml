# The monitor decides which scoring rules fire, so their thresholds are in its config and not here.
groups:
  - name: raterwatch-scoring
    rules:
      # Every worker exports the whole programme. One that none has exported for a week is taken as retired.
      - record: raterwatch:last_seen
        expr: |
          max by (programme) (timestamp(raterwatch_events_total))
          or last_over_time(raterwatch:last_seen[7d]) > time() - 7 * 86400
      - record: raterwatch:scorer_last_seen
        expr: |
          max by (programme) (timestamp(raterwatch_scorer_consumer_lag_records))
          or last_over_time(raterwatch:scorer_last_seen[7d]) > time() - 7 * 86400
      # While no worker answers, the last alerts are held: silence is not recovery.
      - record: raterwatch:alert
        expr: |
          max without (instance, job) (raterwatch_alert)
          or (raterwatch:alert and on (programme) raterwatch:last_seen unless on (programme) raterwatch_events_total)

      # From the catalogue of rules, by generate.py. Edit those, and not this.
      - alert: RaterDrift
        expr: raterwatch:alert{rule="rater_drift"}
        for: 10s
        labels: {severity: page}
        annotations:
          summary: "Rater {{ $labels.rater }} has drifted from their peers, or stands far from them"
          description: &description >-
            {{ $of := printf "{programme=%q,rule=%q,rater=%q,administration=%q,item=%q,dimension=%q,group=%q}"
            $labels.programme $labels.rule $labels.rater $labels.administration $labels.item $labels.dimension $labels.group -}}
            {{ printf "%.2f" $value }}{{ with $labels.direction }} ({{ . }}){{ end }}
            {{- with print "raterwatch_alert_since_timestamp_seconds" $of | query }}, since {{ first . | value | humanizeTimestamp }}{{ end }}
            {{- with print "raterwatch_alert_n" $of | query }}, n = {{ first . | value | printf "%.0f" }}. Likely cause: {{ first . | label "cause" }}{{ end }}.
          next_step: &next_step >-
            {{ with printf "raterwatch_alert_n{programme=%q,rule=%q,rater=%q,administration=%q,item=%q,dimension=%q,group=%q}"
            $labels.programme $labels.rule $labels.rater $labels.administration $labels.item $labels.dimension $labels.group
            | query }}{{ first . | label "next_step" }}{{ end }}
          console_url: &console_url >-
            {{ $externalLabels.console }}/
            {{- if $labels.rater }}rater?rater={{ urlquery $labels.rater }}
            {{- else if $labels.item }}item?item={{ urlquery $labels.item }}
            {{- else if $labels.group }}group?dimension={{ urlquery $labels.dimension }}&group={{ urlquery $labels.group }}
            {{- else if $labels.administration }}administration?administration={{ urlquery $labels.administration }}{{ end }}
          runbook_url: "{{ $externalLabels.runbook }}#raterdrift"

      - alert: EngineShift
        expr: raterwatch:alert{rule="engine_shift"}
        for: 10s
        labels: {severity: page}
        annotations:
          summary: "Raters as a whole have moved against the engine on {{ with $labels.item }}item {{ . }}{{ else }}all items{{ end }}"
          description: *description
          next_step: *next_step
          console_url: *console_url
          runbook_url: "{{ $externalLabels.runbook }}#engineshift"

      - alert: EngineScale
        expr: raterwatch:alert{rule="engine_scale"}
        for: 10s
        labels: {severity: page}
        annotations:
          summary: "The engine seems to use another scale on administration {{ $labels.administration }}{{ with $labels.item }}, item {{ . }}{{ end }}"
          description: *description
          next_step: *next_step
          console_url: *console_url
          runbook_url: "{{ $externalLabels.runbook }}#enginescale"

      - alert: RaterBias
        expr: raterwatch:alert{rule="rater_bias"}
        for: 15s
        labels: {severity: warning}
        annotations:
          summary: "Rater {{ $labels.rater }} is apart from the engine on their latest reads"
          description: *description
          next_step: *next_step
          console_url: *console_url
          runbook_url: "{{ $externalLabels.runbook }}#raterbias"

      - alert: RaterItemBias
        expr: raterwatch:alert{rule="rater_item_bias"}
        for: 15s
        labels: {severity: warning}
        annotations:
          summary: "Rater {{ $labels.rater }} is apart from the engine on item {{ $labels.item }}"
          description: *description
          next_step: *next_step
          console_url: *console_url
          runbook_url: "{{ $externalLabels.runbook }}#rateritembias"

      - alert: RaterCoreadBias
        expr: raterwatch:alert{rule="rater_coread_bias"}
        for: 15s
        labels: {severity: warning}
        annotations:
          summary: "Rater {{ $labels.rater }} is apart from their co-readers on {{ with $labels.item }}item {{ . }}{{ else }}all items{{ end }}"
          description: *description
          next_step: *next_step
          console_url: *console_url
          runbook_url: "{{ $externalLabels.runbook }}#ratercoreadbias"

      - alert: RatersDiffer
        expr: raterwatch:alert{rule="raters_differ"}
        for: 15s
        labels: {severity: warning}
        annotations:
          summary: "Rater {{ $labels.rater }} differs from the colleague whom they read with, and either may be off"
          description: *description
          next_step: *next_step
          console_url: *console_url
          runbook_url: "{{ $externalLabels.runbook }}#ratersdiffer"

      - alert: RaterErratic
        expr: raterwatch:alert{rule="rater_erratic"}
        for: 15s
        labels: {severity: warning}
        annotations:
          summary: "Rater {{ $labels.rater }} scatters far more than their peers"
          description: *description
          next_step: *next_step
          console_url: *console_url
          runbook_url: "{{ $externalLabels.runbook }}#ratererratic"

      - alert: RaterCentral
        expr: raterwatch:alert{rule="rater_central"}
        for: 15s
        labels: {severity: warning}
        annotations:
          summary: "Rater {{ $labels.rater }} clings to the middle of the scale"
          description: *description
          next_step: *next_step
          console_url: *console_url
          runbook_url: "{{ $externalLabels.runbook }}#ratercentral"

      - alert: RaterFast
        expr: raterwatch:alert{rule="rater_fast"}
        for: 15s
        labels: {severity: warning}
        annotations:
          summary: "Rater {{ $labels.rater }} reads far faster than their peers"
          description: *description
          next_step: *next_step
          console_url: *console_url
          runbook_url: "{{ $externalLabels.runbook }}#raterfast"

      - alert: RaterAccuracy
        expr: raterwatch:alert{rule="rater_accuracy"}
        for: 15s
        labels: {severity: warning}
        annotations:
          summary: "Rater {{ $labels.rater }} often misses the true score of seeded responses"
          description: *description
          next_step: *next_step
          console_url: *console_url
          runbook_url: "{{ $externalLabels.runbook }}#rateraccuracy"

      - alert: RaterHalo
        expr: raterwatch:alert{rule="rater_halo"}
        for: 15s
        labels: {severity: warning}
        annotations:
          summary: "Rater {{ $labels.rater }} gives every trait of a response the same score"
          description: *description
          next_step: *next_step
          console_url: *console_url
          runbook_url: "{{ $externalLabels.runbook }}#raterhalo"

      - alert: ShewhartAdministration
        expr: raterwatch:alert{rule="shewhart_administration"}
        for: 15s
        labels: {severity: warning}
        annotations:
          summary: "Administration {{ $labels.administration }} is outside its Shewhart limits"
          description: *description
          next_step: *next_step
          console_url: *console_url
          runbook_url: "{{ $externalLabels.runbook }}#shewhartadministration"

      - alert: ShewhartGroup
        expr: raterwatch:alert{rule="shewhart_group"}
        for: 15s
        labels: {severity: warning}
        annotations:
          summary: "Group {{ $labels.dimension }} {{ $labels.group }} is outside its Shewhart limits"
          description: *description
          next_step: *next_step
          console_url: *console_url
          runbook_url: "{{ $externalLabels.runbook }}#shewhartgroup"

      - alert: MeanDifference
        expr: raterwatch:alert{rule="mean_diff"}
        for: 15s
        labels: {severity: warning}
        annotations:
          summary: "Humans and the engine differ in mean on administration {{ $labels.administration }}{{ with $labels.item }}, item {{ . }}{{ end }}"
          description: *description
          next_step: *next_step
          console_url: *console_url
          runbook_url: "{{ $externalLabels.runbook }}#meandifference"

      - alert: StandardizedMeanDifference
        expr: raterwatch:alert{rule="smd"}
        for: 15s
        labels: {severity: warning}
        annotations:
          summary: "Humans and the engine differ in standardized mean on administration {{ $labels.administration }}{{ with $labels.item }}, item {{ . }}{{ end }}"
          description: *description
          next_step: *next_step
          console_url: *console_url
          runbook_url: "{{ $externalLabels.runbook }}#standardizedmeandifference"

      - alert: LowKappa
        expr: raterwatch:alert{rule="qwk"}
        for: 15s
        labels: {severity: warning}
        annotations:
          summary: "Humans and the engine agree too little on administration {{ $labels.administration }}{{ with $labels.item }}, item {{ . }}{{ end }}"
          description: *description
          next_step: *next_step
          console_url: *console_url
          runbook_url: "{{ $externalLabels.runbook }}#lowkappa"

      - alert: LowCorrelation
        expr: raterwatch:alert{rule="correlation"}
        for: 15s
        labels: {severity: warning}
        annotations:
          summary: "Humans and the engine correlate too little on administration {{ $labels.administration }}{{ with $labels.item }}, item {{ . }}{{ end }}"
          description: *description
          next_step: *next_step
          console_url: *console_url
          runbook_url: "{{ $externalLabels.runbook }}#lowcorrelation"

      - alert: FirstAndSecondRatersDiffer
        expr: raterwatch:alert{rule="h1_h2_smd"}
        for: 15s
        labels: {severity: warning}
        annotations:
          summary: "First and second raters differ on administration {{ $labels.administration }}{{ with $labels.item }}, item {{ . }}{{ end }}"
          description: *description
          next_step: *next_step
          console_url: *console_url
          runbook_url: "{{ $externalLabels.runbook }}#firstandsecondratersdiffer"

      - alert: LowHumanAgreement
        expr: raterwatch:alert{rule="h1_h2_qwk"}
        for: 15s
        labels: {severity: warning}
        annotations:
          summary: "Two humans agree too little on administration {{ $labels.administration }}{{ with $labels.item }}, item {{ . }}{{ end }}"
          description: *description
          next_step: *next_step
          console_url: *console_url
          runbook_url: "{{ $externalLabels.runbook }}#lowhumanagreement"
      # End of the catalogue.

  # None of these reads the age of the newest event: a night without scoring is not a fault.
  - name: raterwatch-feed
    rules:
      - alert: MonitorDown
        expr: |
          (raterwatch:last_seen unless on (programme) raterwatch_events_total)
          or (absent(up{job="raterwatch-monitor"} == 1) unless on () raterwatch:last_seen)
          # A worker that keeps crashing answers now and then.
          or (max(changes(up{job="raterwatch-monitor"}[10m])) >= 6 and max(avg_over_time(up{job="raterwatch-monitor"}[10m])) < 0.5)
        for: 1m
        labels: {severity: page, cause: feed}
        annotations:
          summary: "No monitor worker answers, so scoring is unwatched"
          next_step: Read the worker's last log line, and start it again.
          console_url: "{{ $externalLabels.console }}/feed"
          runbook_url: "{{ $externalLabels.runbook }}#monitordown"

      - alert: MonitorBlind
        expr: |
          min by (programme) (raterwatch_figures_age_seconds) > 60
          or (group by (programme) (raterwatch_events_total) unless on (programme) raterwatch_consumer_lag_records)
        for: 2m
        labels: {severity: page, cause: feed}
        annotations:
          summary: "The monitor cannot use Redis or Kafka, or a partition is stuck, so its figures are old"
          next_step: The worker's log names the cause. It resumes by itself once that is mended.
          console_url: "{{ $externalLabels.console }}/feed"
          runbook_url: "{{ $externalLabels.runbook }}#monitorblind"

      - alert: MonitorFallingBehind
        expr: |
          min by (programme) (raterwatch_consumer_lag_records) > 0
          and (
            min by (programme) (min_over_time(raterwatch_consumer_lag_records[1m]))
              > 10000 + min by (programme) (raterwatch_consumer_lag_records offset 5m)
            or max by (programme) (changes(raterwatch_events_total[5m])) == 0
          )
        for: 10m
        labels: {severity: page, cause: feed}
        annotations:
          summary: "{{ $value }} score events are waiting, and the monitor is not catching up"
          next_step: Look for a full Redis or a starved worker; add a worker if both are well.
          console_url: "{{ $externalLabels.console }}/feed"
          runbook_url: "{{ $externalLabels.runbook }}#monitorfallingbehind"

      - alert: EngineScoresMissing
        expr: |
          max by (programme) (delta(raterwatch_unpaired_responses{missing="machine"}[30m])) > 50
          and max by (programme) (delta(raterwatch_paired_responses[30m])) <= 0
          and max by (programme) (raterwatch_engine_counts) # a programme may have no engine
        for: 30m
        labels: {severity: page, cause: feed}
        annotations:
          summary: "Human scores arrive, but no engine scores pair with them"
          next_step: Check the engine's producer, and that both sides spell the ids alike.
          console_url: "{{ $externalLabels.console }}/feed"
          runbook_url: "{{ $externalLabels.runbook }}#enginescoresmissing"

      - alert: HumanScoresMissing
        expr: |
          max by (programme) (delta(raterwatch_unpaired_responses{missing="human"}[1d])) > 50
          and max by (programme) (delta(raterwatch_paired_responses[1d])) <= 0
          and max by (programme) (raterwatch_paired_responses offset 1d)
        for: 1h
        labels: {severity: warning, cause: feed}
        annotations:
          summary: "Engine scores arrive, but for a day no human score has paired with one"
          next_step: If raters are at work, check the rating platform's producer.
          console_url: "{{ $externalLabels.console }}/feed"
          runbook_url: "{{ $externalLabels.runbook }}#humanscoresmissing"

      - alert: RejectsRising
        expr: |
          max by (programme) (increase(raterwatch_rejected_total[10m])) > 20
          and max by (programme) (rate(raterwatch_rejected_total[10m]) / rate(raterwatch_events_total[10m])) > 0.05
        for: 5m
        labels: {severity: page, cause: feed}
        annotations:
          summary: "The monitor is rejecting a large share of score events"
          next_step: Read the reasons in the rejected topic, mend the producer, and send the events again.
          console_url: "{{ $externalLabels.console }}/feed"
          runbook_url: "{{ $externalLabels.runbook }}#rejectsrising"

      - alert: ScorerDown
        expr: raterwatch:scorer_last_seen unless on (programme) raterwatch_scorer_consumer_lag_records
        for: 2m
        labels: {severity: page, cause: feed}
        annotations:
          summary: "No scorer is reading case records"
          next_step: Read the scorer's last log line, and start it again.
          console_url: "{{ $externalLabels.console }}/feed"
          runbook_url: "{{ $externalLabels.runbook }}#scorerdown"
