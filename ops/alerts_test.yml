# Run with: promtool test rules ops/alerts_test.yml
rule_files: [alerts.yml]
tests:
  - name: each problem fires its own alert, and no other
    interval: 1m
    input_series:
      - series: 'clawmanager_instance_problems{instance_id="1", code="runtime_down", severity="error"}'
        values: 1x30
      - series: 'clawmanager_instance_problems{instance_id="2", code="agent_offline", severity="error"}'
        values: 1x30
      - series: 'clawmanager_instance_problems{instance_id="3", code="config_file_broken", severity="error"}'
        values: 1x30
      - series: 'clawmanager_instance_problems{instance_id="4", code="channel_failed", severity="error"}'
        values: 1x30
      - series: 'clawmanager_instance_problems{instance_id="5", code="task_failed", severity="error"}'
        values: 1x30
      - series: 'clawmanager_instance_problems{instance_id="6", code="team_turn_stalled", severity="error"}'
        values: 1x30
      - series: 'clawmanager_instance_problems{instance_id="7", code="disk_full", severity="error"}'
        values: 1x30
      - series: 'clawmanager_instance_problems{instance_id="8", code="llm_failed", severity="error"}'
        values: 1x30
      - series: 'clawmanager_instance_problems{instance_id="9", code="task_failed", severity="warning"}'
        values: 1x30
      - {series: 'clawmanager_instance_info{instance_id="10", status="starting"}', values: 1x30}
      - {series: clawmanager_fleet_up, values: 1x30}
      - {series: clawmanager_fleet_last_success_timestamp_seconds, values: 0+60x30}
    promql_expr_test:
      - expr: &firing count by (alertname, instance_id) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="ClawManagerInstanceDown", instance_id="1"}', value: 1}
          - {labels: '{alertname="ClawManagerAgentSilent", instance_id="2"}', value: 1}
          - {labels: '{alertname="ClawManagerConfigBroken", instance_id="3"}', value: 1}
          - {labels: '{alertname="ClawManagerChannelDown", instance_id="4"}', value: 1}
          - {labels: '{alertname="ClawManagerTaskFailing", instance_id="5"}', value: 1}
          - {labels: '{alertname="ClawManagerTeamTurnStuck", instance_id="6"}', value: 1}
          - {labels: '{alertname="ClawManagerDiskFull", instance_id="7"}', value: 1}
          - {labels: '{alertname="ClawManagerOtherError", instance_id="8"}', value: 1}
          - {labels: '{alertname="ClawManagerInstanceStuckStarting", instance_id="10"}', value: 1}
  - name: a restart of five minutes wakes nobody
    interval: 1m
    input_series:
      - {series: clawmanager_fleet_up, values: 1 0x4 1x30}
      - {series: clawmanager_fleet_last_success_timestamp_seconds, values: 0x5 360+60x30}
      - {series: clawmanager_pod_online, values: 1 0x5 1x30}
      - {series: clawmanager_pod_waiting_starts, values: 0x5 90x3 0x30}
      - series: 'clawmanager_instance_problems{instance_id="1", code="agent_offline", severity="error"}'
        values: _x6 1x2 stale
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertstate="firing"}[30m])
        eval_time: 30m
        exp_samples: []
  - name: an alert outlasts such a restart, and a pod that has died is missed
    interval: 1m
    input_series:
      - {series: clawmanager_fleet_up, values: 1x15 0x4 1x10}
      - {series: clawmanager_fleet_last_success_timestamp_seconds, values: 0+60x30}
      - series: 'clawmanager_instance_problems{instance_id="1", code="disk_full", severity="error"}'
        values: 1x15 stale _x4 1x10
      - {series: 'clawmanager_pod_online{instance="a"}', values: 1x5 stale}
      - {series: 'up{instance="a"}', values: 1x5 0x25}
      - {series: 'up{instance="something else"}', values: 0x30}
    promql_expr_test:
      - expr: *firing
        eval_time: 23m
        exp_samples:
          - {labels: '{alertname="ClawManagerDiskFull", instance_id="1"}', value: 1}
          - {labels: '{alertname="ClawManagerPodOffline"}', value: 1}
  - name: a sick pod, and an exporter that has gone
    interval: 1m
    input_series:
      - {series: clawmanager_pod_online, values: 0x30}
      - {series: clawmanager_pod_confined, values: 0x30}
      - {series: clawmanager_pod_waiting_starts, values: 20x30}
    promql_expr_test:
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="ClawManagerFleetUnseen"}', value: 1}
          - {labels: '{alertname="ClawManagerPodOffline"}', value: 1}
          - {labels: '{alertname="ClawManagerPodNotConfined"}', value: 1}
          - {labels: '{alertname="ClawManagerPodStartsQueue"}', value: 1}
