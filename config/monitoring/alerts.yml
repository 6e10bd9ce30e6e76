# Prometheus alert rules. They expect the daemons under a scrape job named "doorstep".
# docs/operating/runbook.md has the causes of each state, and the command that ends it.
groups:
  - name: doorstep
    rules:
      - alert: DoorstepDown
        expr: up{job="doorstep"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer"
          description: A refused credential stops a daemon for good. `doorstep status` says how it ended.

      # Under `doorstep run FOLDER`, the scrape succeeds while one of the connectors is down.
      - alert: DoorstepConnectorDown
        expr: doorstep_up == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.connector }} is down, or does not answer"
          description: "`doorstep status` says how it ended. Mend that, then send SIGHUP to `doorstep run FOLDER`."

      - alert: DoorstepOverdue
        expr: doorstep_overdue == 1
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.connector }}: {{ $labels.expect }} is overdue"
          description: Ask the sender. `doorstep trace` says whether a file has come.

      - alert: DoorstepMessageHeld
        expr: doorstep_held_age_seconds > 300
        labels: {severity: critical}
        annotations:
          summary: "A message has held {{ $labels.connector }} for {{ $value | humanizeDuration }}"
          description: "`doorstep status` names it and quotes the door. `doorstep park` sets it aside."

      - alert: DoorstepCannotDeliver
        expr: doorstep_state{state=~"door_unavailable|extract_unwritable|sink_unavailable|source_unavailable|state_unwritable|database_unavailable"} == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.connector }}: {{ $labels.state }}"
          description: It goes on by itself once the cause is mended. `doorstep status` names the cause.

      - alert: DoorstepBufferFilling
        expr: doorstep_sink_buffered_bytes / doorstep_sink_buffer_limit_bytes > 0.8
        labels: {severity: warning}
        annotations:
          summary: "The buffer of {{ $labels.sink }} in {{ $labels.connector }} is {{ $value | humanizePercentage }} full"
          description: Once it is full, the other sinks wait too. `doorstep status` says why this one is behind.

      - alert: DoorstepBacklogOld
        expr: doorstep_oldest_age_seconds > 3600
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The oldest message of {{ $labels.connector }} has waited {{ $value | humanizeDuration }}"
          description: If it is flowing, it needs a higher delivery.in_flight or a faster door.

      - alert: DoorstepMessagesParked
        expr: doorstep_parked_messages > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.connector }} has {{ $value }} parked"
          description: They wait for a person. See `doorstep parked list`.

      - alert: DoorstepFilesPassedOver
        expr: doorstep_passed_over_messages > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.connector }} is passing over {{ $value }} files"
          description: "`doorstep status` gives the reason for each."

      - alert: DoorstepLeftPaused
        expr: doorstep_state{state="paused"} == 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.connector }} has been paused for an hour"
          description: Run `doorstep resume`.

      - alert: DoorstepJournalDropping
        expr: increase(doorstep_journal_dropped_events_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "Events of {{ $labels.connector }} are not reaching the journal"
          description: Delivery is not affected. The log has the journal's answer, as journal_unavailable.
