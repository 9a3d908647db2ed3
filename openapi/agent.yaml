openapi: 3.0.3
info:
  title: ClawManager Agent Control Plane
  version: v1
  description: |
    The routes that an agent inside a ClawManager instance calls. The server never calls the agent.

    This describes ClawManager at commit 0d35445 (April 2026). "Since July" marks what commit
    2dbe97d (July 2026) does otherwise, and "later servers" or "since August" what commit 5deeee3
    (August 2026) does. A server does not say which it is, so a client has to work with all.

    `commands.yaml` has each command's payload and result, `bootstrap.yaml` what is injected at
    start, and `content-md5-vectors.json` test data for the hash of a skill. `x-rules`, here and at
    each operation, says what an agent has to do, and which `cases` of `clawmanager-mock check`
    test that. The grader's dialects are `recorded` (April), `2026-07`, `2026-08` and `later`.

    ## What an agent is given

    | Variable | Meaning |
    | --- | --- |
    | `CLAWMANAGER_AGENT_ENABLED` | Unless it is `true`, call nothing |
    | `CLAWMANAGER_AGENT_BASE_URL` | The server, without `/api/v1` |
    | `CLAWMANAGER_AGENT_BOOTSTRAP_TOKEN` | For `register` |
    | `CLAWMANAGER_AGENT_INSTANCE_ID` | For `register`, as a number |
    | `CLAWMANAGER_AGENT_PROTOCOL_VERSION` | `v1` |
    | `CLAWMANAGER_AGENT_PERSISTENT_DIR` | The *home*, which outlives the container. Keep state here |
    | `CLAWMANAGER_AGENT_DISK_LIMIT_BYTES` | The instance's disk quota |

    The *skills root* is the runtime's own choice. Hermes's is `<home>/skills`, and the grader
    looks there unless it is given `--skills-dir`. A skill is a folder in it with a `SKILL.md` or a
    `skill.json`.

    ## Life cycle

    1. `register` with the bootstrap token, and keep the session token.
    2. Send `heartbeat` and poll `nextCommand` at the intervals in the answer.
    3. Send `reportState` every 5 s, and `reportInventory` at start and when skills change. Read
       what a full inventory destroys before you send one. At start, poll until there is no command
       left and store them, send the full inventory, and only then run them.
    4. For each command: store it, `startCommand`, do the work, `finishCommand`.
    5. After any 401, register again and repeat the call.

    ## Rules for every route

    - Unknown fields are ignored, field names match in any letter case, and `null` means absent.
      Expect new fields and new command types in replies.
    - Types are strict: `"123"` and `123.0` are not integers. Times are RFC 3339 with a zone.
    - A required field may not be `""` or `0`. Only the first failure is reported.
    - Checks run in this order: token, id in the path, body, `agent_id`, the rest.
    - **A 500 can be the caller's fault and permanent.** Such texts are listed under
      `x-permanent-errors`, at the top for every route and at a route for its own. Do not retry
      if `error` contains one, in the same letter case.
    - An unknown path or a wrong method is 404 with the plain text `404 page not found`.
    - **Never overlap `register`, `heartbeat` and `reportState`.** Each rewrites whole rows
      without a lock, so one can undo another.
    - Skill and version ids are opaque. Fields named `openclaw_*` describe any runtime.
    - Objects marked `x-stored-as-given` are not checked by the server. Their schemas say what
      its web UI reads.
x-permanent-errors: [Data too long, Incorrect string value, Incorrect datetime value]
x-rules:
  - level: required
    cases: [faults/session-expiry, faults/server-restart]
    rule: |
      After a 401, register again and repeat the call. The server may have restarted and forgotten
      everything, so follow a registration with a state report and a full inventory.
  - level: required
    cases: [faults/error-pages]
    rule: |
      Never exit over a failed call. A refused or dropped connection, a body that is cut short or is
      not JSON, a 429 and a 5xx are all tried again after a pause that grows. Other 4xx and
      `x-permanent-errors` are not. Only a finish has to be repeated for ever: other calls may give
      up, and fail their command. 5 s is a fair
      timeout, but a download needs 120 s and an upload 150 s.
  - level: required
    cases: [secrets/not-logged]
    rule: |
      No token and no channel's secret goes into the output, a log file, a report or a result.
  - level: recommended
    cases: [secrets/echoed-token]
    rule: |
      The server's error text can hold a token. Mask it before you log it.
  - level: required
    cases: [lifecycle/no-desktop-port]
    rule: |
      Do not listen on port 3001, which belongs to the desktop.
  - level: recommended
    cases: [lifecycle/sigterm]
    rule: |
      End within 5 s of SIGTERM, with exit code 0.
servers:
  - url: "{base_url}"
    variables:
      base_url:
        default: http://127.0.0.1:9001
        description: The value of `CLAWMANAGER_AGENT_BASE_URL`.
security:
  - sessionToken: []
tags:
  - {name: session, description: Registration and liveness.}
  - {name: commands, description: Work that the platform queues for the agent.}
  - {name: skills, description: Skill folders and their packages.}
  - {name: config, description: Published configuration.}

paths:
  /api/v1/agent/register:
    post:
      operationId: register
      tags: [session]
      summary: Trade the bootstrap token for a session
      description: |
        An instance has one session. Each registration ends the previous token at once, so two
        agents on one instance keep evicting each other.
      x-rules:
        - level: required
          cases: [lifecycle/register]
          rule: |
            Within 30 s of the start, register, and send a heartbeat and a state report. Every
            request keeps to its schema.
        - level: required
          cases: [restarts/stored-session]
          rule: |
            Store the session in the home. After a restart use it, and do not register until a 401.
        - level: recommended
          cases: [faults/refused-token]
          rule: |
            While the token is refused, try at most 10 times in the first minute. Do keep trying,
            although it is a 400.
      security:
        - bootstrapToken: []
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/RegisterRequest"}
            example:
              instance_id: 123
              agent_id: hermes-123-main
              agent_version: 0.1.0
              protocol_version: v1
              capabilities: [runtime.status, skills.inventory, commands.poll]
              host_info: {runtime: hermes, hostname: hermes-123, arch: amd64}
      responses:
        "200":
          description: Registered.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/RegisterResponse"}
              example:
                success: true
                message: Agent registered successfully
                data:
                  session_token: agt_sess_example
                  session_expires_at: "2026-04-28T14:30:00.344800364Z"
                  heartbeat_interval_seconds: 15
                  command_poll_interval_seconds: 5
                  server_time: "2026-04-27T14:30:00.344800364Z"
          links:
            heartbeat:
              operationId: heartbeat
              description: Send the same `agent_id`, with `data.session_token` as the bearer token.
              requestBody: {agent_id: "$request.body#/agent_id"}
        "400":
          description: |
            A bad body, `agent id is required` (only spaces), `unsupported agent protocol version`,
            or `invalid agent bootstrap token`. A wrong token is 400, not 401.
          content: &error
            application/json:
              schema: {$ref: "#/components/schemas/ErrorResponse"}
        "401": {description: "`Agent bootstrap token is required`.", content: *error}
        "403": {description: This type of instance has no agent., content: *error}
        "404": {description: "`instance not found`, from later servers.", content: *error}
        "500": {$ref: "#/components/responses/ServerError"}

  /api/v1/agent/heartbeat:
    post:
      operationId: heartbeat
      tags: [session]
      summary: Stay online
      description: |
        An agent is `online` for 45 s after a heartbeat, `stale` until 120 s, then `offline`.
        Each heartbeat moves the session's expiry to 24 h from now.
      x-rules:
        - level: required
          cases: [lifecycle/heartbeat-interval]
          rule: |
            Send one every `heartbeat_interval_seconds` of the registration, which can be as little
            as 1.
        - level: recommended
          cases: [faults/hung-report]
          rule: |
            Give every call a timeout. Heartbeats go on, at least 2 in 25 s, while state reports
            hang.
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/HeartbeatRequest"}
            example:
              agent_id: hermes-123-main
              timestamp: "2026-04-27T14:30:00Z"
              openclaw_status: running
              summary: {runtime: hermes, openclaw_pid: 245, skill_count: 8}
      responses:
        "200":
          description: Accepted.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/HeartbeatResponse"}
              example:
                success: true
                message: Agent heartbeat accepted
                data:
                  server_time: "2026-04-27T14:30:00Z"
                  has_pending_command: true
                  desired_power_state: running
          links:
            poll:
              operationId: nextCommand
              description: Poll at once when `data.has_pending_command` is true.
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/NoSession"}
        "403": {$ref: "#/components/responses/WrongAgent"}
        "500": {$ref: "#/components/responses/ServerError"}

  /api/v1/agent/state/report:
    post:
      operationId: reportState
      tags: [session]
      summary: Report status, metrics and health
      description: |
        A report replaces the previous one. Leaving out `system_info`, `health`, `openclaw_pid` or
        `current_config_revision_id` erases it, so always send the whole present state.
      x-rules:
        - level: required
          cases: [metrics/fields]
          rule: |
            Every report has `system_info` with `sampled_at`, `cpu`, `memory`, `disk` and `network`,
            each with its required fields. `disk.root_*` are of the home's file system.
        - level: required
          cases: [metrics/cadence]
          rule: |
            Send a new sample, with a new `sampled_at`, at least every 10 s.
        - level: recommended
          cases: [metrics/page-keys]
          rule: |
            Send what July's page reads: `cpu.usage_percent`, and `used_bytes` and `total_bytes` of
            `memory` and `disk`.
        - level: recommended
          cases: [metrics/slow-clock]
          rule: |
            Leave `reported_at` out.
        - level: recommended
          cases: [lifecycle/true-status]
          rule: |
            Report `running` only with the `openclaw_pid` of a live process. With no runtime to look
            at, report `unknown`.
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/StateReportRequest"}
            example:
              agent_id: hermes-123-main
              runtime: {openclaw_status: running, openclaw_pid: 245, openclaw_version: 0.19.0}
              system_info:
                sampled_at: "2026-04-27T14:30:00Z"
                cpu: {cores: 2, load: {1m: 0.64, 5m: 0.52, 15m: 0.4}}
                memory: {mem_total_bytes: 4294967296, mem_available_bytes: 2147483648}
                disk: {root_total_bytes: 10737418240, root_free_bytes: 8589934592}
                network:
                  interfaces: [{name: eth0, status: up, rx_bytes: 1200, tx_bytes: 800}]
              health: {agent: ok, metrics_collector: ok}
      responses:
        "200": {$ref: "#/components/responses/Accepted"}
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/NoSession"}
        "403": {$ref: "#/components/responses/WrongAgent"}
        "500": {$ref: "#/components/responses/ServerError"}

  /api/v1/agent/commands/next:
    get:
      operationId: nextCommand
      tags: [commands]
      summary: Take the oldest pending command
      description: |
        **This GET consumes the command, and it is never delivered again**, not even to a new
        session. Turn off automatic retries, and store the command before acting on it.
        Poll until `data.command` is null. After a poll that failed, poll again: a command in a
        reply that was lost is gone.
      x-rules:
        - level: recommended
          cases: [commands/burst]
          rule: |
            After a command, poll again at once. 30 health checks are to be finished within 10 s.
        - level: recommended
          cases: [restarts/sigterm, restarts/sigkill]
          rule: |
            Store each command until its finish is accepted. After a restart, carry it out or finish
            it as failed.
      responses:
        "200":
          description: A command, or null when none is pending.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/NextCommandResponse"}
              example:
                success: true
                message: Agent next command retrieved successfully
                data:
                  command:
                    id: 7
                    command_type: install_skill
                    payload:
                      skill_id: skill_1
                      skill_version: ver_1
                      target_name: weather-tool
                      content_md5: acc339670d9368f75effc0c15e5a42f6
                    issued_at: "2026-04-27T14:30:00Z"
                    timeout_seconds: 300
                    idempotency_key: install-skill-123-1
          links:
            start:
              operationId: startCommand
              parameters: {id: "$response.body#/data/command/id"}
            finish:
              operationId: finishCommand
              parameters: {id: "$response.body#/data/command/id"}
            download:
              operationId: downloadSkill
              description: For `install_skill` and `update_skill`.
              parameters: {version: "$response.body#/data/command/payload/skill_version"}
            revision:
              operationId: getConfigRevision
              description: For `apply_config_revision`.
              parameters: {id: "$response.body#/data/command/payload/revision_id"}
        "401": {$ref: "#/components/responses/NoSession"}
        "500": {$ref: "#/components/responses/ServerError"}

  /api/v1/agent/commands/{id}/start:
    post:
      operationId: startCommand
      tags: [commands]
      summary: Mark a command as running
      description: Safe to repeat. On a running or finished command it changes nothing.
      x-rules:
        - level: recommended
          cases: [faults/start-fails-once]
          rule: |
            If this call fails, repeat it or go on without it. Do not drop the command.
      parameters:
        - $ref: "#/components/parameters/CommandId"
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/StartCommandRequest"}
            example: {agent_id: hermes-123-main, started_at: "2026-04-27T14:31:00Z"}
      responses:
        "200": {$ref: "#/components/responses/Accepted"}
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/NoSession"}
        "403": {$ref: "#/components/responses/WrongAgent"}
        "404": {$ref: "#/components/responses/NoCommand"}
        "500": {$ref: "#/components/responses/ServerError"}

  /api/v1/agent/commands/{id}/finish:
    post:
      operationId: finishCommand
      tags: [commands]
      summary: Deliver a command's result
      description: |
        Safe to repeat: the first result stands. It needs no start, and a later session may finish
        an earlier session's command.

        Since July, an `uninstall_skill` that succeeded removes the rows of its `skill_id` and of
        the key `target_name`, unless they were updated after `finished_at`. That undoes an attach
        made meanwhile. To spare it, give a `finished_at` one second before `issued_at`.
      x-rules:
        - level: required
          cases: [commands/unknown-type]
          rule: |
            Finish every command. One that you do not know or cannot do is `failed`, with an
            `error_message`.
        - level: recommended
          cases: [faults/finish-fails-once]
          rule: |
            Repeat this call until the server has taken it.
        - level: recommended
          cases: [attach/again-at-once]
          rule: Date a successful `uninstall_skill` before its `issued_at`, as described above.
      parameters:
        - $ref: "#/components/parameters/CommandId"
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/FinishCommandRequest"}
            example:
              agent_id: hermes-123-main
              status: succeeded
              finished_at: "2026-04-27T14:31:05Z"
              result: {skill_count: 8}
      responses:
        "200": {$ref: "#/components/responses/Accepted"}
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/NoSession"}
        "403": {$ref: "#/components/responses/WrongAgent"}
        "404": {$ref: "#/components/responses/NoCommand"}
        "500": {$ref: "#/components/responses/ServerError"}

  /api/v1/agent/skills/inventory:
    post:
      operationId: reportInventory
      tags: [skills]
      summary: Report the skills on disk
      description: |
        A hash for which the server holds no package queues one `collect_skill_package`. It is not
        asked for again, even if it fails.

        **A full inventory is a destructive write.** It removes every row that it leaves out, also
        that of a skill whose install is still queued. On July's server no inventory revives a
        removed row. So take all queued commands first, and list the skills that are yet to be
        installed and those whose folder has been away only briefly. After a detach whose command
        has an integer `skill_id`, the row is gone already and no full inventory is needed.

        Leave `reported_at` out: it is compared with the server's own times.
      x-rules:
        - level: required
          cases: [inventory/at-start]
          rule: |
            The first inventory after a start is `full`. With no skills, `skills` is `[]`, never
            null.
        - level: required
          cases: [inventory/addition, inventory/removal]
          rule: |
            Watch or scan the skills root. Report a new skill, and with a `full` inventory one that
            has gone, within 30 s.
        - level: required
          cases: [packages/sort-order, packages/hidden-files, packages/binary-and-unicode]
          rule: |
            Compute `content_md5` as `SkillRecord` says. Check it against
            `content-md5-vectors.json`.
        - level: recommended
          cases: [faults/down-at-start]
          rule: |
            An inventory that fails is sent again.
        - level: recommended
          cases: [inventory/categories]
          rule: |
            List a skill at any depth under the root, and no folder that only holds skills.
        - level: recommended
          cases: [inventory/brief-absence]
          rule: |
            Keep listing a folder for at least 5 s after it has gone. An editor may be replacing it.
        - level: recommended
          cases: [attach/at-creation, attach/behind-a-detach]
          rule: |
            No `full` inventory leaves out a skill whose `install_skill` is still queued. List it
            with `target_name` as its `identifier`, the payload's `skill_id`, `skill_version` and
            `content_md5`, and the source `injected_by_clawmanager`.
        - level: recommended
          cases: [restarts/provenance]
          rule: |
            Remember across restarts which skills you installed, and list them as
            `injected_by_clawmanager`.
        - level: recommended
          cases: [library/bundled-names]
          rule: |
            List a runtime's own skills as `category/name`. On July's server a discovered name is
            lost to the library.
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/InventoryRequest"}
            example:
              agent_id: hermes-123-main
              mode: full
              trigger: startup
              skills:
                - identifier: weather
                  content_md5: acc339670d9368f75effc0c15e5a42f6
                  install_path: /config/.hermes/skills/weather
                  source: discovered_in_instance
      responses:
        "200": {$ref: "#/components/responses/Accepted"}
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/NoSession"}
        "403": {$ref: "#/components/responses/WrongAgent"}
        "500": {$ref: "#/components/responses/ServerError"}

  /api/v1/agent/skills/upload:
    post:
      operationId: uploadSkill
      tags: [skills]
      summary: Upload a skill's package
      description: |
        The server scans the package inside the request, which can take 120 s. Repeating an upload
        is harmless. It does not finish the collect command.

        The package becomes the current version of the skill that `skill_id` or `identifier` names,
        **even of a library skill**, and an agent cannot know the library's names. So send no
        `skill_id`, and the identifier with `-<first 8 of content_md5>` added. Packages are shared
        by hash, so the skill's own row gets the package too. A full inventory then removes the
        extra row. If the reply's `name` is the plain identifier, the library has a skill of that
        name: keep the longer identifier in inventories from then on, or each makes a duplicate.

        The top folder's name needs an ASCII letter or digit. For an identifier without one, send
        the identifier as it is, and name the folder after the first 16 characters of the hash.

        Otherwise that name does not matter. Leave hidden files out: they are not hashed, and may
        hold secrets.

        The upload erases its row's `install_path`, so send an `incremental` inventory after it.
      x-rules:
        - level: recommended
          cases: [packages/numeric-name, library/namesake, library/no-duplicates]
          rule: |
            Send no `skill_id`, and a suffixed `identifier`, as described above.
        - level: recommended
          cases: [packages/chinese-name]
          rule: |
            Name the top folder in ASCII, as described above.
        - level: recommended
          cases: [packages/lasting-refusal]
          rule: |
            After one of `x-permanent-errors`, fail the collect command with the server's text.
      x-permanent-errors:
        - only .zip skill archives are supported
        - failed to read zip archive
        - failed to open zip entry
        - failed to read zip entry
        - archive must contain
        - must contain exactly one skill directory
        - must contain SKILL.md
        - skill package md5 mismatch
        - skill scanner is disabled
        - skill package scan failed
        - Object name contains unsupported characters
      requestBody:
        required: true
        content:
          multipart/form-data:
            schema: {$ref: "#/components/schemas/SkillUploadForm"}
            encoding:
              file: {contentType: application/zip}
      responses:
        "201":
          description: Stored and scanned.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/SkillUploadResponse"}
              example:
                success: true
                message: Agent skill package uploaded successfully
                data:
                  id: 1
                  external_skill_id: skill_1
                  skill_key: weather
                  name: weather
                  risk_level: none
                  current_version_id: 1
                  content_md5: acc339670d9368f75effc0c15e5a42f6
          links:
            download:
              operationId: downloadSkill
              parameters: {version: "$response.body#/data/current_version_id"}
        "400":
          description: "`file is required`; from later servers also `skill_package_md5_mismatch`."
          content: *error
        "401": {$ref: "#/components/responses/NoSession"}
        "403": {$ref: "#/components/responses/WrongAgent"}
        "500":
          description: A refused package (see `x-permanent-errors`), or a fault of the server.
          content: *error

  /api/v1/agent/skills/versions/{version}/download:
    get:
      operationId: downloadSkill
      tags: [skills]
      summary: Download a skill's package
      description: |
        The zip has one top folder, which need not be named like the command's `target_name`. It
        includes hidden files, and has no folder entries, modes or dates. There is no checksum
        header and often no `Content-Length`: verify `content_md5` after unpacking.

        Only later servers check the token. Always send it.
      x-rules:
        - level: required
          cases:
            - bad-packages/absolute-path
            - bad-packages/parent-path
            - bad-packages/two-top-folders
          rule: |
            Trust no package. Fail the install, and write nothing, if an entry has an absolute path
            or a `..` segment, or if there is more than one top folder.
        - level: recommended
          cases:
            - bad-packages/loose-file
            - bad-packages/duplicate-entry
            - bad-packages/link
            - bad-packages/cut-off
          rule: |
            Do the same for a file outside the top folder, a name that occurs twice, a link, and a
            zip that is cut short.
      x-permanent-errors:
        - invalid skill version
        - skill version not found
        - skill blob not found
        - The specified key does not exist
      parameters:
        - name: version
          in: path
          required: true
          description: The `skill_version` of an install command.
          schema: {type: string, minLength: 1}
          example: ver_1
      responses:
        "200":
          description: The zip, with no envelope.
          headers:
            Content-Disposition:
              schema: {type: string}
              example: attachment; filename="weather-tool.zip"
          content:
            application/octet-stream:
              schema: {type: string, format: binary}
        "401": {$ref: "#/components/responses/NoSession"}
        "500":
          description: An unknown version (see `x-permanent-errors`), or a storage error.
          content: *error

  /api/v1/agent/config/revisions/{id}:
    get:
      operationId: getConfigRevision
      tags: [config]
      summary: Fetch a published revision
      parameters:
        - name: id
          in: path
          required: true
          description: The `revision_id` of an `apply_config_revision` command.
          schema: {type: integer, format: int64}
          example: 1
      responses:
        "200":
          description: The revision.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/ConfigRevisionResponse"}
        "400": {description: "`Invalid config revision ID`.", content: *error}
        "401": {$ref: "#/components/responses/NoSession"}
        "403": {description: "`Access denied`: it is another instance's.", content: *error}
        "404": {description: "`instance config revision not found`.", content: *error}
        "500": {$ref: "#/components/responses/ServerError"}

components:
  securitySchemes:
    bootstrapToken:
      type: http
      scheme: bearer
      description: |
        `CLAWMANAGER_AGENT_BOOTSTRAP_TOKEN` (`agt_boot_...`). It registers any number of times.
    sessionToken:
      type: http
      scheme: bearer
      description: The `session_token` of the latest registration (`agt_sess_...`).

  parameters:
    CommandId:
      name: id
      in: path
      required: true
      description: The command's `id`.
      schema: {type: integer, format: int64}
      example: 1

  responses:
    Accepted:
      description: Accepted.
      content:
        application/json:
          schema: {$ref: "#/components/schemas/EmptyResponse"}
          example: {success: true, message: Agent state reported successfully, data: null}
    BadRequest:
      description: |
        Broken JSON, a wrong type, a missing field (`AgentID is required`), `Invalid command ID` or
        `invalid instance command finish status`. Do not depend on the text.
      content: *error
    NoSession:
      description: The session token is missing, replaced or expired. Register again.
      content:
        application/json:
          schema: {$ref: "#/components/schemas/ErrorResponse"}
          example: {success: false, error: invalid or expired agent session token}
    WrongAgent:
      description: "`agent_id` is not the one that registered."
      content: *error
    NoCommand:
      description: "`instance command not found`: unknown, or another instance's."
      content: *error
    ServerError:
      description: Any error with no status of its own, such as a value too long for its column.
      content: *error

  schemas:
    ErrorResponse:
      description: The body of every failure.
      type: object
      required: [success, error]
      properties:
        success: {type: boolean, enum: [false]}
        error: {type: string}
    EmptyResponse:
      description: A success that carries nothing.
      type: object
      required: [success, message, data]
      properties:
        success: &success {type: boolean, enum: [true]}
        message: {type: string}
        data: {type: object, additionalProperties: true, nullable: true, description: Always null.}

    RegisterRequest:
      type: object
      required: [instance_id, agent_id, agent_version, protocol_version]
      properties:
        instance_id:
          {type: integer, format: int64, minimum: 1, description: "`CLAWMANAGER_AGENT_INSTANCE_ID`."}
        agent_id:
          type: string
          minLength: 1
          maxLength: 255
          description: Chosen by the agent, by convention `<runtime>-<instance id>-main`.
        agent_version: {type: string, minLength: 1, maxLength: 50}
        protocol_version: {type: string, enum: [v1]}
        capabilities:
          type: array
          nullable: true
          items: {type: string}
          description: Stored and never consulted, so any command may arrive.
        host_info:
          type: object
          additionalProperties: true
          nullable: true
          description: Free-form. The UI falls back on `hostname` for its OS card.
    RegisterResponse:
      type: object
      required: [success, message, data]
      properties:
        success: *success
        message: {type: string}
        data: {$ref: "#/components/schemas/Session"}
    Session:
      description: What a registration grants.
      type: object
      required:
        - session_token
        - session_expires_at
        - heartbeat_interval_seconds
        - command_poll_interval_seconds
        - server_time
      properties:
        session_token: {type: string, format: password}
        session_expires_at:
          type: string
          format: date-time
          description: Goes stale, since heartbeats extend the session. Wait for a 401 instead.
        heartbeat_interval_seconds: {type: integer, example: 15}
        command_poll_interval_seconds: {type: integer, example: 5}
        server_time: {type: string, format: date-time}

    HeartbeatRequest:
      type: object
      required: [agent_id]
      properties:
        agent_id: &agent_id {type: string, minLength: 1, description: As registered.}
        timestamp: &time {type: string, format: date-time, nullable: true}
        openclaw_status: &status
          type: string
          nullable: true
          maxLength: 30
          description: |
            `starting`, `running`, `stopped`, `error` or `unknown` by convention. Kept when left out.
        current_config_revision_id: &revision
          {type: integer, format: int64, nullable: true, description: Cleared when left out.}
        summary: {$ref: "#/components/schemas/Summary"}
    Summary:
      description: Counts for the UI's cards. Replaced when given, kept when left out.
      type: object
      additionalProperties: true
      nullable: true
      x-stored-as-given: true
      properties:
        runtime: {type: string}
        openclaw_pid: {type: integer, description: Sets the pid that the platform shows.}
        skill_count: {type: integer}
        active_skill_count: {type: integer}
        agent_count: {type: integer}
        channel_count: {type: integer}
        disk_used_bytes: {type: integer, format: int64, description: The instance's own use.}
        disk_limit_bytes: {type: integer, format: int64}
    HeartbeatResponse:
      type: object
      required: [success, message, data]
      properties:
        success: *success
        message: {type: string}
        data: {$ref: "#/components/schemas/HeartbeatReply"}
    HeartbeatReply:
      description: What the platform wants from the agent.
      type: object
      required: [server_time, has_pending_command, desired_power_state]
      properties:
        server_time: {type: string, format: date-time}
        has_pending_command: {type: boolean, description: Whether a poll would bring a command.}
        desired_power_state:
          type: string
          enum: [running, stopped]
          description: Follows the last start, stop or restart command that was queued.
        desired_config_revision_id:
          type: integer
          format: int64
          nullable: true
          description: Publishing a revision does not set this; wait for the command.

    StateReportRequest:
      type: object
      required: [agent_id]
      properties:
        agent_id: *agent_id
        reported_at:
          type: string
          format: date-time
          nullable: true
          description: |
            Best left out. It overwrites the time of the last heartbeat, so a slow clock makes a
            live agent look offline.
        runtime: {$ref: "#/components/schemas/RuntimeState"}
        system_info: {$ref: "#/components/schemas/SystemInfo"}
        health:
          type: object
          additionalProperties: true
          nullable: true
          description: |
            The server takes anything. It should have the two fields of `HealthVerdict`, which
            tools for operators read. By convention `agent`, `metrics_collector` (with
            `metrics_error`) and `bootstrap_config` are each `ok` or `error`. The last is
            `partial` if something that was injected is `unsupported`.
    HealthVerdict:
      description: The part of a state report's `health` that sums the rest up.
      type: object
      required: [status, problems]
      properties:
        status:
          type: string
          enum: [ok, warning, error]
          description: The worst severity among the problems.
        problems:
          type: array
          maxItems: 20
          items: {$ref: "#/components/schemas/Problem"}
          description: Worst first, and each once.
    Problem:
      description: One thing that is wrong with an instance.
      type: object
      required: [code, severity, subject, cause, remedy]
      properties:
        code:
          type: string
          pattern: "^[a-z][a-z0-9_]{0,39}$"
          example: channel_failed
          description: Its kind. It stays the same between releases, so alerts may match on it.
        severity: {type: string, enum: [warning, error]}
        subject:
          type: string
          example: channel telegram
          description: A word for the kind of thing, and then its name if there can be several.
        cause: {type: string}
        remedy: {type: string}
    RuntimeState:
      description: The runtime's main process.
      type: object
      nullable: true
      properties:
        openclaw_status: *status
        openclaw_pid: {type: integer, format: int64, nullable: true}
        openclaw_version: {type: string, nullable: true, maxLength: 100}
        current_config_revision_id: *revision
        llm_config_status:
          type: string
          nullable: true
          description: |
            For the governance page, since August: `gateway` if the runtime's model is behind
            ClawManager's LLM gateway, and `external` if it has a provider of its own.
        llm_provider_base_url:
          {type: string, nullable: true, description: "That provider's address, with no secret."}
        llm_config_fingerprint:
          {type: string, nullable: true, description: A hash that changes with those two.}
    SystemInfo:
      description: One sample of metrics. Send every part, unless its collector failed.
      type: object
      additionalProperties: true
      nullable: true
      x-stored-as-given: true
      properties:
        sampled_at: {type: string, format: date-time}
        runtime: {type: string}
        hostname: {type: string}
        os:
          description: The UI shows an object. It accepts a string and shows nothing for it.
          oneOf:
            - $ref: "#/components/schemas/OperatingSystem"
            - type: string
        cpu: {$ref: "#/components/schemas/Cpu"}
        memory: {$ref: "#/components/schemas/Memory"}
        disk: {$ref: "#/components/schemas/Disk"}
        network: {$ref: "#/components/schemas/Network"}
    OperatingSystem:
      type: object
      properties:
        os_release: {type: string, example: Ubuntu 24.04 LTS}
        kernel: {type: string}
    Cpu:
      description: Since July the page shows `usage_percent`. Before, it showed `load.1m / cores`.
      type: object
      required: [cores, load]
      properties:
        cores: {type: number, description: "The cgroup's quota, else the host's count."}
        load: {$ref: "#/components/schemas/Load"}
        usage_percent:
          type: number
          description: The container's share of `cores` since the last sample, from 0 to 100.
    Load:
      type: object
      required: [1m, 5m, 15m]
      properties:
        1m: {type: number}
        5m: {type: number}
        15m: {type: number}
    Memory:
      description: |
        The cgroup's limit and its use without page cache, else the host's figures. Since July the
        page shows only `used_bytes` of `total_bytes`, and needs both.
      type: object
      required: [mem_total_bytes, mem_available_bytes]
      properties:
        mem_total_bytes: &bytes {type: integer, format: int64, minimum: 0}
        mem_available_bytes: *bytes
        total_bytes: *bytes
        used_bytes: *bytes
    Disk:
      description: |
        The `root_*` fields are of the file system that holds the persistent directory. Since July
        the page shows only `used_bytes` of `total_bytes`, and needs both. On a file system that is
        shared with others, those two are the instance's own files and its limit.
      type: object
      required: [root_total_bytes, root_free_bytes]
      properties:
        mount_path: {type: string}
        root_total_bytes: *bytes
        root_free_bytes: *bytes
        total_bytes: *bytes
        used_bytes: *bytes
    Network:
      description: |
        Since July the page reads the two rates, and draws neither. Before, it derived them from
        the interfaces other than `lo`.
      type: object
      required: [interfaces]
      properties:
        interfaces:
          type: array
          items: {$ref: "#/components/schemas/NetworkInterface"}
        rx_bytes_per_second: *bytes
        tx_bytes_per_second: *bytes
    NetworkInterface:
      description: One interface, with counters that only grow.
      type: object
      required: [name, status, rx_bytes, tx_bytes]
      properties:
        name: {type: string}
        status: {type: string, description: "`up` or `down`."}
        addresses: {type: array, items: {type: string}}
        rx_bytes: *bytes
        tx_bytes: *bytes

    NextCommandResponse:
      type: object
      required: [success, message, data]
      properties:
        success: *success
        message: {type: string}
        data: {$ref: "#/components/schemas/NextCommand"}
    NextCommand:
      type: object
      required: [command]
      properties:
        command: {$ref: "#/components/schemas/Command"}
    Command:
      description: One piece of work. Finish a type that you do not know as failed.
      type: object
      nullable: true
      required: [id, command_type, issued_at, timeout_seconds, idempotency_key]
      properties:
        id: {type: integer, format: int64}
        command_type:
          type: string
          description: |
            Issued: `install_skill`, `uninstall_skill`, `collect_skill_package`,
            `apply_config_revision`, `start_openclaw`, `stop_openclaw`, `restart_openclaw`,
            `collect_system_info`, `health_check`, and by later servers `sync_skill_inventory`.

            Valid but not issued yet: `update_skill`, `remove_skill`, `disable_skill`,
            `quarantine_skill`, `handle_skill_risk`, `refresh_skill_inventory`, `reload_config`.
        payload:
          type: object
          additionalProperties: true
          nullable: true
          description: |
            Left out when empty. `commands.yaml` has the schema for each type.
        issued_at: {type: string, format: date-time}
        timeout_seconds:
          type: integer
          description: Only advice. The server never expires, retries or cancels a command.
        idempotency_key: {type: string, description: Unique within the instance.}
    InstallPayload:
      description: The payload of `install_skill` and `update_skill`.
      type: object
      required: [skill_id, skill_version, target_name, content_md5]
      properties:
        skill_id: {type: string, description: Keep it for every later inventory.}
        skill_version: {type: string, description: What `downloadSkill` takes.}
        target_name: {type: string, description: The folder's name.}
        content_md5: {type: string, description: See `SkillRecord`.}
    CollectPayload:
      description: The payload of `collect_skill_package`.
      type: object
      required: [identifier, content_md5]
      properties:
        skill_id: {type: string, description: Do not send it with the upload.}
        skill_version: {type: string}
        identifier:
          type: string
          description: As the inventory gave it; from later servers, possibly the skill key.
        content_md5: {type: string, description: See `SkillRecord`.}
        source: {type: string}
    RemovalPayload:
      description: The payload of `uninstall_skill`, `remove_skill`, `disable_skill` and `quarantine_skill`.
      type: object
      required: [target_name]
      properties:
        target_name:
          type: string
          description: The folder's name, or `skill-<number>` if the server has no `install_path`.
        skill_id: {type: integer, description: "Since July. `skill_2` is 2 here."}
    RiskPayload:
      description: The payload of `handle_skill_risk`.
      type: object
      required: [action]
      properties:
        target_name: {type: string}
        action:
          type: string
          enum: [disable, quarantine, remove, uninstall, stop_instance, shutdown]
    SkillPayload:
      description: |
        Any skill command's payload, in every spelling that the official OpenClaw agent accepts.
        Treat `""` as absent.
      type: object
      example:
        skill_id: skill_1
        skill_version: ver_1
        target_name: weather-tool
        content_md5: acc339670d9368f75effc0c15e5a42f6
      properties:
        skill_id: &text_or_number
          oneOf: [{type: string}, {type: integer}]
        skill_version: *text_or_number
        skill_version_id:
          {oneOf: [{type: string}, {type: integer}], description: Stands in for `skill_version`.}
        target_name:
          oneOf: [{type: string}, {type: integer}]
          description: |
            The folder's name. In an uninstall it is `skill-<number of the skill>` when the server
            has no `install_path`.
        identifier:
          oneOf: [{type: string}, {type: integer}]
          description: As the inventory gave it; from later servers, possibly the skill key.
        skill_name:
          {oneOf: [{type: string}, {type: integer}], description: Stands in for `target_name`.}
        target_path: {type: string, description: The folder's path.}
        install_path: {type: string, description: Stands in for `target_path`.}
        content_md5: {type: string, description: See `SkillRecord`.}
        content_hash: {type: string, description: Stands in for `content_md5`.}
        md5: {type: string, description: Stands in for `content_md5`.}
        source: {type: string}
        action:
          type: string
          description: |
            For `handle_skill_risk`: `disable`, `quarantine`, `remove`, `uninstall`,
            `stop_instance` or `shutdown`.
        risk_action: {type: string, description: Stands in for `action`.}
    RevisionPayload:
      description: The payload of `apply_config_revision`.
      type: object
      required: [revision_id]
      example: {revision_id: 1, snapshot_id: 1}
      properties:
        revision_id: {type: integer, format: int64}
        snapshot_id: {type: integer, format: int64}
        reload: {type: boolean, description: "False means: do not restart the runtime."}
    StartCommandRequest:
      type: object
      required: [agent_id]
      properties:
        agent_id: *agent_id
        started_at: *time
    FinishCommandRequest:
      type: object
      required: [agent_id, status]
      properties:
        agent_id: *agent_id
        status: {type: string, enum: [succeeded, failed]}
        finished_at: *time
        result:
          type: object
          additionalProperties: true
          nullable: true
          description: Stored and never interpreted. See `commands.yaml`.
        error_message:
          type: string
          nullable: true
          description: Shown in the UI's timeline. At most 65,535 bytes.

    InventoryRequest:
      type: object
      required: [agent_id, skills]
      properties:
        agent_id: *agent_id
        skills:
          type: array
          items: {$ref: "#/components/schemas/SkillRecord"}
        reported_at: *time
        mode:
          type: string
          nullable: true
          description: |
            `full` marks every skill that is not listed as removed; `incremental` cannot remove.
            Always send one of the two, since servers disagree on what anything else means.
        trigger: {type: string, nullable: true, description: Why it was sent. Not stored.}
    SkillRecord:
      description: |
        One skill folder. It is matched by `skill_id` when `source` is `injected_by_clawmanager`,
        otherwise by its skill key: the identifier in lower case, with space, `_` and `.` as `-`,
        anything else outside `a-z0-9-` dropped, and dashes collapsed and trimmed. If nothing is
        left, the key is the first 16 characters of the hash.
      type: object
      properties:
        identifier:
          type: string
          nullable: true
          maxLength: 255
          description: |
            The folder's path below the skills root, such as `weather` or `office/travel`.

            Since August, one that has one or two parts, no `..` and no part that starts with a dot
            is taken for a path. Only its last part then makes the key, in which the letters of any
            script count. **Where the server can reach the home, as in Lite, a detach deletes
            `skills/<identifier>`.** So send no other name in that form: put `./` before it.
        content_md5:
          type: string
          nullable: true
          maxLength: 128
          description: |
            The folder's fingerprint, in lower-case hex. A record without one is skipped.

            Take each file's path relative to the folder, with `/`, and trim white space from its
            ends. Drop files with a segment that starts with a dot. Add every ancestor folder of the
            rest. Sort files and folders in one list, by the UTF-8 bytes of the whole path. Feed one
            MD5 with `<path>\ndir\n` for a folder and `<path>\nfile\n<bytes>\n` for a file.

            Links do not count. `content-md5-vectors.json` has test data.

            Since July, servers also drop `Thumbs.db` and read a backslash as `/`.
        skill_id:
          type: string
          nullable: true
          description: |
            Send only an id that the platform gave you. The server reads leading digits, so
            `5-day-forecast` means library skill 5.
        skill_version: {type: string, nullable: true}
        install_path:
          type: string
          nullable: true
          maxLength: 1024
          description: |
            Its last part becomes the `target_name` of a detach. **In Lite, July's server deletes
            `skills/<the key of that part>`**, and since August `skills/<that part>` is deleted if
            `identifier` is no path. For `office/travel`, either would be another folder. A last
            part of `office\travel` is safe: only August's server reads a backslash as `/`.
        source:
          type: string
          nullable: true
          maxLength: 40
          description: |
            `discovered_in_instance` (the default) or `injected_by_clawmanager`. Remember what you
            installed: each report of a library skill as discovered makes a duplicate.
        type: {type: string, nullable: true}
        size_bytes: {type: integer, format: int64, nullable: true}
        file_count: {type: integer, format: int64, nullable: true}
        collected_at: *time
        metadata: {type: object, additionalProperties: true, nullable: true}
    SkillUploadForm:
      type: object
      required: [file]
      properties:
        file:
          type: string
          format: binary
          description: |
            A zip, stored or deflated, with one top folder and no loose file. The part's filename
            must end in `.zip`. Since July, it needs `SKILL.md` directly in that folder.
        agent_id: {type: string}
        skill_id: {type: string, description: "Parsed whatever the `source`; see `SkillRecord`."}
        skill_version: {type: string}
        identifier: {type: string}
        content_md5: {type: string, description: Checked against the zip unless empty.}
        source: {type: string}
    SkillUploadResponse:
      type: object
      required: [success, message, data]
      properties:
        success: *success
        message: {type: string}
        data: {$ref: "#/components/schemas/UploadedSkill"}
    UploadedSkill:
      description: The platform's record of a skill.
      type: object
      required: [id, external_skill_id, skill_key, name]
      properties:
        id: {type: integer, format: int64}
        external_skill_id: {type: string, example: skill_1}
        user_id: {type: integer, format: int64}
        skill_key: {type: string}
        name: {type: string}
        description: {type: string}
        status: {type: string}
        source_type: {type: string, enum: [discovered, uploaded]}
        risk_level:
          type: string
          enum: [unknown, none, low, medium, high]
          description: The last two block attaching. No level causes a command.
        risk_reason: {type: string}
        top_findings:
          type: array
          nullable: true
          items: {$ref: "#/components/schemas/ScanFinding"}
        scan_status: {type: string}
        last_scanned_at: {type: string, format: date-time}
        current_version_id: {type: integer, format: int64}
        current_version_no: {type: integer}
        content_hash: {type: string, description: Equal to `content_md5`.}
        content_md5: {type: string}
        archive_hash: {type: string, description: SHA-256 of the zip as the server rebuilt it.}
        instance_count: {type: integer}
        created_at: {type: string, format: date-time}
        updated_at: {type: string, format: date-time}
    ScanFinding:
      type: object
      properties:
        analyzer: {type: string}
        severity: {type: string}
        category: {type: string}
        rule_id: {type: string}
        title: {type: string}
        description: {type: string}
        remediation: {type: string}
        file_path: {type: string}
        line_number: {type: integer}
        snippet: {type: string}

    ConfigRevisionResponse:
      type: object
      required: [success, message, data]
      properties:
        success: *success
        message: {type: string}
        data: {$ref: "#/components/schemas/ConfigRevisionData"}
    ConfigRevisionData:
      type: object
      required: [revision]
      properties:
        revision: {$ref: "#/components/schemas/ConfigRevision"}
    ConfigRevision:
      description: A published choice of resources.
      type: object
      required: [id, instance_id, revision_no, content, checksum]
      properties:
        id: {type: integer, format: int64}
        instance_id: {type: integer, format: int64}
        source_snapshot_id: {type: integer, format: int64}
        revision_no: {type: integer, description: "From 1, per instance."}
        content:
          type: object
          additionalProperties: true
          description: |
            Only the `Manifest` of `bootstrap.yaml`. It names resources and holds none of their
            configuration, so never write it over a runtime's config file.
        checksum:
          type: string
          description: |
            `sha256:` and the hex digest of `content` as Go writes it: compact, keys sorted, and
            `<`, `>`, `&`, U+2028 and U+2029 as `\u` escapes.
        status: {type: string}
        published_by: {type: integer, format: int64}
        published_at: {type: string, format: date-time}
