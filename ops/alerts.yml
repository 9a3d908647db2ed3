# Prometheus alert rules. docs/operations.md has each one's remedy.
# The waits outlast a restart of ClawManager or of a pod, so that neither wakes anybody.
# `keep_firing_for` bridges the surveys that fail meanwhile. It needs Prometheus 2.42.
groups:
  - name: clawmanager-instances
    rules:
      - alert: ClawManagerInstanceDown
        expr: max by (instance_id, name) (clawmanager_instance_problems{code=~"runtime_down|instance_failed|runtime_crashing|runtime_stopped|runtime_unknown"})
        for: 10m
        keep_firing_for: 10m
        labels: {severity: critical}
        annotations:
          summary: "Instance {{ $labels.instance_id }} is down, or keeps crashing"
          description: "clawmanager-fleet show {{ $labels.instance_id }} has the cause and the remedy."
      - alert: ClawManagerAgentSilent
        expr: max by (instance_id, name) (clawmanager_instance_problems{code=~"agent_offline|report_stale|no_report|unreadable"})
        for: 10m
        keep_firing_for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Instance {{ $labels.instance_id }} does not report"
          description: "clawmanager-fleet show {{ $labels.instance_id }} has the cause and the remedy."
      - alert: ClawManagerConfigBroken
        expr: max by (instance_id, name) (clawmanager_instance_problems{code=~"config_file_broken|config_not_applied"})
        for: 10m
        keep_firing_for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Instance {{ $labels.instance_id }} has settings that cannot be applied"
          description: "clawmanager-fleet show {{ $labels.instance_id }} has the cause and the remedy."
      - alert: ClawManagerChannelDown
        expr: max by (instance_id, name) (clawmanager_instance_problems{code=~"channel_failed|messaging_down", severity="error"})
        for: 10m
        keep_firing_for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Instance {{ $labels.instance_id }} has a channel that does not work"
          description: "clawmanager-fleet show {{ $labels.instance_id }} has the cause and the remedy."
      - alert: ClawManagerTaskFailing
        expr: max by (instance_id, name) (clawmanager_instance_problems{code=~"task_failed", severity="error"})
        for: 10m
        keep_firing_for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Instance {{ $labels.instance_id }} has a task that fails"
          description: "clawmanager-fleet show {{ $labels.instance_id }} has the cause and the remedy."
      - alert: ClawManagerTeamTurnStuck
        expr: max by (instance_id, name) (clawmanager_instance_problems{code=~"team_turn_stalled|team_turn_timed_out"})
        for: 5m
        keep_firing_for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Instance {{ $labels.instance_id }} has a Team turn that hangs"
          description: "clawmanager-fleet show {{ $labels.instance_id }} has the cause and the remedy."
      - alert: ClawManagerDiskFull
        expr: max by (instance_id, name) (clawmanager_instance_problems{code=~"disk_full"})
        for: 10m
        keep_firing_for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Instance {{ $labels.instance_id }} is over its disk quota"
          description: "clawmanager-fleet show {{ $labels.instance_id }} has the cause and the remedy."
      - alert: ClawManagerOtherError
        expr: >-
          max by (instance_id, name, code) (clawmanager_instance_problems{severity="error",
          code!~"runtime_down|instance_failed|runtime_crashing|runtime_stopped|runtime_unknown|agent_offline|report_stale|no_report|unreadable|config_file_broken|config_not_applied|channel_failed|messaging_down|task_failed|team_turn_stalled|team_turn_timed_out|disk_full"})
        for: 15m
        keep_firing_for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Instance {{ $labels.instance_id }} has the error {{ $labels.code }}"
          description: "clawmanager-fleet show {{ $labels.instance_id }} has the cause and the remedy."
      - alert: ClawManagerInstanceStuckStarting
        expr: max by (instance_id, name) (clawmanager_instance_info{status="starting"})
        for: 15m
        keep_firing_for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Instance {{ $labels.instance_id }} does not finish starting"
      - alert: ClawManagerFleetUnseen
        expr: >-
          absent(clawmanager_fleet_up == 1)
          or on () time() - max(clawmanager_fleet_last_success_timestamp_seconds) > 900
          or on () count(clawmanager_instance_problems{code="unreadable"}) > 5
          or on () max(count_over_time((clawmanager_fleet_up == 0)[1h:1m])) > 15
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: "Some or all instances cannot be read"
  - name: clawmanager-pods
    rules:
      - alert: ClawManagerPodOffline
        expr: >-
          max by (instance) (clawmanager_pod_online == 0
          or up == 0 and on (instance) present_over_time(clawmanager_pod_online[1d]))
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "The pod {{ $labels.instance }} is down, or ClawManager does not hear it"
      - alert: ClawManagerPodNotConfined
        expr: clawmanager_pod_confined == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The pod {{ $labels.instance }} cannot confine its tenants"
      - alert: ClawManagerPodStartsQueue
        expr: clawmanager_pod_waiting_starts > 5
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Starts queue for the CPU in the pod {{ $labels.instance }}"
