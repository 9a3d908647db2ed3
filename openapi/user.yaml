openapi: 3.0.3
info:
  title: ClawManager user API, as far as the mock has it
  version: v1
  description: |
    The routes of ClawManager's web page that `clawmanager-fleet` and the live suite call. No agent
    calls them. Only the fields that those use are listed; the real server has many more.

    Replies have the envelope of `agent.yaml`. The real server wants the `access_token` of `login`
    as a bearer token, and answers 401 once that has expired, by default after an hour. The mock
    takes any login, and asks for no token. A fault strikes here only if it names the operation.
servers:
  - url: http://127.0.0.1:9001
paths:
  /api/v1/auth/login:
    post:
      operationId: login
      summary: Log in. Answers `access_token`.
      requestBody:
        content:
          application/json:
            schema: {$ref: "#/components/schemas/Login"}
      responses:
        "200":
          description: The token.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/LoginResponse"}
        default: &refusal
          description: The reason is in `error`.
          content:
            application/json:
              schema: {type: object, additionalProperties: true}
  /api/v1/skills:
    get:
      operationId: listLibrary
      summary: The user's library. Each item is an `UploadedSkill` of `agent.yaml`.
      responses: &responses
        2XX:
          description: The answer is in `data`.
          content:
            application/json:
              schema: {type: object, additionalProperties: true}
        default: *refusal
  /api/v1/skills/import:
    post:
      operationId: importSkill
      summary: Add a skill to the library, or a version to the skill of that name.
      description: Answers a list of skills. The mock takes one skill in each zip.
      requestBody:
        content:
          multipart/form-data:
            schema:
              type: object
              required: [file]
              properties:
                file: {type: string, format: binary}
      responses: *responses
  /api/v1/openclaw-configs/resources:
    post:
      operationId: createResource
      summary: Make a resource to inject. Answers its `id`.
      description: The mock takes only channels, and passes their config on as it is.
      requestBody:
        content:
          application/json:
            schema:
              type: object
              required: [resource_type, resource_key, name, content]
              properties:
                resource_type: {type: string}
                resource_key: {type: string}
                name: {type: string}
                enabled: {type: boolean}
                content:
                  type: object
                  additionalProperties: true
                  description: A `ResourceContent` of `bootstrap.yaml`.
      responses: *responses
  /api/v1/admin/instances:
    get:
      operationId: listAllInstances
      summary: Every user's instances, a page at a time. It is 403 unless the user is an admin.
      description: No order is promised, and a deletion moves the later instances up.
      parameters: &paging
        - {name: page, in: query, schema: {type: integer, minimum: 1, default: 1}}
        - {name: limit, in: query, schema: {type: integer, minimum: 1, default: 20}}
      responses: &page
        "200":
          description: One page.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/InstancePageResponse"}
        default: *refusal
  /api/v1/instances:
    get:
      operationId: listOwnInstances
      summary: The user's own instances, a page at a time.
      parameters: *paging
      responses: *page
    post:
      operationId: createInstance
      summary: Create an instance, and attach skills to it. Answers its `id`.
      description: |
        The mock schedules a Lite instance on a pod. For Pro it starts nothing, and
        `MockServer.env` gives the variables for its agent.
      requestBody:
        content:
          application/json:
            schema:
              type: object
              required: [name, type, cpu_cores, memory_gb, disk_gb, os_type, os_version]
              properties:
                name: {type: string}
                type: {type: string}
                mode: {type: string, enum: [lite, pro], default: lite}
                cpu_cores: {type: number}
                memory_gb: {type: integer}
                disk_gb: {type: integer}
                os_type: {type: string}
                os_version: {type: string}
                image_registry: {type: string, description: The image's whole name.}
                skill_ids: {type: array, items: {type: integer}}
                openclaw_config_plan:
                  type: object
                  properties:
                    mode: {type: string, example: manual}
                    resource_ids: {type: array, items: {type: integer}}
      responses: *responses
  /api/v1/instances/{id}:
    get:
      operationId: getInstance
      summary: Answers `instance`, with its `status`.
      parameters: [&id {name: id, in: path, required: true, schema: {type: integer}}]
      responses:
        "200":
          description: The instance.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/InstanceResponse"}
        default: *refusal
  /api/v1/instances/{id}/restart:
    post:
      operationId: restartInstance
      summary: Start it anew. The mock does that only for a Lite instance.
      parameters: [*id]
      responses: *responses
  /api/v1/instances/{id}/access:
    post:
      operationId: grantAccess
      summary: Answers the `token` with which a browser passes the instance's proxy.
      parameters: [*id]
      responses: *responses
  /api/v1/instances/{id}/runtime:
    get:
      operationId: getRuntime
      summary: What the instance page polls. Answers `agent`, `runtime` and the newest `commands`.
      description: Since August it also answers `llm_governance`.
      parameters: [*id]
      responses:
        "200":
          description: What its agent has reported, however long ago.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/RuntimeDetailsResponse"}
        default: *refusal
  /api/v1/instances/{id}/runtime/{command}:
    post:
      operationId: queueRuntimeCommand
      summary: Queue a command. Answers it.
      parameters:
        - *id
        - name: command
          in: path
          required: true
          schema: {type: string, enum: [start, stop, restart, collect-system-info, health-check]}
      responses: *responses
  /api/v1/instances/{id}/skills:
    get:
      operationId: listInstanceSkills
      summary: The instance's skills.
      description: |
        Each row has `skill_id`, `status`, `source_type` and `skill`. An agent's report adds
        `install_path` and `observed_hash`.
      parameters: [*id]
      responses: *responses
    post:
      operationId: attachSkill
      summary: Attach a library skill. Answers its row.
      description: It queues `install_skill`, except in Lite since August.
      parameters: [*id]
      requestBody:
        content:
          application/json:
            schema:
              type: object
              required: [skill_id]
              properties:
                skill_id: {type: integer}
      responses: *responses
  /api/v1/instances/{id}/skills/sync:
    post:
      operationId: syncInstanceSkills
      summary: Since August, queue `sync_skill_inventory`. In Lite the server also scans the home.
      parameters: [*id]
      responses: *responses
  /api/v1/instances/{id}/skills/{skill_id}:
    delete:
      operationId: detachSkill
      summary: Remove the row. It queues `uninstall_skill`, except in Lite since August.
      parameters:
        - *id
        - &skill_id {name: skill_id, in: path, required: true, schema: {type: integer}}
      responses: *responses
  /api/v1/instances/{id}/skills/{skill_id}/{action}:
    post:
      operationId: changeInstanceSkill
      summary: Since August, one of the Skill Hub's buttons.
      description: It fails with `skill_package_pending` until the server has the present package.
      parameters:
        - *id
        - *skill_id
        - name: action
          in: path
          required: true
          schema:
            type: string
            enum: [restore, save-back-to-library, import-to-library, publish-to-hub]
      responses: *responses
  /api/v1/skill-hub/skills/{id}/install:
    post:
      operationId: installFromHub
      summary: Since August, attach a skill from the Skill Hub.
      parameters: [*id]
      requestBody:
        content:
          application/json:
            schema:
              type: object
              required: [instance_id]
              properties:
                instance_id: {type: integer}
      responses: *responses
components:
  schemas:
    Login:
      type: object
      required: [username, password]
      properties:
        username: {type: string}
        password: {type: string}
    LoginResponse:
      type: object
      required: [data]
      properties:
        data: {$ref: "#/components/schemas/Tokens"}
    Tokens:
      type: object
      required: [access_token]
      properties:
        access_token: {type: string, format: password}
    InstancePageResponse:
      type: object
      required: [data]
      properties:
        data: {$ref: "#/components/schemas/InstancePage"}
    InstancePage:
      type: object
      required: [total]
      properties:
        instances:
          type: array
          nullable: true
          items: {$ref: "#/components/schemas/Instance"}
        total: {type: integer}
    InstanceResponse:
      type: object
      required: [data]
      properties:
        data: {$ref: "#/components/schemas/InstanceDetails"}
    InstanceDetails:
      type: object
      required: [instance]
      properties:
        instance: {$ref: "#/components/schemas/Instance"}
    Instance:
      type: object
      required: [id, status]
      properties:
        id: {type: integer}
        user_id: {type: integer}
        name: {type: string}
        type: {type: string, example: hermes}
        instance_mode: {type: string, description: "`lite` or `pro`."}
        status: {type: string, description: "`creating`, `running`, `stopped`, `error` or `deleting`."}
        runtime_error_message: {type: string, description: Why a Lite instance is `error`.}
        pod_name: {type: string}
    RuntimeDetailsResponse:
      type: object
      required: [data]
      properties:
        data: {$ref: "#/components/schemas/RuntimeDetails"}
    RuntimeDetails:
      type: object
      properties:
        agent: {$ref: "#/components/schemas/AgentRecord"}
        runtime: {$ref: "#/components/schemas/RuntimeRecord"}
    AgentRecord:
      type: object
      required: [status]
      properties:
        status:
          type: string
          description: "`online`. After 45 s with no heartbeat `stale`, and after 120 s `offline`."
        agent_version: {type: string}
        last_heartbeat_at: {type: string, format: date-time}
        last_reported_at:
          type: string
          format: date-time
          description: Of the last state report. The field in `runtime` moves with a heartbeat too.
    RuntimeRecord:
      type: object
      properties:
        openclaw_status: {type: string}
        openclaw_version: {type: string}
        system_info: {type: object, additionalProperties: true}
        health: {type: object, additionalProperties: true}
