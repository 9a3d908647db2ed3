openapi: 3.0.3
info:
  title: ClawManager Runtime Pod Agent V2, from the agent to the server
  version: v2
  description: |
    What the agent of a shared ("Lite") pod reports. `pod-control.yaml` is the other direction.
    It was run against the servers of July and August 2026. November's was only read.

    There is no session: one static token covers the whole pool. Unknown fields are accepted.
    Register, then send `podHeartbeat` and `reportGateways` every 2 s. **After 10 s of silence the
    server moves every instance to another pod.** Leave `reported_at` out, since liveness is judged
    by it until November, and your clock may be slow. After a 404, register again.

    Only August's server creates a gateway again because a report lacks it. A pod that has lost its
    gateways, as after a restart of its container, must stay silent until it is failed over.
servers:
  - url: http://127.0.0.1:9001
    description: The value of `CLAWMANAGER_BACKEND_URL`.
security:
  - reportToken: []
paths:
  /api/v1/runtime-agent/register:
    post:
      operationId: registerPod
      summary: Add the pod, or update it
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/PodRegistration"}
            example:
              runtime_type: hermes
              namespace: clawmanager-system
              pod_name: hermes-runtime-6f77f8b8c7-abcde
              deployment_name: hermes-runtime
              image_ref: hermes-lite:1
              agent_endpoint: http://127.0.0.1:19090
              capacity: 100
      responses:
        "200":
          description: Registered.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/PodRegistrationResponse"}
          links:
            heartbeat:
              operationId: podHeartbeat
              requestBody: {pod_id: "$response.body#/data/pod/id"}
        "400": &bad
          description: Broken JSON, a missing field, no identity, or `unsupported runtime type`.
          content: &error
            application/json:
              schema: {$ref: "#/components/schemas/PodErrorResponse"}
        "401": &refused {description: "`invalid runtime agent token`.", content: *error}
        "500": &fault {description: A storage error., content: *error}
  /api/v1/runtime-agent/heartbeat:
    post:
      operationId: podHeartbeat
      summary: Stay alive
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/PodHeartbeat"}
            example: {pod_id: 1, state: ready, used_slots: 3, draining: false}
      responses: &responses
        "200":
          description: Accepted.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/PodEmptyResponse"}
        "400": *bad
        "401": *refused
        "404": {description: "`runtime pod not found`, when named and not by id.", content: *error}
        "500": *fault
  /api/v1/runtime-agent/metrics/report:
    post:
      operationId: reportPodMetrics
      summary: Report what the pod uses
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/PodMetrics"}
            example: {pod_id: 1, cpu_millis_used: 250, memory_bytes_used: 734003200}
      responses: *responses
  /api/v1/runtime-agent/gateways/report:
    post:
      operationId: reportGateways
      summary: Report every gateway
      description: |
        An item is skipped unless its pod and generation match the server's. August's server
        schedules a running gateway again once it has been absent for 10 s. July's and November's
        keep it `running`, so report a lost gateway as `error` if no create has come for it.
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/GatewayReport"}
            example:
              pod_id: 1
              gateways: [{instance_id: 123, generation: 7, state: running, gateway_port: 20000}]
      responses: *responses
  /api/v1/runtime-agent/skills/report:
    post:
      operationId: reportPodSkills
      summary: Report the skills of instances
      description: |
        The pod's identity is not checked. One instance that fails aborts the rest. July's server
        stores nothing, and November's may answer `data.persisted: false`.

        Since August, this writes the same list as `reportInventory`. **Leave out every tenant that
        has an instance agent**, or each report undoes the other's.
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/PodSkillReport"}
            example: {mode: full, instances: [{instance_id: 123, skills: []}]}
      responses: *responses
components:
  securitySchemes:
    reportToken:
      type: apiKey
      in: header
      name: X-ClawManager-Agent-Token
      description: "`RUNTIME_AGENT_REPORT_TOKEN`. It is the same for every pod of the pool."
  schemas:
    PodErrorResponse:
      type: object
      required: [success, error]
      properties:
        success: {type: boolean, enum: [false]}
        error: {type: string}
    PodEmptyResponse:
      type: object
      required: [success, message, data]
      properties:
        success: {type: boolean, enum: [true]}
        message: {type: string}
        data: {type: object, additionalProperties: true, nullable: true}
    PodRegistration:
      type: object
      required: [runtime_type, namespace, pod_name, deployment_name, image_ref]
      properties:
        runtime_type: {type: string, minLength: 1, description: "`hermes` or `openclaw`."}
        namespace: &name {type: string, minLength: 1}
        pod_name: *name
        deployment_name: *name
        image_ref: {type: string, minLength: 1, description: Rollouts compare it with their target.}
        pod_uid:
          type: string
          nullable: true
          description: November's server needs it to stop, restart or recover an instance.
        pod_ip: &text {type: string, nullable: true}
        protocol_version: {type: string, nullable: true, description: "Since November: `v2`."}
        image_digest: {type: string, nullable: true, description: "Since November: `sha256:...`."}
        capabilities:
          type: array
          nullable: true
          items: {type: string}
          description: Since November. `container-slots-v1` would select another protocol.
        node_name: *text
        agent_endpoint:
          {type: string, nullable: true, description: "Without it, nothing is scheduled on the pod."}
        state: {type: string, nullable: true, description: "`ready`, the default, or `draining`."}
        capacity:
          {type: integer, nullable: true, description: The server puts its own in its place.}
        used_slots: &count {type: integer, format: int64, nullable: true}
        draining: &flag {type: boolean, nullable: true}
        reported_at: &time {type: string, format: date-time, nullable: true}
    PodRegistrationResponse:
      type: object
      required: [success, message, data]
      properties:
        success: {type: boolean, enum: [true]}
        message: {type: string}
        data: {$ref: "#/components/schemas/PodRegistrationData"}
    PodRegistrationData:
      type: object
      required: [pod]
      properties:
        pod: {$ref: "#/components/schemas/Pod"}
    Pod:
      description: The server's record. It also has the fields of the registration.
      type: object
      required: [id]
      properties:
        id: {type: integer, format: int64}
        state: {type: string}
        capacity: {type: integer}
        last_seen_at: *time
    PodHeartbeat:
      type: object
      required: [state]
      properties:
        pod_id: &pod_id
          type: integer
          format: int64
          nullable: true
          description: |
            Give this, or both `namespace` and `pod_name`. An id is taken on trust, so only the
            names will tell you that the server has lost the pod.
        namespace: *text
        pod_name: *text
        state: {type: string, minLength: 1, description: "`ready` or `draining`."}
        used_slots: *count
        draining: *flag
        reported_at: *time
    PodMetrics:
      type: object
      properties:
        pod_id: *pod_id
        namespace: *text
        pod_name: *text
        cpu_millis_used:
          {type: integer, format: int64, nullable: true, description: Thousandths of a core.}
        memory_bytes_used: *count
        disk_bytes_used: *count
        network_rx_bytes: *count
        network_tx_bytes: *count
        metrics: {description: "Any JSON, stored as given."}
        reported_at: *time
    GatewayReport:
      type: object
      required: [gateways]
      properties:
        pod_id: *pod_id
        namespace: *text
        pod_name: *text
        gateways:
          type: array
          items: {$ref: "#/components/schemas/GatewayState"}
    GatewayState:
      type: object
      required: [instance_id, generation, state]
      properties:
        instance_id: {type: integer, format: int64}
        generation: {type: integer, format: int64}
        state:
          type: string
          enum: [starting, running, error, stopped]
          description: The server shows a word that it does not know, `unhealthy` too, as creating.
        gateway_id: *text
        gateway_port: *count
        gateway_pid: *count
        error_message:
          type: string
          nullable: true
          description: |
            Discarded for a running gateway. **November's server restarts a gateway by its words.**

            It never does if they hold `permission denied`, `unauthorized`, `invalid configuration`,
            `missing api key`, `missing_llm_credentials` or `workspace_unusable`. Otherwise it does
            if they hold `process exited`, `gateway exited unexpectedly`, `exit status `,
            `signal: killed`, `out of memory`, `oom`, `health check failed` or
            `readiness probe failed`.
        workspace_path: {type: string, nullable: true, description: Since November.}
        failure_class:
          {type: string, nullable: true, description: "Since November: a word for the cause."}
        exit_code: {type: integer, nullable: true, description: Since November.}
        retryable:
          {type: boolean, nullable: true, description: "Since November: a restart may mend it."}
        health_at: *time
    PodSkillReport:
      type: object
      properties:
        pod_id: *pod_id
        namespace: *text
        pod_name: *text
        mode: {type: string, nullable: true, description: "`full`, the default, or `incremental`."}
        reported_at: *time
        instances:
          type: array
          nullable: true
          items: {$ref: "#/components/schemas/InstanceSkills"}
    InstanceSkills:
      type: object
      required: [instance_id]
      properties:
        instance_id: {type: integer, format: int64}
        skills:
          type: array
          nullable: true
          description: Each is a `SkillRecord` of `agent.yaml`, with the whole folder's hash.
          items: {type: object, additionalProperties: true}
