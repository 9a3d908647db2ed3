openapi: 3.0.3
info:
  title: Operator API of the ClawManager mock
  version: v1
  description: |
    Does on the mock what a user or an accident would do on the real platform. It has no login, and
    refuses requests from another site's page.

    Every action is a POST with a JSON object, which may be left out when empty. The answer is a
    bare JSON object, or `{"success": false, "error": "..."}` with a 4xx status. `instance_id`
    defaults to the first instance, which is 123 unless the mock was told otherwise.
servers:
  - url: http://127.0.0.1:9001
paths:
  /_mock/create_instance:
    post:
      operationId: create_instance
      summary: Add a running instance. Answers `instance_id` and `bootstrap_token`.
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [instance_id]
              properties:
                instance_id: &id {type: integer, minimum: 1}
                type: {type: string, default: hermes}
                bootstrap_token: {type: string, minLength: 1, description: Made up when left out.}
      responses: &responses
        "200":
          description: Done.
          content:
            application/json:
              schema: {type: object, additionalProperties: true}
        4XX:
          description: Refused, with the reason.
          content:
            application/json:
              schema:
                type: object
                properties:
                  success: {type: boolean}
                  error: {type: string}
  /_mock/enqueue:
    post:
      operationId: enqueue
      summary: Queue a command. Answers it, or the earlier one that has the same key.
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [command_type]
              properties:
                instance_id: *id
                command_type:
                  {type: string, minLength: 1, description: "Any name, so as to try unknown ones."}
                payload: {type: object, additionalProperties: true, nullable: true}
                idempotency_key: {type: string}
                timeout_seconds: {type: integer, default: 300}
      responses: *responses
  /_mock/expire_sessions:
    post:
      operationId: expire_sessions
      summary: Put sessions past their expiry. Without `instance_id`, all of them.
      requestBody: &instance_only
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                instance_id: *id
      responses: *responses
  /_mock/upload_skill:
    post:
      operationId: upload_skill
      summary: Add a skill to the library, or a version to the skill of that name.
      description: Answers `skill_id`, a number, and `payload`, that of its install command.
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                instance_id: *id
                zip:
                  type: object
                  additionalProperties: {type: string}
                  description: Entry name to text, such as `weather/SKILL.md`.
                zip_base64: {type: string, description: "A zip file, in place of `zip`."}
                filename:
                  type: string
                  default: skill.zip
                  description: Since July, a zip with `SKILL.md` at its root is named after it.
                unchecked_as:
                  type: string
                  description: |
                    Store the bytes as they are under this name, with no check and no hash, to see
                    what an agent does with a bad package.
      responses: *responses
  /_mock/attach_skill:
    post:
      operationId: attach_skill
      summary: Attach a library skill. Answers the `install_skill` command.
      description: |
        April's server sends a skill's install and uninstall only once. After that the answer is
        the earlier command, with `is_earlier: true`.
      requestBody: &skill
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [skill_id]
              properties:
                instance_id: *id
                skill_id: *id
      responses: *responses
  /_mock/detach_skill:
    post:
      operationId: detach_skill
      summary: Detach a skill. Answers the `uninstall_skill` command.
      requestBody: *skill
      responses: *responses
  /_mock/publish_revision:
    post:
      operationId: publish_revision
      summary: Publish a config revision. Answers the `apply_config_revision` command.
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [content]
              properties:
                instance_id: *id
                content: {type: object, additionalProperties: true}
                checksum: {type: string, description: To serve a wrong one.}
      responses: *responses
  /_mock/scanner:
    post:
      operationId: scanner
      summary: Switch the skill scanner, which finds no risk, off or on.
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [mode]
              properties:
                instance_id: *id
                mode: {type: string, enum: [enabled, disabled]}
                collect:
                  type: boolean
                  default: true
                  description: False stops inventories from causing collect commands.
      responses: *responses
  /_mock/inspect:
    post:
      operationId: inspect
      summary: What the platform shows of an instance.
      description: Answers `agent`, `runtime`, `commands` (oldest first) and `skills` (by key).
      requestBody: *instance_only
      responses: *responses
  /_mock/overview:
    post:
      operationId: overview
      summary: All that the live page shows.
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                instance_id: *id
                routine:
                  type: boolean
                  default: true
                  description: False leaves out heartbeats, reports and empty polls that went well.
      responses: *responses
  /_mock/inspect_request:
    post:
      operationId: inspect_request
      summary: One of the requests that the mock still keeps, with its headers, body and reply. Tokens are masked.
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [number]
              properties:
                number: *id
      responses: *responses
  /_mock/fault:
    post:
      operationId: fault
      summary: Add a fault, or with the kind `none` take faults away. Answers those in force.
      description: |
        A fault strikes every matching request, or the next `count`, or a share `rate` of them.
        `restart` and `expire_session` strike at once if none of `route`, `count` and `rate` is
        given. `skew` always does.
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [kind]
              properties:
                kind:
                  type: string
                  description: |
                    - `status`: answer `status` in the server's envelope
                    - `html`: answer `status` with a proxy's error page
                    - `rate_limit`: answer 429 with a `Retry-After` of `seconds`
                    - `delay`: wait `seconds`, then handle the request
                    - `hang`: never answer
                    - `drip`: handle it, then send the body a byte every `seconds`
                    - `cut`: handle it, then send half of the body
                    - `drop_before`, `drop_after`: close the connection before or after handling it
                    - `expire_session`: expire the caller's session, then handle the request
                    - `restart`: close every connection, and refuse new ones for `seconds`
                    - `skew`: put the server's clock `seconds` ahead
                    - `none`: remove the fault `id`, those of `route`, or all and the skew
                  enum:
                    - status
                    - html
                    - rate_limit
                    - delay
                    - hang
                    - drip
                    - cut
                    - drop_before
                    - drop_after
                    - expire_session
                    - restart
                    - skew
                    - none
                route:
                  type: string
                  description: |
                    An operation's id, such as `finishCommand`, or a part of its path, such as
                    `finish`. By default, every route that agents call.
                instance_id:
                  {type: integer, minimum: 1, description: Only this instance's requests.}
                count: {type: integer, minimum: 1}
                rate: {type: number, minimum: 0, maximum: 1}
                seed: {type: integer, default: 0}
                status: {type: integer, minimum: 200, maximum: 599}
                message:
                  type: string
                  description: The error's text. `{token}` stands for the caller's token.
                seconds: {type: number, minimum: -1.0e+9, maximum: 1.0e+9, default: 1}
                keep_state: {type: boolean, default: true, description: For `restart`.}
                id: {type: integer, description: For `none`.}
      responses: *responses
  /_mock/start_gateway:
    post:
      operationId: start_gateway
      summary: Have a Lite instance scheduled on a pod, making the instance if need be.
      description: For one that runs, this is a restart. Each start raises the generation.
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [instance_id]
              properties:
                instance_id: *id
                user_id: {type: integer, minimum: 1, default: 1}
                environment:
                  type: object
                  additionalProperties: {type: string}
                  description: Overrides the LLM variables, and adds others.
                as_before:
                  type: boolean
                  default: false
                  description: Use the other fields of this instance's last start, if it had one.
                instance_agent:
                  type: boolean
                  default: false
                  description: Whether the request carries the instance agent's variables.
                uid: {type: integer, minimum: 1, description: "By default, 200000 + `instance_id`."}
                gid: {type: integer, minimum: 1, description: "By default, the uid."}
                cpu_cores: {type: number, minimum: 0, maximum: 100000}
                memory_mb: {type: integer, minimum: 0, maximum: 2147483647}
      responses: *responses
  /_mock/stop_gateway:
    post:
      operationId: stop_gateway
      summary: Delete a Lite instance's gateway.
      requestBody: *instance_only
      responses: *responses
  /_mock/open_gateway:
    post:
      operationId: open_gateway
      summary: Answers the `url` at which a browser opens a running Lite instance, and its `token`.
      description: The URL leads through a model of ClawManager's proxy, which `recorded` lacks.
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [instance_id]
              properties:
                instance_id: *id
      responses: *responses
  /_mock/drain_pod:
    post:
      operationId: drain_pod
      summary: Drain a pod, or take that back.
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [pod_id]
              properties:
                pod_id: *id
                draining: {type: boolean, default: true}
      responses: *responses
  /_mock/inspect_pods:
    post:
      operationId: inspect_pods
      summary: Answers `pods`, and the Lite instances as `gateways`.
      requestBody: *instance_only
      responses: *responses
  /_mock/create_team:
    post:
      operationId: create_team
      summary: Become the server and leader of Team 1. Answers the `variables` for its worker.
      description: It needs the `team` extra. From `2026-08` on, events are judged more strictly.
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [redis_url, shared_dir]
              properties:
                redis_url: {type: string, description: A Redis that you run.}
                shared_dir: {type: string, description: The shared folder.}
                member_id: {type: string, pattern: "^[A-Za-z0-9_.-]+$", default: worker}
                role: {type: string, default: developer}
      responses: *responses
  /_mock/assign:
    post:
      operationId: assign
      summary: Give the Team's worker an assignment, or a new revision of one. Answers it.
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [text]
              properties:
                text: {type: string}
                assignment_id: {type: string, description: Made up when left out.}
                revision: {type: integer, minimum: 1, default: 1}
                reissue:
                  type: boolean
                  description: Reopen it, with a new message. Otherwise a repeat is the same message.
                root_task_id: &root {type: string, default: team-1-task-1}
      responses: *responses
  /_mock/assign_task:
    post:
      operationId: assign_task
      summary: In `later`, a user gives a root task to the worker alone.
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [text]
              properties:
                text: {type: string}
                follows: {type: string, description: The result of an earlier task.}
      responses: *responses
  /_mock/team_maintenance:
    post:
      operationId: team_maintenance
      summary: In `later`, begin or end the Team's maintenance, as for a backup.
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [enabled]
              properties:
                enabled: {type: boolean}
      responses: *responses
  /_mock/check_assignment:
    post:
      operationId: check_assignment
      summary: Send the server's status check. Answers its `check_id`.
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [assignment_id]
              properties:
                assignment_id: {type: string}
                root_task_id: *root
      responses: *responses
  /_mock/send_envelope:
    post:
      operationId: send_envelope
      summary: Put anything into the worker's inbox.
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [payload]
              properties:
                payload: {description: "An object, or text that is sent as it is."}
      responses: *responses
  /_mock/finish_root_task:
    post:
      operationId: finish_root_task
      summary: Mark a root task as over, as later servers do.
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                root_task_id: *root
      responses: *responses
  /_mock/inspect_team:
    post:
      operationId: inspect_team
      summary: Answers the `assignments` with their `outcomes`, and the `events` with each `decision`.
      requestBody: *instance_only
      responses: *responses
  /_mock/reset:
    post:
      operationId: reset
      summary: Return to the state at start-up.
      requestBody: *instance_only
      responses: *responses
