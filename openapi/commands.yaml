openapi: 3.0.3
info:
  title: ClawManager commands
  version: v1
  description: |
    The payload and the result of each `command_type` that `nextCommand` of `agent.yaml` delivers.
    `x-commands` names their schemas, with an example of each.

    A result belongs to a command that succeeded. The server stores it for people to read, and
    checks nothing. One that failed needs only `error_message`. Treat `""` in a payload as absent,
    and expect more keys: `SkillPayload` in `agent.yaml` has other agents' spellings.
paths: {}
x-commands:
  health_check:
    description: Check the runtime now.
    payload: &nothing {$ref: "#/components/schemas/NoPayload"}
    result: {$ref: "#/components/schemas/HealthResult"}
    example: {payload: {}, result: {status: running, health: {agent: ok}}}
    x-rules:
      - level: required
        cases: [commands/health_check]
        rule: Start the command, send a state report, and only then finish with its `health`.
  collect_system_info:
    description: Take a sample of the metrics now.
    payload: *nothing
    result: {$ref: "#/components/schemas/SystemInfoResult"}
    example: {payload: {}, result: {system_info: {sampled_at: "2026-04-27T14:30:00Z"}}}
    x-rules:
      - level: required
        cases: [commands/collect_system_info]
        rule: Start the command, send a state report, and only then finish with its `system_info`.
  sync_skill_inventory:
    description: Issued only by later servers, which also finish it when an inventory arrives.
    payload: *nothing
    result: &inventory {$ref: "#/components/schemas/InventoryResult"}
    example: &scanned {payload: {}, result: {mode: full, skill_count: 8}}
    x-rules:
      - level: required
        cases: [commands/sync_skill_inventory, commands/refresh_skill_inventory]
        rule: Scan the skills root anew, and send a `full` inventory even if nothing has changed.
  refresh_skill_inventory:
    description: Not issued yet. It means `sync_skill_inventory`.
    payload: *nothing
    result: *inventory
    example: *scanned
  install_skill:
    description: A user has attached a skill from the library.
    payload: &install {$ref: "agent.yaml#/components/schemas/InstallPayload"}
    result: &installed {$ref: "#/components/schemas/InstallResult"}
    example: &installation
      payload:
        skill_id: skill_1
        skill_version: ver_1
        target_name: weather-tool
        content_md5: acc339670d9368f75effc0c15e5a42f6
      result:
        status: installed
        install_path: /config/.hermes/skills/weather-tool
        skill_id: skill_1
        skill_version: ver_1
        content_md5: acc339670d9368f75effc0c15e5a42f6
    x-rules:
      - level: required
        cases: [install/new]
        rule: |
          Call `downloadSkill`, and put the content of the zip's top folder in
          `<skills root>/<target_name>`. Then send an `incremental` inventory that lists it with the
          source `injected_by_clawmanager` and the payload's `skill_id`, and finish. If the user's
          own folder was there, keep it outside the root, and give `backup_path`.
      - level: required
        cases: [bad-packages/target-name, bad-packages/wrong-hash]
        rule: |
          Fail if `target_name` is not one plain folder name, or if the unpacked files' hash is not
          `content_md5`. Unpack outside the root first: a failure leaves the old version intact.
  update_skill:
    description: Not issued yet. It means `install_skill`.
    payload: *install
    result: *installed
    example: *installation
    x-rules:
      - level: recommended
        cases: [install/update]
        rule: Replace the folder whole, so that no file of the old version stays.
  collect_skill_package:
    description: An inventory had a hash for which the server holds no package.
    payload: {$ref: "agent.yaml#/components/schemas/CollectPayload"}
    result: {$ref: "#/components/schemas/CollectResult"}
    example:
      payload:
        skill_id: skill_2
        skill_version: ""
        identifier: notes
        content_md5: 2bab3f6286497fadccfe1912284dbd47
        source: discovered_in_instance
      result:
        status: uploaded
        identifier: notes
        content_md5: 2bab3f6286497fadccfe1912284dbd47
        archive_bytes: 214
    x-rules:
      - level: required
        cases: [packages/plain]
        rule: Find the skill by `content_md5`, send it with `uploadSkill`, and then finish.
      - level: recommended
        cases: [library/edited-copy, library/old-copy]
        rule: |
          Never upload a library skill's edited or older copy under its own id or name. It would
          become the library's current version.
  uninstall_skill:
    description: A user has detached a skill.
    payload: &removal {$ref: "agent.yaml#/components/schemas/RemovalPayload"}
    result: &removed {$ref: "#/components/schemas/RemovalResult"}
    example: &taken
      payload: {target_name: notes, skill_id: 2}
      result: {status: removed, install_path: /config/.hermes/skills/notes}
    x-rules:
      - level: recommended
        cases: [removal/*]
        rule: |
          Take that skill, and no other, out of the skills root. The four commands below do the
          same, and `disable_skill` and `quarantine_skill` keep its files elsewhere.
  remove_skill:
    description: Not issued yet. It means `uninstall_skill`.
    payload: *removal
    result: *removed
    example: *taken
  disable_skill:
    description: Not issued yet.
    payload: *removal
    result: *removed
    example: {payload: {target_name: notes}, result: {status: disabled}}
  quarantine_skill:
    description: Not issued yet.
    payload: *removal
    result: *removed
    example: {payload: {target_name: notes}, result: {status: quarantined}}
  handle_skill_risk:
    description: Not issued yet. `action` says what to do.
    payload: {$ref: "agent.yaml#/components/schemas/RiskPayload"}
    result: {$ref: "#/components/schemas/RiskResult"}
    example:
      payload: {target_name: notes, action: quarantine}
      result: {status: quarantined, risk_action: quarantine}
  start_openclaw:
    description: Start the runtime, whichever it is.
    payload: *nothing
    result: &process {$ref: "#/components/schemas/ProcessResult"}
    example: &running {payload: {}, result: {status: running, pid: 245}}
    x-rules:
      - level: recommended
        cases: [commands/process-control]
        rule: |
          Succeed only once the process runs, is a new one after a restart, or has ended after a
          stop. Report its pid as `openclaw_pid`. An agent that cannot do that fails the command.
  restart_openclaw:
    description: Restart the runtime.
    payload: *nothing
    result: *process
    example: *running
  stop_openclaw:
    description: Stop the runtime. The agent goes on.
    payload: *nothing
    result: *process
    example: {payload: {}, result: {status: stopped}}
  reload_config:
    description: Not issued yet.
    payload: *nothing
    result: &config {$ref: "#/components/schemas/ConfigResult"}
    example: {payload: {}, result: {changes: [], restarted: false, status: running}}
    x-rules:
      - level: recommended
        cases: [commands/reload_config]
        rule: Apply the payloads of `bootstrap.yaml` again.
  apply_config_revision:
    description: A user has published a revision.
    payload: {$ref: "agent.yaml#/components/schemas/RevisionPayload"}
    result: *config
    example:
      payload: {revision_id: 1, snapshot_id: 1}
      result: {revision_id: 1, changes: [], restarted: false, status: running}
    x-rules:
      - level: recommended
        cases: [commands/apply_config_revision]
        rule: Call `getConfigRevision`, and from then on report `current_config_revision_id`.
components:
  schemas:
    NoPayload:
      description: The server leaves `payload` out.
      type: object
      additionalProperties: true
    HealthResult:
      type: object
      required: [health]
      properties:
        health: {type: object, additionalProperties: true, description: As in the state report.}
        status: &state {type: string, description: "The runtime's, as `openclaw_status`."}
        system_info: &sample {$ref: "agent.yaml#/components/schemas/SystemInfo"}
        reported: &reported {type: boolean, description: Whether the server took the state report.}
    SystemInfoResult:
      type: object
      required: [system_info]
      properties:
        system_info: *sample
        sampled_at: {type: string, format: date-time}
        reported: *reported
    InventoryResult:
      type: object
      required: [skill_count]
      properties:
        mode: {type: string, enum: [full]}
        skill_count: {type: integer, minimum: 0}
    InstallResult:
      type: object
      required: [install_path, skill_id, skill_version, content_md5]
      properties:
        status: {type: string, enum: [installed, unchanged]}
        install_path: {type: string}
        skill_id: {type: string}
        skill_version: {type: string}
        content_md5: &md5 {type: string, description: See `SkillRecord` in `agent.yaml`.}
        backup_path: &backup {type: string, description: Where the user's own files are kept.}
        inventory_reported: &listed
          {type: boolean, description: False if the inventory that should come first has failed.}
    CollectResult:
      type: object
      required: [content_md5]
      properties:
        status: {type: string, enum: [uploaded]}
        identifier: {type: string}
        install_path: {type: string}
        content_md5: *md5
        archive_bytes: {type: integer, format: int64}
        skill_id: {type: string, description: The `external_skill_id` of the upload's reply.}
        risk_level: {type: string}
        left_out:
          {type: array, items: {type: string}, description: Links and the like that it lacks.}
        inventory_reported: *listed
    RemovalResult:
      type: object
      required: [status]
      properties:
        status: {type: string, enum: [removed, disabled, quarantined, absent]}
        install_path: {type: string}
        backup_path: *backup
        kept_at: &kept {type: string, description: Where a disabled or quarantined skill is.}
        inventory_reported: *listed
    RiskResult:
      type: object
      required: [status, risk_action]
      properties:
        status: {type: string, description: "As in `RemovalResult`, or the runtime's."}
        risk_action: {type: string, description: The payload's `action`.}
        install_path: {type: string}
        backup_path: *backup
        kept_at: *kept
        inventory_reported: *listed
    ProcessResult:
      type: object
      required: [status]
      properties:
        status: *state
        pid: {type: integer, nullable: true}
    ConfigResult:
      type: object
      properties:
        changes: {type: array, items: {type: string}, description: "What was changed, in words."}
        restarted: {type: boolean}
        status: *state
        revision_id: {type: integer, format: int64}
