openapi: 3.0.3
info:
  title: ClawManager Runtime Pod Agent V2, from the server to the agent
  version: v2
  description: |
    What the agent of a shared ("Lite") pod serves. `pod-reports.yaml` is the other direction.

    Successes are bare JSON, and errors are plain text with a line end. The server waits 30 s,
    accepts any 2xx and follows no redirect. Ignore unknown fields and query parameters.

    Servers after July 2026 also call routes under `/v1/openclaw/`, to upgrade OpenClaw. A pod
    without them answers 501.
servers:
  - url: http://127.0.0.1:19090
    description: The `agent_endpoint` that the pod registered.
security:
  - controlToken: []
paths:
  /readyz:
    get:
      operationId: podReadiness
      summary: For a readiness probe. It needs no token.
      security: []
      responses:
        "200":
          description: The pod has registered, and takes gateways.
          content: &text
            text/plain:
              schema: {type: string}
        "503": {description: Why it does not., content: *text}
  /v1/health:
    get:
      operationId: podHealth
      summary: Whether the pod takes gateways
      responses:
        "200":
          description: It answers even before it has registered.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/PodHealth"}
        "401": &refused
          description: "`unauthorized`."
          content: *text
        "503": {description: The workspace root cannot be made., content: *text}
  /v1/gateways:
    post:
      operationId: createGateway
      summary: Start an instance's gateway
      description: |
        Answer at once, and report later how the start went. A repeat of an instance and generation
        starts nothing and answers the present state. A higher generation replaces a lower one.
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/CreateGateway"}
            example:
              instance_id: 123
              user_id: 45
              generation: 7
              agent_type: hermes
              workspace_path: /workspaces/hermes/user-45/instance-123
              gateway_port: 20000
              uid: 200123
              gid: 200123
              cpu_cores: 0.5
      responses:
        "200":
          description: |
            Accepted. The server deletes a gateway whose `status` is neither `starting` nor
            `running`, or whose `port` is not the `gateway_port` that it asked for.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Gateway"}
          links:
            get:
              operationId: getGateway
              parameters: {gateway_id: "$response.body#/gateway_id"}
            delete:
              operationId: deleteGateway
              parameters: {gateway_id: "$response.body#/gateway_id"}
        "400": &bad
          description: "`invalid json`, or what is wrong with the request. Nothing has changed."
          content: *text
        "401": *refused
        "409":
          description: |
            `runtime pod is draining`, `stale gateway generation`, `no free port`, or
            `requested gateway port N is unavailable: <reason>: no free port`.

            **The last text is part of the contract.** Only for it does the server try its next
            port; any other failure sends it on to the next pod.
          content: *text
        "413": &large {description: The body is too large., content: *text}
  /v1/gateways/{gateway_id}:
    get:
      operationId: getGateway
      summary: A gateway's state. November's server asks before it restarts one.
      parameters:
        - {name: gateway_id, in: path, required: true, schema: {type: string}, example: gw-123-7}
      responses:
        "200":
          description: One that has ended is known until it is deleted or replaced.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/GatewayStatus"}
        "401": *refused
        "404": {description: "`gateway not found`.", content: *text}
    delete:
      operationId: deleteGateway
      summary: Stop a gateway, and keep its workspace
      parameters:
        - {name: gateway_id, in: path, required: true, schema: {type: string}, example: gw-123-7}
      responses:
        "204":
          description: It has ended. Also for an unknown id, since an error fails the user's stop.
        "401": *refused
  /v1/stop-capabilities:
    get:
      operationId: getStopCapabilities
      summary: Whether the pod can confirm a stop. November's server asks before an upgrade.
      responses:
        "200":
          description: It can.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/StopCapabilities"}
        "401": *refused
        "501": &no_uid {description: The pod does not know its `POD_UID`., content: *text}
  /v1/gateway-stop:
    post:
      operationId: confirmStop
      summary: Stop one exact gateway, and confirm that all its processes have ended
      description: It is safe to repeat. The gateway is reported as `stopped` until it is deleted.
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/StopRequest"}
      responses:
        "200":
          description: They have ended.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/StopReceipt"}
        "400": *bad
        "401": *refused
        "409":
          description: The request means another pod, agent, gateway or process. Nothing is stopped.
          content: *text
        "413": *large
        "501": *no_uid
        "504": {description: "It is being stopped, and has not ended in time.", content: *text}
  /v1/drain:
    post:
      operationId: drainPod
      summary: Refuse new gateways, or take them again
      requestBody:
        content:
          application/json:
            schema: {$ref: "#/components/schemas/Drain"}
            example: {draining: false}
      responses:
        "200":
          description: The pod has tried a heartbeat with its new state. Gateways go on running.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Drain"}
        "400": *bad
        "401": *refused
        "413": *large
  /v1/skills/resync:
    post:
      operationId: resyncSkills
      summary: Report skills now
      requestBody:
        content:
          application/json:
            schema: {$ref: "#/components/schemas/Resync"}
            example: {mode: full, trigger: manual}
      responses:
        "202":
          description: |
            The report has been sent. It leaves out a tenant that has an instance agent, which gets
            a `sync_skill_inventory` command from the server instead.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/ResyncResult"}
        "400": *bad
        "401": *refused
        "404": {description: The pod does not hold that instance., content: *text}
        "413": *large
        "502": {description: The report failed., content: *text}
components:
  securitySchemes:
    controlToken:
      type: apiKey
      in: header
      name: X-ClawManager-Control-Token
      description: "`RUNTIME_AGENT_CONTROL_TOKEN`. It is the same for every pod of the pool."
  schemas:
    PodHealth:
      type: object
      required: [status]
      properties:
        status: {type: string, enum: [ready, draining]}
        confinement_gap:
          type: string
          description: What this kernel cannot keep a tenant from, if anything. The server ignores it.
        capabilities: {$ref: "#/components/schemas/PodCapabilities"}
    PodCapabilities:
      type: object
      properties:
        hermes_desktop_web: {$ref: "#/components/schemas/DesktopWebCapability"}
    DesktopWebCapability:
      type: object
      description: >-
        Without it, November's server shows no chat for a Lite Hermes. That server accepts only the
        ref `v0.22.5`, at the commit `bf0203a794a07aac3ff764972ab9087baa4e4f4e`.
      required: [contract_version, enabled, hermes_ref, hermes_commit, rpc_protocol, backend_mode, auth_mode]
      properties:
        contract_version:
          type: integer
          description: 1 claims a signed release. 2 needs the last three fields instead.
        enabled: {type: boolean}
        hermes_ref: {type: string}
        hermes_commit: {type: string}
        rpc_protocol: {type: string, enum: [hermes-jsonrpc-v1]}
        backend_mode: {type: string, enum: [dashboard, serve]}
        auth_mode: {type: string, enum: [password-cookie]}
        artifacts_verified: {type: boolean, description: The installed files have passed a check of the protocol.}
        release_accepted: {type: boolean, description: The release is signed. The server accepts either value.}
        payload_sha256: {type: string, pattern: "^[0-9a-f]{64}$", description: Identifies the files that were checked.}
    CreateGateway:
      type: object
      required: [instance_id, user_id, generation, agent_type, workspace_path, uid, gid]
      properties:
        instance_id: &id {type: integer, minimum: 1, maximum: 9007199254740991}
        user_id: *id
        generation:
          type: integer
          minimum: 0
          maximum: 9007199254740991
          description: Rises on every start, restart and failover.
        agent_type: {type: string, description: "The runtime type of the pod, in any letter case."}
        workspace_path:
          type: string
          description: "`<root>/<type>/user-<user_id>/instance-<instance_id>`."
        gateway_port:
          type: integer
          nullable: true
          minimum: 0
          maximum: 65535
          description: The exact port. Unless it is 0, it wins over the range.
        port_range: {$ref: "#/components/schemas/PortRange"}
        uid:
          {type: integer, minimum: 1, maximum: 2147483647, description: 200000 + `instance_id`.}
        gid: {type: integer, minimum: 1, maximum: 2147483647}
        cpu_cores: {type: number, nullable: true, minimum: 0, maximum: 100000}
        memory_mb: &size {type: integer, nullable: true, minimum: 0, maximum: 2147483647}
        disk_quota_mb: *size
        environment:
          type: object
          nullable: true
          additionalProperties: {type: string}
          description: The LLM, bootstrap and instance agent variables, and the user's own.
        env:
          type: object
          nullable: true
          additionalProperties: {type: string}
          description: Like `environment`, which wins over it.
    PortRange:
      description: Inclusive. Absent, or both 0, means the pod's own range.
      type: object
      nullable: true
      properties:
        start: &port {type: integer, minimum: 0, maximum: 65535, default: 0}
        end: *port
    Gateway:
      type: object
      required: [gateway_id, port, status]
      properties:
        gateway_id: {type: string, description: Opaque to the server.}
        instance_id: {type: integer}
        port: {type: integer}
        pid: {type: integer, nullable: true}
        status: {type: string, enum: [starting, running, error, stopped]}
        workspace_path: {type: string}
    GatewayStatus:
      type: object
      required: [gateway_id, instance_id, generation, state]
      properties:
        gateway_id: {type: string}
        instance_id: {type: integer}
        generation: {type: integer}
        state: {type: string, enum: [starting, running, error, stopped]}
        error_message: {type: string, description: Only in state `error`.}
    StopCapabilities:
      type: object
      required: [protocol, pod_uid, agent_epoch, graceful_stop, confirmation_scope]
      properties:
        protocol: {type: integer, description: "1."}
        pod_uid: {type: string}
        agent_epoch: &token
          type: string
          pattern: "^[0-9a-f]{32}$"
          description: New with each start of the pod agent.
        graceful_stop: {type: boolean}
        confirmation_scope: &scope {type: string, enum: [process_group]}
        expected_pid_guard: {type: boolean, description: Whether `expected_pid` is checked.}
    StopRequest:
      type: object
      required:
        - instance_id
        - user_id
        - generation
        - gateway_id
        - operation_id
        - pod_uid
        - agent_epoch
        - timeout_seconds
      properties:
        instance_id: *id
        user_id: *id
        generation: {type: integer, minimum: 0}
        gateway_id: {type: string}
        operation_id: {type: string, pattern: "^[0-9a-f]{32}$"}
        pod_uid: {type: string}
        agent_epoch: *token
        timeout_seconds: {type: integer, minimum: 1, maximum: 20}
        expected_pid: {type: integer, minimum: 0, default: 0, description: 0 means any.}
    StopReceipt:
      type: object
      required:
        - instance_id
        - generation
        - gateway_id
        - operation_id
        - pod_uid
        - agent_epoch
        - pid
        - confirmed
        - confirmation_scope
        - confirmed_at
      properties:
        instance_id: {type: integer}
        generation: {type: integer}
        gateway_id: {type: string}
        operation_id: {type: string}
        pod_uid: {type: string}
        agent_epoch: {type: string}
        pid: {type: integer}
        confirmed: {type: boolean}
        confirmation_scope: *scope
        confirmed_at: {type: string, format: date-time}
    Drain:
      type: object
      properties:
        draining: {type: boolean, default: false}
    Resync:
      type: object
      properties:
        instance_id: {type: integer, default: 0, description: 0 means every instance.}
        mode: {type: string, default: full}
        trigger: {type: string, default: manual}
    ResyncResult:
      type: object
      required: [ok, instances]
      properties:
        ok: {type: boolean}
        mode: {type: string}
        trigger: {type: string}
        instance_id: {type: integer}
        instances: {type: integer, description: How many were reported.}
